"""A run's report.html, and its display in a notebook and as text."""

import itertools
from collections import Counter, defaultdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from tehbench.io.spec import format_list
from tehbench.report.design import build_design
from tehbench.report.export import format_markdown
from tehbench.report.overview import format_lead_rule, format_overview
from tehbench.report.page import Block, Code, Dropdown, Image, Table, render_fragment, write_page
from tehbench.report.precision import build_precision
from tehbench.report.provenance import build_provenance
from tehbench.report.ranking import (
    compute_ranking,
    compute_ranks_by_level,
    find_leaders,
    select_differences,
)
from tehbench.report.score_table import TYPE_I_ERROR, ScoreTable, list_notes
from tehbench.report.tables import (
    build_headline_tables,
    build_score_tables,
    select_headline_tables,
    split_tests,
)
from tehbench.storage.comparisons import MAX_METHODS_FOR_ALL_PAIRS
from tehbench.storage.summary import RunSummary

if TYPE_CHECKING:
    from tehbench.figures.saving import FigureWriter

_MAX_ROWS = 2000
_MAX_TRACEBACKS, _MAX_UNRANKED = 20, 8
_MAX_VISIBLE_FIGURES = 3
_MAX_RANKED_LEVELS = 12
_FIGURE_SECTIONS = ("Sweeps", "Accuracy", "Subgroups", "Coverage")
_FAILURE_KINDS = ("failed", "refit failed", "metric failed")


def write_report(run: RunSummary, directory: Path) -> None:
    """Write report.html and figures/ in `directory`."""
    from tehbench.figures.saving import open_figure_writer

    with open_figure_writer() as writer:
        tables = build_score_tables(run)
        headlines = select_headline_tables(tables)
        tables = list(dict.fromkeys([*headlines, *tables]))
        images = _write_figures(run, tables, writer, directory / "figures")
        tables, headlines = split_tests(tables), split_tests(headlines)
        # The workers are still saving figures meanwhile.
        sections = _build_sections(run, tables, headlines, images)
        overview = format_overview(run, headlines)
    title = f"tehbench run: {run.manifest['study']}"
    write_page(directory / "report.html", title, overview, sections)


def _build_sections(
    run: RunSummary,
    tables: list[ScoreTable],
    headlines: list[ScoreTable],
    images: dict[str, list[Image]],
) -> dict[str, list[Block]]:
    choices = {label: [_make_block(table)] for label, table in _label_tables(tables).items()}
    choices |= _build_keyed_tables(run, tables)
    return {
        "Scores": [Dropdown("Metric", choices)] if choices else [],
        "Ranking": _build_rankings(headlines),
        "Type I error and power": [_make_block(table) for table in headlines if table.part],
        **{name: _collapse_images(images[name]) for name in _FIGURE_SECTIONS},
        "Design": build_design(run, tables),
        "Monte Carlo error": build_precision(headlines),
        "Paired differences": _build_differences(run, tables),
        "Model selection": _build_selection(run),
        "Failures, warnings and empty cells": _build_problems(run),
        "Reproduce this run": build_provenance(run),
    }


def render_notebook_view(run: RunSummary) -> str:
    """Return the overview and the headline tables as HTML."""
    tables = build_headline_tables(run)
    return render_fragment([*format_overview(run, tables), *map(_make_block, tables)])


def format_text_view(run: RunSummary) -> str:
    """Return the headline tables as Markdown."""
    return "\n\n".join(
        format_markdown(
            table.format_cells(), table.caption, table.format_notes(), table.label_count
        )
        for table in build_headline_tables(run)
    )


def _make_block(table: ScoreTable) -> Table:
    return Table(table.format_cells(), table.caption, table.format_notes())


def _label_tables(tables: list[ScoreTable]) -> dict[str, ScoreTable]:
    labeled: dict[str, ScoreTable] = {}
    for table in tables:
        labeled[f"{table.title} ({table.name})" if table.title in labeled else table.title] = table
    return labeled


def _build_keyed_tables(run: RunSummary, tables: list[ScoreTable]) -> dict[str, list[Table]]:
    """Return one table for each metric that has too many scores `name:key` for a table each."""
    tabulated, blocks = {table.metric.name for table in tables}, {}
    prefixes = run.scores["metric"].map(lambda name: name.partition(":")[0] * (":" in name))
    for name, metric in run.metrics.items():
        rows = run.scores[prefixes == name]
        if (
            name not in tabulated
            and 0 < len(rows.drop_duplicates(["scenario", "metric"])) <= _MAX_ROWS
        ):
            table = ScoreTable(run, name)
            texts: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
            for x in rows.itertuples():
                key = str(x.metric).partition(":")[2]
                texts[str(x.scenario), key][str(x.method)] = table.format_score(x)
            frame = pd.DataFrame(list(texts.values()), pd.MultiIndex.from_tuples(list(texts)))
            frame = frame.reset_index(names=["scenario", "name"], allow_duplicates=True)
            notes = [table.format_notes()[0], *list_notes(frame.iloc[:, 2:].fillna(""))]
            blocks[f"{metric.title} ({name}:NAME)"] = [Table(frame, table.caption, notes)]
    return blocks


