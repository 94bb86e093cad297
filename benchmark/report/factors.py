"""The factors of a study, for tables and plots: "scenario", "method" and the swept options."""

from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from tehbench.core.errors import InputError, make_unknown_name_error
from tehbench.storage.summary import RunSummary

SIDES = ("scenario", "method")
MISSING_LEVEL = "–"
_MAX_METHOD_COLUMNS = 6

type FactorNames = str | Sequence[str] | None


def tabulate_levels(run: RunSummary, side: str) -> pd.DataFrame:
    """Return a row per label: the entry's label as `side`, then `side.option`.

    A scenario that does not sweep an option has its fixed value. A method has NaN, since options
    of different methods only share a name.
    """
    entries = run.manifest[f"{side}s"]
    levels = run.factors[side].set_axis([side, *run.factors[side].columns[1:]], axis=1)
    levels[side] = [entry["family"] for entry in entries]
    for name in levels.columns[1:] if side == "method" else ():
        is_swept = np.array([get_option_name(name) in entry["point"] for entry in entries])
        levels[name] = levels[name].where(is_swept)
    levels[side] = levels[side].mask(levels.duplicated(keep=False), levels.index.to_series())
    return levels


def tabulate_cells(run: RunSummary, cells: Sequence[tuple[str, str]]) -> pd.DataFrame:
    """Return the levels of `cells`, indexed by the labels of scenario and method."""
    index = pd.MultiIndex.from_tuples(cells, names=["scenario_label", "method_label"])
    parts = [
        tabulate_levels(run, side).loc[index.get_level_values(position)].set_axis(index)
        for position, side in enumerate(SIDES)
    ]
    return pd.concat(parts, axis=1)


def select_levels(levels: pd.DataFrame, where: Mapping[str, Any] | None) -> pd.DataFrame:
    """Return the rows that have the level, or one of the levels, of each factor in `where`."""
    is_selected = np.ones(len(levels), dtype=bool)
    for name, value in (where or {}).items():
        (factor,) = resolve_factors("where", name, levels.columns)
        values = list(value) if pd.api.types.is_list_like(value) else [value]
        known = levels[factor].dropna().unique().tolist()
        if not values or any(x not in known for x in values):
            raise InputError(f"where['{name}'] must be among {known}; got {value!r}.")
        is_unswept_method = levels[factor].isna() & (get_side(factor) == "method")
        is_selected &= (levels[factor].isin(values) | is_unswept_method).to_numpy()
    if not is_selected.any():
        raise InputError(f"No cell has all the levels of where={where!r}.")
    return levels[is_selected]


def resolve_factors(parameter: str, names: FactorNames, factors: Iterable[str]) -> list[str]:
    """Return the `factors` that `names` stand for. A unique option needs no prefix."""
    factors = list(factors)
    resolved: list[str] = []
    for name in [] if names is None else names if isinstance(names, list | tuple) else [names]:
        matches = [name] if name in factors else [x for x in factors if get_option_name(x) == name]
        if not matches:
            known = [get_short_name(factor, factors) for factor in factors]
            raise InputError(
                f"`{parameter}`: {make_unknown_name_error('factor', str(name), known)}"
            )
        if len(matches) > 1:
            raise InputError(f"`{parameter}`: '{name}' is ambiguous. Use one of {matches}.")
        resolved += matches
    return resolved


def assign_factors(levels: pd.DataFrame, **roles: FactorNames) -> tuple[list[str], ...]:
    """Return the factors of each keyword in `roles`, then the other factors that vary."""
    assigned = [resolve_factors(role, names, levels.columns) for role, names in roles.items()]
    used = [factor for factors in assigned for factor in factors]
    if repeated := [factor for factor in used if used.count(factor) > 1]:
        raise InputError(f"The factor '{repeated[0]}' can have only one role; got {roles}.")
    return *assigned, [factor for factor in list_varying_factors(levels) if factor not in used]


def list_varying_factors(levels: pd.DataFrame) -> list[str]:
    """Return the columns of `levels` that have more than one value."""
    return [str(name) for name, values in levels.items() if values.nunique(dropna=False) > 1]


def get_side(factor: str) -> str:
    """Return "scenario" or "method" for such a factor and its options."""
    return factor.partition(".")[0]


def get_option_name(factor: str) -> str:
    """Return `factor` without the prefix "scenario." or "method."."""
    return factor.split(".", 1)[-1]


def get_short_name(factor: str, factors: Iterable[str]) -> str:
    """Return `factor` without its prefix, unless that is ambiguous among `factors`."""
    name = get_option_name(factor)
    return name if sum(get_option_name(other) == name for other in factors) == 1 else factor


def is_numeric(values: pd.Series) -> bool:
    """Return whether the levels `values` are numbers, apart from any missing ones."""
    known = values.dropna().tolist()
    return bool(known) and all(isinstance(x, Real) and not isinstance(x, bool) for x in known)


def format_level(value: Any) -> str:
    """Return a factor's level as text."""
    if pd.isna(value):
        return MISSING_LEVEL
    return f"{value:.15g}" if isinstance(value, float) else str(value)


def sort_by_levels(levels: pd.DataFrame, factors: Sequence[str]) -> pd.DataFrame:
    """Return `levels` sorted by `factors`, with each factor's levels in the study's order."""
    codes = [pd.factorize(levels[name], use_na_sentinel=False)[0] for name in reversed(factors)]
    return levels.iloc[np.lexsort(codes)] if codes else levels


def choose_row_levels(
    run: RunSummary, scenarios: list[str], methods: list[str]
) -> pd.DataFrame | None:
    """Return the levels that label a table's rows, or None if no sweep suits that role.

    The index is named for the side, "scenario" or "method".
    """
    sides = {"scenario": scenarios, "method": methods}
    if len(methods) > max(len(scenarios), _MAX_METHOD_COLUMNS):
        del sides["scenario"]
    for side, labels in sides.items():
        if run.factors[side].shape[1] > 1:
            levels = tabulate_levels(run, side).rename_axis(side)
            if set(names := list_varying_factors(levels)) - {side}:
                return levels.loc[labels, names if side == "scenario" else levels.columns]
    return None


def insert_level_columns(table: pd.DataFrame, levels: pd.DataFrame) -> pd.DataFrame:
    """Replace the index of `table` by `levels`. Other rows keep their label in the first column."""
    blanks = [""] * (levels.shape[1] - 1)
    texts = dict(zip(levels.index, levels.astype(object).map(format_level).to_numpy(), strict=True))
    rows = [
        [*texts.get(label, [label, *blanks]), *cells]
        for label, *cells in table.itertuples(name=None)
    ]
    names = [get_short_name(name, levels.columns) for name in levels.columns]
    return pd.DataFrame(rows, columns=[*names, *table.columns], dtype=object)
