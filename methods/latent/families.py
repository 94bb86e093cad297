"""The log-likelihood of a block of units in one class and component, with its derivatives.

Each function returns the log-likelihood, its derivative in the linear predictor (per s.d. for a
normal), and its derivative in the log of the s.d. or dispersion.
"""

import math

from tehbench.core.arrays import Matrix, Vector
from tehbench.methods.latent.simd import (
    Pack,
    broadcast_scalar,
    select_by_sign,
    take_absolute,
    take_maximum,
)
from tehbench.methods.latent.special import (
    approximate_exp,
    approximate_log,
    compute_normal_tail,
    digamma,
)
from tehbench.methods.numerics.compiled import helper_kernel

LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)
_NORMAL_PEAK = math.exp(-LOG_ROOT_TWO_PI)
_MIN_PROBABILITY = 1e-20


@helper_kernel
def evaluate_censored_normal(lower: Pack, upper: Pack, has_upper: bool) -> tuple[Pack, Pack, Pack]:
    """Evaluate log P(`lower` < Z ≤ `upper`), for limits in s.d. from the mean.

    The interval is reflected to lie mostly above 0. Probabilities and densities are multiplied by
    exp(`shift`), so that none underflows in the tail.
    """
    midpoint = lower + upper
    near, far = take_maximum(lower, 0.0 - upper), take_maximum(upper, 0.0 - lower)
    shift = 0.5 * near * take_maximum(near, 0.0)
    near_density, far_density = approximate_exp(shift - 0.5 * near * near), broadcast_scalar(0.0)
    probability = compute_normal_tail(near, near_density, 1.0)
    if has_upper:
        far_density = approximate_exp(shift - 0.5 * far * far)
        probability -= compute_normal_tail(far, far_density, 1.0)
        probability = take_maximum(probability, _MIN_PROBABILITY)
    factor = _NORMAL_PEAK / probability
    mean_score = (near_density - far_density) * factor
    return (
        approximate_log(probability) - shift,
        select_by_sign(midpoint, mean_score, 0.0 - mean_score),
        (near * near_density - far * far_density) * factor,
    )


@helper_kernel
def tabulate_counts(levels: Vector, k: int, r: float, table: Matrix) -> None:
    """Write log Γ(y + r) − log Γ(r) − log y! and its derivative in r, for each count y."""
    log_gamma, psi = math.lgamma(r), digamma(r)
    for index in range(len(levels)):
        count = levels[index]
        table[k, index, 0] = math.lgamma(count + r) - log_gamma - math.lgamma(count + 1)
        table[k, index, 1] = digamma(count + r) - psi


@helper_kernel
def evaluate_negative_binomial(
    count: Pack, t: Pack, r: float, tabulated: Pack, tabulated_derivative: Pack
) -> tuple[Pack, Pack, Pack]:
    """Evaluate `tabulated` − y·log(1 + e⁻ᵗ) − r·log(1 + eᵗ), where t = log(mean / r)."""
    exponential = approximate_exp(0.0 - take_absolute(t))
    softplus = approximate_log(1.0 + exponential) + take_maximum(t, 0.0)
    mean_score = count - (count + r) * select_by_sign(t, 1.0, exponential) / (1.0 + exponential)
    return (
        tabulated - count * (softplus - t) - r * softplus,
        mean_score,
        r * (tabulated_derivative - softplus) - mean_score,
    )
