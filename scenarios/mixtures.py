"""The simulations of Shahn and Madigan, Section 3."""

from typing import Literal

import numpy as np
from scipy.special import expit

from tehbench.core.arrays import Vector
from tehbench.core.data import Data
from tehbench.core.options import configurable, make_size_option, option
from tehbench.core.sample import Sample, Truth
from tehbench.scenarios.held_out import FixedPopulationScenario

SLOPES = np.array([-2.0, -1.0, 0.0, 1.0, 2.0])
CLASSES = ("low", "high")
_MODIFIERS = tuple(f"x{index + 1}" for index in np.flatnonzero(SLOPES))
_MEMBERSHIP_INTERCEPT = -1.0
_BASELINE_INTERCEPTS = np.array([5.0, 0.0])
_BASELINE_SLOPES = np.array([SLOPES, [1.0, 2.0, 3.0, 4.0, 5.0]])
_CLASS_EFFECTS = np.array([5.0, 15.0])


def label_slopes(name: str, slopes: Vector, group: str = "") -> dict[str, float]:
    """Return `slopes` by names such as `beta_delta[x1]` or, with a group, `beta_C[low,x1]`."""
    prefix = f"{group}," if group else ""
    return {f"{name}[{prefix}x{j + 1}]": float(slope) for j, slope in enumerate(slopes)}


def _label_class_parameters() -> dict[str, float]:
    parameters = {
        "lambda_gap": float(np.ptp(_CLASS_EFFECTS)),
        "alpha_G[high]": _MEMBERSHIP_INTERCEPT,
        **label_slopes("beta_G", SLOPES, "high"),
    }
    for k, name in enumerate(CLASSES):
        parameters[f"lambda[{name}]"] = float(_CLASS_EFFECTS[k])
        parameters[f"alpha_C[{name}]"] = float(_BASELINE_INTERCEPTS[k])
        parameters |= label_slopes("beta_C", _BASELINE_SLOPES[k], name)
    return parameters


@configurable
class Mixture(FixedPopulationScenario):
    """A trial whose effect is linear in five covariates, within latent classes (Shahn, Madigan)."""

    n: int = make_size_option(1000)
    noise: float = option(1.0, "Standard deviation of the error", above=0)
    errors: Literal["normal", "gamma"] = option("normal", "Normal, or centred gamma of shape 1")
    discrete: bool = option(True, "There are two classes, whose effects differ by 10")

    def draw_units(self, rng: np.random.Generator) -> Sample:
        covariates = rng.standard_normal((self.n, len(SLOPES)))
        treatment = rng.permutation(self.n) % 2
        linear = covariates @ SLOPES
        modification = label_slopes("beta_delta", SLOPES)

        if self.discrete:
            high = expit(_MEMBERSHIP_INTERCEPT + linear)
            group = (rng.random(self.n) < high).astype(np.int64)
            baseline = _BASELINE_INTERCEPTS[group] + (covariates * _BASELINE_SLOPES[group]).sum(1)
            mean = baseline + treatment * (_CLASS_EFFECTS[group] + linear)
            effect = (1 - high) * _CLASS_EFFECTS[0] + high * _CLASS_EFFECTS[1] + linear
            truth = Truth(
                effect,
                group,
                CLASSES,
                parameters=_label_class_parameters() | modification,
                modifiers=_MODIFIERS,
            )
        else:
            mean = linear + treatment * linear
            parameters = {"lambda": 0.0, "alpha_C": 0.0, **label_slopes("beta_C", SLOPES)}
            truth = Truth(linear, parameters=parameters | modification, modifiers=_MODIFIERS)

        skewed = self.errors == "gamma"
        error = rng.standard_exponential(self.n) - 1 if skewed else rng.standard_normal(self.n)
        outcome = mean + self.noise * error
        propensity = np.full(self.n, 0.5)
        data = Data(
            covariates, treatment, outcome, propensity=propensity, outcome_type="continuous"
        )
        return Sample(data, truth)


SCENARIOS = {
    "sim1": Mixture(),
    "sim2": Mixture(discrete=False),
    "gamma": Mixture(noise=10.0, errors="gamma"),
}
