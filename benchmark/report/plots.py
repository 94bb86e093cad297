"""From a score and a choice of factors to a plot, for `Run.plot` and for the report."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from tehbench.core.errors import InputError, make_unknown_name_error
from tehbench.figures import factorial
from tehbench.figures.facets import PlotSpec, get_max_column_count
from tehbench.figures.style import get_default_width
from tehbench.metrics.average_effect import AVERAGE_EFFECT_COVERAGE
from tehbench.metrics.metric import NOMINAL_COVERAGE
from tehbench.metrics.parameters import COVERAGE
from tehbench.report import factors
from tehbench.report.bands import compute_bands, is_proportion
from tehbench.report.factors import FactorNames, format_level, get_side
from tehbench.report.score_table import BEST_PUBLISHED, INCOMPLETE, ScoreTable

KEY_FACTOR = "key"
MAX_PANELS = 100
_ALIAS = "*"
_MAX_DESCRIPTION_LENGTH = 36
# A grid with a smaller proportion of occupied panels is wrapped.
_MIN_OCCUPANCY = 0.7


@dataclass(frozen=True)
class Plot:
    """The settings of one plot, as `Run.plot` documents them."""

    table: ScoreTable
    x: FactorNames = None
    rows: FactorNames = None
    columns: FactorNames = None
    methods: str | Sequence[str] | None = None
    where: Mapping[str, Any] | None = None
    labels: Mapping[str, str] = field(default_factory=dict)
    size: float | tuple[float, float] | None = None
    note: str = ""

    def draw_lines(self) -> Figure:
        """Draw a line per method along `x`, with a panel per level of the other factors."""
        levels, points, use_wilson = self._tabulate_scores()
        x, rows, columns, others = factors.assign_factors(
            levels, x=self.x, rows=self.rows, columns=self.columns
        )
        x = x or [_choose_x(levels, others, [*rows, *columns])]
        unassigned = [name for name in others if name not in x and get_side(name) != "method"]
        points = points.join(self._assign_panels(levels, rows, columns, unassigned), how="right")
        levels = levels.loc[points.index]
        points = self._assign_series(points, levels, used := [*x, *rows, *columns])
        if len(x) == 1 and factors.is_numeric(levels[x[0]]):
            points["x"] = levels[x[0]].astype(float)
        else:
            points["x"] = self._format_levels(levels, x, with_names=len(x) > 1)
        if all(get_side(name) != "method" for name in used):
            points = self._add_best_published(points)
        x_title = ", ".join(self._format_title(name, levels) for name in x)
        spec = self._make_spec(x_title, points)
        return factorial.draw_lines(points, spec, is_proportion=use_wilson)

    def draw_nested_loop(self) -> Figure:
        """Draw all scenarios along one axis, with the factors `x` as the outermost loops."""
        if self.rows is not None or self.columns is not None:
            raise InputError("A nested-loop plot has one panel: it takes no `rows` or `columns`.")
        levels, points, use_wilson = self._tabulate_scores()
        x, others = factors.assign_factors(levels, x=self.x)
        loops = [*x, *(name for name in others if get_side(name) != "method")] or ["scenario"]
        points = self._assign_series(points, levels, loops)
        ordered = factors.sort_by_levels(levels, loops)[loops]
        points["x"] = (~ordered.duplicated()).cumsum() - 1
        steps = {}
        for name in loops:
            texts = self._format_levels(ordered.drop_duplicates(), [name], with_names=False)
            ascending = levels.sort_values(name) if factors.is_numeric(levels[name]) else levels
            categories = self._format_levels(ascending, [name], with_names=False).unique()
            steps[self._get_label(name, levels)] = pd.Categorical(texts, categories)
        if all(get_side(name) != "method" for name in loops):
            points = self._add_best_published(points)
        spec = self._make_spec("", points)
        return factorial.draw_nested_loop(points, steps, spec, is_proportion=use_wilson)

    def draw_zip(self) -> Figure:
        """Draw each replicate's interval for the quantity whose coverage the score is."""
        table, parameter = self.table, self.table.name.partition(":")[2] or None
        if table.metric.name != (COVERAGE if parameter else AVERAGE_EFFECT_COVERAGE).name:
            raise InputError(
                f"A zip plot takes '{AVERAGE_EFFECT_COVERAGE.name}' or '{COVERAGE.name}:NAME' "
                f"for a parameter; got '{table.name}'."
            )
        if self.x is not None:
            raise InputError(f"A zip plot takes no `x`; got {self.x!r}.")
        levels, points, _ = self._tabulate_scores()
        rows, columns, others = factors.assign_factors(levels, rows=self.rows, columns=self.columns)
        if not (rows or columns) and len(set(map(get_side, others))) > 1:
            columns = [
                x
                for x in levels.columns
                if x == "method" or (get_side(x) == "method" and x in others)
            ]
        panels = self._assign_panels(levels, rows, columns, [x for x in others if x not in columns])
        panels = panels.join(points["note"])
        intervals = [
            table.run.read_intervals(key[0], key[1], parameter).assign(
                row=row, column=column, note=note
            )
            for key, row, column, note in panels.itertuples(name=None)
        ]
        quantity = self.labels.get(parameter, parameter) if parameter else "the average effect"
        spec = self._make_spec(f"95% interval for {quantity}, minus its true value", points)
        spec = spec._replace(y_title="Percentile of |z|", references=[NOMINAL_COVERAGE])
        return factorial.draw_zip(pd.concat(intervals, ignore_index=True), spec)

    def _tabulate_scores(self) -> tuple[pd.DataFrame, pd.DataFrame, bool]:
        """Return the selected cells' levels and scores, and whether those are proportions."""
        run = self.table.run
        tables = [self.table] if self.table.scores else self.table.split_by_key()
        if not tables:
            raise InputError(f"No cell of this run has a value of '{self.table.name}'.")
        use_wilson = all(map(is_proportion, tables))
        records = {}
        for table in tables:
            bands = compute_bands(table, use_wilson)
            for (cell, score), band in zip(table.scores.items(), bands, strict=True):
                marks = INCOMPLETE * run.cells[cell].is_incomplete
                marks += _ALIAS * (score.metric != table.name)
                quantity = score.metric.partition(":")[0]
                key = table.name.partition(":")[2]
                records[*cell, key] = score.value, *band, quantity, marks
        cells = itertools.product(run.scenarios, self._list_methods())
        order = {cell: index for index, cell in enumerate(cells)}
        keys = sorted((x for x in records if x[:2] in order), key=lambda x: order[x[:2]])
        if not keys:
            raise InputError(f"None of methods={self.methods!r} has a '{self.table.name}'.")
        extra = {} if self.table.scores else {KEY_FACTOR: [key[2] for key in keys]}
        levels = factors.tabulate_cells(run, [key[:2] for key in keys]).assign(**extra)
        levels.index = pd.MultiIndex.from_tuples(keys, names=[*levels.index.names, "score_key"])
        levels = factors.select_levels(levels, self.where)
        columns = ["value", "lower", "upper", "quantity", "note"]
        points = pd.DataFrame([records[key] for key in levels.index], levels.index, columns)
        return levels, points.replace([np.inf, -np.inf], np.nan), use_wilson

    def _list_methods(self) -> list[str]:
        run = self.table.run
        families = {entry["label"]: entry["family"] for entry in run.manifest["methods"]}
        names = run.methods if self.methods is None else self.methods
        methods = []
        for name in [names] if isinstance(names, str) else names:
            matches = [name] if name in families else [x for x in families if families[x] == name]
            if not matches:
                raise make_unknown_name_error("method", str(name), run.methods)
            methods += matches
        return list(dict.fromkeys(methods))

    def _assign_panels(
        self, levels: pd.DataFrame, rows: list[str], columns: list[str], others: list[str]
    ) -> pd.DataFrame:
        """Return each cell's `row` and `column`, in order. `others` get a role, so none is lost."""
        if columns:
            rows = [*rows, *others]
        elif rows:
            columns = others
        else:
            rows, columns = _choose_facets(levels, others, self._get_size()[0])
        ordered = factors.sort_by_levels(levels, [*rows, *columns])
        panels = pd.DataFrame(
            {
                "row": self._format_levels(ordered, rows),
                "column": self._format_levels(ordered, columns),
            }
        )
        if (count := len(panels.drop_duplicates())) > MAX_PANELS:
            raise InputError(
                f"The plot has {count:,} panels, and the limit is {MAX_PANELS}. "
                "Select levels with `where`."
            )
        return panels

    def _format_levels(
        self, levels: pd.DataFrame, names: Sequence[str], *, with_names: bool = True
    ) -> pd.Series:
        """Return each cell's levels of the factors `names`, as in "D, n = 200"."""
        parts = []
        for name in names:
            texts = [self.labels.get(text, text) for text in map(format_level, levels[name])]
            if with_names and "." in name:
                prefix = self._get_label(name, levels)
                is_known = levels[name].notna()
                texts = [
                    f"{prefix} = {x}" * known for x, known in zip(texts, is_known, strict=True)
                ]
            parts.append(texts)
        joined = [", ".join(filter(None, row)) for row in zip(*parts, strict=True)]
        return pd.Series(joined or "", levels.index, dtype=object)

    def _assign_series(
        self, points: pd.DataFrame, levels: pd.DataFrame, used: list[str]
    ) -> pd.DataFrame:
        """Add `line` and `series_index`, from the methods' factors that are not `used`.

        The index counts methods without this score too, so that all plots use the same colours.
        """
        methods = factors.tabulate_levels(self.table.run, "method").loc[self._list_methods()]
        shown = {"method", *factors.list_varying_factors(levels)}.difference(used)
        names = [name for name in methods.columns if name in shown]
        lines = self._format_levels(methods, names)
        labels = levels.index.get_level_values(1)
        indices = pd.Series(pd.factorize(lines)[0], lines.index)
        return points.assign(line=lines[labels].to_numpy(), series_index=indices[labels].to_numpy())

    def _get_label(self, factor: str, levels: pd.DataFrame) -> str:
        name = factors.get_short_name(factor, levels.columns)
        return self.labels.get(factor, self.labels.get(name, name))

    def _format_title(self, factor: str, levels: pd.DataFrame) -> str:
        """Return the user's label, or else the factor's name with a short description."""
        label, name = self._get_label(factor, levels), factors.get_option_name(factor)
        if self.labels.keys() & {factor, name}:
            return label
        if "." not in factor:
            return label.capitalize()
        entries = self.table.run.manifest[f"{get_side(factor)}s"]
        descriptions = {
            x.get("descriptions", {}).get(name, "") for x in entries if name in x["point"]
        }
        description = descriptions.pop() if len(descriptions) == 1 else ""
        return (
            f"{description} ({label})" if 0 < len(description) <= _MAX_DESCRIPTION_LENGTH else label
        )

    def _add_best_published(self, points: pd.DataFrame) -> pd.DataFrame:
        scenarios = points.index.get_level_values(0)
        values = self.table.best_values.reindex(scenarios).to_numpy()
        best = points.assign(line=BEST_PUBLISHED, value=values, lower=values, upper=values, note="")
        best["series_index"] = points["series_index"].max() + 1
        best = best[~scenarios.duplicated() & ~np.isnan(values)]
        return pd.concat([points, best]) if len(best) else points

    def _get_size(self) -> tuple[float, float | None]:
        size: Any = get_default_width() if self.size is None else self.size
        lengths = list(size) if isinstance(size, list | tuple) else [size]
        is_valid = all(isinstance(x, Real) and 1 <= float(x) < math.inf for x in lengths)
        if len(lengths) not in (1, 2) or not is_valid:
            raise InputError(
                f"`size` must be a width or (width, height), each at least 1 inch; got {size!r}."
            )
        return lengths[0], lengths[1] if len(lengths) == 2 else None

    def _make_spec(self, x_title: str, points: pd.DataFrame) -> PlotSpec:
        metric = self.table.metric
        references = [x for x in (metric.nominal, metric.significance_level) if x is not None]
        title, keys = self.table.title, points.index.unique("score_key")
        title += f": {keys[0]}" * (len(keys) == 1 and not self.table.scores)
        aliases = points.loc[points["note"].str.endswith(_ALIAS), "quantity"].unique()
        notes = [self.note, *(f"{_ALIAS} {name}" for name in aliases)]
        notes += [f"{INCOMPLETE} incomplete"] * bool(points["note"].str.contains(INCOMPLETE).any())
        y_title, note = self.labels.get(self.table.name, title), "; ".join(filter(None, notes))
        return PlotSpec(x_title, y_title, *self._get_size(), references, note)


