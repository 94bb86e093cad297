"""From cross-fitted scores to groups."""

from collections.abc import Iterator

import numpy as np
from scipy.special import chdtri

from tehbench.core.arrays import Labels, Vector
from tehbench.core.fit import SIGNIFICANCE_LEVEL
from tehbench.methods.honest.heterogeneity import Residuals

_MAX_GROUP_COUNT = 20
_MIN_GROUP_SIZE = 20
_MIN_GROUP_PROPORTION = 0.01
_GRID_SIZE = 200


def select_clustering(score: Vector, residuals: Residuals) -> Labels:
    """Cluster the score into two groups or more, as many as the held-out outcomes support.

    Outcomes choose only the number, not the cut points, so they bias the groups' effects little.
    Each group must lower the squared error by the critical value of a test at 5%.
    """
    candidates = list(iter_clusterings(score))
    if not candidates:
        return np.zeros(len(score), np.int64)
    treatment, outcome = residuals

    def compute_squared_errors(labels: Labels) -> Vector:
        effect = np.bincount(labels, treatment * outcome) / np.bincount(labels, treatment**2)
        return (outcome - effect[labels] * treatment) ** 2

    noise = np.average(compute_squared_errors(candidates[-1]), weights=treatment**2)
    penalty = chdtri(1, SIGNIFICANCE_LEVEL) * noise
    return min(
        candidates, key=lambda labels: compute_squared_errors(labels).sum() + penalty * labels.max()
    )


def iter_clusterings(score: Vector) -> Iterator[Labels]:
    """Yield the best k-means clustering for k = 2, 3, …, by dynamic programming (Fisher, 1958).

    Cut points come from a grid of both quantiles and equal steps. Tied scores stay together.
    """
    scaled = (score - score.min()) / (np.ptp(score) or 1)
    steps = np.linspace(0, 1, _GRID_SIZE)
    grid = np.union1d(steps, np.quantile(scaled, steps))
    _, cell = np.unique(np.searchsorted(grid, scaled), return_inverse=True)
    counts, sums = (np.append(0, np.cumsum(np.bincount(cell, by))) for by in (None, scaled))
    # Entry (i, j) is for a group of cells i to j − 1. Maximal Σ sum²/size is minimal error.
    size, total = counts - counts[:, None], sums - sums[:, None]
    allowed = size >= max(_MIN_GROUP_SIZE, _MIN_GROUP_PROPORTION * len(score))
    gain = np.where(allowed, total**2 / np.maximum(size, 1), -np.inf)

    best, last_starts = gain[0], []
    for _ in range(2, _MAX_GROUP_COUNT + 1):
        totals = best[:, None] + gain
        best = totals.max(axis=0)
        if best[-1] == -np.inf:
            return
        last_starts.append(totals.argmax(axis=0))
        bounds = [len(best) - 1]
        for starts in reversed(last_starts):
            bounds.append(starts[bounds[-1]])
        yield np.searchsorted(bounds[::-1], cell, "right")
