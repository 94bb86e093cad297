"""Censored times as intervals of a latent log time, for accelerated-failure-time models.

An event is recorded only by its interval, and a time beyond the horizon only as that. Zeros and
ties then need no special case, and the extreme tails, which do not affect the estimand, do not
affect the fit.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtr

from tehbench.core.arrays import Mask, Vector
from tehbench.core.data import Data
from tehbench.methods.bart.cut_points import compute_cut_points

_MAX_CUT_COUNT = 24
_MAX_MARGINAL_ROWS = 20_000
# Of weak normal priors on the mean and the log s.d. They matter only with very few events.
_MEAN_PRIOR_STD, _LOG_STD_PRIOR_STD = 5.0, 2.0


class Bounds(NamedTuple):
    """Each unit's latent value is in (lower, upper]. Either may be infinite."""

    lower: Vector
    upper: Vector


class TimeIntervals(NamedTuple):
    """Log times, standardised by the log-normal distribution that fits all units best."""

    bounds: Bounds
    thresholds: Vector
    """The limits between the intervals. The last is the horizon."""
    values: Vector
    """In each interval, min(time, horizon) for "rmst", or 1[time ≤ horizon] for "risk"."""

    @classmethod
    def from_data(cls, data: Data) -> Self:
        """Return the intervals of `data`, which must have a time before the horizon."""
        assert data.status is not None and data.horizon is not None
        time, is_event = data.outcome / data.horizon, data.status == 1
        is_early = (time < 1) | ((time == 1) & is_event & (data.estimand == "risk"))
        time = time.clip(max=2).round(12)  # Times that differ by a rounding error are tied.
        # A recorded time stands for the true times up to halfway to the next recorded one.
        distinct = np.unique(time[is_early])
        ends = (distinct + np.append(distinct[1:], time[~is_early].min(initial=2))) / 2
        cuts = np.append(compute_cut_points(distinct, _MAX_CUT_COUNT), ends[-1])
        index = np.where(is_early, np.searchsorted(cuts, time), len(cuts))
        limits = np.concatenate([[0], cuts, [np.inf]])
        lower, upper = limits[index], np.where(is_event, limits[index + 1], np.inf)
        is_censored = is_early & ~is_event
        lower[is_censored] = ends[np.searchsorted(distinct, time[is_censored])]

        if data.estimand == "risk":
            values = np.append(np.ones(len(cuts)), 0)
        else:
            means = np.bincount(index[is_early], time[is_early]) / np.bincount(index[is_early])
            values = data.horizon * np.append(means, 1)
        with np.errstate(divide="ignore"):
            bounds = np.log([lower, upper])
        mean, std = _fit_normal(Bounds(*bounds[:, :: 1 + data.n // _MAX_MARGINAL_ROWS]))
        return cls(Bounds(*(bounds - mean) / std), (np.log(cuts) - mean) / std, values)

    def take(self, rows: Mask) -> Self:
        return self._replace(bounds=Bounds(self.bounds.lower[rows], self.bounds.upper[rows]))

    def compute_estimand(self, mean: Vector, std: float) -> Vector:
        """Return the expectation of `values` if the latent value is N(`mean`, `std`²)."""
        steps = np.diff(self.values)
        survival = ndtr((mean[:, None] - self.thresholds[steps != 0]) / std)
        return self.values[0] + survival @ steps[steps != 0]


def _fit_normal(bounds: Bounds) -> tuple[float, float]:
    """Return the posterior mode of the mean and the s.d. of values known only by `bounds`."""
    from scipy.optimize import fmin

    def compute_loss(parameters: Vector) -> float:
        mean, log_std = parameters
        lower, upper = (np.array(bounds) - mean) * np.exp(-log_std)
        # The mirrored interval has the same probability, and keeps its precision in the tail.
        sign = np.where(lower > 0, -1, 1)
        probability = np.abs(ndtr(sign * upper) - ndtr(sign * lower))
        penalty = ((mean / _MEAN_PRIOR_STD) ** 2 + (log_std / _LOG_STD_PRIOR_STD) ** 2) / 2
        return float(penalty - np.log(probability + 1e-300).sum())

    simplex = np.array([[0.0, 0], [-1, 0], [0, 1]])
    mean, log_std = fmin(
        compute_loss, simplex[0], (), 0.01, 0.01, disp=False, initial_simplex=simplex
    )
    return float(mean), float(np.exp(log_std))
