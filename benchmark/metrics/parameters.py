"""Estimates of the parameters that both the model and the truth have."""

import math
from array import array
from collections import defaultdict
from collections.abc import Callable
from functools import partial

import numpy as np

from tehbench.core.arrays import Vector
from tehbench.core.fit import Estimate
from tehbench.core.grouping import GroupedFit
from tehbench.core.sample import Sample
from tehbench.metrics.metric import NOMINAL_COVERAGE, AggregatedScore, Metric
from tehbench.metrics.monte_carlo import compute_mean_and_mcse


def compute_biases(fit: GroupedFit, sample: Sample) -> dict[str, float]:
    return {
        name: fit.parameters[name].mean - true_value
        for name, true_value in sample.truth.parameters.items()
        if name in fit.parameters
    }


def compute_coverages(fit: GroupedFit, sample: Sample) -> dict[str, float] | None:
    """Return whether each interval covers, and under the key "" the mean over parameters."""
    covered = {
        name: float(estimate.lower <= sample.truth.parameters[name] <= estimate.upper)
        for name, estimate in _select_intervals(fit, sample).items()
    }
    return covered | {"": sum(covered.values()) / len(covered)} if covered else None


def compute_widths(fit: GroupedFit, sample: Sample) -> dict[str, float]:
    return {name: x.upper - x.lower for name, x in _select_intervals(fit, sample).items()}


def _select_intervals(fit: GroupedFit, sample: Sample) -> dict[str, Estimate]:
    return {
        name: estimate
        for name in sample.truth.parameters
        if (estimate := fit.parameters.get(name)) and math.isfinite(estimate.upper - estimate.lower)
    }


class _ErrorAggregator:
    """Applies `summarize` to each parameter's errors over the replicates."""

    def __init__(self, prefix: str, summarize: Callable[[Vector], tuple[float, float]]) -> None:
        self._prefix, self._summarize = prefix, summarize
        self._errors: dict[str, array[float]] = defaultdict(lambda: array("d"))

    def add_value(self, value: dict[str, float] | None) -> None:
        for name, error in (value or {}).items():
            if not math.isnan(error):
                self._errors[name].append(error)

    def compute_scores(self) -> dict[str, AggregatedScore]:
        return {
            f"{self._prefix}:{name}": AggregatedScore(*self._summarize(np.asarray(x)), len(x))
            for name, x in self._errors.items()
            if len(x) > 1
        }


def _compute_empirical_se(errors: Vector) -> tuple[float, float]:
    """Return s, and its Monte Carlo error s/√(2(R − 1)) (Morris, White and Crowther, 2019)."""
    std = float(errors.std(ddof=1))
    return std, std / math.sqrt(2 * (len(errors) - 1))


def _compute_rmse(errors: Vector) -> tuple[float, float]:
    """Return the root mean squared error, and its Monte Carlo error by the delta method."""
    mse, mcse = compute_mean_and_mcse(errors**2)
    return math.sqrt(mse), mcse / (2 * math.sqrt(mse)) if mse else 0.0


EMPIRICAL_SE = Metric(
    "empirical_se",
    compute_biases,
    "Empirical standard error",
    "lower",
    order=63,
    aggregator=partial(_ErrorAggregator, "empirical_se", _compute_empirical_se),
    estimand="Parameters",
)
RMSE = Metric(
    "rmse",
    compute_biases,
    "Root mean squared error",
    "lower",
    order=64,
    aggregator=partial(_ErrorAggregator, "rmse", _compute_rmse),
    estimand="Parameters",
)
BIAS = Metric("bias", compute_biases, "Bias", order=60, estimand="Parameters", nominal=0)
COVERAGE = Metric(
    "coverage",
    compute_coverages,
    "Coverage of parameter intervals",
    nominal=NOMINAL_COVERAGE,
    headline=True,
    order=61,
    estimand="Parameters",
    proportion=True,
)
WIDTH = Metric(
    "width", compute_widths, "Width of parameter intervals", order=62, estimand="Parameters"
)
