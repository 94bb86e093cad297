"""The simulated trials of the R package benchtm (Sun, Sechidis, Bornkamp and others)."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy.special import expit, exprel, ndtr

from tehbench.core.arrays import Vector
from tehbench.core.data import Data
from tehbench.core.errors import InputError
from tehbench.core.options import configurable, make_size_option, option
from tehbench.core.sample import Sample, Truth
from tehbench.scenarios.benchtm_covariates import draw_covariates
from tehbench.scenarios.held_out import FixedPopulationScenario

_STRENGTHS = (0, 0.5, 1, 1.5, 2)
_MODIFIERS = {1: ("X11",), 2: ("X14",), 3: ("X14", "X1"), 4: ("X14", "X4")}
_SCALES = {"binary": "odds ratio", "count": "rate ratio", "survival": "hazard ratio"}
_DISPERSION = 4.8
_BASELINE_HAZARD = 0.0002
_HORIZON = 1000.0


class _Calibration(NamedTuple):
    """The coefficients of η = s·g + T·(b₀ + strength·b₁·h), with b₀ for each of `_STRENGTHS`."""

    s: float
    b1: float
    b0: tuple[float, ...]


_CALIBRATIONS = {
    ("continuous", 1): _Calibration(2.30, 0.3825, (0.2124, 0.1316, 0.05125, -0.02866, -0.1081)),
    ("continuous", 2): _Calibration(1.41, 1.103, (0.2125, 0.0204, -0.1713, -0.3625, -0.5533)),
    ("continuous", 3): _Calibration(1.38, 0.3621, (0.2124, 0.1324, 0.05278, -0.02628, -0.1049)),
    ("continuous", 4): _Calibration(2.90, 0.4071, (0.2127, 0.04727, -0.1177, -0.2822, -0.4463)),
    ("binary", 1): _Calibration(2.01, 1.358, (0.4671, 0.2533, 0.08919, -0.03271, -0.1216)),
    ("binary", 2): _Calibration(1.27, 2.531, (0.387, -0.05657, -0.4981, -0.9371, -1.374)),
    ("binary", 3): _Calibration(1.24, 0.906, (0.3988, 0.2302, 0.08251, -0.04311, -0.1461)),
    ("binary", 4): _Calibration(2.53, 0.867, (0.3876, 0.03379, -0.3124, -0.6536, -0.993)),
    ("survival", 1): _Calibration(2.24, 0.4993, (-0.2966, -0.413, -0.5315, -0.6513, -0.7725)),
    ("survival", 2): _Calibration(1.20, 2.723, (-0.5577, -1.098, -1.678, -2.293, -2.938)),
    ("survival", 3): _Calibration(1.45, 0.6967, (-0.3632, -0.5882, -0.8314, -1.093, -1.37)),
    ("survival", 4): _Calibration(2.83, 0.9389, (-0.3984, -0.7663, -1.159, -1.572, -2.002)),
    ("count", 1): _Calibration(1.99, 0.2516, (0.1663, 0.09794, 0.027, -0.04648, -0.1225)),
    ("count", 2): _Calibration(1.84, 1.116, (0.2888, 0.06458, -0.1655, -0.4009, -0.6409)),
    ("count", 3): _Calibration(1.74, 0.2819, (0.1794, 0.08533, -0.01244, -0.1138, -0.2186)),
    ("count", 4): _Calibration(3.35, 0.3286, (0.2183, 0.09555, -0.03116, -0.1616, -0.2957)),
}


@configurable
class Benchtm(FixedPopulationScenario):
    """Trials with 30 correlated covariates, calibrated to realistic effects (Sun et al.)."""

    shape: int = option(
        1, "Smooth step (1), line (2), 'and' rule (3) or 'or' rule (4)", at_least=1, at_most=4
    )
    outcome: Literal["continuous", "binary", "count", "survival"] = option(
        "continuous", "The type of outcome"
    )
    strength: float = option(1.0, "Multiplies the heterogeneity: 0, 0.5, 1, 1.5 or 2")
    n: int = make_size_option(500)

    def __post_init__(self) -> None:
        if self.strength not in _STRENGTHS:
            raise InputError(
                f"Option 'strength' must be one of the calibrated values {_STRENGTHS}; "
                f"got {self.strength:g}."
            )

    def draw_units(self, rng: np.random.Generator) -> Sample:
        covariates, variables = draw_covariates(self.n, rng)
        names = [name for variable in variables for name in variable.column_names]
        prognostic, predictive = self._compute_terms(dict(zip(names, covariates.T, strict=True)))
        s, b1, b0 = _CALIBRATIONS[self.outcome, self.shape]
        baseline = s * prognostic
        shift = b0[_STRENGTHS.index(self.strength)] + self.strength * b1 * predictive
        treatment = rng.permutation(self.n) % 2
        # In every calibration the treatment raises the mean outcome, or the RMST, on average.
        data = Data(
            covariates,
            treatment,
            names=names,
            propensity=0.5,
            variables=variables,
            better="higher",
            **self._draw_outcomes(baseline + treatment * shift, rng),
        )
        truth = Truth(
            self._compute_effect(baseline, shift),
            modifiers=_MODIFIERS[self.shape] if self.strength else (),
            modifier_scale=_SCALES.get(self.outcome),
        )
        return Sample(data, truth)

    def _compute_terms(self, x: Mapping[str, Vector]) -> tuple[Vector, Vector]:
        """Return the prognostic term g and the predictive term h."""
        match self.shape:
            case 1:
                return 0.5 * x["X1=Y"] + x["X11"], ndtr(20 * (x["X11"] - 0.5))
            case 2:
                return x["X14"] - x["X8=N"], x["X14"]
            case 3:
                return x["X1=N"] - 0.5 * x["X17"], (x["X14"] > 0.25) * x["X1=N"]
            case _:
                return x["X11"] - x["X14"], np.maximum(x["X14"] > 0.3, x["X4=Y"])

    def _draw_outcomes(self, eta: Vector, rng: np.random.Generator) -> dict[str, Any]:
        """Return the arguments of `Data` that describe the outcome."""
        outcome: Any
        match self.outcome:
            case "continuous":
                outcome = eta + rng.standard_normal(self.n)
            case "binary":
                outcome = rng.random(self.n) < expit(eta)
            case "count":
                outcome = rng.negative_binomial(_DISPERSION, expit(np.log(_DISPERSION) - eta))
            case "survival":
                event_time = rng.exponential(np.exp(-eta) / _BASELINE_HAZARD)
                is_dropout = rng.random(self.n) < 0.05
                censoring_time = _HORIZON * np.where(
                    is_dropout, rng.random(self.n), 1 + rng.beta(1, 1.5, self.n)
                )
                return {
                    "outcome": np.minimum(event_time, censoring_time),
                    "status": event_time <= censoring_time,
                    "horizon": _HORIZON,
                    "estimand": "rmst",
                }
        return {"outcome": outcome, "outcome_type": self.outcome}

    def _compute_effect(self, baseline: Vector, shift: Vector) -> Vector:
        """Return the difference in expected outcome, or in RMST, when η rises by `shift`."""
        eta = np.array([baseline, baseline + shift])
        match self.outcome:
            case "continuous":
                return shift
            case "binary":
                control, treated = expit(eta)
            case "count":
                control, treated = np.exp(eta)
            case "survival":
                control, treated = _HORIZON * exprel(-_HORIZON * _BASELINE_HAZARD * np.exp(eta))
        return treated - control


SCENARIOS = {"benchtm": Benchtm()}
