"""The joint likelihood of treatment and outcome in a node (Su et al., 2012)."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from tehbench.core.arrays import Labels, Vector
from tehbench.core.data import Data
from tehbench.methods.numerics.compiled import helper_kernel
from tehbench.methods.numerics.scaling import standardize_columns

# Relative to the variance of the outcome, which is standardised.
_MIN_VARIANCE = 1e-8


class Observations(NamedTuple):
    """The treatment and the outcome, in the form that the kernels read."""

    treatment: Labels
    outcome: Vector
    is_binary: bool
    count_log_count: Vector
    """m·log m for m = 0…n."""


class SufficientStatistics(NamedTuple):
    """Counts and sums over a set of units."""

    size: int
    treated: int
    outcome: float
    treated_outcome: float
    sum_of_squares: float


EMPTY_STATISTICS = SufficientStatistics(0, 0, 0.0, 0.0, 0.0)


def prepare_observations(data: Data) -> Observations:
    outcome = data.outcome.copy() if data.binary_outcome else standardize_columns(data.outcome)
    counts = np.arange(data.n + 1)
    return Observations(data.treatment, outcome, data.binary_outcome, xlogy(counts, counts))


@helper_kernel
def add_unit(
    sums: SufficientStatistics, treatment: int, outcome: float, multiplicity: int
) -> SufficientStatistics:
    total = multiplicity * outcome
    return SufficientStatistics(
        sums.size + multiplicity,
        sums.treated + multiplicity * treatment,
        sums.outcome + total,
        sums.treated_outcome + total * treatment,
        sums.sum_of_squares + total * outcome,
    )


@helper_kernel
def subtract_statistics(
    parent: SufficientStatistics, part: SufficientStatistics
) -> SufficientStatistics:
    return SufficientStatistics(
        parent.size - part.size,
        parent.treated - part.treated,
        parent.outcome - part.outcome,
        parent.treated_outcome - part.treated_outcome,
        parent.sum_of_squares - part.sum_of_squares,
    )


@helper_kernel
def compute_precision(sums: SufficientStatistics) -> float:
    """Return m/S, for m units with residual sum of squares S around their arms' means."""
    untreated = sums.size - sums.treated
    untreated_outcome = sums.outcome - sums.treated_outcome
    explained = sums.treated_outcome * sums.treated_outcome * untreated
    explained += untreated_outcome * untreated_outcome * sums.treated
    # Both are multiplied by the product of the arms' sizes, which saves a division.
    size = np.float64(sums.size) * sums.treated * untreated
    error = sums.sum_of_squares * sums.treated * untreated - explained
    # A floor in proportion to m gives the split of a node without noise a statistic of 0.
    return size / max(error, _MIN_VARIANCE * size)


@helper_kernel
def compute_normal_log_likelihood(
    sums: SufficientStatistics, log_precision: float, count_log_count: Vector
) -> float:
    """Return −(m/2)·log(m·S) + m₁·log m₁ + m₀·log m₀, where `log_precision` is log(m/S)."""
    arms = count_log_count[sums.treated] + count_log_count[sums.size - sums.treated]
    return arms - count_log_count[sums.size] + 0.5 * sums.size * log_precision


@helper_kernel
def compute_log_likelihood(
    sums: SufficientStatistics, is_binary: bool, count_log_count: Vector
) -> float:
    """Return the maximised log-likelihood of a node, up to a constant for each unit.

    For a binary outcome it is Σ c·log(c/m) over the counts c of the four (T, Y) cells.
    """
    if not is_binary:
        log_precision = math.log(compute_precision(sums))
        return compute_normal_log_likelihood(sums, log_precision, count_log_count)
    events = np.int64(sums.treated_outcome)
    untreated_events = np.int64(sums.outcome - sums.treated_outcome)
    return (
        count_log_count[events]
        + count_log_count[sums.treated - events]
        + count_log_count[untreated_events]
        + count_log_count[sums.size - sums.treated - untreated_events]
        - count_log_count[sums.size]
    )


@helper_kernel
def compute_upper_bound(
    sums: SufficientStatistics, variance: float, log_variance: float, count_log_count: Vector
) -> float:
    """Bound the normal log-likelihood from above, tightly if S/m is near `variance`.

    The bound needs no logarithm, since log x ≤ x − 1.
    """
    log_precision = compute_precision(sums) * variance - 1 - log_variance
    return compute_normal_log_likelihood(sums, log_precision, count_log_count)
