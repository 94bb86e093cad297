"""From the leaves of many trees to one partition."""

import numpy as np

from tehbench.core.arrays import Labels
from tehbench.methods.fs.pam import find_medoids
from tehbench.methods.numerics.compiled import inner_kernel

# PAM uses ten distinct units per group, within these bounds. The larger needs a 200 MB matrix.
_MIN_SAMPLE_SIZE, MAX_SAMPLE_SIZE = 5000, 10_000
_BLOCK_SIZE = 2048


@inner_kernel
def _count_separations(leaves: Labels, other_leaves: Labels, counts: Labels) -> None:
    # With `enumerate(counts)` the inner loop does not vectorise.
    for unit in range(len(counts)):
        row = counts[unit]
        for tree in range(len(leaves)):
            leaf, other_leaf = leaves[tree, unit], other_leaves[tree]
            for other in range(len(row)):
                row[other] += other_leaf[other] != leaf


def compute_dissimilarities(leaves: Labels, other_leaves: Labels) -> Labels:
    """Return the number of trees that separate each pair. Both arguments are trees × units."""
    counts = np.zeros((leaves.shape[1], other_leaves.shape[1]), dtype=np.uint16)
    _count_separations(leaves, other_leaves, counts)
    return counts


def _sample_distinct_units(
    leaves: Labels, size: int, rng: np.random.Generator
) -> tuple[Labels, Labels]:
    """Draw units until `size` distinct leaf vectors occur. Return those, and their counts."""
    trees, n = leaves.shape
    shuffled = rng.permutation(n)
    as_bytes = np.ascontiguousarray(leaves.T[shuffled]).view(f"V{trees}").ravel()
    _, first_index, inverse = np.unique(as_bytes, return_index=True, return_inverse=True)
    drawn = np.sort(first_index)[size] if len(first_index) > size else n
    weights = np.bincount(first_index[inverse[:drawn]])
    kept = np.flatnonzero(weights)
    return leaves.take(shuffled[kept], axis=1), weights[kept]


def partition_units(leaves: Labels, groups: int, rng: np.random.Generator) -> Labels:
    """Return each unit's nearest medoid. Above 5,000 distinct units, PAM runs on a sample."""
    size = min(max(_MIN_SAMPLE_SIZE, 10 * groups), MAX_SAMPLE_SIZE)
    sample, weights = _sample_distinct_units(leaves, size, rng)
    medoids = sample.take(
        find_medoids(compute_dissimilarities(sample, sample), weights, groups), axis=1
    )
    starts = range(0, leaves.shape[1], _BLOCK_SIZE)
    blocks = (leaves[:, start : start + _BLOCK_SIZE].copy() for start in starts)
    return np.concatenate(
        [compute_dissimilarities(medoids, block).argmin(axis=0) for block in blocks]
    )
