"""The four time-to-event setups of Cui, Kosorok, Sverdrup, Wager and Zhu (2023)."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, gammainc, ndtr, pdtrc, softplus

from tehbench.core.arrays import Labels, Matrix, Vector
from tehbench.core.data import Data
from tehbench.core.options import configurable, make_size_option, option
from tehbench.core.sample import Sample, Truth
from tehbench.scenarios.held_out import FixedPopulationScenario

_HORIZONS = {1: 1.5, 2: 2.0, 3: 15.0, 4: 3.0}


class _LogNormalTime(NamedTuple):
    """exp(log_mean + N(0, 1))."""

    log_mean: Vector

    def draw_times(self, rng: np.random.Generator) -> Vector:
        return rng.lognormal(self.log_mean)

    def compute_rmst(self, horizon: float) -> Vector:
        z = np.log(horizon) - self.log_mean
        return np.exp(self.log_mean + 0.5) * ndtr(z - 1) + horizon * ndtr(-z)


class _SquaredExponentialTime(NamedTuple):
    """The square of an exponential variable."""

    rate: Vector

    def draw_times(self, rng: np.random.Generator) -> Vector:
        return rng.exponential(1 / self.rate) ** 2

    def compute_rmst(self, horizon: float) -> Vector:
        return 2 * gammainc(2, self.rate * np.sqrt(horizon)) / self.rate**2


class _PoissonTime(NamedTuple):
    mean: Vector

    def draw_times(self, rng: np.random.Generator) -> Vector:
        return rng.poisson(self.mean).astype(float)

    def compute_rmst(self, horizon: float) -> Vector:
        return sum((pdtrc(k, self.mean) for k in range(int(horizon))), np.zeros_like(self.mean))


type _EventTime = _LogNormalTime | _SquaredExponentialTime | _PoissonTime


@configurable
class Cui(FixedPopulationScenario):
    """Censored times with confounding, as in Cui et al. Effects are differences in RMST."""

    setup: int = option(
        1, "Log-normal (1), Weibull (2) or Poisson (3, 4) event times", at_least=1, at_most=4
    )
    n: int = make_size_option(2000)
    covariates: int = option(15, "Number of covariates", at_least=3, at_most=1000)

    def draw_units(self, rng: np.random.Generator) -> Sample:
        x = rng.random((self.covariates, self.n))
        treatment = (rng.random(self.n) < self._compute_propensity(x)).astype(np.int64)
        event_time = self._make_event_time(x, treatment).draw_times(rng)
        censoring_time = self._draw_censoring_times(x, treatment, rng)
        horizon = _HORIZONS[self.setup]
        data = Data(
            x.T,
            treatment,
            np.minimum(event_time, censoring_time),
            status=event_time <= censoring_time,
            horizon=horizon,
            estimand="rmst",
        )
        control, treated = (self._make_event_time(x, arm).compute_rmst(horizon) for arm in (0, 1))
        modifiers = data.names[: 2 if self.setup == 2 else 3]
        return Sample(data, Truth(treated - control, modifiers=modifiers))

    def _compute_propensity(self, x: Matrix) -> Vector:
        if self.setup == 4:
            return expit(x[0]) * expit(x[1])
        return (1 + 20 * x[0] * (1 - x[0]) ** 3) / 4

    def _make_event_time(self, x: Matrix, treatment: Labels | int) -> _EventTime:
        x1, x2, x3 = x[:3]
        match self.setup:
            case 1:
                baseline = -1.85 - 0.8 * (x1 < 0.5) + 0.7 * np.sqrt(x2) + 0.2 * x3
                shift = 0.7 - 0.4 * (x1 < 0.5) - 0.4 * np.sqrt(x2)
                return _LogNormalTime(baseline + shift * treatment)
            case 2:
                return _SquaredExponentialTime(np.exp(x1 + (x2 - 0.5) * treatment))
            case 3:
                return _PoissonTime(x2**2 + x3 + 6 + 2 * (np.sqrt(x1) - 0.3) * treatment)
            case _:
                return _PoissonTime(x2 + x3 + np.maximum(0, x1 - 0.3) * treatment)

    def _draw_censoring_times(
        self, x: Matrix, treatment: Labels, rng: np.random.Generator
    ) -> Vector:
        x1, x2, x3 = x[:3]
        match self.setup:
            case 1:
                baseline = -1.75 - 0.5 * np.sqrt(x2) + 0.2 * x3
                shift = 1.15 + 0.5 * (x1 < 0.5) - 0.3 * np.sqrt(x2)
                return np.sqrt(rng.exponential(np.exp(-baseline - shift * treatment)))
            case 2:
                return rng.uniform(0, 3, self.n)
            case 3:
                return _PoissonTime(12 + softplus(x3)).draw_times(rng)
            case _:
                return _PoissonTime(1 + softplus(x3)).draw_times(rng)


SCENARIOS = {"cui": Cui()}