def _build_rankings(headlines: list[ScoreTable]) -> list[Block]:
    choices: dict[str, list[Block]] = {}
    for label, table in _label_tables(headlines).items():
        ranking = compute_ranking(table)
        if ranking.empty or table.part == TYPE_I_ERROR:
            continue
        columns: dict[str, Any] = {
            "method": ranking.index,
            "mean rank": ranking["mean_rank"].map("{:.2f}".format),
            "best on": ranking["best_count"],
        }
        count = ranking["scenario_count"].iloc[0]
        notes = [f"Rank 1 is best, on the {count} scenarios where all these methods have a value."]
        if leaders := Counter(find_leaders(table).values()):
            columns["leads on"] = [leaders[method] for method in ranking.index]
            notes.append(format_lead_rule(table.run))
        if unranked := [method for method in table.methods if method not in ranking.index]:
            notes.append(f"Too few values for a rank: {format_list(unranked, _MAX_UNRANKED)}.")
        choices[label] = [Table(pd.DataFrame(columns), table.caption, notes)]
        for option, ranks in compute_ranks_by_level(table).items():
            if ranks.shape[1] <= _MAX_RANKED_LEVELS:
                texts = ranks.loc[ranking.index].map("{:.1f}".format)
                frame = texts.reset_index(names="method", allow_duplicates=True)
                choices[label].append(Table(frame, f"Mean rank by {option}"))
    return [Dropdown("Metric", choices)] if choices else []


def _write_figures(
    run: RunSummary, tables: list[ScoreTable], writer: FigureWriter, directory: Path
) -> dict[str, list[Image]]:
    # Matplotlib loads only when a figure is needed.
    from tehbench.report.cell_figures import iter_parameter_figures, iter_subgroup_figures
    from tehbench.report.score_figures import iter_score_figures

    images = defaultdict(list)
    for section, stem, caption, figure in itertools.chain(
        iter_score_figures(run, tables), iter_subgroup_figures(run), iter_parameter_figures(run)
    ):
        images[section].append(Image(writer.save_figure(figure, directory / stem), caption))
    return images


def _collapse_images(images: list[Image]) -> list[Block]:
    if len(images) <= _MAX_VISIBLE_FIGURES:
        return list(images)
    choices: dict[str, list[Block]] = {}
    for image in images:
        label = image.caption.partition(". ")[0].removesuffix(".")
        choices[f"{label} ({image.png.stem})" if label in choices else label] = [image]
    return [Dropdown("Figure", choices)]


def _build_differences(run: RunSummary, tables: list[ScoreTable]) -> list[Block]:
    if run.differences.empty:
        return []
    note = "Method minus versus (Monte Carlo standard error), on the replicates both completed."
    choices: dict[str, list[Block]] = {}
    for label, table in _label_tables(tables).items():
        rows = select_differences(table)
        if 0 < len(rows) <= _MAX_ROWS:
            texts = list(map(table.format_number, rows["difference"], rows["mcse"], strict=True))
            columns = ["scenario", "method", "versus", "difference", "replicates"]
            choices[label] = [Table(rows.assign(difference=texts)[columns], notes=[note])]
    scope = "All pairs are in differences.csv."
    if len(run.methods) > MAX_METHODS_FOR_ALL_PAIRS:
        scope = (
            f"With more than {MAX_METHODS_FOR_ALL_PAIRS} methods, each is paired only with the "
            "best method of each metric and scenario. Those pairs are in differences.csv."
        )
    return [Dropdown("Metric", choices), scope] if choices else [scope]


def _build_selection(run: RunSummary) -> list[Block]:
    note = (
        "selected: the proportion of replicates in which the model has the best mean LOO density. "
        "clearly: it also beats the runner-up at the 5% level after Holm's correction, "
        "by the paired t test or by Wilcoxon's."
    )
    return [Table(run.selection, notes=[note])] if len(run.selection) else []


def _build_problems(run: RunSummary) -> list[Block]:
    if run.problems.empty:
        return ["Every fit completed, without a warning."]
    problems = run.problems.sort_values(
        "kind", key=lambda kinds: ~kinds.isin(_FAILURE_KINDS), kind="stable"
    )
    failures = problems[problems["kind"].isin(_FAILURE_KINDS) & (problems["detail"] != "")]
    notes = [f"These are the first {_MAX_ROWS:,} rows of problems.csv."] * (
        len(problems) > _MAX_ROWS
    )
    return [
        Table(problems.drop(columns="detail").head(_MAX_ROWS), notes=notes),
        *(
            Code(str(x.detail), f"{x.method} on {x.scenario}, replicate {x.first_replicate}")
            for x in failures.head(_MAX_TRACEBACKS).itertuples()
        ),
    ]
