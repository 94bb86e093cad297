"""What the papers' modules yield, and how it is written."""

import textwrap
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple, Self

import pandas as pd
from matplotlib.figure import Figure

from tehbench.core.files import write_csv, write_file
from tehbench.figures.saving import FigureWriter
from tehbench.report.export import format_latex
from tehbench.report.score_table import ScoreTable

SYNTHETIC_NOTE = "Synthetic data: the paper's data are not public"


class PaperTable(NamedTuple):
    """A table. A line break in a cell of `frame` keeps the LaTeX table within a page's width.

    The CSV file gets `csv_frame` if that is given, and otherwise `frame`.
    """

    frame: pd.DataFrame
    caption: str
    notes: Sequence[str] = ()
    csv_frame: pd.DataFrame | None = None

    @classmethod
    def from_scores(cls, table: ScoreTable) -> Self:
        """Return the scores, with each published value on a line of its own."""
        cells = table.format_cells().map(lambda text: text.replace(" [", "\n["))
        return cls(cells, table.caption, table.format_notes(), table.to_frame())

    def wrap_cells(self, width: int) -> Self:
        """Return the table with at most `width` characters in each line of a LaTeX cell."""
        wrap = partial(textwrap.fill, width=width)
        return self._replace(frame=self.frame.map(wrap).rename(columns=wrap), csv_frame=self.frame)


type Outputs = Iterator[tuple[str, Figure | PaperTable]]
"""Figures and tables, each after its file stem."""


def write_output(output: Figure | PaperTable, stem: Path, writer: FigureWriter) -> Path:
    """Write a figure as PNG and PDF, or a table as CSV and LaTeX, and return the first path."""
    if isinstance(output, Figure):
        return writer.save_figure(output, stem)
    frame, caption, notes, csv_frame = output
    write_csv(stem.with_suffix(".csv"), frame if csv_frame is None else csv_frame)
    write_file(stem.with_suffix(".tex"), format_latex(frame, caption, notes, narrow=True))
    return stem.with_suffix(".csv")
