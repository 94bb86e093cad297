"""The restricted mean survival time or the risk, where the log time is a mixture of normals."""

import math

import numpy as np

from tehbench.core.arrays import Matrix, Vector
from tehbench.core.data import Data
from tehbench.methods.latent.model import LOG_SD, LOG_WEIGHT, OFFSET, SurvivalEstimand
from tehbench.methods.latent.simd import BLOCK_SIZE, broadcast_scalar, load_pack, store_pack
from tehbench.methods.latent.special import approximate_exp, compute_normal_tail
from tehbench.methods.latent.time_limits import find_time_limits
from tehbench.methods.numerics.compiled import inner_kernel
from tehbench.methods.numerics.scaling import Scale

# With more discrete times than this, the integral of the survival curve replaces its sum.
_MAX_STEP_COUNT = 12


def build_estimand(data: Data, log_time: Scale) -> SurvivalEstimand:
    """Return `data.estimand` for log times that are standardised by `log_time`."""
    assert data.horizon is not None
    follow_up = find_time_limits(data)
    grid, has_partial_mean = follow_up.grid, False
    weights: Vector
    if data.estimand == "risk":
        constant, times, weights = 1.0, np.array([follow_up.end]), -np.ones(1)
    elif 0 < len(grid) <= _MAX_STEP_COUNT + 1:
        constant, weights = float(grid[0] / data.horizon), np.diff(grid) / data.horizon
        times = (grid[:-1] + grid[1:]) / 2
    else:
        constant, times, weights, has_partial_mean = 0.0, np.array([data.horizon]), np.ones(1), True
    nodes = log_time.standardize(np.log(times))
    return SurvivalEstimand(constant, nodes, weights, has_partial_mean, float(log_time.std))


@inner_kernel
def convert_means(estimand: SurvivalEstimand, errors: Matrix, arm: int, means: Matrix) -> None:
    """Replace the mean log times in `means` (class × draw × block × unit) by the estimand."""
    for k in range(means.shape[0]):
        for draw in range(means.shape[1]):
            for block in range(means.shape[2]):
                total = broadcast_scalar(estimand.constant)
                for c in range(errors.shape[3]):
                    weight, sd = errors[draw, arm, LOG_WEIGHT, c], errors[draw, arm, LOG_SD, c]
                    mean = load_pack(means, (k, draw, block)) + errors[draw, arm, OFFSET, c]
                    for node in range(len(estimand.nodes)):
                        z = (estimand.nodes[node] - mean) * (1 / sd)
                        density = approximate_exp(-0.5 * (z * z))
                        value = estimand.weights[node] * compute_normal_tail(z, density, 1.0)
                        if estimand.has_partial_mean:
                            # For a lognormal, E[T/h; T ≤ h] = exp(s²/2 − z·s)·P(Z > s − z).
                            s = sd * estimand.log_time_std
                            factor = approximate_exp(s * (0.5 * s - z))
                            value += compute_normal_tail(s - z, density, factor)
                        total += weight * value
                store_pack(means, (k, draw, block), total)


def compute_estimand(estimand: SurvivalEstimand, means: Matrix, errors: Matrix, arm: int) -> Matrix:
    """Return the estimand in `arm` at `means`, mean log times as class × draw × row."""
    *shape, row_count = means.shape
    padded = np.zeros((*shape, math.ceil(row_count / BLOCK_SIZE), BLOCK_SIZE), np.float32)
    values = padded.reshape(*shape, math.prod(padded.shape[2:]))[..., :row_count]
    values[:] = means
    # The kernel takes weights and s.d., not their logs.
    components = errors.copy()
    components[:, :, [LOG_WEIGHT, LOG_SD]] = np.exp(errors[:, :, [LOG_WEIGHT, LOG_SD]])
    convert_means(estimand, components, arm, padded)
    return values
