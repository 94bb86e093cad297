"""Hamiltonian Monte Carlo with a dense metric and a random path length (Neal, 2011).

The integrator follows a normal approximation of the posterior exactly, and takes leapfrog steps
for the remainder (Shahbaba et al., 2014).

A trajectory with a large energy error is integrated again with shorter steps, so that a chain can
enter regions of high curvature. This is delayed rejection (Modi, Barnett and Carpenter, 2024). The
retry is accepted only if the longer steps also fail on the way back, which makes it reversible.
"""

import math
from typing import NamedTuple

import numpy as np

from tehbench.core.arrays import Labels, Matrix, Vector
from tehbench.methods.latent.closures import call_closure
from tehbench.methods.latent.density import Evaluator, Target, evaluate_positions, open_evaluator
from tehbench.methods.latent.likelihood import GRADIENT, VALUE
from tehbench.methods.latent.metric import Approximation, Metric, make_metric, multiply_vector
from tehbench.methods.latent.vectors import compute_inner_product, copy_array
from tehbench.methods.numerics.compiled import helper_kernel, inner_kernel

MAX_RETRY_COUNT = 2

_TARGET_ACCEPTANCE = 0.85
_MAX_STEP_COUNT = 32.0
_MAX_ENERGY_ERROR = 8.0
# A retry divides the step size by this, and multiplies the number of steps by it.
_REFINEMENT = 3.0
# The rows of a point. The first three are whitened, and the force excludes the approximation's.
_WHITENED, _MOMENTUM, _FORCE, _POSITION, _GRADIENT = range(5)
# The points of an iteration. The end of a reversed trajectory follows them.
_CURRENT, _PROPOSAL = range(2)


class Trace(NamedTuple):
    """The iterations of one chain."""

    positions: Matrix
    gradients: Matrix
    log_likelihood: Vector
    retry_count: Labels
    """Above `MAX_RETRY_COUNT` for a divergent transition, whose shortest steps failed too."""

    def thin_by(self, factor: int) -> Trace:
        """Return the last of every `factor` iterations."""
        return Trace._make(array[factor - 1 :: factor].copy() for array in self)


def concatenate_traces(traces: list[Trace]) -> Trace:
    return Trace._make(np.concatenate(arrays) for arrays in zip(*traces, strict=True))


@helper_kernel
def integrate_trajectory(
    evaluator: Evaluator, metric: Metric, step_size: float, step_count: int, point: Matrix
) -> tuple[float, float]:
    """Move `point` in place. Return its log density and its kinetic energy."""
    size, cosine, sine = len(metric.mean), math.cos(step_size), math.sin(step_size)
    log_density = kinetic_energy = 0.0
    for step in range(step_count):
        for index in range(size):
            q = point[_WHITENED, index]
            p = point[_MOMENTUM, index] + step_size / 2 * point[_FORCE, index]
            point[_WHITENED, index] = metric.operand[0, index] = cosine * q + sine * p
            point[_MOMENTUM, index] = cosine * p - sine * q
        multiply_vector(metric.factor, metric.operand, metric.product)
        for index in range(size):
            evaluator.position[index] = metric.mean[index] + metric.flat_product[index]
        request = GRADIENT | VALUE if step == step_count - 1 else GRADIENT
        log_density = call_closure(evaluator.closure, request)
        for index in range(size):
            metric.operand[0, index] = evaluator.gradient[index]
        multiply_vector(metric.transpose, metric.operand, metric.product)
        kinetic_energy = 0.0
        for index in range(size):
            force = point[_FORCE, index] = metric.flat_product[index] + point[_WHITENED, index]
            p = point[_MOMENTUM, index] = point[_MOMENTUM, index] + step_size / 2 * force
            kinetic_energy += 0.5 * p * p
        # This is far above its mean of size/2, and stops a reversed trajectory at the same point.
        if not kinetic_energy < 10 * size + 100:
            return -math.inf, 0.0
    copy_array(point[_POSITION], evaluator.position)
    copy_array(point[_GRADIENT], evaluator.gradient)
    return log_density, kinetic_energy


