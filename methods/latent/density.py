"""The log posterior of an unconstrained position, and its gradient.

A position holds the free coefficients, then the logits of the three shrinkage scales and of the
error scales, then each arm's mixture shape. A coefficient with prior N(0, τ²) is stored as
z = β·√(1/τ² + I), where I approximates its Fisher information. That is centred where the data
determine β and non-centred where τ does, so neither case has a funnel. I affects only efficiency.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from tehbench.core.arrays import Labels, Matrix, Vector
from tehbench.methods.latent.blocks import Blocks
from tehbench.methods.latent.closures import Closure, Pointer, call_closure, make_closure
from tehbench.methods.latent.likelihood import (
    GRADIENT,
    VALUE,
    allocate_workspace,
    compute_log_likelihood,
)
from tehbench.methods.latent.mixture import (
    INTERMEDIATE_SHAPE,
    SHAPE_SIZE,
    add_shape_prior,
    backpropagate_components,
    write_components,
)
from tehbench.methods.latent.model import BASELINE, LOG_SD, PART_COUNT, Draws, Model
from tehbench.methods.latent.special import expit
from tehbench.methods.latent.vectors import copy_array
from tehbench.methods.numerics.compiled import helper_kernel, inner_kernel

# The rows of `Intermediates.groups`: β/z, 1/(1 + I·τ²), then three sums over the coefficients.
_MULTIPLIER, _PRIOR_WEIGHT, _COUNT, _SUM_OF_SQUARES, _LOG_MULTIPLIER_GRADIENT = range(5)


class Layout(NamedTuple):
    """The meaning and the priors of a position's coordinates.

    The groups of coefficients are each part's slopes, then each part's intercepts.
    """

    group: Labels
    """Of each free coefficient."""
    information: Vector
    """I for each group."""
    prior_scale: Vector
    """For each group, the bound of τ (slopes) or τ itself (intercepts)."""
    links: Labels
    """Rows of (free coefficient, part, class, term) that have a loading."""
    loading: Vector
    baseline_mean: float
    min_variance: float
    scale_range: tuple[float, float]
    scale_count: int


class Target(NamedTuple):
    """The posterior to sample, whose positions have `size` coordinates."""

    blocks: Blocks
    layout: Layout
    error_shape: tuple[int, int, int]
    size: int


class Evaluator(NamedTuple):
    """The closure of `compute_log_posterior`, with its input `position` and its outputs."""

    closure: Closure
    position: Vector
    gradient: Vector
    log_likelihood: Vector
    """Of length 1."""
    parameters: Vector
    """The coefficients and the errors at `position`, flattened."""


class Intermediates(NamedTuple):
    """The values that the gradient needs from the map of a position to parameters."""

    groups: Matrix
    fractions: Vector
    """The expit of each scale's logit."""
    mixture: Matrix


class Evaluation(NamedTuple):
    """The results of `compute_log_posterior`, with a row for each position."""

    log_density: Vector
    log_likelihood: Vector
    gradient: Matrix
    parameters: Matrix


def make_target(model: Model, blocks: Blocks, information: Vector) -> Target:
    """Return the posterior of `model`. `information` is I for one coefficient of each part."""
    group: list[int] = []
    links, loading = [], []
    for index in range(2 * PART_COUNT):
        part, slopes = index % PART_COUNT, index < PART_COUNT
        for column in model.build_loadings(part, slopes).T:
            for term in range(1, blocks.design.shape[1]) if slopes else [0]:
                links += [(len(group), part, k, term) for k in np.flatnonzero(column)]
                loading += list(column[column != 0])
                group.append(index)
    shapes = 2 * SHAPE_SIZE if model.errors == "mixture" else 0
    layout = Layout(
        np.array(group, dtype=np.uint32),
        np.tile(information, 2).astype(float),
        np.array(model.priors.shrinkage_bound + model.priors.intercept_sd, dtype=float),
        np.array(links, dtype=np.uint32),
        np.array(loading),
        float(model.priors.baseline_mean),
        float(model.priors.min_sd**2),
        (float(model.priors.scale_range[0]), float(model.priors.scale_range[1])),
        model.scale_count,
    )
    size = len(group) + PART_COUNT + model.scale_count + shapes
    return Target(blocks, layout, model.error_shape, size)


