"""Initial positions of the chains: the posterior's main modes, found by multi-start BFGS."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import logit

from tehbench.core.arrays import Matrix, Vector
from tehbench.methods.latent.blocks import Blocks
from tehbench.methods.latent.closures import call_closure
from tehbench.methods.latent.density import (
    Evaluator,
    Target,
    convert_to_draws,
    evaluate_positions,
    open_evaluator,
)
from tehbench.methods.latent.likelihood import GRADIENT, VALUE, compute_pointwise_densities
from tehbench.methods.latent.model import MEMBERSHIP, PART_COUNT, Model
from tehbench.methods.latent.vectors import compute_inner_product, copy_array
from tehbench.methods.numerics.compiled import helper_kernel, inner_kernel
from tehbench.methods.numerics.threads import map_in_threads

_MAX_ITERATIONS = 400
# Of the predicted increase in the log density.
_TOLERANCE = 1e-3
# Summed over units, the squared difference of log densities is a squared distance in s.e.
_MIN_MODE_DISTANCE = 9.0
# A mode with less than e⁻⁴ of the largest mass gets no chain.
_MAX_LOG_MASS_DEFICIT = 4.0


class Pilot(NamedTuple):
    """A preliminary fit without classes."""

    coefficients: Matrix
    """(Membership, baseline, effect) × term."""
    sd: float
    information: Vector
    """The approximate Fisher information of one coefficient of each part."""


class Maximum(NamedTuple):
    """The result of one run of BFGS."""

    log_density: float
    position: Vector
    inverse_hessian: Matrix


class Mode(NamedTuple):
    """A local maximum of the posterior, with its Laplace approximation."""

    position: Vector
    log_density: float
    covariance_factor: Matrix
    """L, where L·Lᵀ is the covariance of the normal approximation."""
    log_mass: float


def fit_pilot(model: Model, blocks: Blocks) -> Pilot:
    """Return a ridge regression; for counts and times, zero slopes and s.d. 1 on the log scale."""
    design, outcome, weight, arm, _ = blocks.get_rows()
    n, treated, term_count = weight.sum(), weight @ arm, design.shape[1]
    coefficients, sd = np.zeros((PART_COUNT, term_count)), 1.0
    if model.is_linear:
        regressors = np.hstack(
            [design, arm[:, None] * design[:, : term_count if model.modification else 1]]
        )
        weighted = regressors.T * weight
        solution = np.linalg.solve(
            weighted @ regressors + np.eye(len(weighted)), weighted @ outcome
        )
        coefficients.ravel()[term_count : term_count + len(solution)] = solution
        sd = max(math.sqrt(weight @ (outcome - regressors @ solution) ** 2 / n), 1e-3)
    sizes = np.array([sd**2 * n / 10, n / len(model.class_names), treated * (n - treated) / n])
    return Pilot(coefficients, sd, sizes / sd**2 / (1 if model.is_linear else 4))


def draw_search_start(target: Target, pilot: Pilot, rng: np.random.Generator) -> Vector:
    """Return `pilot.coefficients` plus independent Gaussian noise for each class."""
    layout = target.layout
    free_count = len(layout.group)
    source, part, _, term = layout.links.T
    noise_scale = np.where(part == MEMBERSHIP, 1.0, 0.7 * pilot.sd)
    noise_scale /= np.where(term > 0, math.sqrt(pilot.coefficients.shape[1]), 1.0)
    position = 0.5 * rng.standard_normal(target.size)
    noise = noise_scale * rng.standard_normal(len(source))
    position[source] = pilot.coefficients[part, term] + noise
    position[:free_count] *= np.sqrt(layout.information[layout.group] + 1)
    position[free_count : free_count + PART_COUNT] -= 2
    scale_logit = logit(min(pilot.sd / layout.scale_range[1], 0.5))
    position[free_count + PART_COUNT :][: layout.scale_count] += scale_logit
    return position


@helper_kernel
def multiply_matrix(matrix: Matrix, vector: Vector, out: Vector) -> None:
    for row in range(len(out)):
        out[row] = compute_inner_product(matrix[row], vector)


@helper_kernel
def update_inverse_hessian(
    inverse_hessian: Matrix, step: Vector, gradient_change: Vector, mapped_change: Vector
) -> None:
    """Apply the BFGS update for `step` and the resulting change in the negative gradient."""
    curvature = compute_inner_product(step, gradient_change)
    if not curvature > 0:
        return
    multiply_matrix(inverse_hessian, gradient_change, mapped_change)
    step_weight = 1 + compute_inner_product(gradient_change, mapped_change) / curvature
    for row in range(len(step)):
        step_factor = (step_weight * step[row] - mapped_change[row]) / curvature
        change_factor = step[row] / curvature
        for column in range(len(step)):
            inverse_hessian[row, column] += (
                step_factor * step[column] - change_factor * mapped_change[column]
            )


@inner_kernel
def maximize_bfgs(
    evaluator: Evaluator, position: Vector, inverse_hessian: Matrix, buffers: Matrix
) -> float:
    """Run BFGS with backtracking, in place, and return the final log density.

    `buffers` is zeros with shape (3, len(position)).
    """
    gradient, step, buffer = buffers[0], buffers[1], buffers[2]
    log_density, predicted_increase, iteration = -math.inf, 0.0, 0
    while iteration <= _MAX_ITERATIONS:
        for index in range(len(position)):
            evaluator.position[index] = position[index] + step[index]
        candidate = call_closure(evaluator.closure, VALUE | GRADIENT)
        if log_density + 0.1 * predicted_increase < candidate < math.inf:
            for index in range(len(position)):
                gradient[index] -= evaluator.gradient[index]
            update_inverse_hessian(inverse_hessian, step, gradient, buffer)
            copy_array(position, evaluator.position)
            copy_array(gradient, evaluator.gradient)
            multiply_matrix(inverse_hessian, gradient, step)
            log_density, iteration = candidate, iteration + 1
        else:
            for index in range(len(position)):
                step[index] *= 0.4
        predicted_increase = compute_inner_product(step, gradient)
        if not _TOLERANCE < predicted_increase < math.inf:
            break
    return log_density


def find_maximum(target: Target, start: Vector) -> Maximum:
    """Run BFGS from `start`, with short first steps for the scales and the mixture's shape."""
    free_count = len(target.layout.group)
    variances = np.ones(target.size)
    variances[free_count : free_count + PART_COUNT] = 0.1
    variances[free_count + PART_COUNT :] = min(0.1, 4 / target.blocks.weight.sum(dtype=float))
    position, inverse_hessian = start.copy(), np.diag(variances)
    with open_evaluator(target) as evaluator:
        buffers = np.zeros((3, target.size))
        log_density = maximize_bfgs(evaluator, position, inverse_hessian, buffers)
    return Maximum(log_density, position, inverse_hessian)


