"""Scenarios that test what those of the two papers do not: sparsity, smoothness and steps."""

from functools import partial

import numpy as np
from scipy.special import expit

from tehbench.core.arrays import Labels, Matrix, Vector
from tehbench.core.data import Data
from tehbench.core.options import configurable, make_size_option, option
from tehbench.core.sample import Sample, Truth
from tehbench.scenarios.held_out import FixedPopulationScenario, attach_test_sample


@configurable
class _ContinuousScenario:
    n: int = make_size_option(1500)
    noise: float = option(1.0, "Standard deviation of the error", above=0)

    def draw_data(
        self,
        rng: np.random.Generator,
        covariates: Matrix,
        propensity: Vector,
        baseline: Vector,
        effect: Vector,
        is_randomized: bool = False,
    ) -> Data:
        treatment = rng.random(self.n) < propensity
        outcome = baseline + treatment * effect + self.noise * rng.standard_normal(self.n)
        known = propensity if is_randomized else None
        return Data(covariates, treatment, outcome, propensity=known, outcome_type="continuous")


def _draw_correlated_normals(
    rng: np.random.Generator, row_count: int, n: int, correlation: float
) -> Matrix:
    """Return `row_count` × `n` standard normals. Rows j and k correlate `correlation`^|j − k|."""
    x = rng.standard_normal((row_count, n))
    for j in range(1, row_count):
        x[j] = correlation * x[j - 1] + np.sqrt(1 - correlation**2) * x[j]
    return x


@configurable
class Trial(_ContinuousScenario, FixedPopulationScenario):
    """A randomised trial with weak heterogeneity: effects of s.d. 0.2 around a mean of 0.3."""

    n: int = make_size_option(1000)
    strength: float = option(1.0, "Multiplies the heterogeneity; 0 for none", at_least=0)

    def draw_units(self, rng: np.random.Generator) -> Sample:
        x = _draw_correlated_normals(rng, 10, self.n, 0.3)
        x[6:] = x[6:] > np.array([[0], [0.5], [0.5], [1]])
        baseline = 0.5 * x[0] + 0.3 * x[1] + 0.15 * x[2] ** 2 - 0.3 * x[6] + 0.4 * x[7]
        effect = 0.3 + self.strength * (0.2 * np.tanh(x[0]) + 0.3 * (x[6] - 0.5))
        data = self.draw_data(rng, x.T, np.full(self.n, 0.5), baseline, effect, is_randomized=True)
        return Sample(data, Truth(effect, modifiers=("x1", "x7") if self.strength else ()))


@configurable
class Sparse(_ContinuousScenario):
    """Five relevant covariates among many irrelevant ones, with confounding."""

    n: int = make_size_option(1000)
    covariates: int = option(50, "Number of covariates", at_least=5, at_most=1000)

    def sample(self, rng: np.random.Generator) -> Sample:
        x = self._draw_covariates(rng)
        # No method should gain from the relevant columns coming first.
        order = rng.permutation(self.covariates)
        training = self._draw_outcomes(x, order, rng)
        return attach_test_sample(training, partial(self._draw_test, order), rng)

    def _draw_test(self, order: Labels, rng: np.random.Generator) -> Sample:
        return self._draw_outcomes(self._draw_covariates(rng), order, rng)

    def _draw_covariates(self, rng: np.random.Generator) -> Matrix:
        return _draw_correlated_normals(rng, self.covariates, self.n, 0.3)

    def _draw_outcomes(self, x: Matrix, order: Labels, rng: np.random.Generator) -> Sample:
        propensity = expit(0.6 * x[0] - 0.5 * x[2])
        baseline = x[0] + np.abs(x[1]) + 0.8 * x[2] + 0.5 * x[3] * x[4]
        effect = 1 + 0.8 * x[1] + (x[3] > 0)
        data = self.draw_data(rng, x[order].T, propensity, baseline, effect)
        modifiers = tuple(data.names[index] for index in np.argsort(order)[[1, 3]])
        return Sample(data, Truth(effect, modifiers=modifiers))


@configurable
class Smooth(_ContinuousScenario, FixedPopulationScenario):
    """A smooth effect over a sinusoidal baseline, with confounding."""

    def draw_units(self, rng: np.random.Generator) -> Sample:
        x = rng.uniform(-2, 2, (8, self.n))
        propensity = expit(0.7 * np.sin(x[0]) + 0.4 * x[2])
        baseline = 2 * np.sin(x[0] + x[1]) + x[2] ** 2 + 0.5 * x[3]
        effect = 1 + 2 * expit(2 * x[0]) * np.cos(x[4])
        return Sample(
            self.draw_data(rng, x.T, propensity, baseline, effect),
            Truth(effect, modifiers=("x1", "x5")),
        )


@configurable
class Steps(_ContinuousScenario, FixedPopulationScenario):
    """A piecewise constant baseline and effect, which favour tree models."""

    def draw_units(self, rng: np.random.Generator) -> Sample:
        x = rng.random((8, self.n))
        propensity = 0.25 + 0.3 * (x[0] > 0.6) + 0.2 * (x[2] > 0.3)
        baseline = 4 * (x[0] > 0.6) - 3 * (x[1] < 0.25) + 3 * (x[2] > 0.3) * (x[3] > 0.5)
        baseline = baseline + np.floor(4 * x[4])
        group = 2 * (x[1] > 0.5) + (x[5] > 0.7)
        effects, proportions = (0.0, 1.0, 2.0, 4.0), (0.35, 0.15, 0.35, 0.15)
        effect = np.array(effects)[group]
        truth = Truth(
            effect, group, group_effects=effects, group_shares=proportions, modifiers=("x2", "x6")
        )
        return Sample(self.draw_data(rng, x.T, propensity, baseline, effect), truth)


@configurable
class Binary(FixedPopulationScenario):
    """A binary outcome with confounding. Effects are risk differences."""

    n: int = make_size_option(3000)

    def draw_units(self, rng: np.random.Generator) -> Sample:
        x = _draw_correlated_normals(rng, 8, self.n, 0.2)
        x[5:] = x[5:] > 0.3
        treatment = rng.random(self.n) < expit(0.5 * x[0] - 0.4 * x[2] + 0.3 * x[5])
        logit = -0.8 + 0.7 * x[0] + 0.5 * np.abs(x[1]) - 0.4 * x[2] + 0.5 * x[6]
        risks = expit(logit), expit(logit - 0.4 + 0.6 * x[3] - 0.9 * x[5])
        outcome = rng.random(self.n) < np.where(treatment, risks[1], risks[0])
        data = Data(x.T, treatment, outcome, outcome_type="binary")
        # What changes the risk without treatment also changes the difference in risk.
        modifiers = ("x1", "x2", "x3", "x4", "x6", "x7")
        return Sample(data, Truth(risks[1] - risks[0], modifiers=modifiers))


SCENARIOS = {
    "trial": Trial(),
    "sparse": Sparse(),
    "smooth": Smooth(),
    "steps": Steps(),
    "binary": Binary(),
}
