"""Tests of a constant effect that rest on randomisation, and on no model of the outcome."""

import warnings
from typing import NamedTuple

import numpy as np
from scipy import stats

from tehbench.core.arrays import Matrix, Vector
from tehbench.core.data import Data
from tehbench.methods.numerics.scaling import standardize_columns

_NONCOVERAGE = 0.001
_GRID_SIZE = 201
# The indicators of a category's levels are linearly dependent.
_RANK_TOLERANCE = 1e-10


class _LinearResiduals(NamedTuple):
    """The treatment and the outcome less their linear fits, and the slope of one on the other."""

    features: Matrix
    rank: int
    treatment: Vector
    outcome: Vector
    effect: float


def _compute_residuals(data: Data) -> _LinearResiduals:
    features = standardize_columns(data.covariates)
    targets = np.column_stack([data.treatment, data.outcome])
    targets = targets - targets.mean(axis=0)
    slopes, _, rank, _ = np.linalg.lstsq(features, targets, rcond=_RANK_TOLERANCE)
    treatment, outcome = (targets - features @ slopes).T
    effect = treatment @ outcome / (treatment @ treatment)
    return _LinearResiduals(features, int(rank), treatment, outcome, effect)


def compute_shift_p_value(data: Data) -> float:
    """Return the p-value of "every unit has the same effect τ" (after Rosenbaum, 2002).

    Given τ, the residuals of Y − τ·T on the covariates are exchangeable between the arms. Their
    Kolmogorov–Smirnov distance depends on ranks alone, so its exact law is the permutation law
    (ties make it conservative). The largest p over a 99.9% interval for τ is raised by 0.001.
    """
    _, rank, treatment, outcome, effect = _compute_residuals(data)
    degrees_of_freedom = max(1, data.n - rank - 2)
    scores = treatment * (outcome - effect * treatment)
    standard_error = np.linalg.norm(scores) / (treatment @ treatment)
    standard_error *= np.sqrt(data.n / degrees_of_freedom)
    margin = stats.t.isf(_NONCOVERAGE / 2, degrees_of_freedom) * standard_error

    is_treated = data.treatment == 1
    steps = np.where(is_treated, 1 / is_treated.sum(), -1 / (~is_treated).sum())

    def compute_distance(shift: float) -> float:
        return np.abs(steps[np.argsort(outcome - shift * treatment)].cumsum()).max()

    closest = min(np.linspace(effect - margin, effect + margin, _GRID_SIZE), key=compute_distance)
    residuals = outcome - closest * treatment
    with warnings.catch_warnings():
        # SciPy warns when it falls back on the asymptotic law.
        warnings.simplefilter("ignore", RuntimeWarning)
        result = stats.ks_2samp(residuals[is_treated], residuals[~is_treated])
    return min(1.0, float(result.pvalue) + _NONCOVERAGE)


def compute_interaction_p_value(data: Data) -> float:
    """Return the p-value of a robust score test that no covariate modifies the effect linearly.

    With uᵢ = (Tᵢ − T̄)·residualᵢ·xᵢ, the statistic (Σu)ᵀ(Σuuᵀ)⁻¹(Σu) is χ² on the rank of x.
    """
    features, _, treatment, outcome, effect = _compute_residuals(data)
    weights = (data.treatment - data.treatment.mean()) * (outcome - effect * treatment)
    scores = features * weights[:, None]
    slopes, _, rank, _ = np.linalg.lstsq(scores, np.ones(data.n), rcond=_RANK_TOLERANCE)
    return float(stats.chi2.sf(np.sum(scores @ slopes), rank))
