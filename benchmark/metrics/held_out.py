"""Accuracy of the predicted effects on `Sample.test`."""

import math

import numpy as np

from tehbench.core.grouping import GroupedFit
from tehbench.core.sample import Sample
from tehbench.metrics.metric import Metric


def compute_test_mse(fit: GroupedFit, sample: Sample) -> float | None:
    if fit.test_effect is None or sample.test is None or sample.test.truth.effect is None:
        return None
    return float(np.mean((fit.test_effect - sample.test.truth.effect) ** 2))


def compute_test_pehe(fit: GroupedFit, sample: Sample) -> float | None:
    mse = compute_test_mse(fit, sample)
    return None if mse is None else math.sqrt(mse)


TEST_MSE = Metric(
    "test_mse",
    compute_test_mse,
    "Mean squared error of effects on test units",
    "lower",
    digits=4,
    order=70,
    estimand="Unit effects",
)
TEST_PEHE = Metric(
    "test_pehe",
    compute_test_pehe,
    "Root PEHE on test units",
    "lower",
    order=71,
    estimand="Unit effects",
)
