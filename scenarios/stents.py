"""A synthetic version of the Medicare stent cohort of Anoke, Normand and Zigler (2019)."""

import numpy as np
from scipy.special import expit

from tehbench.core.data import Data
from tehbench.core.options import configurable, make_size_option, option
from tehbench.core.sample import Sample, Truth
from tehbench.scenarios.held_out import FixedPopulationScenario

TREATED_PROPORTION = 30_562 / 54_099
# The paper's Table 4, as (drug-eluting, bare-metal). Regions and prevalences are in %.
MEAN_AGE = (74.9, 76.2)
REGIONS = {
    "west": (16.0, 13.7),
    "midwest": (27.7, 30.0),
    "south": (40.6, 38.8),
    "northeast": (15.7, 17.5),
}
PREVALENCES = {
    "white": (90.2, 90.1),
    "male": (57.2, 57.8),
    "medicaid": (12.0, 13.2),
    "diabetes": (29.9, 26.3),
    "hypertension": (69.2, 65.8),
    "copd": (15.7, 16.9),
    "asthma": (2.6, 2.5),
    "prior_bypass": (0.4, 1.1),
    "heart_failure": (6.8, 7.1),
    "prior_infarction": (3.0, 2.8),
    "unstable_angina": (3.2, 2.3),
    "atherosclerosis": (90.6, 88.4),
    "respiratory_failure": (2.3, 2.6),
    "prior_stroke": (1.0, 1.3),
    "cerebrovascular": (2.7, 3.1),
    "renal_failure": (5.4, 6.2),
    "pneumonia": (6.7, 8.5),
    "malnutrition": (1.2, 2.2),
    "dementia": (3.3, 5.3),
    "disability": (1.3, 1.7),
    "peripheral_vascular": (4.4, 4.7),
    "trauma": (3.5, 4.3),
    "psychiatric": (1.2, 1.6),
    "liver_disease": (0.2, 0.5),
    "hematological": (0.4, 0.7),
    "anemia": (14.6, 18.2),
    "depression": (4.8, 4.9),
    "parkinsons": (0.9, 1.0),
    "seizures": (1.1, 1.4),
    "fibrosis": (1.4, 1.6),
    "vertebral_fracture": (0.6, 0.7),
    "cancer": (3.6, 6.3),
    # The paper counts 38 covariates and tabulates 37. This one is independent of all else.
    "unlisted": (50.0, 50.0),
}
# Invented log odds ratios for revascularisation under a bare-metal stent.
_RISK_FACTORS = {
    "male": 0.1,
    "diabetes": 0.25,
    "prior_bypass": 0.4,
    "heart_failure": 0.3,
    "renal_failure": 0.4,
    "peripheral_vascular": 0.3,
    "anemia": 0.25,
    "cancer": 0.2,
}
# With the default benefit, these give the paper's outcome rates of 22.0% and 27.5%.
_INTERCEPT = -1.225
_DECAY_YEARS = 12


@configurable
class Stents(FixedPopulationScenario):
    """Synthetic stent cohort: a binary outcome, and a benefit that declines with age."""

    n: int = make_size_option(54_099)
    benefit: float = option(
        0.54, "Relative risk reduction at 65 without hypertension", at_least=0, at_most=1
    )

    def draw_units(self, rng: np.random.Generator) -> Sample:
        # Drawing the arm first lets the covariates match the table in each arm.
        treatment = rng.random(self.n) < TREATED_PROPORTION
        years_past_65 = np.where(treatment, *MEAN_AGE) - 65
        x = {"age": 65 + np.round(years_past_65 * rng.beta(1.5, 3.5, self.n) / 0.3)}
        edges = np.cumsum(list(REGIONS.values()), axis=0)[:-1, np.where(treatment, 0, 1)]
        region = (100 * rng.random(self.n) > edges).sum(axis=0)
        x |= {name: region == index for index, name in enumerate(REGIONS)}
        for name, percents in PREVALENCES.items():
            x[name] = 100 * rng.random(self.n) < np.where(treatment, *percents)

        risk = expit(_INTERCEPT + sum(slope * x[name] for name, slope in _RISK_FACTORS.items()))
        decay = np.exp((65 - x["age"]) / _DECAY_YEARS) * (1 - 0.4 * x["hypertension"])
        effect = -risk * self.benefit * decay
        outcome = rng.random(self.n) < risk + treatment * effect
        covariates = np.column_stack(list(x.values()))
        data = Data(covariates, treatment, outcome, tuple(x), outcome_type="binary", better="lower")
        modifiers = tuple(dict.fromkeys(["age", "hypertension", *_RISK_FACTORS]))
        return Sample(data, Truth(effect, modifiers=modifiers if self.benefit else ()))


SCENARIOS = {"stents": Stents()}
