"""Accuracy of the unit effects and their intervals."""

import numpy as np

from tehbench.core.arrays import Vector
from tehbench.core.grouping import GroupedFit, compute_unit_effects
from tehbench.core.sample import Sample
from tehbench.metrics.metric import NOMINAL_COVERAGE, Metric


def compute_coverage(lower: Vector, upper: Vector, true_values: Vector) -> float:
    """Return the proportion of intervals that contain their true value."""
    return float(np.mean((lower <= true_values) & (true_values <= upper)))


def compute_pehe(fit: GroupedFit, sample: Sample) -> float | None:
    if sample.truth.effect is None:
        return None
    errors = compute_unit_effects(fit, fit.groups, sample.data) - sample.truth.effect
    return float(np.sqrt(np.mean(errors**2)))


def compute_effect_coverage(fit: GroupedFit, sample: Sample) -> float | None:
    if fit.lower is None or fit.upper is None or sample.truth.effect is None:
        return None
    return compute_coverage(fit.lower, fit.upper, sample.truth.effect)


def compute_effect_width(fit: GroupedFit, sample: Sample) -> float | None:
    return None if fit.lower is None or fit.upper is None else float(np.mean(fit.upper - fit.lower))


PEHE = Metric(
    "pehe",
    compute_pehe,
    "Root PEHE of unit effects",
    "lower",
    headline=True,
    order=20,
    estimand="Unit effects",
)
EFFECT_COVERAGE = Metric(
    "effect_coverage",
    compute_effect_coverage,
    "Coverage of unit-effect intervals",
    nominal=NOMINAL_COVERAGE,
    order=21,
    estimand="Unit effects",
    proportion=True,
)
EFFECT_WIDTH = Metric(
    "effect_width",
    compute_effect_width,
    "Width of unit-effect intervals",
    order=22,
    estimand="Unit effects",
)
