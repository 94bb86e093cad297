"""Growing one causal inference tree on a bootstrap sample."""

import math
from typing import NamedTuple

import numpy as np

from tehbench.core.arrays import Labels, Mask, Vector
from tehbench.methods.fs.likelihood import (
    EMPTY_STATISTICS,
    Observations,
    SufficientStatistics,
    add_unit,
    compute_log_likelihood,
    compute_precision,
    compute_upper_bound,
    subtract_statistics,
)
from tehbench.methods.numerics.compiled import helper_kernel, inner_kernel
from tehbench.methods.numerics.ranks import SortedCovariates

# Above the rounding error of a log-likelihood and of its bound.
_BOUND_TOLERANCE = 1e-6


class TreeLimits(NamedTuple):
    """The maximum depth, and the minimum number of units in a leaf and in each of its arms."""

    depth: int
    min_leaf: int
    min_arm: int


class Tree(NamedTuple):
    """Node 1 is the root, and node i has the children 2i and 2i + 1."""

    is_split: Mask
    statistic: Vector
    """A split's likelihood-ratio statistic in the bootstrap sample."""
    full_statistic: Vector
    """The same in the full data."""
    start: Labels
    stop: Labels
    rows: Labels
    """Node i holds the units rows[start[i]:stop[i]]."""


@helper_kernel
def _is_valid_child(size: int, treated: int, limits: TreeLimits) -> bool:
    return (
        (size >= limits.min_leaf) & (treated >= limits.min_arm) & (size - treated >= limits.min_arm)
    )


@helper_kernel
def _compute_statistics(
    observations: Observations, rows: Labels, multiplicity: Labels
) -> tuple[SufficientStatistics, SufficientStatistics]:
    """Return the statistics of `rows` in the bootstrap sample, and in the full data."""
    sampled, full = EMPTY_STATISTICS, EMPTY_STATISTICS
    for row in rows:
        sampled = add_unit(
            sampled, observations.treatment[row], observations.outcome[row], multiplicity[row]
        )
        full = add_unit(full, observations.treatment[row], observations.outcome[row], 1)
    return sampled, full


@helper_kernel
def _find_best_split(
    observations: Observations,
    rows: Labels,
    rank: Labels,
    multiplicity: Labels,
    sampled: SufficientStatistics,
    full: SufficientStatistics,
    limits: TreeLimits,
    best: float,
) -> tuple[float, int]:
    """Return the children's largest log-likelihood on one covariate, and the left child's size.

    The size is 0 if no split exceeds the log-likelihood `best`.
    """
    treatment, outcome, is_binary, count_log_count = observations
    variance = 1 / compute_precision(sampled)
    log_variance = math.log(variance)
    left = EMPTY_STATISTICS
    full_treated = best_size = 0
    for size in range(1, len(rows) - limits.min_leaf + 1):
        row = rows[size - 1]
        left = add_unit(left, treatment[row], outcome[row], multiplicity[row])
        right = subtract_statistics(sampled, left)
        full_treated += treatment[row]
        if rank[row] == rank[rows[size]]:
            continue
        if not is_binary:
            bound = compute_upper_bound(left, variance, log_variance, count_log_count)
            bound += compute_upper_bound(right, variance, log_variance, count_log_count)
            if bound + _BOUND_TOLERANCE < best:
                continue
        if (
            _is_valid_child(left.size, left.treated, limits)
            & _is_valid_child(right.size, right.treated, limits)
            & _is_valid_child(size, full_treated, limits)
            & _is_valid_child(full.size - size, full.treated - full_treated, limits)
        ):
            log_likelihood = compute_log_likelihood(left, is_binary, count_log_count)
            log_likelihood += compute_log_likelihood(right, is_binary, count_log_count)
            if log_likelihood > best:
                best, best_size = log_likelihood, size
    return best, best_size


@helper_kernel
def _compute_likelihood_ratio(
    observations: Observations, parent: SufficientStatistics, left: SufficientStatistics
) -> float:
    is_binary, count_log_count = observations.is_binary, observations.count_log_count
    right = subtract_statistics(parent, left)
    children = compute_log_likelihood(left, is_binary, count_log_count)
    children += compute_log_likelihood(right, is_binary, count_log_count)
    return 2 * (children - compute_log_likelihood(parent, is_binary, count_log_count))


@helper_kernel
def _partition_rows(rows: Labels, rank: Labels, cut: int, buffer: Labels) -> None:
    """Move the rows with `rank` ≤ `cut` to the front, stably, so that each child's stay sorted."""
    left = right = np.uint64(0)
    for row in rows:
        goes_left = np.uint64(rank[row] <= cut)
        rows[left] = buffer[right] = row
        left += goes_left
        right += np.uint64(1) - goes_left
    for moved in range(right):
        rows[left + moved] = buffer[moved]


@inner_kernel
def _split_nodes(
    observations: Observations,
    covariates: SortedCovariates,
    multiplicity: Labels,
    limits: TreeLimits,
    tree: Tree,
    buffer: Labels,
) -> None:
    """Fill in `tree` from its root. Each node's rows in `covariates.order` are kept sorted."""
    order, rank = covariates
    is_split, statistic, full_statistic, starts, stops, _ = tree
    node_count = len(is_split)
    for node in range(1, node_count // 2):
        start, stop = starts[node], stops[node]
        if stop - start < 2 * limits.min_leaf:
            continue
        sampled, full = _compute_statistics(observations, order[0, start:stop], multiplicity)
        best, covariate, size = -np.inf, 0, 0
        for other in range(len(order)):
            rows = order[other, start:stop]
            value, other_size = _find_best_split(
                observations, rows, rank[other], multiplicity, sampled, full, limits, best
            )
            if other_size:
                best, covariate, size = value, other, other_size
        if size == 0:
            continue
        left_rows = order[covariate, start : start + size]
        sampled_left, full_left = _compute_statistics(observations, left_rows, multiplicity)
        is_split[node] = True
        statistic[node] = _compute_likelihood_ratio(observations, sampled, sampled_left)
        full_statistic[node] = _compute_likelihood_ratio(observations, full, full_left)
        starts[2 * node], stops[2 * node] = start, start + size
        starts[2 * node + 1], stops[2 * node + 1] = start + size, stop
        cut = rank[covariate, left_rows[-1]]
        # Leaves of the last level need no sorted rows, only `Tree.rows`.
        for other in range(len(order) if node < node_count // 4 else 1):
            _partition_rows(order[other, start:stop], rank[covariate], cut, buffer)


def grow_tree(
    observations: Observations,
    covariates: SortedCovariates,
    multiplicity: Labels,
    limits: TreeLimits,
) -> Tree:
    """Split every node at its best cut. The sample holds unit i `multiplicity[i]` times."""
    order, node_count = covariates.order.copy(), 2**limits.depth
    statistic, full_statistic = np.zeros((2, node_count))
    start, stop = np.zeros((2, node_count), np.int64)
    stop[1] = len(multiplicity)
    tree = Tree(np.zeros(node_count, bool), statistic, full_statistic, start, stop, order[0])
    covariates = covariates._replace(order=order)
    _split_nodes(observations, covariates, multiplicity, limits, tree, np.empty_like(order[0]))
    return tree
