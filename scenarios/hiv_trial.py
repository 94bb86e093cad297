"""A synthetic version of the trial ACTG 320, as Shahn and Madigan (2017) describe their fit.

The sizes, the three classes and the signs of the associations follow their section 4.
The coefficients and the covariates' distributions are invented.
"""

import numpy as np
from scipy.special import softmax

from tehbench.core.data import Data
from tehbench.core.options import configurable, make_size_option
from tehbench.core.sample import Sample, Truth
from tehbench.scenarios.held_out import FixedPopulationScenario

CLASSES = ("low", "middle", "high")
_CLASS_BASELINES = np.array([10.0, -5.0, 35.0])
_CLASS_EFFECTS = np.array([50.0, 60.0, 120.0])
_PREVALENCES = {
    "female": 0.17,
    "black": 0.28,
    "hispanic": 0.18,
    "drug_use": 0.16,
    "hemophilia": 0.03,
}


@configurable
class HivTrial(FixedPopulationScenario):
    """Synthetic HIV trial: change in CD4 count, with three latent classes and skewed errors."""

    n: int = make_size_option(800)

    def draw_units(self, rng: np.random.Generator) -> Sample:
        n = self.n
        x: dict[str, np.ndarray] = {
            "cd4": np.round(200 * rng.beta(1.1, 1.5, n)),
            "log_rna": np.round(rng.normal(5, 0.6, n), 2),
            "age": np.round(20 + rng.gamma(5, 3.8, n)),
            "weight": np.round(rng.normal(75, 13, n), 1),
            "zidovudine_months": np.round(3 + rng.gamma(1.2, 22, n)),
            "karnofsky": rng.choice([70, 80, 90, 100], n, p=[0.03, 0.16, 0.47, 0.34]),
            "cd8": np.round(rng.gamma(4, 190, n)),
        }
        x |= {name: rng.random(n) < prevalence for name, prevalence in _PREVALENCES.items()}
        cd4, rna = (x["cd4"] - 85) / 50, (x["log_rna"] - 5) / 0.6
        weight, zidovudine = (x["weight"] - 75) / 13, (x["zidovudine_months"] - 30) / 25

        middle = -0.8 - 1.8 * cd4
        high = -0.5 + 1.2 * cd4 + 0.9 * rna + 0.5 * weight - 0.6 * zidovudine
        probabilities = softmax(np.column_stack([np.zeros(n), middle, high]), axis=1)
        group = (rng.random((n, 1)) > probabilities.cumsum(axis=1)[:, :-1]).sum(axis=1)

        treatment = rng.integers(2, size=n)
        error = np.where(treatment, 16, 12) * (rng.gamma(3, size=n) - 3)
        baseline = _CLASS_BASELINES[group] - 4 * cd4
        outcome = baseline + treatment * (_CLASS_EFFECTS[group] + 6 * rna) + error
        covariates = np.column_stack(list(x.values()))
        data = Data(
            covariates,
            treatment,
            outcome,
            tuple(x),
            propensity=np.full(n, 0.5),
            outcome_type="continuous",
        )
        effect = probabilities @ _CLASS_EFFECTS + 6 * rna
        modifiers = ("cd4", "log_rna", "weight", "zidovudine_months")
        return Sample(data, Truth(effect, group, CLASSES, modifiers=modifiers))


SCENARIOS = {"hiv-trial": HivTrial()}
