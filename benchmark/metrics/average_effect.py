"""The estimate of the average effect, against the mean true effect of the sample's units."""

import math

from tehbench.core.grouping import GroupedFit
from tehbench.core.sample import Sample
from tehbench.metrics.metric import NOMINAL_COVERAGE, Metric


def compute_average_effect_bias(fit: GroupedFit, sample: Sample) -> float | None:
    if fit.average_effect is None or sample.truth.effect is None:
        return None
    return fit.average_effect.mean - float(sample.truth.effect.mean())


def compute_average_effect_coverage(fit: GroupedFit, sample: Sample) -> bool | None:
    estimate, effect = fit.average_effect, sample.truth.effect
    if estimate is None or effect is None or math.isnan(estimate.upper - estimate.lower):
        return None
    return bool(estimate.lower <= effect.mean() <= estimate.upper)


AVERAGE_EFFECT_BIAS = Metric(
    "average_effect_bias",
    compute_average_effect_bias,
    "Bias of the average effect",
    nominal=0,
    order=81,
    estimand="Average effect",
)
AVERAGE_EFFECT_COVERAGE = Metric(
    "average_effect_coverage",
    compute_average_effect_coverage,
    "Coverage of the average effect's interval",
    nominal=NOMINAL_COVERAGE,
    order=82,
    estimand="Average effect",
    proportion=True,
)
