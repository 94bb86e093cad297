"""Which score tables a run has, and their Markdown and LaTeX files."""

import hashlib
import itertools
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tehbench.core.files import sanitize_file_stem, write_file
from tehbench.metrics import get_built_in_metrics
from tehbench.metrics.diagnostics import SECONDS
from tehbench.report import factors
from tehbench.report.export import format_latex, format_markdown
from tehbench.report.score_table import ScoreTable
from tehbench.storage.summary import RunSummary

# Scores `name:key` beyond these counts are only in the CSV files.
_MAX_BUILT_IN_KEYS, _MAX_REQUESTED_KEYS = 4, 100
_MAX_HEADLINE_KEYS = 4


def build_score_tables(run: RunSummary) -> list[ScoreTable]:
    """Return a table for each score of `run`, in the order of its metrics."""
    names_by_prefix = defaultdict(list)
    for name in run.scores.loc[run.scores["replicates"] > 0, "metric"].unique():
        names_by_prefix[name.partition(":")[0]].append(name)
    tables = []
    for name, metric in run.metrics.items():
        has_score = any(x in names_by_prefix[x] for x in (name, *metric.aliases))
        if has_score:
            tables.append(ScoreTable(run, name))
            if tables[-1].references:
                continue
        keyed_names = [other for other in names_by_prefix[name] if other != name]
        is_requested = name not in get_built_in_metrics() or (metric.headline and not has_score)
        if is_requested or len(keyed_names) <= _MAX_BUILT_IN_KEYS:
            tables += (ScoreTable(run, other) for other in keyed_names[:_MAX_REQUESTED_KEYS])
    return tables


def build_headline_tables(run: RunSummary) -> list[ScoreTable]:
    """Return the tables that the terminal and the top of the report show."""
    return split_tests(select_headline_tables(build_score_tables(run))) or [
        ScoreTable(run, SECONDS.name)
    ]


def select_headline_tables(tables: list[ScoreTable]) -> list[ScoreTable]:
    """Return the tables of headline metrics, and those with a best published value.

    A metric's scores `name:key` count only if it has no score `name`.
    """
    by_metric = defaultdict(list)
    for table in tables:
        if table.metric.headline or table.best_published:
            by_metric[table.metric.name].append(table)
    selected = [
        table
        for name, group in by_metric.items()
        for table in group[: 1 if group[0].name == name else _MAX_HEADLINE_KEYS]
    ]
    # A run's first metric is the first that the user requested, and otherwise the RGB score.
    return sorted(
        selected, key=lambda x: (x.metric.name != next(iter(x.run.metrics)), not x.best_published)
    )


def make_file_stem(name: str) -> str:
    """Return a safe file stem for a score or an option, distinct for distinct names."""
    stem = ".".join(map(sanitize_file_stem, name.split(":", 1)))
    # Some file systems ignore case.
    if stem.replace(".", ":") == name and (":" not in name or name == name.lower()):
        return stem
    return f"{stem}-{hashlib.sha256(ascii(name).encode()).hexdigest()[:6]}"


def split_tests(tables: list[ScoreTable]) -> list[ScoreTable]:
    """Return `tables`, with each test's replaced by its type I error and its power."""
    return [part for table in tables for part in table.split_by_null()]


def write_score_tables(run: RunSummary, directory: Path) -> None:
    """Write each table of `run` as Markdown and LaTeX, without published values."""
    tables = build_score_tables(run)
    for table in dict.fromkeys([*tables, *split_tests(tables)]):
        cells, notes = table.format_cells(for_export=True), table.format_notes(for_export=True)
        stem = make_file_stem(table.name) + f"--{table.part}" * bool(table.part)
        for suffix, format_table in (("md", format_markdown), ("tex", format_latex)):
            text = format_table(cells, table.caption, notes, table.label_count)
            write_file(directory / f"{stem}.{suffix}", text)


def pivot_scores(
    table: ScoreTable,
    rows: factors.FactorNames,
    columns: factors.FactorNames,
    where: Mapping[str, Any] | None,
    formatted: bool,
) -> pd.DataFrame:
    """Return the frame that `Run.table` documents."""
    values = table.texts if formatted else table.values
    if values.empty or (rows is None and columns is None and not where):
        return values
    cells = list(itertools.product(table.scenarios, table.methods))
    levels = factors.select_levels(factors.tabulate_cells(table.run, cells), where)
    rows, columns, others = factors.assign_factors(levels, rows=rows, columns=columns)
    if not rows and not columns:
        scenarios, methods = (levels.index.unique(side) for side in (0, 1))
        return values.loc[methods, scenarios].rename_axis(index=None, columns=None)
    if not any(name.startswith("method.") for name in [*rows, *columns]):
        # The labels state the options more clearly than levels that only some methods have.
        levels["method"] = levels.index.get_level_values(1)
        others = [name for name in others if factors.get_side(name) == "scenario"]
        is_needed = "method" not in [*rows, *columns] and levels["method"].nunique() > 1
        others += ["method"] * is_needed
    (rows if columns else columns).extend(others)
    if formatted:
        levels = levels.astype(object).map(factors.format_level)
    (row_codes, index), (column_codes, header) = (
        _index_levels(levels, names, table.name) for names in (rows, columns)
    )
    result = np.full(
        (len(index), len(header)), "" if formatted else np.nan, values.to_numpy().dtype
    )
    result[row_codes, column_codes] = [values.at[method, s] for s, method in levels.index]
    return pd.DataFrame(result, index, header)


def _index_levels(levels: pd.DataFrame, names: list[str], default: str) -> tuple[Any, pd.Index]:
    """Return each cell's position in the index of the factors `names`, and that index."""
    if not names:
        return np.zeros(len(levels), dtype=int), pd.Index([default])
    ordered = factors.sort_by_levels(levels, names)[names]
    is_first = ~ordered.duplicated()
    distinct = ordered[is_first].rename(columns=lambda x: factors.get_short_name(x, levels.columns))
    codes = (is_first.cumsum() - 1).loc[levels.index].to_numpy()
    return codes, distinct.set_index(list(distinct)).index
