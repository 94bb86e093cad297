"""Leave-one-out predictive densities."""

import numpy as np

from tehbench.core.grouping import GroupedFit
from tehbench.core.sample import Sample
from tehbench.metrics.metric import Metric


def compute_loo_density(fit: GroupedFit, sample: Sample) -> float | None:
    return None if fit.loo_log_density is None else float(np.mean(np.exp(fit.loo_log_density)))


def compute_loo_log_density(fit: GroupedFit, sample: Sample) -> float | None:
    return None if fit.loo_log_density is None else float(np.mean(fit.loo_log_density))


LOO_PPD = Metric(
    "loo_ppd",
    compute_loo_density,
    "Mean leave-one-out predictive density",
    "higher",
    digits=4,
    headline=True,
    order=40,
    estimand="Outcome distribution",
)
LOO_LOG_PPD = Metric(
    "loo_log_ppd",
    compute_loo_log_density,
    "Mean log leave-one-out predictive density",
    "higher",
    order=41,
    estimand="Outcome distribution",
)