def select_distinct_maxima(target: Target, maxima: list[Maximum]) -> list[Maximum]:
    """Return the highest of each set of `maxima` that give the units similar densities."""
    maxima = [maximum for maximum in maxima if math.isfinite(maximum.log_density)]
    maxima.sort(key=lambda maximum: -maximum.log_density)
    draws = convert_to_draws(target, np.array([maximum.position for maximum in maxima]))
    densities, _ = compute_pointwise_densities(target.blocks, *draws)
    weight = target.blocks.weight.ravel()
    distinct: list[int] = []
    for index, density in enumerate(densities):
        distances = ((density - densities[other]) ** 2 @ weight for other in distinct)
        if all(distance > _MIN_MODE_DISTANCE for distance in distances):
            distinct.append(index)
    return [maxima[index] for index in distinct]


def fit_laplace_approximation(target: Target, maximum: Maximum) -> Mode:
    """Return the normal approximation, by central differences along the axes of BFGS."""
    log_density, position, inverse_hessian = maximum
    values, vectors = np.linalg.eigh(inverse_hessian)
    axes = vectors * np.sqrt(np.maximum(values, 1e-14 * values[-1]))
    step_size = 0.1
    positions = position + step_size * np.vstack([-axes.T, axes.T])
    backward, forward = np.split(evaluate_positions(target, positions).gradient, 2)
    hessian = np.nan_to_num((backward - forward) @ axes / (2 * step_size), posinf=0, neginf=0)
    values, vectors = np.linalg.eigh((hessian + hessian.T) / 2)
    covariance_factor = axes @ vectors / np.sqrt(np.maximum(np.abs(values), 0.01))
    log_mass = log_density + np.linalg.slogdet(covariance_factor)[1]
    return Mode(position, log_density, covariance_factor, log_mass)


def find_modes(
    target: Target, pilot: Pilot, start_count: int, rng: np.random.Generator
) -> list[Mode]:
    """Return the distinct modes with non-negligible mass, in descending order of mass."""
    starts = [draw_search_start(target, pilot, rng) for _ in range(start_count)]
    maxima = select_distinct_maxima(target, map_in_threads(partial(find_maximum, target), starts))
    modes = map_in_threads(partial(fit_laplace_approximation, target), maxima)
    modes.sort(key=lambda mode: -mode.log_mass)
    return [mode for mode in modes if mode.log_mass > modes[0].log_mass - _MAX_LOG_MASS_DEFICIT]


def sample_initial_position(target: Target, mode: Mode, rng: np.random.Generator) -> Vector:
    """Draw from the approximation, and halve the offset while the log density is too low."""
    offset = mode.covariance_factor @ rng.standard_normal(target.size)
    threshold = mode.log_density - 2 * target.size
    while not evaluate_positions(target, mode.position + offset[None]).log_density[0] > threshold:
        offset /= 2
    return mode.position + offset
