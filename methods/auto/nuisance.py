"""The propensity and the noise variance, as functions of the covariates."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from tehbench.core.arrays import Matrix, Vector
from tehbench.core.data import Data
from tehbench.core.outcomes import OutcomeType
from tehbench.methods.splines import AdaptiveSplines

_NUISANCE_MODEL = AdaptiveSplines(chains=1, burn_in=25, draws=40, moves=60)
# Added to each variance, as a fraction of the typical one. It bounds a row's weight.
_VARIANCE_FLOOR = 0.25
# Weights are used if they would reduce the variance of a mean by this factor.
_MIN_EFFICIENCY_GAIN = 1.05


def fit_propensity(data: Data, rng: np.random.Generator) -> Callable[[Matrix], Vector] | None:
    """Return e(x), or None if it is known to be constant. A known one is fitted, for new units."""
    if data.propensity is None:
        target = replace(data, outcome=data.treatment, outcome_type=OutcomeType.BINARY)
    elif np.ptp(data.propensity) > 0:
        target = replace(data, outcome=data.propensity, outcome_type=OutcomeType.CONTINUOUS)
    else:
        return None
    return _NUISANCE_MODEL.regress_outcome(target, rng)


def estimate_precision(data: Data, residual: Vector, rng: np.random.Generator) -> Vector | None:
    """Return each row's relative noise precision, or None if it hardly varies.

    It comes from a regression of the absolute held-out `residual` on covariates and treatment.
    """
    size = np.minimum(np.abs(residual), np.quantile(np.abs(residual), 0.99))
    if np.ptp(size) == 0:
        return None
    target = replace(data, outcome=size / size.mean(), outcome_type=OutcomeType.CONTINUOUS)
    std = _NUISANCE_MODEL.posterior(target, rng).outcome(data.covariates, data.treatment)
    precision = 1 / (std.clip(0) ** 2 + _VARIANCE_FLOOR)
    precision /= precision.mean()
    return precision if np.mean(1 / precision) > _MIN_EFFICIENCY_GAIN else None
