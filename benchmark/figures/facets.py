"""Grids of panels with shared scales, in the caller's style, at any width."""

import io
import math
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties

from tehbench.figures.style import escape_text, get_series_style

# Lengths are in inches.
_MIN_PANEL_WIDTH, _AXIS_WIDTH = 0.9, 0.55
_MAX_PANEL_HEIGHT = 2.6
_MAX_WRAPPED_COLUMNS = 4
# The mean width of a character, as a proportion of the font size.
_CHARACTER_WIDTH = 0.58


class PlotSpec(NamedTuple):
    """The axis titles of a plot, its size in inches, and the values that get a reference line."""

    x_title: str
    y_title: str
    width: float
    height: float | None = None
    references: Sequence[float] = ()
    note: str = ""
    """The title of the legend."""


class NotebookFigure(Figure):
    """A figure that a notebook displays although pyplot has never been used."""

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()


def get_max_column_count(width: float) -> int:
    """Return how many legible panels fit side by side."""
    return max(1, int((width - _AXIS_WIDTH) / _MIN_PANEL_WIDTH))


def get_font_size(key: str) -> float:
    """Return the size that `rcParams[key]` gives, in points."""
    settings: Any = matplotlib.rcParams
    return FontProperties(size=settings[key]).get_size_in_points()


def count_characters(length: float, key: str) -> int:
    """Return about how many characters of the size `rcParams[key]` fit into `length` inches."""
    return max(4, int(72 * length / (_CHARACTER_WIDTH * get_font_size(key))))


def fit_text(text: str, length: float, key: str) -> str:
    """Return `text` escaped, and wrapped to `length` inches at the size `rcParams[key]`."""
    width = count_characters(length, key)
    return escape_text(textwrap.fill(text, width, max_lines=4, placeholder="…"))


def create_plot_figure(spec: PlotSpec, default_height: float) -> Figure:
    """Return a figure that pyplot does not manage."""
    size = spec.width, spec.height or default_height
    return NotebookFigure(figsize=size, layout="constrained")


class Facets:
    """A panel for each pair of the text columns `row` and `column` of `frame`.

    If `row` is "" throughout, the columns wrap. seaborn's `FacetGrid` would open its figure in
    the caller's pyplot.
    """

    def __init__(self, frame: pd.DataFrame, spec: PlotSpec, series_count: int) -> None:
        self._frame, self._spec = frame, spec
        rows, columns = (frame[name].unique().tolist() for name in ("row", "column"))
        self._is_wrapped = rows == [""]
        row_count, column_count = len(rows), len(columns)
        if self._is_wrapped:
            max_count = min(_MAX_WRAPPED_COLUMNS, get_max_column_count(spec.width))
            row_count = math.ceil(len(columns) / max_count)
            column_count = math.ceil(len(columns) / row_count)
        self.panel_width = (spec.width - _AXIS_WIDTH) / column_count
        panel_height = min(0.45 + 0.6 * self.panel_width, _MAX_PANEL_HEIGHT / row_count**0.3)
        height = 0.7 + 0.3 * series_count / spec.width + row_count * panel_height
        self.figure = create_plot_figure(spec, height)
        self._grid = self.figure.subplots(
            row_count, column_count, squeeze=False, sharex=True, sharey=True
        )
        keys = [(row, column) for row in rows for column in columns]
        self._panels: dict[Any, Axes] = dict(zip(keys, self._grid.flat, strict=False))
        for index in range(len(keys), self._grid.size):
            self._grid.flat[index].remove()
            self._grid.flat[index - column_count].tick_params(labelbottom=True)
        self._add_titles(rows[0], columns[-1])

    def __iter__(self) -> Iterator[tuple[Axes, pd.DataFrame]]:
        """Yield each panel that has data, with its rows of the frame."""
        for key, rows in self._frame.groupby(["row", "column"], sort=False):
            yield self._panels[key], rows

    def _add_titles(self, first_row: str, last_column: str) -> None:
        figure, spec = self.figure, self._spec
        panel_height = (figure.get_figheight() - 0.7) / len(self._grid)
        for (row, column), axes in self._panels.items():
            set_tick_style(axes)
            if column and row == first_row:
                # A fixed `y` skips Matplotlib's slow search for overlapping ticks.
                axes.set_title(fit_text(column, self.panel_width, "axes.titlesize"), y=1)
            if row and column == last_column:
                axes.yaxis.set_label_position("right")
                title = fit_text(row, panel_height, "axes.titlesize")
                axes.set_ylabel(title, rotation=270, va="bottom", size=axes.title.get_fontsize())
        x_title = fit_text(spec.x_title, spec.width - _AXIS_WIDTH, "axes.labelsize")
        y_title = fit_text(spec.y_title, figure.get_figheight() - 0.5, "axes.labelsize")
        if self._grid.size == 1 and self._is_wrapped:
            self._grid[0, 0].set(xlabel=x_title, ylabel=y_title)
        else:
            size, color = get_font_size("axes.labelsize"), matplotlib.rcParams["axes.labelcolor"]
            figure.supxlabel(x_title, size=size, color=color)
            figure.supylabel(y_title, size=size, color=color, multialignment="center")


def set_tick_style(axes: Axes) -> None:
    """Create the first ticks now. Those that are created on drawing copy their style."""
    for name, axis in (("xtick", axes.xaxis), ("ytick", axes.yaxis)):
        axis.set_tick_params(labelsize=get_font_size(f"{name}.labelsize"))
        axis.get_major_ticks(1)


def get_reference_style(**changes: Any) -> dict[str, Any]:
    """Return the style of a reference line, with `changes`."""
    color = matplotlib.rcParams["axes.edgecolor"]
    return {"color": color, "linestyle": (0, (3, 2)), "linewidth": 0.6, "zorder": 1.5} | changes


def add_top_legend(figure: Figure, handles: dict[str, Artist], title: str) -> None:
    """Add a legend above the panels, in as many columns as fit."""
    width = figure.get_figwidth()
    labels = [fit_text(label, width - 0.5, "legend.fontsize") for label in handles]
    entry_length = max(map(len, handles)) + 6
    max_count = max(1, count_characters(width, "legend.fontsize") // entry_length)
    figure.legend(
        list(handles.values()),
        labels,
        loc="outside upper center",
        ncols=math.ceil(len(labels) / math.ceil(len(labels) / max_count)),
        title=fit_text(title, width, "legend.fontsize") or None,
        title_fontsize=get_font_size("legend.fontsize"),
        columnspacing=1,
        handlelength=1.6,
        handletextpad=0.4,
    )


def get_series_styles(points: pd.DataFrame) -> dict[str, dict[str, Any]]:
    """Return the style of each `line`, by its `series_index` unless colours would then repeat."""
    series = points.drop_duplicates("line").sort_values("series_index", kind="stable")
    indices = series["series_index"].tolist()
    if indices[-1] >= len(matplotlib.rcParams["axes.prop_cycle"]):
        indices = list(range(len(series)))
    return dict(zip(series["line"], map(get_series_style, indices), strict=True))


def has_log_spacing(levels: Sequence[float]) -> bool:
    """Return whether ascending `levels` are more evenly spaced on a logarithmic axis."""
    if len(levels) < 3 or levels[0] <= 0:
        return False
    linear, logarithmic = (np.ptp(x) / np.diff(x).min() for x in (levels, np.log(levels)))
    return bool(logarithmic < linear)
