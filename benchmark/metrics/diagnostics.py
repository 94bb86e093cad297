"""The sampler's convergence, and the time of a fit."""

from tehbench.core.grouping import GroupedFit
from tehbench.core.sample import Sample
from tehbench.metrics.metric import Metric


def get_min_ess(fit: GroupedFit, sample: Sample) -> float | None:
    return None if fit.convergence is None else fit.convergence.ess_min


def get_max_rhat(fit: GroupedFit, sample: Sample) -> float | None:
    return None if fit.convergence is None else fit.convergence.rhat_max


def has_converged(fit: GroupedFit, sample: Sample) -> bool | None:
    return None if fit.convergence is None else fit.convergence.converged


def get_seconds(fit: GroupedFit, sample: Sample) -> float | None:
    return fit.seconds


ESS_MIN = Metric(
    "ess_min", get_min_ess, "Smallest effective sample size", "higher", digits=0, order=50
)
RHAT_MAX = Metric("rhat_max", get_max_rhat, "Largest R-hat", "lower", order=51)
CONVERGED = Metric(
    "converged",
    has_converged,
    "Proportion of fits that converged",
    "higher",
    digits=2,
    order=52,
    proportion=True,
    convergence_check=True,
)
SECONDS = Metric("seconds", get_seconds, "Seconds per fit", "lower", order=90)