@contextmanager
def open_evaluator(target: Target) -> Iterator[Evaluator]:
    """Yield an evaluator for one thread. Its buffers are freed when the context exits."""
    workspace, flat = allocate_workspace(target.blocks, target.error_shape)
    likelihood = make_closure(compute_log_likelihood, target.blocks, workspace)
    buffers = np.zeros(target.size), np.zeros(target.size), np.zeros(1), flat
    saved = Intermediates(
        np.zeros((5, 2 * PART_COUNT)),
        np.zeros(PART_COUNT + target.layout.scale_count),
        np.zeros(INTERMEDIATE_SHAPE),
    )
    arguments = target.layout, buffers, saved, workspace.parameters, workspace.gradient, likelihood
    yield Evaluator(make_closure(compute_log_posterior, *arguments), *buffers)


@helper_kernel
def compute_scale(scale_range: tuple[float, float], fraction: float) -> tuple[float, float]:
    """Return an error s.d. or dispersion, and the derivative of its log in logit(`fraction`)."""
    low, high = scale_range
    scale = low + (high - low) * fraction
    return scale, (high - low) * fraction * (1 - fraction) / scale


@helper_kernel
def constrain_coefficients(
    layout: Layout, position: Vector, saved: Intermediates, coefficients: Matrix
) -> None:
    """Add the coefficients at `position` to `coefficients`, which are zeros."""
    groups, links = saved.groups, layout.links
    for group in range(2 * PART_COUNT):
        tau = layout.prior_scale[group] * (saved.fractions[group] if group < PART_COUNT else 1.0)
        weight = groups[_PRIOR_WEIGHT, group] = 1 / (1 + layout.information[group] * tau * tau)
        groups[_MULTIPLIER, group] = tau * math.sqrt(weight)
    for k in range(coefficients.shape[1]):
        coefficients[BASELINE, k, 0] = layout.baseline_mean
    for link in range(len(links)):
        source = links[link, 0]
        value = position[source] * groups[_MULTIPLIER, layout.group[source]]
        coefficients[links[link, 1], links[link, 2], links[link, 3]] += layout.loading[link] * value


@helper_kernel
def constrain_errors(
    layout: Layout, position: Vector, saved: Intermediates, errors: Matrix
) -> None:
    shape_start = len(layout.group) + PART_COUNT + 2
    if len(errors) == 1:  # The dispersions of counts.
        for k in range(layout.scale_count):
            scale = compute_scale(layout.scale_range, saved.fractions[PART_COUNT + k])[0]
            errors[0, 0, k] = math.log(scale)
        return
    for arm in range(2):
        fraction = saved.fractions[PART_COUNT + arm * (layout.scale_count - 1)]
        sd = compute_scale(layout.scale_range, fraction)[0]
        errors[arm, LOG_SD, 0] = sd * sd  # A variance, until the floor is added.
        if errors.shape[2] > 1:
            start = shape_start + arm * SHAPE_SIZE
            write_components(position, start, sd, arm, errors, saved.mixture)
        for c in range(errors.shape[2]):
            errors[arm, LOG_SD, c] = 0.5 * math.log(errors[arm, LOG_SD, c] + layout.min_variance)


@helper_kernel
def backpropagate_coefficients(
    layout: Layout,
    position: Vector,
    saved: Intermediates,
    coefficient_gradient: Matrix,
    gradient: Vector,
) -> float:
    """Add the gradient in z and τ, and return the log prior z ~ N(0, 1 + I·τ²)."""
    groups, links, free_count = saved.groups, layout.links, len(layout.group)
    for link in range(len(links)):
        derivative = coefficient_gradient[links[link, 1], links[link, 2], links[link, 3]]
        gradient[links[link, 0]] += layout.loading[link] * derivative
    for group in range(2 * PART_COUNT):
        for row in range(_COUNT, _LOG_MULTIPLIER_GRADIENT + 1):
            groups[row, group] = 0.0
    for source in range(free_count):
        group, z = layout.group[source], position[source]
        derivative = gradient[source] * groups[_MULTIPLIER, group]
        groups[_COUNT, group] += 1.0
        groups[_SUM_OF_SQUARES, group] += z * z
        groups[_LOG_MULTIPLIER_GRADIENT, group] += derivative * z
        gradient[source] = derivative - groups[_PRIOR_WEIGHT, group] * z
    total = 0.0
    for group in range(2 * PART_COUNT):
        weight, count = groups[_PRIOR_WEIGHT, group], groups[_COUNT, group]
        chi_square = weight * groups[_SUM_OF_SQUARES, group]
        total -= 0.5 * chi_square
        if group < PART_COUNT:
            total += 0.5 * count * math.log(weight)
            log_tau_gradient = weight * groups[_LOG_MULTIPLIER_GRADIENT, group]
            log_tau_gradient += (1 - weight) * (chi_square - count)
            gradient[free_count + group] += log_tau_gradient * (1 - saved.fractions[group])
    return total


