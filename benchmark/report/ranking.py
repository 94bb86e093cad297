"""Which methods lead: in each scenario by paired differences, and across scenarios by rank."""

import math

import pandas as pd
from scipy.special import ndtr, stdtrit

from tehbench.metrics.monte_carlo import compute_mean_and_mcse
from tehbench.report import factors
from tehbench.report.score_table import ScoreTable


def compute_ranking(table: ScoreTable) -> pd.DataFrame:
    """Return each method's `mean_rank`, `best_count` and `scenario_count`, best first.

    Ranks are comparable only within the same set of methods. So the ranking has the methods with
    a value in at least half of the scenarios, and the scenarios in which all of those have one.
    It is empty if the metric has no better direction, or fewer than two methods remain.
    """
    if (losses := _compute_losses(table)).empty:
        return pd.DataFrame()
    ranking = {
        "mean_rank": losses.rank().mean(axis=1),
        "best_count": (losses == losses.min()).sum(axis=1),
        "scenario_count": losses.shape[1],
    }
    return pd.DataFrame(ranking).sort_values("mean_rank", kind="stable")


def compute_ranks_by_level(table: ScoreTable) -> dict[str, pd.DataFrame]:
    """Return, by swept option of the scenarios, the mean ranks as methods × levels.

    Methods and scenarios are those of `compute_ranking`. The result is empty with fewer than two
    swept options, since a level would then have one scenario.
    """
    ranks = _compute_losses(table).rank().T
    levels = factors.tabulate_levels(table.run, "scenario").loc[ranks.index]
    options = [name for name in factors.list_varying_factors(levels) if name != "scenario"]
    return {
        factors.get_option_name(name): (
            ranks.groupby(levels[name].map(factors.format_level), sort=False).mean().T
        )
        for name in (options if len(options) > 1 else ())
    }


def _compute_losses(table: ScoreTable) -> pd.DataFrame:
    """Return the scores that can be ranked, as methods × scenarios, with lower as better."""
    metric, values = table.metric, table.values.dropna(axis=1, how="all")
    values = values[2 * values.count(axis=1) >= values.shape[1]].dropna(axis=1)
    if values.empty or len(values) < 2 or (metric.nominal is None and metric.direction is None):
        return pd.DataFrame()
    if metric.nominal is not None:
        # Rounding keeps 0.94 and 0.96 tied around 0.95.
        return (values - metric.nominal).abs().round(12)
    return -values if metric.direction == "higher" else values


def select_differences(table: ScoreTable) -> pd.DataFrame:
    """Return the rows of `differences` that belong to the score of `table`."""
    differences = table.run.differences
    rows = differences[differences["metric"].isin(table.score_names)]
    return rows[rows["scenario"].isin(table.scenarios)]


def find_leaders(table: ScoreTable) -> dict[str, str | None]:
    """Map each scenario to the method that is best by `compute_lead_threshold`, or to None."""
    if table.metric.direction is None or table.metric.nominal is not None:
        return {}
    sign = 1 if table.metric.direction == "higher" else -1
    pairs = {}
    for scenario in table.scenarios:
        values = (sign * table.values[scenario]).dropna()
        if len(values) > 1:
            pairs[scenario] = tuple(values.sort_values(ascending=False, kind="stable").index[:2])
    differences = _compute_paired_differences(table, pairs)
    return {
        scenario: pairs[scenario][0]
        if sign * difference > compute_lead_threshold(count) * mcse
        else None
        for scenario, (difference, mcse, count) in differences.items()
    }


def compute_lead_threshold(replicate_count: int) -> float:
    """Return the multiple of an estimated standard error that is as strict as two known ones."""
    return float(stdtrit(replicate_count - 1, ndtr(2)))


def _compute_paired_differences(
    table: ScoreTable, pairs: dict[str, tuple[str, ...]]
) -> dict[str, tuple[float, float, int]]:
    """Return by scenario the first method minus the second, its error, and the replicate count."""
    results = dict.fromkeys(pairs, (math.nan, math.nan, 0))
    if table.metric.aggregator is None:
        # `run.differences` leaves out the scores `name:key`.
        for scenario, pair in pairs.items():
            first, second = (table.run.cells[scenario, x].metrics[table.name] for x in pair)
            differences = first - second
            results[scenario] = *compute_mean_and_mcse(differences.to_numpy()), differences.count()
        return results
    columns = ["scenario", "method", "versus", "difference", "mcse", "replicates"]
    for scenario, method, versus, value, mcse, count in select_differences(table)[
        columns
    ].to_numpy():
        if {method, versus} == set(pairs.get(scenario, ())):
            results[scenario] = (value if method == pairs[scenario][0] else -value), mcse, count
    return results
