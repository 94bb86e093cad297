"""The estimated groups, their intervals, and the test of a constant effect."""

import numpy as np

from tehbench.core.fit import SIGNIFICANCE_LEVEL
from tehbench.core.grouping import GroupedFit, compute_group_means
from tehbench.core.sample import Sample
from tehbench.metrics.metric import NOMINAL_COVERAGE, Metric
from tehbench.metrics.unit_effects import compute_coverage


def compute_undefined_proportion(fit: GroupedFit, sample: Sample) -> float:
    return np.count_nonzero(fit.groups.labels >= fit.groups.defined_count) / sample.data.n


def count_groups(fit: GroupedFit, sample: Sample) -> int:
    return len(fit.groups.effect)


def compute_group_coverage(fit: GroupedFit, sample: Sample) -> float | None:
    groups, has_interval = fit.groups, np.isfinite(fit.groups.lower)
    if sample.truth.effect is None or not has_interval.any():
        return None
    targets = compute_group_means(sample.truth.effect, groups.labels)[has_interval]
    return compute_coverage(groups.lower[has_interval], groups.upper[has_interval], targets)


def is_heterogeneity_claimed(fit: GroupedFit, sample: Sample) -> bool | None:
    return None if fit.heterogeneity_p is None else fit.heterogeneity_p < SIGNIFICANCE_LEVEL


UNDEFINED_SHARE = Metric(
    "undefined_share",
    compute_undefined_proportion,
    "Proportion of units in groups without an effect",
    "lower",
    order=30,
    estimand="Subgroups",
    proportion=True,
)
GROUPS_FOUND = Metric(
    "groups_found", count_groups, "Number of groups", digits=1, order=31, estimand="Subgroups"
)
GROUP_COVERAGE = Metric(
    "group_coverage",
    compute_group_coverage,
    "Coverage of group-effect intervals",
    nominal=NOMINAL_COVERAGE,
    order=32,
    estimand="Subgroups",
    proportion=True,
)
HETEROGENEITY_CLAIMED = Metric(
    "heterogeneity_claimed",
    is_heterogeneity_claimed,
    "Proportion of replicates that claim heterogeneity",
    headline=True,
    order=33,
    estimand="Test of a constant effect",
    significance_level=SIGNIFICANCE_LEVEL,
)
