"""Recognising the files that tehbench 0.1 wrote for a run. It kept no ledger of them."""

import re
from pathlib import Path

from tehbench.report.overview import format_size
from tehbench.report.tables import build_score_tables, make_file_stem
from tehbench.storage.summary import TABLE_NAMES, RunSummary

_FIGURE_STEMS = (
    r"heat-map-{score}|sweep-(scenarios|methods)-[\w-]+-{score}|{score}-(box-plots|against-time)"
    r"|figure1-concordance(-annotated|-perceptual)?|figure2-group-effects"
    r"|parameter-coverage|parameter-intervals-\d+-[\w-]+"
)


def find_files(directory: Path, pattern: str, signature: bytes = b"") -> list[str]:
    """Return the relative paths, at most one level down, that match and contain `signature`."""
    paths = (path for glob in ("*", "*/*") for path in directory.glob(glob))
    return [
        name
        for path in paths
        if re.fullmatch(pattern, name := path.relative_to(directory).as_posix())
        and path.is_file()
        and signature in path.read_bytes()
    ]


def find_table_files(run: RunSummary) -> list[str]:
    """Return the CSV, Markdown and LaTeX files that have tehbench's names and content."""
    tables = rf"tables/{_build_score_pattern(run)}\.(md|tex)"
    return [
        *find_files(run.directory, rf"({'|'.join(TABLE_NAMES)})\.csv", b"scenario,method,"),
        *find_files(run.directory, tables, b"Value (Monte Carlo standard error) over"),
    ]


def find_report_files(run: RunSummary) -> list[str]:
    """Return report.html and the figures that have tehbench's names and content."""
    stems = _FIGURE_STEMS.format(score=_build_score_pattern(run))
    return [
        *find_files(run.directory, r"report\.html", b"<title>tehbench run: "),
        *find_files(run.directory, rf"figures/({stems})\.(png|pdf)", b"Matplotlib"),
    ]


def is_report_current(run: RunSummary) -> bool:
    """Return whether report.html states the size of `run`, and every one of its scores."""
    page = (run.directory / "report.html").read_text(encoding="utf-8", errors="replace")
    shown = set(re.findall(r"<td>([^<†‡\[]*[^<†‡\[ ])", page))
    # Version 0.1 had no tables of `name:key`, and its cells no replicate counts.
    return format_size(run) in page and all(
        table.format_number(row.value, row.mcse) in shown
        for table in build_score_tables(run)
        if ":" not in table.name
        for row in table.scores.values()
    )


def _build_score_pattern(run: RunSummary) -> str:
    names = {*run.metrics, *run.scores["metric"].unique()}
    return f"({'|'.join(re.escape(make_file_stem(name)) for name in names)})"
