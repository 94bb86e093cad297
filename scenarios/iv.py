"""A randomised offer with noncompliance: the model M_IV of Shahn and Madigan (equation 5)."""

import numpy as np
from scipy.special import softmax

from tehbench.core.arrays import Matrix
from tehbench.core.data import Data
from tehbench.core.options import configurable, make_size_option, option
from tehbench.core.sample import Sample, Truth
from tehbench.scenarios.held_out import FixedPopulationScenario
from tehbench.scenarios.mixtures import label_slopes

CLASSES = ("never", "always", "low", "high")
NEVER, ALWAYS, LOW, HIGH = range(4)

# A row per class: the intercept, then the slopes of x1 to x5.
_MEMBERSHIP = np.array(
    [
        [0.0, 0.0, 0.0, 0.0, 0.0, 0.0],
        [-1.5, 0.3, 0.0, 0.0, 0.0, -0.3],
        [-1.3, 0.0, 0.3, 0.0, 0.0, 0.0],
        [-1.6, 0.5, 0.0, -0.5, 0.0, 0.0],
    ]
)
_LOG_BASELINE = np.array([[intercept, 0.2, -0.2, 0, 0.1, 0] for intercept in (0, 1, 0.3, 0.3)])
_LOG_RATIO = np.zeros((4, 6))
_LOG_RATIO[HIGH, 0] = 1.2
_LOG_RATIO[LOW:, 4] = 0.2


def _label_coefficients(membership: Matrix, log_ratio: Matrix) -> dict[str, float]:
    parameters = {"lambda_gap": float(log_ratio[HIGH, 0] - log_ratio[LOW, 0])}
    for intercept, slopes, table, first in (
        ("alpha_G", "beta_G", membership, ALWAYS),
        ("alpha_C", "beta_C", _LOG_BASELINE, NEVER),
        ("lambda", "beta_delta", log_ratio, LOW),
    ):
        for name, row in zip(CLASSES[first:], table[first:], strict=True):
            parameters[f"{intercept}[{name}]"] = float(row[0])
            parameters |= label_slopes(slopes, row[1:], name)
    return parameters


@configurable
class NoncomplianceScenario(FixedPopulationScenario):
    """Counts from never-takers, always-takers and two classes of compliers.

    A unit's true effect is that of compliers with its covariates, in expected counts.
    """

    n: int = make_size_option(10_000)
    dispersion: float = option(
        2.0, "r in the counts' variance μ + μ²/r", at_least=0.01, at_most=1e6
    )
    modification: bool = option(True, "Covariates relate to the compliers' class and log effect")

    def draw_units(self, rng: np.random.Generator) -> Sample:
        membership, log_ratio = _MEMBERSHIP.copy(), _LOG_RATIO.copy()
        if not self.modification:
            membership[HIGH, 1:] = membership[LOW, 1:]
            log_ratio[:, 1:] = 0

        covariates = rng.standard_normal((self.n, 5))
        design = np.column_stack([np.ones(self.n), covariates])
        probability = softmax(design @ membership.T, axis=1)
        untreated = np.exp(design @ _LOG_BASELINE.T)
        difference = untreated * np.expm1(design @ log_ratio.T)

        group = rng.multinomial(1, probability).argmax(axis=1)
        instrument = rng.integers(2, size=self.n)
        treatment = np.where(group >= LOW, instrument, group == ALWAYS)
        mean = (untreated + treatment[:, None] * difference)[np.arange(self.n), group]
        outcome = rng.negative_binomial(self.dispersion, self.dispersion / (self.dispersion + mean))

        complier_probability = probability[:, LOW:].sum(axis=1)
        effect = (probability * difference).sum(axis=1) / complier_probability
        parameters = {
            "cace": float(np.average(effect, weights=complier_probability)),
            **_label_coefficients(membership, log_ratio),
            **{f"dispersion[{name}]": self.dispersion for name in CLASSES},
        }
        # The effect is a difference of means, so the compliers' baselines change it too.
        slopes = [membership[HIGH] - membership[LOW], *_LOG_BASELINE[LOW:], *log_ratio[LOW:]]
        modifiers = tuple(f"x{index + 1}" for index in np.flatnonzero(np.any(slopes, axis=0)[1:]))
        return Sample(
            Data(covariates, treatment, outcome, instrument=instrument, outcome_type="count"),
            Truth(effect, group, CLASSES, parameters=parameters, modifiers=modifiers),
        )


SCENARIOS = {"iv": NoncomplianceScenario()}
