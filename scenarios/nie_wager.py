"""The four simulation setups of Nie and Wager (2021)."""

from typing import Literal, NamedTuple

import numpy as np
from scipy.special import expit, softplus

from tehbench.core.arrays import Matrix, Vector
from tehbench.core.data import Data
from tehbench.core.options import configurable, make_size_option, option
from tehbench.core.sample import Sample, Truth
from tehbench.scenarios.held_out import FixedPopulationScenario


class _Surfaces(NamedTuple):
    propensity: Vector
    baseline: Vector
    """The mean of the two arms' expected outcomes."""
    effect: Vector


@configurable
class NieWager(FixedPopulationScenario):
    """Y = b(x) + (T − ½)·τ(x) + noise, in the four setups of Nie and Wager."""

    setup: Literal["A", "B", "C", "D"] = option(
        "A", "Complex baseline (A), trial (B), constant effect (C) or unrelated arms (D)"
    )
    n: int = make_size_option(500)
    covariates: int = option(6, "Number of covariates", at_least=5, at_most=1000)
    noise: float = option(1.0, "Standard deviation of the error", above=0)

    def draw_units(self, rng: np.random.Generator) -> Sample:
        shape = self.covariates, self.n
        x = rng.random(shape) if self.setup == "A" else rng.standard_normal(shape)
        propensity, baseline, effect = self._compute_surfaces(x)
        treatment = rng.random(self.n) < propensity
        outcome = baseline + (treatment - 0.5) * effect + self.noise * rng.standard_normal(self.n)
        # As in the paper, methods are not given the propensity, even in setup B.
        data = Data(x.T, treatment, outcome, outcome_type="continuous")
        modifiers = data.names[: {"A": 2, "B": 2, "C": 0, "D": 5}[self.setup]]
        return Sample(data, Truth(effect, modifiers=modifiers))

    def _compute_surfaces(self, x: Matrix) -> _Surfaces:
        x1, x2, x3, x4, x5 = x[:5]
        match self.setup:
            case "A":
                sine = np.sin(np.pi * x1 * x2)
                baseline = sine + 2 * (x3 - 0.5) ** 2 + x4 + x5 / 2
                return _Surfaces(np.clip(sine, 0.1, 0.9), baseline, (x1 + x2) / 2)
            case "B":
                baseline = np.maximum(0, np.maximum(x1 + x2, x3)) + np.maximum(0, x4 + x5)
                return _Surfaces(np.full(self.n, 0.5), baseline, x1 + softplus(x2))
            case "C":
                return _Surfaces(expit(-x2 - x3), 2 * softplus(x1 + x2 + x3), np.ones(self.n))
            case "D":
                u, v = np.maximum(0, x1 + x2 + x3), np.maximum(0, x4 + x5)
                return _Surfaces(1 / (1 + np.exp(-x1) + np.exp(-x2)), (u + v) / 2, u - v)


SCENARIOS = {"nie-wager": NieWager()}