@inner_kernel
def write_trace(
    evaluator: Evaluator,
    metric: Metric,
    points: Matrix,
    log_density: float,
    log_likelihood: float,
    step_size: float,
    adapt: bool,
    momenta: Matrix,
    path_lengths: Vector,
    uniforms: Vector,
    trace: Trace,
) -> float:
    """Fill in `trace` from the current point and its two log values. Return the final step size."""
    for iteration in range(len(momenta)):
        momentum = momenta[iteration]
        copy_array(points[_CURRENT, _MOMENTUM], momentum)
        energy = 0.5 * compute_inner_product(momentum, momentum) - log_density
        step_count = np.ceil(min(path_lengths[iteration] / step_size, _MAX_STEP_COUNT))

        # Refine until a trajectory is accurate. Then reverse from its end, at each coarser level.
        start, direction, level, retry_count = _CURRENT, 1, 0, MAX_RETRY_COUNT + 1
        is_accepted, acceptance, new_log_density, new_log_likelihood = False, 0.0, 0.0, 0.0
        while 0 <= level <= MAX_RETRY_COUNT:
            refinement = _REFINEMENT**level
            signed_step, count = direction * step_size / refinement, int(step_count * refinement)
            copy_array(points[start + 1], points[start])
            end_log_density, kinetic_energy = integrate_trajectory(
                evaluator, metric, signed_step, count, points[start + 1]
            )
            error = kinetic_energy - end_log_density - energy
            if abs(error) < _MAX_ENERGY_ERROR:
                if start == _PROPOSAL:
                    is_accepted = False
                    break
                retry_count, acceptance = level, min(math.exp(-error), 1.0)
                is_accepted = uniforms[iteration] < acceptance
                if not is_accepted:
                    break
                new_log_density, new_log_likelihood = end_log_density, evaluator.log_likelihood[0]
                start, direction, energy = _PROPOSAL, -1, energy + error
            level += direction
        if is_accepted:
            copy_array(points[_CURRENT], points[_PROPOSAL])
            log_density, log_likelihood = new_log_density, new_log_likelihood
        if adapt:
            excess = (0.0 if retry_count else acceptance) - _TARGET_ACCEPTANCE
            step_size = min(step_size * math.exp(3 * excess / (iteration + 3.0) ** 0.8), 1.0)

        copy_array(trace.positions[iteration], points[_CURRENT, _POSITION])
        copy_array(trace.gradients[iteration], points[_CURRENT, _GRADIENT])
        trace.log_likelihood[iteration], trace.retry_count[iteration] = log_likelihood, retry_count
    return step_size


def run_chain(
    target: Target,
    approximation: Approximation,
    start: Vector,
    step_size: float,
    path_lengths: Vector,
    adapt: bool,
    rng: np.random.Generator,
) -> tuple[Trace, float]:
    """Return an iteration for each of `path_lengths`, from `start`, and the final step size.

    With `adapt` the step size follows the acceptance rate, and the iterations are only warm-up.
    """
    (log_density,), (log_likelihood,), (gradient,), _ = evaluate_positions(target, start[None])
    whitened = np.linalg.solve(approximation.factor, start - approximation.mean)
    force = gradient @ approximation.factor + whitened
    points = np.zeros((3, 5, target.size))
    points[_CURRENT, [_WHITENED, _FORCE, _POSITION, _GRADIENT]] = whitened, force, start, gradient
    shape = (len(path_lengths), target.size)
    trace = Trace(np.empty(shape), np.empty(shape), np.empty(shape[0]), np.empty(shape[0], int))
    with open_evaluator(target) as evaluator:
        return trace, write_trace(
            evaluator,
            make_metric(approximation),
            points,
            log_density,
            log_likelihood,
            step_size,
            adapt,
            rng.standard_normal(shape),
            path_lengths,
            rng.random(len(path_lengths)),
            trace,
        )
