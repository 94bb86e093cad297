"""How well the estimated effects rank units, and tell whom to treat."""

import numpy as np

from tehbench.core.arrays import Vector
from tehbench.core.grouping import GroupedFit, compute_unit_effects
from tehbench.core.sample import Sample
from tehbench.metrics.metric import Metric


def compute_rank_correlation(fit: GroupedFit, sample: Sample) -> float | None:
    """Return Spearman's correlation: None for a constant truth, and 0 for a constant estimate."""
    if (effects := _get_effects(fit, sample)) is None:
        return None
    estimated, true = map(_compute_centered_ranks, effects)
    if not true.any():
        return None
    return float(estimated @ true / (np.linalg.norm(estimated) * np.linalg.norm(true) or 1))


def compute_regret(fit: GroupedFit, sample: Sample) -> float | None:
    """Return the mean benefit lost by treating those whose estimated effect is a benefit."""
    if (effects := _get_effects(fit, sample)) is None:
        return None
    estimated, true = (sample.data.benefit_sign * values for values in effects)
    return float(np.mean(np.maximum(true, 0) - true * (estimated > 0)))


def _get_effects(fit: GroupedFit, sample: Sample) -> tuple[Vector, Vector] | None:
    """Return estimated and true effects: of the test sample if the fit predicted it."""
    if fit.test_effect is not None and sample.test and sample.test.truth.effect is not None:
        return fit.test_effect, sample.test.truth.effect
    if sample.truth.effect is None:
        return None
    return compute_unit_effects(fit, fit.groups, sample.data), sample.truth.effect


def _compute_centered_ranks(values: Vector) -> Vector:
    """Return average ranks minus their mean. Importing `scipy.stats` would cost a worker 0.5 s."""
    ordered = np.sort(values)
    limits = np.flatnonzero(np.concatenate([[True], ordered[1:] != ordered[:-1], [True]]))
    distinct_ranks = (limits[:-1] + limits[1:] - len(values)) / 2
    if len(distinct_ranks) < len(values):
        return distinct_ranks[np.searchsorted(ordered[limits[:-1]], values)]
    ranks = np.empty(len(values))
    ranks[np.argsort(values)] = distinct_ranks
    return ranks


RANK_CORRELATION = Metric(
    "rank_correlation",
    compute_rank_correlation,
    "Rank correlation of estimated and true effects",
    "higher",
    order=72,
    estimand="Unit effects",
)
REGRET = Metric(
    "regret",
    compute_regret,
    "Regret of treating by the estimated effects",
    "lower",
    digits=4,
    order=73,
    estimand="Unit effects",
)