def _choose_x(levels: pd.DataFrame, candidates: list[str], used: list[str]) -> str:
    """Prefer numbers, then options, then the scenarios' side, then more levels."""
    candidates = candidates or [name for name in levels.columns if name not in used][::-1]
    if not candidates:
        raise InputError(f"`rows` and `columns` leave no factor for `x`; got {used}.")

    def get_priority(name: str) -> tuple[bool, bool, bool, int]:
        values = levels[name]
        is_specific = name not in factors.SIDES
        return factors.is_numeric(values), get_side(name) != "method", is_specific, values.nunique()

    return max(candidates, key=get_priority)


def _choose_facets(levels: pd.DataFrame, names: list[str], width: float) -> tuple[list[str], ...]:
    """Return rows and columns: the most columns that fit and fill a grid, or else only columns."""
    counts = {name: levels[name].nunique(dropna=False) for name in names}
    for name in sorted(names, key=counts.__getitem__, reverse=True) if len(names) > 1 else ():
        rows = [other for other in names if other != name]
        grid_size = counts[name] * len(levels[rows].drop_duplicates())
        is_filled = len(levels[names].drop_duplicates()) >= _MIN_OCCUPANCY * grid_size
        if is_filled and counts[name] <= get_max_column_count(width):
            return rows, [name]
    return [], names