@helper_kernel
def backpropagate_errors(
    layout: Layout,
    position: Vector,
    saved: Intermediates,
    errors: Matrix,
    error_gradient: Matrix,
    gradient: Vector,
) -> float:
    """Add the gradient in the scales and shapes, and return the shapes' log prior."""
    scale_start = len(layout.group) + PART_COUNT
    if len(errors) == 1:  # The dispersions of counts.
        for k in range(layout.scale_count):
            derivative = compute_scale(layout.scale_range, saved.fractions[PART_COUNT + k])[1]
            gradient[scale_start + k] += derivative * error_gradient[0, 0, k]
        return 0.0
    total = 0.0
    for arm in range(2):
        for c in range(errors.shape[2]):
            floor_proportion = layout.min_variance * math.exp(-2 * errors[arm, LOG_SD, c])
            error_gradient[arm, LOG_SD, c] *= 1 - floor_proportion
        index = arm * (layout.scale_count - 1)
        sd, derivative = compute_scale(layout.scale_range, saved.fractions[PART_COUNT + index])
        log_sd_gradient = error_gradient[arm, LOG_SD, 0]
        if errors.shape[2] > 1:
            start = scale_start + 2 + arm * SHAPE_SIZE
            log_sd_gradient = backpropagate_components(
                start, sd, arm, error_gradient, saved.mixture, gradient
            )
            total += add_shape_prior(position, start, arm, saved.mixture, gradient)
        gradient[scale_start + index] += derivative * log_sd_gradient
    return total


@helper_kernel
def compute_log_posterior(arguments: Pointer, request: int) -> float:
    """Fill in the outputs of an `Evaluator`. With `VALUE`, return the unnormalised log posterior.

    With a `request` of 0, write only the parameters. `open_evaluator` lists the `arguments`.
    """
    layout, buffers, saved, (coefficients, errors), derivatives, likelihood = arguments[0]
    position, gradient, log_likelihood, flat = buffers
    free_count, fractions = len(layout.group), saved.fractions
    for index in range(len(fractions)):
        fractions[index] = expit(position[free_count + index])
    for index in range(len(flat)):
        flat[index] = 0.0
    constrain_coefficients(layout, position, saved, coefficients)
    constrain_errors(layout, position, saved, errors)
    if not request:
        return 0.0
    total = log_likelihood[0] = call_closure(likelihood, request)
    for index in range(len(gradient)):
        gradient[index] = 0.0
    total += backpropagate_coefficients(layout, position, saved, derivatives.coefficients, gradient)
    total += backpropagate_errors(layout, position, saved, errors, derivatives.errors, gradient)
    jacobian = 1.0
    for index in range(len(fractions)):
        # A uniform prior, transformed to the logit scale.
        jacobian *= fractions[index] * (1 - fractions[index])
        gradient[free_count + index] += 1 - 2 * fractions[index]
    return total + math.log(jacobian)


@inner_kernel
def write_evaluation(
    evaluator: Evaluator, request: int, positions: Matrix, out: Evaluation
) -> None:
    for row in range(len(positions)):
        copy_array(evaluator.position, positions[row])
        out.log_density[row] = call_closure(evaluator.closure, request)
        out.log_likelihood[row] = evaluator.log_likelihood[0]
        copy_array(out.gradient[row], evaluator.gradient)
        copy_array(out.parameters[row], evaluator.parameters)


def evaluate_positions(
    target: Target, positions: Matrix, request: int = VALUE | GRADIENT
) -> Evaluation:
    """Evaluate the posterior at `positions`, which has shape (n_positions, target.size)."""
    count = len(positions)
    with open_evaluator(target) as evaluator:
        parameters = np.empty((count, len(evaluator.parameters)))
        out = Evaluation(np.empty(count), np.empty(count), np.empty(positions.shape), parameters)
        write_evaluation(evaluator, request, np.ascontiguousarray(positions), out)
    return out


def convert_to_draws(target: Target, positions: Matrix) -> Draws:
    """Return the parameters at `positions`, which has shape (n_draws, target.size)."""
    parameters = evaluate_positions(target, positions, request=0).parameters
    coefficients, errors = np.split(parameters, [-math.prod(target.error_shape)], axis=1)
    return Draws(
        coefficients.reshape(len(positions), PART_COUNT, target.blocks.possible.shape[1], -1),
        errors.reshape(-1, *target.error_shape),
    )
