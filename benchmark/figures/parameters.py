"""Parameter intervals against the truth: Figures 2 to 4 of Shahn and Madigan, and coverage."""

import math

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tehbench.core.arrays import Vector
from tehbench.figures.style import (
    BLACK,
    BLUE,
    GRAY,
    PAGE_WIDTH,
    RED,
    add_footnote,
    add_legend,
    apply_style,
    create_figure,
    create_panels,
    get_series_style,
    wrap_label,
)

_ROW_HEIGHT = 0.135


def _label_rows(axes: Axes, parameters: list[str]) -> None:
    axes.set_yticks(range(len(parameters)), [wrap_label(name, 40) for name in parameters])
    axes.set_ylim(len(parameters) - 0.3, -0.7)


@apply_style
def draw_intervals(intervals: pd.DataFrame, title: str, note: str = "") -> Figure:
    """Draw `intervals`, with the columns `panel`, `parameter`, `lower`, `upper` and `truth`."""
    parameters = intervals["parameter"].unique().tolist()
    panels = intervals.groupby("panel", sort=False)
    height = 1.1 + math.ceil(len(panels) / 4) * (0.5 + _ROW_HEIGHT * len(parameters))
    figure = create_figure(title, height)
    all_axes = create_panels(figure, len(panels), 4, sharex=True, sharey=True)
    for axes, (panel, rows) in zip(all_axes, panels, strict=True):
        y = rows["parameter"].map(parameters.index)
        misses = (rows["lower"] > rows["truth"]) | (rows["upper"] < rows["truth"])
        colors = np.where(misses, RED, BLUE).tolist()
        axes.hlines(y, rows["lower"], rows["upper"], colors=colors, linewidth=4.5, alpha=0.75)
        axes.plot(rows["truth"], y, "o", color=BLACK, markersize=1.8)
        axes.set_title("\n".join(map(wrap_label, str(panel).splitlines())))
        _label_rows(axes, parameters)
        axes.grid(linewidth=0.2)
    key = "Value. Dots: true values. Bars: intervals, in red where they miss the truth."
    add_footnote(figure, f"{key}\n{note}")
    return figure


@apply_style
def draw_coverage(coverages: pd.DataFrame, nominal: float) -> Figure:
    """Draw the coverage of each parameter's intervals, with a line at `nominal`.

    The columns of `coverages` are `panel`, `method`, `parameter`, `value`, `lower` and `upper`.
    """
    methods = coverages["method"].unique().tolist()
    panels = coverages.groupby("panel", sort=False)
    panel_height = 0.6 + 1.2 * _ROW_HEIGHT * panels["parameter"].nunique().max()
    title = (
        f"Coverage of 95% intervals over replicates\nBars: 95% Wilson intervals. Line: {nominal}"
    )
    figure = create_figure(title, 1.0 + math.ceil(len(panels) / 3) * panel_height)
    for axes, (panel, rows) in zip(create_panels(figure, len(panels), 3), panels, strict=True):
        parameters = rows["parameter"].unique().tolist()
        for method, points in rows.groupby("method", sort=False):
            index = methods.index(method)
            offset = 0.6 * ((index + 0.5) / len(methods) - 0.5)
            y = points["parameter"].map(parameters.index) + offset
            style = get_series_style(index)
            axes.hlines(y, points["lower"], points["upper"], color=style["color"], linewidth=0.6)
            axes.plot(points["value"], y, linestyle="", markersize=2.5, **style)
        axes.axvline(nominal, color=BLACK, linewidth=0.6, zorder=0)
        _label_rows(axes, parameters)
        axes.set(title=wrap_label(str(panel)), xlim=(-0.04, 1.04), xlabel="Coverage")
        axes.grid(axis="y", linewidth=0.2)
    add_legend(figure, methods)
    return figure


@apply_style
def draw_error_density(errors: Vector, density: Vector, label: str) -> Figure:
    """Draw Figure 3: `density` at `errors`, and the normal density of equal mean and variance."""
    figure = create_figure("The skewed error distribution", 2.8, PAGE_WIDTH * 0.7)
    axes = figure.subplots()
    mean = np.average(errors, weights=density)
    std = np.sqrt(np.average((errors - mean) ** 2, weights=density))
    normal = np.exp(-0.5 * ((errors - mean) / std) ** 2) / (std * np.sqrt(2 * np.pi))
    axes.plot(errors, density, label=label)
    axes.fill_between(errors, density, alpha=0.15)
    axes.plot(errors, normal, "--", color=GRAY, label="Normal, same mean and variance")
    axes.set(xlabel="Error", ylabel="Density", xlim=(mean - 3 * std, mean + 5 * std))
    axes.set_ylim(bottom=0)
    axes.legend()
    return figure
