"""A stored run, with the methods that write and display it."""

import os
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import pandas as pd

from tehbench.core.errors import make_unknown_name_error
from tehbench.core.files import write_csv
from tehbench.core.fit import Fit
from tehbench.core.outputs import OutputDirectory
from tehbench.core.sample import Sample
from tehbench.core.seeding import restore_global_generators
from tehbench.report.score_table import ScoreTable
from tehbench.report.tables import pivot_scores, write_score_tables
from tehbench.storage.store import has_run, open_store
from tehbench.storage.summary import TABLE_NAMES, RunSummary

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_TABLES, _REPORT = "tables", "report"


class Run(RunSummary):
    """The results of a study, as `tehbench.run` and `tehbench.load` return them.

    Attributes
    ----------
    scores : DataFrame
        A row per scenario, method and metric, with `value`, `mcse` (its Monte Carlo standard
        error), `replicates` and `failed`.
    replicates : DataFrame
        A row per completed fit: `scenario`, `method`, `replicate`, then the metrics.
    differences : DataFrame
        `method` minus `versus` for each scenario and metric, on the replicates both completed.
    selection : DataFrame
        The proportion of replicates in which each model has the best LOO density.
    problems : DataFrame
        The fits that failed, did not apply, gave a warning or have not been run, by cause.
    scenarios, methods : list of str
        The labels, in the study's order.
    directory : Path
        The output directory.
    """

    def table(
        self,
        metric: str = "sensitivity",
        *,
        rows: str | Sequence[str] | None = None,
        columns: str | Sequence[str] | None = None,
        where: Mapping[str, Any] | None = None,
        formatted: bool = False,
    ) -> pd.DataFrame:
        """Return the values of one metric, by method and scenario or by factor.

        Parameters
        ----------
        metric : str, default "sensitivity"
            A name in the column `metric` of `scores`. "sensitivity" includes specificity.
        rows, columns : str or sequence of str, optional
            Factors, outermost first: "scenario", "method", or a swept option such as "n" or
            "method.trees". Other factors that vary go to `rows`, or to `columns` if only `rows`
            is given, so no cells are averaged.
        where : mapping of str to object, optional
            The level, or the list of levels, to keep of some factors.
        formatted : bool, default False
            Give text such as "0.156 (0.004)", with the Monte Carlo standard error. The factors'
            levels are then text too.

        Returns
        -------
        DataFrame
            Without `rows` and `columns`, a row per method and a column per scenario. A cell
            without a value is NaN. Methods and scenarios to which `metric` does not apply are
            left out.
        """
        return pivot_scores(ScoreTable(self, metric), rows, columns, where, formatted)

    @restore_global_generators()
    def plot(
        self,
        metric: str,
        *,
        kind: Literal["lines", "nested-loop", "zip"] = "lines",
        x: str | Sequence[str] | None = None,
        rows: str | Sequence[str] | None = None,
        columns: str | Sequence[str] | None = None,
        methods: str | Sequence[str] | None = None,
        where: Mapping[str, Any] | None = None,
        labels: Mapping[str, str] | None = None,
        size: float | tuple[float, float] | None = None,
    ) -> "Figure":  # noqa: UP037 (`inspect.signature` would evaluate the bare name)
        """Plot one metric by the study's factors, in the style of your Matplotlib settings.

        Bands and bars are 95% Wilson intervals for a proportion, and otherwise ± 2 Monte Carlo
        standard errors. A dashed line marks the nominal value, or the level of a test.

        Parameters
        ----------
        metric : str
            A name in the column `metric` of `scores`. A metric that has only scores `name:key`
            has the factor "key". A zip plot takes "average_effect_coverage" or "coverage:NAME".
        kind : {"lines", "nested-loop", "zip"}, default "lines"
            A line per method in each panel, all scenarios along one axis, or each replicate's
            interval.
        x : str or sequence of str, optional
            The factor on the horizontal axis: "scenario", "method", or a swept option such as
            "n" or "method.trees". The default is the numeric option with the most levels. In a
            nested-loop plot, the outermost loops.
        rows, columns : str or sequence of str, optional
            The factors of the panels. Other factors that vary get panels or lines too, so no
            cells are averaged.
        methods : str or sequence of str, optional
            The labels of the methods to show, in this order.
        where : mapping of str to object, optional
            The level, or the list of levels, to keep of some factors.
        labels : mapping of str to str, optional
            The text to show for the name of a factor, a level, a method or `metric`.
        size : float or tuple of (float, float), optional
            The width, or the width and the height, in inches. The default width is 7.2, or that
            of your `figure.figsize`.

        Returns
        -------
        matplotlib.figure.Figure
            A figure that pyplot does not manage. Save it with its method `savefig`.
        """
        from tehbench.report.plots import Plot

        plot = Plot(ScoreTable(self, metric), x, rows, columns, methods, where, labels or {}, size)
        kinds = {
            "lines": plot.draw_lines,
            "nested-loop": plot.draw_nested_loop,
            "zip": plot.draw_zip,
        }
        if kind not in kinds:
            raise make_unknown_name_error("kind", str(kind), kinds)
        return kinds[kind]()

    @restore_global_generators()
    def replay_fit(self, scenario: str, method: str, replicate: int) -> tuple[Sample, Fit]:
        """Fit one replicate again in this process, where exceptions propagate and debuggers work.

        It runs the code in the run's snapshot, with the run's own random streams.

        Parameters
        ----------
        scenario, method : str
            Labels, as in `scores`.
        replicate : int
            Counted from 0.

        Returns
        -------
        tuple of (Sample, Fit)
            The data with their truth, and the fit with its draws and functions.
        """
        from tehbench.runner.replay import replay_fit

        return replay_fit(self, scenario, method, replicate)

    @restore_global_generators()
    def write_tables(self) -> None:
        """Write the CSV files, and each metric's table in Markdown and LaTeX.

        A report and figures that tehbench wrote for other results are deleted.
        """
        self.adopt_legacy_files()
        directory, tags = OutputDirectory(self.directory), self._get_tags()
        is_report_outdated = directory.get_tags(_REPORT).get("revision") != self.revision
        with directory.publish(_TABLES, tags, [_REPORT] * is_report_outdated) as staging:
            for name in TABLE_NAMES:
                write_csv(staging / f"{name}.csv", getattr(self, name))
            write_score_tables(self, staging / "tables")

    @restore_global_generators()
    def write_report(self) -> Path:
        """Write report.html and the figures, and the tables unless they are current.

        Returns
        -------
        Path
            The path of report.html.
        """
        from tehbench.report import run_report

        self.adopt_legacy_files()
        directory, tags = OutputDirectory(self.directory), self._get_tags()
        directory.prepare(["report.html"])
        with directory.publish(_REPORT, tags) as staging:
            run_report.write_report(self, staging)
            if directory.get_tags(_TABLES) != tags:
                self.write_tables()
        return self.directory / "report.html"

    def has_current_tables(self) -> bool:
        """Return whether this version wrote the tables of these results, and they are unchanged."""
        return self._is_current(_TABLES)

    def has_current_report(self) -> bool:
        """Return whether this version wrote the report for these results, and it is unchanged."""
        return self._is_current(_REPORT)

    def _is_current(self, group: str) -> bool:
        directory = OutputDirectory(self.directory)
        return directory.get_tags(group) == self._get_tags() and directory.is_intact(group)

    def adopt_legacy_files(self) -> None:
        """Record the files that tehbench 0.1 wrote as owned, unless there is a ledger."""
        directory = OutputDirectory(self.directory)
        if directory.has_ledger:
            return
        from tehbench.report import legacy

        table_files, report_files = legacy.find_table_files(self), legacy.find_report_files(self)
        is_current = "report.html" in report_files and legacy.is_report_current(self)
        tags = {"revision": self.revision} if is_current else {}
        directory.adopt_files(_TABLES, table_files)
        directory.adopt_files(_REPORT, report_files, tags)

    def _get_tags(self) -> dict[str, str]:
        return {"revision": self.revision, "version": version("tehbench")}

    def __repr__(self) -> str:
        from tehbench.report.run_report import format_text_view

        return format_text_view(self)

    def _repr_html_(self) -> str:
        from tehbench.report.run_report import render_notebook_view

        return render_notebook_view(self)


def adopt_legacy_run(directory: Path) -> None:
    """Record the files of any run of version 0.1 in `directory`, before a new run changes it."""
    if not OutputDirectory(directory).has_ledger and has_run(directory):
        Run(directory).adopt_legacy_files()


def load(directory: str | os.PathLike[str], *, legacy: bool = False) -> Run:
    """Open a stored run, without fitting or writing anything.

    Parameters
    ----------
    directory : str or path
        The output directory of `tehbench run`.
    legacy : bool, default False
        Open the last study that version 0.1 stored there, even after later commands.

    Returns
    -------
    Run
        The study of the latest command that wrote to `directory`.
    """
    path = Path(directory).expanduser()
    if not legacy:
        return Run(path)
    with open_store(path) as store:
        return Run(path, store.read_format_1_manifest())
