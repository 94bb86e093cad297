"""Figures of a run's scores: heat maps, box plots, and scores against time."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullLocator

from tehbench.figures.boxes import BOX_KEY, add_boxes
from tehbench.figures.style import (
    BLACK,
    PAGE_WIDTH,
    add_footnote,
    add_legend,
    apply_style,
    create_figure,
    create_panels,
    get_series_style,
    wrap_label,
)


@apply_style
def draw_heat_map(shades: pd.DataFrame, texts: pd.DataFrame, title: str, note: str) -> Figure:
    """Draw `texts` on cells coloured by `shades`, from 0 (light) to 1 (dark), or NaN.

    Both frames have the same labels, and the names of their axes label the plot.
    """
    row_count, column_count = shades.shape
    row_labels = [wrap_label(label, 60 if column_count < 7 else 34) for label in shades.index]
    line_count = max(text.count("\n") + 1 for text in [*row_labels, *texts.to_numpy().flat])
    row_height = max(0.3 if row_count <= 20 else 0.18, 0.13 * line_count)
    width = max(PAGE_WIDTH, 1.5 + 0.7 * column_count)
    figure = create_figure(title, 1.15 + row_height * row_count, width)
    axes = figure.subplots()
    # `seaborn.heatmap` would cost a report a second of imports, and cannot annotate a NaN cell.
    axes.pcolormesh(shades.to_numpy(), cmap="Blues", vmin=0, vmax=1.15, edgecolor="w", linewidth=1)
    axes.invert_yaxis()
    axes.spines[:].set_visible(False)
    for (row, column), shade in np.ndenumerate(shades.to_numpy()):
        text, color = str(texts.iloc[row, column]), "white" if shade > 0.7 else BLACK
        axes.text(column + 0.5, row + 0.5, text, ha="center", va="center", c=color, in_layout=False)
    column_labels = [wrap_label(label, 70 // column_count + 4) for label in shades.columns]
    axes.set_xticks(np.arange(column_count) + 0.5, column_labels)
    axes.set_yticks(np.arange(row_count) + 0.5, row_labels)
    axes.set(xlabel=shades.columns.name, ylabel=shades.index.name)
    axes.tick_params(length=0, labeltop=row_count > 20)
    add_footnote(figure, note)
    return figure


@apply_style
def draw_box_plots(values: pd.DataFrame, methods: Sequence[str], title: str, label: str) -> Figure:
    """Draw a box per method in each panel, from the columns `panel`, `method` and `value`."""
    panels = values.groupby("panel", sort=False)
    height = 0.8 + math.ceil(len(panels) / 4) * (0.55 + 0.19 * len(methods))
    figure = create_figure(title, height)
    all_axes = create_panels(figure, len(panels), 4, sharey=True)
    for axes, (panel, rows) in zip(all_axes, panels, strict=True):
        samples = [(methods.index(x), y.to_numpy()) for x, y in rows.groupby("method")["value"]]
        add_boxes(axes, samples, [0.5] * len(samples))
        axes.set_ylim(len(methods) - 0.4, -0.6)
        axes.set_title(wrap_label(str(panel)))
        axes.set_yticks(range(len(methods)), [wrap_label(method, 34) for method in methods])
        if rows["value"].min() >= 0:
            axes.set_xlim(0, 1.05 * axes.get_xlim()[1])
        axes.grid(axis="y", linewidth=0.3)
        axes.set_axisbelow(True)
    add_footnote(figure, f"{label}. {BOX_KEY}")
    return figure


@apply_style
def draw_scores_against_time(
    scores: pd.DataFrame, methods: Sequence[str], title: str, label: str
) -> Figure:
    """Draw a point per method, from the columns `panel`, `method`, `seconds` and `value`."""
    panels = scores.groupby("panel", sort=False)
    figure = create_figure(title, 1.1 + 1.6 * math.ceil(len(panels) / 4))
    seconds = scores["seconds"]
    min_seconds = 10 ** np.floor(np.log10(seconds.min() / 1.2))
    limits = min_seconds, max(2 * seconds.max(), 10 * min_seconds)
    for axes, (panel, rows) in zip(create_panels(figure, len(panels), 4), panels, strict=True):
        for method, x, y in rows[["method", "seconds", "value"]].itertuples(index=False):
            style = get_series_style(methods.index(method))
            axes.plot(x, y, markersize=5.5, markeredgewidth=0, alpha=0.85, **style)
        axes.set(title=wrap_label(str(panel)), xscale="log", xlim=limits)
        axes.set(xlabel="Seconds per fit", ylabel="")
        if rows["value"].min() >= 0:
            axes.set_ylim(0, 1.08 * axes.get_ylim()[1])
        axes.xaxis.set(major_locator=LogLocator(numticks=4), minor_locator=NullLocator())
        axes.xaxis.set_major_formatter("{x:g}")
    figure.supylabel(wrap_label(label, int(14 * figure.get_figheight())))
    add_legend(figure, methods)
    return figure
