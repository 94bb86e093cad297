"""Scores of a factorial study: lines with facets, nested-loop plots and zip plots."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, NullLocator

from tehbench.core.arrays import Vector
from tehbench.figures import facets
from tehbench.figures.facets import Facets, PlotSpec
from tehbench.figures.style import apply_user_style, escape_text, get_series_style

# Positive scores with a larger ratio of maximum to minimum get a logarithmic axis.
_MAX_LINEAR_RATIO = 50
_BAND_ALPHA = 0.18
_MAX_VECTOR_INTERVALS = 5000


@apply_user_style
def draw_lines(points: pd.DataFrame, spec: PlotSpec, *, is_proportion: bool = False) -> Figure:
    """Draw scores along a factor: lines with bands, or points with bars if `x` is text.

    The columns of `points` are `row`, `column`, `line`, `series_index`, `x`, `value`, `lower`,
    `upper`, `quantity` and `note`. A line joins only the points of one quantity, and is horizontal
    where `x` is NaN.
    """
    styles = facets.get_series_styles(points)
    is_numeric = pd.api.types.is_numeric_dtype(points["x"])
    levels = sorted(points["x"].dropna().unique()) if is_numeric else points["x"].unique().tolist()
    grid = Facets(points, spec, len(styles))
    handles: dict[str, Artist] = {}
    for axes, panel in grid:
        for (line, _), rows in panel.groupby(["line", "quantity"], sort=False):
            if is_numeric:
                handles[str(line)] = _add_line(axes, rows, levels, styles[str(line)])
                continue
            offset = 0.7 * ((list(styles).index(str(line)) + 0.5) / len(styles) - 0.5)
            positions = rows.assign(x=rows["x"].map(levels.index) + offset)
            handles[str(line)] = _add_points(axes, positions, styles[str(line)])
        if not is_numeric:
            for boundary in np.arange(0.5, len(levels) - 1) if len(styles) > 1 else ():
                axes.axvline(boundary, color="0.5", alpha=0.25, linewidth=0.4, zorder=0)
        for reference in spec.references:
            axes.axhline(reference, **facets.get_reference_style())
    set_x_axis = _set_numeric_axis if is_numeric else _set_category_axis
    set_x_axis(grid, levels)
    _set_score_axis(grid.figure.axes[0], points, spec, is_proportion)
    if list(styles) != [""] or spec.note:
        facets.add_top_legend(grid.figure, {line: handles[line] for line in styles}, spec.note)
    return grid.figure


def _add_line(axes: Axes, rows: pd.DataFrame, levels: list[float], style: dict[str, Any]) -> Artist:
    if rows["x"].isna().all():
        rows = rows.iloc[[0, 0]].assign(x=[levels[0], levels[-1]])
        style = style | {"marker": ""}
    elif len(rows) == 1:
        return _add_points(axes, rows, style)
    rows = rows.sort_values("x")
    bounds = rows["x"], rows["lower"], rows["upper"]
    axes.fill_between(*bounds, color=style["color"], alpha=_BAND_ALPHA, linewidth=0)
    _add_notes(axes, rows)
    return axes.plot(rows["x"], rows["value"], **style)[0]


def _add_points(axes: Axes, rows: pd.DataFrame, style: dict[str, Any]) -> Artist:
    axes.vlines(rows["x"], rows["lower"], rows["upper"], color=style["color"], linewidth=0.8)
    _add_notes(axes, rows)
    style = style | {"linestyle": ""}
    return axes.plot(rows["x"], rows["value"], **style)[0]


def _add_notes(axes: Axes, rows: pd.DataFrame) -> None:
    size = 0.85 * facets.get_font_size("xtick.labelsize")
    for x, value, note in rows.loc[rows["note"] != "", ["x", "value", "note"]].to_numpy():
        text = escape_text(note)
        axes.annotate(text, (x, value), (2, 2), textcoords="offset points", size=size)
        axes.texts[-1].set_in_layout(False)


def _set_numeric_axis(grid: Facets, levels: list[float]) -> None:
    """Label the levels, apart from those that would overlap the previous label."""
    axes, positions = grid.figure.axes[0], np.array(levels, dtype=float)
    if facets.has_log_spacing(levels):
        axes.set_xscale("log")
        axes.xaxis.set_minor_locator(NullLocator())
        positions = np.log(positions)
    capacity = facets.count_characters(0.8 * grid.panel_width, "xtick.labelsize")
    positions *= capacity / (np.ptp(positions) or 1)
    labels, end = {}, -math.inf
    for level, position in zip(levels, positions, strict=True):
        label = f"{level:.10g}".replace("-", "−")
        if position - len(label) / 2 >= end:
            labels[level], end = escape_text(label), position + len(label) / 2 + 0.5
    axes.set_xticks(list(labels), list(labels.values()))
    for axes in grid.figure.axes:
        axes.set_xmargin(0.08)
    axes.autoscale_view()


def _set_category_axis(grid: Facets, levels: list[str]) -> None:
    length = grid.panel_width / len(levels)
    longest_word = max(len(word) for level in levels for word in [*level.split(), ""])
    is_rotated = longest_word * facets.get_font_size("xtick.labelsize") > 125 * length
    step = math.ceil(facets.get_font_size("xtick.labelsize") / (72 * length))
    labels = [facets.fit_text(x, 1.3 if is_rotated else length, "xtick.labelsize") for x in levels]
    grid.figure.axes[0].set_xticks(range(0, len(levels), step), labels[::step])
    grid.figure.axes[0].set_xlim(-0.5, len(levels) - 0.5)
    for axes in grid.figure.axes:
        axes.tick_params(axis="x", labelrotation=90 * is_rotated)


def _set_score_axis(axes: Axes, points: pd.DataFrame, spec: PlotSpec, is_proportion: bool) -> None:
    values = points["value"]
    if is_proportion:
        lower, upper = axes.get_ylim()
        axes.set_ylim(max(lower, -0.03), min(upper, 1.03))
    elif not spec.references and 0 < _MAX_LINEAR_RATIO * values.min() < values.max():
        axes.set(yscale="log", ylim=(values.min() / 1.5, values.max() * 1.5))
        axes.yaxis.set(major_locator=LogLocator(numticks=6), minor_locator=NullLocator())
        axes.yaxis.set_major_formatter("{x:g}")
        return
    axes.locator_params(axis="y", nbins=5, steps=[1, 2, 5, 10])


@apply_user_style
def draw_nested_loop(
    points: pd.DataFrame,
    levels: Mapping[str, pd.Categorical],
    spec: PlotSpec,
    *,
    is_proportion: bool = False,
) -> Figure:
    """Draw a nested-loop plot (Rücker and Schwarzer, 2014).

    `points` is as for `draw_lines`, with a scenario's index as `x`. `levels` maps each factor's
    title to its level in each scenario.
    """
    styles = facets.get_series_styles(points)
    strip_height = 0.045 * facets.get_font_size("xtick.labelsize") * len(levels)
    plot_height = min(0.6 + 0.4 * spec.width, 2.8)
    figure = facets.create_plot_figure(spec, 0.5 + plot_height + strip_height)
    axes, strip = figure.subplots(2, sharex=True, height_ratios=[plot_height, strip_height])
    edges = np.arange(len(next(iter(levels.values()))) + 1) - 0.5
    handles: dict[str, Artist] = {}
    for line, rows in points.groupby("line", sort=False):
        steps = rows.set_index("x")[["value", "lower", "upper"]].reindex(range(len(edges) - 1))
        x, style = np.repeat(edges, 2)[1:-1], styles[str(line)]
        value, lower, upper = np.repeat(steps.to_numpy(float), 2, axis=0).T
        axes.fill_between(x, lower, upper, color=style["color"], alpha=_BAND_ALPHA, linewidth=0)
        axes.plot(x, value, **style | {"marker": ""})
        # Markers identify the lines in grayscale, where there is space for them.
        style = style | ({"marker": ""} if len(edges) > 12 * spec.width else {})
        axes.plot(rows["x"], rows["value"], **style | {"linestyle": ""})
        _add_notes(axes, rows)
        handles[str(line)] = Line2D([], [], **style)
    for reference in spec.references:
        axes.axhline(reference, **facets.get_reference_style())
    facets.set_tick_style(axes)
    axes.set(xlim=edges[[0, -1]], xticks=[])
    axes.set_ylabel(facets.fit_text(spec.y_title, plot_height, "axes.labelsize"))
    _set_score_axis(axes, points, spec, is_proportion)
    _add_level_steps(strip, levels, edges, spec.width)
    facets.add_top_legend(figure, {line: handles[line] for line in styles}, spec.note)
    return figure


def _add_level_steps(
    axes: Axes, levels: Mapping[str, pd.Categorical], edges: Vector, width: float
) -> None:
    size, style = facets.get_font_size("xtick.labelsize"), facets.get_reference_style()
    max_length = facets.count_characters(width - 0.7, "xtick.labelsize")
    for index, (title, values) in enumerate(levels.items()):
        heights = 0.4 * values.codes / max(1, len(values.categories) - 1) - index
        axes.stairs(heights, edges, baseline=None, color=style["color"], linewidth=0.7)
        text = f"{title}: {', '.join(values.categories)}"
        text = text if len(text) <= max_length else f"{text[: max_length - 1]}…"
        axes.text(edges[0], 0.45 - index, escape_text(text), size=size, va="bottom")
    axes.set_ylim(0.95 - len(levels), 0.9)
    axes.set_axis_off()


@apply_user_style
def draw_zip(intervals: pd.DataFrame, spec: PlotSpec) -> Figure:
    """Draw a zip plot (Morris, White and Crowther, 2019).

    The columns of `intervals` are `row`, `column`, `mean`, `lower`, `upper`, `truth` and `note`.
    """
    grid = Facets(intervals, spec, 2)
    colors = [get_series_style(index)["color"] for index in (0, 1)]
    size = facets.get_font_size("xtick.labelsize")
    for axes, rows in grid:
        errors = rows[["mean", "lower", "upper"]].sub(rows["truth"], axis=0)
        mean, lower, upper = errors.to_numpy().T
        is_missed = (lower > 0) | (upper < 0)
        # The half-width on the side of the truth ranks asymmetric intervals as their tests would.
        with np.errstate(divide="ignore", invalid="ignore"):
            scores = np.nan_to_num(np.abs(mean / np.where(mean > 0, mean - lower, upper - mean)))
        order = np.lexsort((scores, is_missed))
        bars = axes.hlines(
            100 * (np.arange(len(rows)) + 0.5) / len(rows),
            lower[order],
            upper[order],
            colors=[colors[int(x)] for x in is_missed[order]],
            linewidth=float(np.clip(50 / len(rows), 0.3, 2)),
        )
        bars.set_rasterized(len(intervals) > _MAX_VECTOR_INTERVALS)
        axes.axvline(0, **facets.get_reference_style(linestyle="-", zorder=3))
        for reference in spec.references:
            axes.axhline(100 * reference, **facets.get_reference_style(zorder=3))
        text = escape_text(f"{1 - is_missed.mean():.0%}{rows['note'].iloc[0]}")
        axes.text(0.02, 0.02, text, size=size, va="bottom", transform=axes.transAxes)
    grid.figure.axes[0].set(ylim=(0, 101), yticks=[5, 50, 95])
    grid.figure.axes[0].locator_params(axis="x", nbins=3)
    labels = "Covers the truth", "Misses it"
    handles: dict[str, Artist] = {
        label: Line2D([], [], color=color) for label, color in zip(labels, colors, strict=True)
    }
    facets.add_top_legend(grid.figure, handles, spec.note)
    return grid.figure
