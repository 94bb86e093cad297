"""Scenarios A to Dstar of Anoke, Normand and Zigler (2019), Table 2."""

import numpy as np
from scipy.special import expit

from tehbench.core.data import Data
from tehbench.core.options import configurable, make_size_option, option
from tehbench.core.sample import Sample, Truth
from tehbench.scenarios.held_out import FixedPopulationScenario

NAMES = ("X1", "X2", "X3", "X4", "X5", "X6", "E1", "E2", "E3")
# The digits are E1, E2, E3, and the order is that of ascending effect.
GROUPS = ("001", "101", "011", "000", "111", "100", "010", "110")
_MODIFIERS = np.array([[int(digit) for digit in group] for group in GROUPS])


@configurable
class Subgroups(FixedPopulationScenario):
    """Eight equal groups, set by three binary effect modifiers (Anoke et al.)."""

    n: int = make_size_option(1500)
    noise: float = option(1.0, "Standard deviation of the error", above=0)
    confounding: bool = option(True, "X1 to X4 affect both treatment and outcome")
    modification: bool = option(True, "E1 to E3 change the baseline and the effect")
    modifiers_confound: bool = option(False, "E1 to E3 affect treatment")
    squared: bool = option(False, "The baseline is squared")

    def draw_units(self, rng: np.random.Generator) -> Sample:
        x1, x2, x3, x4, x6 = rng.standard_normal((5, self.n))
        x5 = rng.integers(2, size=self.n)
        group = rng.integers(len(GROUPS), size=self.n)
        e1, e2, e3 = _MODIFIERS[group].T

        logit = 0.4 * x5
        baseline = -3.85 + x6
        group_effects = np.full(len(GROUPS), 5.0)
        if self.confounding:
            logit += 0.1 * x1 - 0.1 * x2 + 1.1 * x3 - 1.1 * x4
            baseline += 0.5 * x1 - 2 * x2 - 0.5 * x3 + 2 * x4
        if self.modification:
            baseline -= e1 + 2 * e3
            group_effects += _MODIFIERS @ (1, 4, -4)
        if self.modifiers_confound:
            logit += -0.1 * e1 + 1.1 * e2 - 4 * e3
        if self.squared:
            baseline **= 2

        effect = group_effects[group]
        treatment = rng.random(self.n) < expit(logit)
        outcome = baseline + treatment * effect + self.noise * rng.standard_normal(self.n)
        covariates = np.column_stack([x1, x2, x3, x4, x5, x6, e1, e2, e3]).astype(float, copy=False)
        proportions = (1 / len(GROUPS),) * len(GROUPS)
        return Sample(
            Data(covariates, treatment, outcome, NAMES, outcome_type="continuous"),
            Truth(
                effect,
                group,
                GROUPS,
                tuple(group_effects.tolist()),
                proportions,
                modifiers=NAMES[-3:] if self.modification else (),
            ),
        )


SCENARIOS = {
    "A": Subgroups(modification=False),
    "B": Subgroups(confounding=False),
    "C": Subgroups(),
    "D": Subgroups(modifiers_confound=True),
    "Dstar": Subgroups(modifiers_confound=True, squared=True),
}
