"""Tables that describe subgroups: sizes, covariate means, and the profiles of Figure 4."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from tehbench.core.arrays import Labels, Matrix, Vector
from tehbench.core.data import Data
from tehbench.core.grouping import Groups, assign_quantile_groups, compute_group_means

MAX_PROFILE_DRAWS = 100

_BIN_COUNT = 5


def tabulate_subgroups(data: Data, groups: Groups) -> pd.DataFrame:
    """Return `group, n, n_treated, effect, lower, upper`, and the mean of each covariate."""
    table = pd.DataFrame(
        {
            "group": np.arange(len(groups.effect)) + 1,
            "n": np.bincount(groups.labels),
            "n_treated": np.bincount(groups.labels, data.treatment).astype(int),
            "effect": groups.effect,
            "lower": groups.lower,
            "upper": groups.upper,
        }
    )
    return _join_means(table, _restore_missing(data), groups.labels)


def tabulate_profiles(
    data: Data, groups: Groups, names: Sequence[str], effect_draws: Matrix | None = None
) -> pd.DataFrame:
    """Return `draw, effect` and the means of `names`: for `groups` (draw 0), then regrouped."""
    covariates = _restore_missing(data)[list(names)]
    groupings = [(groups.effect, groups.labels)]
    if effect_draws is not None:
        count = len(effect_draws)
        for index in np.linspace(0, count - 1, min(count, MAX_PROFILE_DRAWS), dtype=int):
            effects = effect_draws[index].astype(float)
            labels = assign_quantile_groups(effects, len(groups.effect))
            groupings.append((compute_group_means(effects, labels), labels))
    tables = [
        _join_means(pd.DataFrame({"draw": draw, "effect": effect}), covariates, labels)
        for draw, (effect, labels) in enumerate(groupings)
    ]
    return pd.concat(tables, ignore_index=True)


def rank_covariates(data: Data, effects: Vector) -> list[str]:
    """Return `data.names`, by the variance of `effects` that their quintiles explain.

    Of a category with two levels, whose indicators mirror each other, only the last is listed.
    """
    centered = effects - effects.mean()

    def compute_explained_variance(column: int) -> float:
        values = data.covariates[:, column]
        bins: Labels = np.unique(values, return_inverse=True)[1]
        if bins.max() >= _BIN_COUNT:
            bins = assign_quantile_groups(values, _BIN_COUNT)
        return float(np.sum(np.bincount(bins, centered) ** 2 / np.bincount(bins)))

    columns = [
        column
        for variable in data.variables
        for column in variable.all_columns[len(variable.levels) == 2 :]
    ]
    columns.sort(key=compute_explained_variance, reverse=True)
    return [data.names[column] for column in columns]


def _restore_missing(data: Data) -> pd.DataFrame:
    """Return the covariates, with NaN in place of the values that the encoding filled in."""
    covariates = data.covariates.copy()
    for variable in data.variables:
        if variable.kind == "numeric":
            covariates[:, variable.columns[0]] = variable.decode(data.covariates)
    return pd.DataFrame(covariates, columns=list(data.names))


def _join_means(table: pd.DataFrame, covariates: pd.DataFrame, labels: Labels) -> pd.DataFrame:
    means = covariates.groupby(labels).mean()
    return table.join(means.rename(columns={name: f"{name} (covariate)" for name in table}))


def add_ids(table: pd.DataFrame, ids: pd.Series | None) -> pd.DataFrame:
    """Add any `ids` to `table` as its last column, and return it."""
    if ids is not None:
        table["id" if ids.name in ("row", *table) else ids.name] = ids.to_numpy()
    return table
