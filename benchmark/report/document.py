"""What the reports of `analyze`, `compare` and `power` share, and their three renderings."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd

from tehbench.core.files import write_csv
from tehbench.io.cohort import Cohort
from tehbench.report.cohort import describe_cohort, iter_cohort_warnings, tabulate_dropped_rows
from tehbench.report.page import (
    Block,
    Bullets,
    Code,
    Details,
    Image,
    Notice,
    Table,
    render_fragment,
    write_page,
)

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from tehbench.figures.saving import FigureWriter

REPORT_NAME = "report.html"


class CaptionedFigure(NamedTuple):
    """A figure that is saved as figures/`stem`, and shown on the page if it has a `caption`."""

    stem: str
    figure: Figure
    caption: str


class Collapsed(NamedTuple):
    """Content that the page shows only on request."""

    summary: str
    content: Sequence[Content]


type Content = Block | CaptionedFigure | Collapsed
type Sections = Mapping[str, Sequence[Content]]


def make_numbered_stem(stem: str, index: int) -> str:
    """Return the stem of a figure that continues over several files: name, name-2, name-3."""
    return f"{stem}-{index + 1}" if index else stem


@dataclass(frozen=True, eq=False)
class Document:
    """The content of a report.

    Attributes
    ----------
    title : str
        The page's title.
    cohort : Cohort
        The data, whose notes and warnings every report includes.
    finding : sequence of str
        The answer, as paragraphs.
    result_warnings : sequence of str
        The warnings that are not about the table.
    tables : mapping of str to DataFrame
        The CSV files, by stem.
    summary_tables : sequence of Table
        The tables that a terminal or a notebook shows.
    build_sections : callable
        Returns the page's content by heading. It imports Matplotlib to draw the figures, so it is
        called only to write files.
    """

    title: str
    cohort: Cohort
    finding: Sequence[str]
    result_warnings: Sequence[str]
    tables: Mapping[str, pd.DataFrame]
    summary_tables: Sequence[Table]
    build_sections: Callable[[], Sections]

    @property
    def warnings(self) -> list[str]:
        return list(dict.fromkeys([*iter_cohort_warnings(self.cohort), *self.result_warnings]))

    @property
    def _notices(self) -> list[Notice]:
        return [Notice(f"Warning: {warning}") for warning in self.warnings]

    def format_text(self) -> str:
        """Return the finding, the warnings and the notes on the data."""
        notes = "\n".join(f"- {line}" for line in describe_cohort(self.cohort))
        return "\n\n".join([*self.finding, *(notice.text for notice in self._notices), notes])

    def render_html(self) -> str:
        """Return the text and the summary tables as an HTML fragment, for a notebook."""
        notes = Bullets(list(describe_cohort(self.cohort)))
        return render_fragment([*self.finding, *self._notices, *self.summary_tables, notes])

    def write_files(self, directory: Path, settings: Mapping[str, Any]) -> None:
        """Write the tables that have rows, the figures, and the page, which lists `settings`."""
        from tehbench.figures.saving import open_figure_writer

        for stem, table in {**self.tables, "left_out": tabulate_dropped_rows(self.cohort)}.items():
            if len(table):
                write_csv(directory / f"{stem}.csv", table)
        keywords = "".join(f"{key} = {value!r}\n" for key, value in settings.items())
        contents = self.build_sections()
        figure_count = sum(map(_count_figures, contents.values()))
        with open_figure_writer(figure_count) as writer:
            sections: dict[str, Sequence[Block]] = {
                heading: list(_save_figures(content, writer, directory / "figures"))
                for heading, content in contents.items()
            }
        sections["Data"] = [Bullets(list(describe_cohort(self.cohort)))]
        sections["Settings"] = [Code(f"tehbench {version('tehbench')}\n{keywords}")]
        write_page(directory / REPORT_NAME, self.title, [*self.finding, *self._notices], sections)


def _count_figures(content: Sequence[Content]) -> int:
    return sum(
        _count_figures(x.content) if isinstance(x, Collapsed) else isinstance(x, CaptionedFigure)
        for x in content
    )


def _save_figures(
    content: Sequence[Content], writer: FigureWriter, directory: Path
) -> Iterator[Block]:
    """Save the figures of `content`, and yield its blocks, without any table that has no rows."""
    for item in content:
        if isinstance(item, CaptionedFigure):
            path = writer.save_figure(item.figure, directory / item.stem)
            yield from [Image(path, item.caption)] * bool(item.caption)
        elif isinstance(item, Collapsed):
            yield Details(item.summary, list(_save_figures(item.content, writer, directory)))
        elif not isinstance(item, Table) or len(item.frame):
            yield item
