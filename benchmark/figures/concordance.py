"""Figures 1 and 2 of Anoke, Normand and Zigler: grids with a panel per method and scenario."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.textpath import text_to_path
from matplotlib.transforms import offset_copy
from numpy.typing import ArrayLike

from tehbench.core.arrays import Vector
from tehbench.figures.boxes import BOX_KEY, MAX_BOXES, add_boxes
from tehbench.figures.cell_grid import CellGrid
from tehbench.figures.style import (
    BLACK,
    GRAY,
    PAGE_WIDTH,
    add_footnote,
    apply_style,
    create_figure,
    wrap_label,
)
from tehbench.metrics.rgb import PALETTE

_PAPER_COLORMAP = LinearSegmentedColormap.from_list("paper", PALETTE / 255)
_MAX_LABELED_GROUPS = 12
_LABEL_SIZE = 6
# As a proportion of the distance between two rows of panels.
_PANEL_GAP = 0.1


class Panel(NamedTuple):
    """The data of one panel. If `table` is None, `note` replaces the plot."""

    table: pd.DataFrame | None
    note: str = ""


type Grid = Mapping[str, Mapping[str, Panel]]
"""Panels by method, then by scenario."""


def _create_columns(title: str, grid: Grid, panel_width: float) -> tuple[Figure, list[Axes]]:
    """Return a figure with an `Axes` per scenario, whose row i of panels spans y = i to i + 1.

    An `Axes` per panel would take several times as long to lay out and to draw.
    """
    scenarios = list(next(iter(grid.values())))
    width = max(PAGE_WIDTH, 0.9 + panel_width * len(scenarios))
    figure = create_figure(title, 1.35 + 0.82 * panel_width * len(grid), width)
    columns = list(figure.subplots(1, len(scenarios), squeeze=False)[0])
    for axes, scenario in zip(columns, scenarios, strict=True):
        axes.set_title(wrap_label(scenario, 16), fontweight="bold", y=1)
        axes.set(ylim=(len(grid) - _PANEL_GAP, 0), yticks=[])
        axes.tick_params(length=0, labelsize=_LABEL_SIZE, pad=2)
        axes.spines[:].set_visible(False)
        for row, panels in enumerate(grid.values()):
            table, note = panels[scenario]
            style: dict[str, Any] = {"transform": axes.get_yaxis_transform(), "in_layout": False}
            if table is None:
                axes.text(0.5, row + 0.45, note, ha="center", va="center", c=GRAY, **style)
            elif note:
                box = {"facecolor": "white", "linewidth": 0, "pad": 1}
                axes.text(1, row, note, ha="right", va="top", size=_LABEL_SIZE, bbox=box, **style)
    return figure, columns


def _iter_tables(grid: Grid, column: int) -> Iterator[tuple[int, pd.DataFrame]]:
    for row, panels in enumerate(grid.values()):
        if (table := list(panels.values())[column].table) is not None:
            yield row, table


def _compute_y(row: int, fractions: ArrayLike) -> Vector:
    """Return the y at `fractions` of the height of the panel in `row`, from its top."""
    return row + (1 - _PANEL_GAP) * np.asarray(fractions, dtype=float)


def _measure_width(text: Text) -> float:
    """Return the width of `text` in points. `get_window_extent` would allocate a renderer."""
    font, measure = text.get_fontproperties(), text_to_path.get_text_width_height_descent
    return max(measure(line, font, False)[0] for line in text.get_text().split("\n"))


def _add_row_labels(axes: Axes, labels: Mapping[float, str], methods: Iterable[str]) -> None:
    """Write `labels` at their y to the left of `axes`, and `methods` further to the left."""
    transform = offset_copy(
        axes.get_yaxis_transform(), axes.get_figure(root=True), x=-2, units="points"
    )
    style: dict[str, Any] = {"ha": "right", "va": "center"}
    texts = [
        axes.text(0, y, label, size=_LABEL_SIZE, transform=transform, in_layout=False, **style)
        for y, label in labels.items()
    ]
    distinct = {text.get_text(): text for text in texts}.values()
    anchor = max(distinct, key=_measure_width, default=axes)
    anchor.set_in_layout(True)
    for row, method in enumerate(methods):
        position = 0, float(_compute_y(row, 0.5))
        style |= {"rotation": 90, "weight": "bold", "multialignment": "center"}
        label = wrap_label(method, 13)
        axes.annotate(label, position, (-3, 0), (anchor, "data"), "offset points", **style)


@apply_style
def draw_concordance(grid: Grid, perceptual: bool = False, annotated: bool = False) -> Figure:
    """Draw Figure 1: the estimated groups to which each true group's units are assigned.

    Each table holds percentages, with a labelled row per true group, a column per estimated
    group, and a last column for the groups without an effect.
    """
    panel_width = 1.75 if annotated or len(next(iter(grid.values()))) < 4 else 1.25
    figure, columns = _create_columns("Where each true group's units are placed", grid, panel_width)
    colors = ScalarMappable(Normalize(0, 100), "viridis" if perceptual else _PAPER_COLORMAP)
    left_labels: dict[float, str] = {}
    for column, axes in enumerate(columns):
        tables = dict(_iter_tables(grid, column))
        _add_tables(axes, tables, colors, annotated)
        labels = {
            float(_compute_y(row, (index + 0.5) / len(table))): wrap_label(name, 30)
            for row, table in tables.items()
            if len(table) <= _MAX_LABELED_GROUPS
            for index, name in enumerate(table.index)
        }
        is_repeated = labels.items() <= left_labels.items()
        _add_row_labels(axes, {} if is_repeated else labels, () if column else grid)
        left_labels = labels
        axes.set(xlim=(0, 1), xticks=[])
        _label_estimated_groups(axes, {row: x.shape[1] - 1 for row, x in tables.items()})
    colorbar = figure.colorbar(colors, ax=columns, fraction=0.03, pad=0.015, aspect=12 * len(grid))
    colorbar.set_label("Proportion of the true group (%)")
    add_footnote(figure, "Estimated group, by ascending estimated effect (U: effect undefined)")
    figure.supylabel("True group (true effect)")
    return figure


def _label_estimated_groups(axes: Axes, counts: Mapping[int, int]) -> None:
    """Number the groups below each panel whose count differs from that of the next panel."""
    for (row, count), following in itertools.zip_longest(counts.items(), [*counts.values()][1:]):
        groups = range(1, count, max(2, count // 4))
        labels = {**{x: str(x) for x in groups}, count + 1: "U"} if count != following else {}
        for group, label in labels.items():
            x, y = (group - 0.5) / (count + 1), row + 1.01 - _PANEL_GAP
            axes.text(x, y, label, ha="center", va="top", size=_LABEL_SIZE)


def _add_tables(
    axes: Axes, tables: Mapping[int, pd.DataFrame], colors: ScalarMappable, annotated: bool
) -> None:
    """Draw the table of each row of panels, with a line before its last column."""
    axes.add_artist(cells := CellGrid())
    for row, table in tables.items():
        values = table.to_numpy()
        x = np.linspace(0, 1, table.shape[1] + 1)
        y = _compute_y(row, np.linspace(0, 1, len(table) + 1))
        cells.add_colors(colors.to_rgba(values), x, y)
        if annotated and max(len(table), table.shape[1] - 1) <= _MAX_LABELED_GROUPS:
            cells.add_texts([f"{value:.0f}" for value in values.flat], x, y)
        axes.plot(x[[-2, -2]], y[[0, -1]], color="white", linewidth=1.5, in_layout=False)


@apply_style
def draw_ranked_effects(grid: Grid, true_effects: Mapping[str, Sequence[float]]) -> Figure:
    """Draw Figure 2: the estimated group effects over replicates, against the true effects.

    Each table has a row per replicate and a column per rank, numbered from 0. `true_effects` is
    keyed by scenario.
    """
    figure, columns = _create_columns("Estimated group effects over replicates", grid, 1.25)
    footnote = f"Estimated effect of the group. {BOX_KEY} Dotted lines: true effects."
    max_rank_count = 0
    for column, scenario in enumerate(next(iter(grid.values()))):
        axes, samples, heights = columns[column], [], []
        labels: dict[float, str] = {}
        for row, table in _iter_tables(grid, column):
            effects, count = table.to_numpy().T, table.shape[1]
            max_rank_count = max(max_rank_count, count)
            y = _compute_y(row, (np.arange(count) + 0.5) / count)
            ranks = np.linspace(0, count - 1, min(count, MAX_BOXES)).round().astype(int)
            samples += [(y[rank], effects[rank]) for rank in ranks]
            heights += [0.5 * (1 - _PANEL_GAP) / len(ranks)] * len(ranks)
            labels |= {y[rank - 1]: str(rank) for rank in (1, (count + 1) // 2, count)}
            frame = [0, 0, 1], _compute_y(row, [0, 1, 1])
            transform = axes.get_yaxis_transform()
            axes.plot(*frame, color=BLACK, linewidth=0.6, transform=transform, clip_on=False)
        add_boxes(axes, samples, heights)
        lines = np.unique(true_effects[scenario]), *axes.get_ylim()
        axes.vlines(*lines, color=BLACK, linestyle=":", linewidth=0.6, zorder=0)
        _add_row_labels(axes, labels, () if column else grid)
    if max_rank_count > MAX_BOXES:
        footnote += f" A panel shows at most {MAX_BOXES} evenly spaced groups."
    add_footnote(figure, footnote)
    figure.supylabel("Group, by ascending estimated effect")
    return figure
