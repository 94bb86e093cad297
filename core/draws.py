"""Summaries of posterior draws."""

import numpy as np

from tehbench.core.arrays import Matrix, Vector

_MAX_RETAINED_VALUES = 25_000_000
_MIN_RETAINED_DRAWS = 200
_BLOCK_SIZE = 256


def count_retained_draws(draw_count: int, unit_count: int) -> int:
    """Return how many draws of the unit effects fit in 100 MB as float32, but at least 200."""
    return min(draw_count, max(_MIN_RETAINED_DRAWS, _MAX_RETAINED_VALUES // unit_count))


def allocate_draws(draw_count: int, unit_count: int, scale: float) -> Matrix:
    """Return an array of retained draws × units, as float32 if `scale` is well within its range."""
    shape = count_retained_draws(draw_count, unit_count), unit_count
    return np.empty(shape, "f4" if 1e-20 < scale < 1e20 else "f8")


def compute_credible_interval(draws: Matrix) -> tuple[Vector, Vector]:
    """Return the central 95% interval of each column of `draws`."""
    count, quantities = draws.shape
    # Position p·(count + 1) leaves 2.5% of the posterior outside on average, however few the draws.
    positions = np.clip(np.array([0.025, 0.975]) * (count + 1) - 1, 0, count - 1)
    below, above = np.floor(positions).astype(int), np.ceil(positions).astype(int)
    limits = np.empty((quantities, 2))
    for start in range(0, quantities, _BLOCK_SIZE):
        # NumPy's vectorised sort of contiguous rows is several times faster than np.quantile.
        block = draws[:, start : start + _BLOCK_SIZE].T.copy()
        block.sort(axis=1)
        step = block[:, above] - block[:, below]
        limits[start : start + _BLOCK_SIZE] = block[:, below] + (positions - below) * step
    return limits[:, 0].copy(), limits[:, 1].copy()
