"""The bands that figures draw for Monte Carlo error."""

import math

from scipy.special import ndtri

from tehbench.core.arrays import Vector
from tehbench.metrics import get_built_in_metrics
from tehbench.report.score_table import ScoreTable, get_replicate_values

_Z = float(ndtri(0.975))


def compute_wilson_interval(success_count: float, trial_count: float) -> tuple[float, float]:
    """Return the 95% Wilson interval of a proportion. SciPy's takes only whole counts."""
    mean, weight = success_count / trial_count, _Z**2 / trial_count
    margin = math.sqrt(weight * mean * (1 - mean) + weight**2 / 4)
    lower, upper = ((mean + weight / 2 + sign * margin) / (1 + weight) for sign in (-1, 1))
    return 0.0 if mean == 0 else lower, 1.0 if mean == 1 else upper


def compute_proportion_band(values: Vector) -> tuple[float, float]:
    """Return the 95% Wilson interval for the mean of `values`, which are in [0, 1].

    Values other than 0 and 1 vary less. They count as the number of binary trials whose mean has
    the same variance.
    """
    mean = float(values.clip(0, 1).mean())
    design_effect = float(values.var()) / (mean * (1 - mean)) if 0 < mean < 1 else 1
    if not design_effect:
        return mean, mean
    trial_count = len(values) / design_effect
    return compute_wilson_interval(mean * trial_count, trial_count)


def is_proportion(table: ScoreTable) -> bool:
    """Return whether the metric declares a proportion, or is a plug-in with only 0 and 1."""
    if table.metric.proportion or table.metric.name in get_built_in_metrics():
        return table.metric.proportion
    samples = (get_replicate_values(table.run.cells[key], table.name) for key in table.scores)
    return all(((values == 0) | (values == 1)).all() for values in samples)


def compute_bands(table: ScoreTable, use_wilson: bool) -> list[tuple[float, float]]:
    """Return for each of `table.scores` its Wilson interval, or ± 2 Monte Carlo errors."""
    if use_wilson:
        cells = (table.run.cells[key] for key in table.scores)
        return [compute_proportion_band(get_replicate_values(x, table.name)) for x in cells]
    return [(x.value - 2 * x.mcse, x.value + 2 * x.mcse) for x in table.scores.values()]
