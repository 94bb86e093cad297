"""The candidate split points of a covariate."""

import numpy as np

from tehbench.core.arrays import Vector

MAX_CUTS = 255
_RANK_WEIGHT = 1 / 3


def compute_cut_points(column: Vector, max_count: int) -> Vector:
    """Return at most `max_count` midpoints between consecutive distinct values of `column`.

    Even spacing in value has low resolution in the bulk of a skewed column, and quantiles have low
    resolution in the tails. So the spacing is even in a weighted mean of value and rank.
    """
    values = np.unique(column)
    gaps = np.arange(len(values) - 1)
    if len(gaps) > max_count:
        scaled = values / np.abs(values).max()
        normalized = (scaled - scaled[0]) / (scaled[-1] - scaled[0])
        position = (1 - _RANK_WEIGHT) * normalized + np.linspace(0, _RANK_WEIGHT, len(values))
        gaps = np.unique(np.searchsorted(position, np.linspace(0, 1, max_count + 2)[1:-1])) - 1
    middle = values[gaps] / 2 + values[gaps + 1] / 2
    # The midpoint of neighbouring floats may round up to the larger one.
    return np.where(middle < values[gaps + 1], middle, values[gaps])
