"""Horizontal box plots of values over replicates."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection

from tehbench.core.arrays import Vector
from tehbench.figures.style import BLACK, BLUE

BOX_KEY = "Boxes: median and quartiles. Whiskers: middle 95%."
MAX_BOXES = 30
_LEVELS = (0.025, 0.25, 0.5, 0.75, 0.975)


def add_boxes(
    axes: Axes, samples: Sequence[tuple[float, Vector]], heights: Sequence[float]
) -> None:
    """Draw a box for each y and its values in `samples`. NaN values are left out.

    `Axes.bxp` and seaborn create six artists for each box, which takes seconds in a grid of panels.
    """
    whiskers, boxes, medians = [], [], []
    for (row, values), height in zip(samples, heights, strict=True):
        low, first, median, third, high = np.quantile(values[~np.isnan(values)], _LEVELS)
        top, bottom = row - height / 2, row + height / 2
        whiskers += [[(low, row), (first, row)], [(third, row), (high, row)]]
        boxes.append([(first, top), (third, top), (third, bottom), (first, bottom)])
        medians.append([(median, top), (median, bottom)])
    axes.add_collection(LineCollection(whiskers, colors=BLUE, linewidths=0.7))
    axes.add_collection(PolyCollection(boxes, facecolors=BLUE, alpha=0.55, linewidths=0))
    axes.add_collection(LineCollection(medians, colors=BLACK, linewidths=1, capstyle="projecting"))
    axes.locator_params(axis="x", nbins=4)
