"""Estimates for the members of subgroups that may overlap.

They are doubly robust, given a `nuisance`. Where that is None, the data have an instrument, and
they are the compliers' effects by two-stage least squares.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import fdtrc, ndtri

from tehbench.core.arrays import Mask, Matrix, Vector
from tehbench.core.data import Data
from tehbench.core.fit import SIGNIFICANCE_LEVEL, Estimate
from tehbench.methods.honest.effects import estimate_group_effects
from tehbench.methods.honest.nuisance import Nuisance
from tehbench.methods.numerics.clusters import sum_by_cluster
from tehbench.methods.numerics.instrument import (
    compute_instrument_residuals,
    estimate_complier_group_effects,
)

CONFIDENCE = 1 - SIGNIFICANCE_LEVEL
CRITICAL_Z = float(ndtri(1 - SIGNIFICANCE_LEVEL / 2))


class ScoreTerms(NamedTuple):
    """The terms of the units' doubly robust scores, each of shape (n_units,).

    `predicted` is the outcome model's effect, and `residual` its error in the unit's own arm.
    `weight` is the inverse probability of that arm, and `sign` is 1 if treated and −1 otherwise.
    With an instrument, the arms are those of the offer. `compliance` is then the factor, with
    mean 1, by which a unit's own effect enters its score.
    """

    predicted: Vector
    residual: Vector
    weight: Vector
    sign: Vector
    compliance: Vector

    @property
    def scores(self) -> Vector:
        """Each unit's unbiased estimate of its effect."""
        return self.predicted + self.sign * self.weight * self.residual


def compute_score_terms(data: Data, nuisance: Nuisance | None) -> ScoreTerms:
    """Return the terms of the scores. The weights of each arm sum to the number of units."""
    ones = np.ones(data.n)
    if nuisance is None:
        offer, treatment, outcome = compute_instrument_residuals(data)
        offer = offer / np.mean(offer * treatment)
        effect = np.mean(offer * outcome)
        residual = outcome - effect * treatment
        return ScoreTerms(effect * ones, residual, np.abs(offer), np.sign(offer), offer * treatment)
    is_treated = data.treatment == 1
    weight = 1 / np.where(is_treated, nuisance.propensity, 1 - nuisance.propensity)
    weight *= data.n / np.bincount(data.treatment, weight)[data.treatment]
    expected = np.where(is_treated, nuisance.treated, nuisance.control)
    residual = data.uncensored.outcome - expected
    predicted = nuisance.treated - nuisance.control
    return ScoreTerms(predicted, residual, weight, 2.0 * is_treated - 1, ones)


def estimate_member_effect(
    data: Data, nuisance: Nuisance | None, is_member: Mask, confidence: float = CONFIDENCE
) -> Estimate:
    """Return the members' mean effect, or NaN if they are too few for a bounded interval."""
    if min(np.bincount(data.treatment[is_member], minlength=2)) == 0:
        return Estimate(np.nan)
    labels = (~is_member).astype(np.int64)
    if nuisance is None:
        return clip_effect(data, estimate_complier_group_effects(data, labels, confidence)[0])
    return clip_effect(data, estimate_group_effects(data, nuisance, labels, confidence)[0])


def clip_effect(data: Data, values: Sequence[float]) -> Estimate:
    """Return an effect and its limits, within [−1, 1] if they are differences of probabilities."""
    limit = 1 if data.has_risk_scale else np.inf
    return Estimate(*np.clip(values[:3], -limit, limit).tolist())


def compute_standard_error(estimate: Estimate) -> float:
    """Return the normal standard error that gives the 95% interval of `estimate`."""
    # A risk difference's interval may be clipped, and Anderson and Rubin's is asymmetric.
    return max(estimate.upper - estimate.mean, estimate.mean - estimate.lower) / CRITICAL_Z


def compute_influence(terms: ScoreTerms, is_member: Mask) -> Vector:
    """Return each unit's contribution to the error of `estimate_member_effect`, up to a factor."""
    influence = np.zeros(len(is_member))
    for sign in (-1, 1):
        rows = np.flatnonzero(is_member & (terms.sign == sign))
        weight, residual = terms.weight[rows] / terms.weight[rows].sum(), terms.residual[rows]
        influence[rows] = sign * weight * (residual - weight @ residual)
    return influence


def compute_interaction_p_value(
    data: Data, values: Vector, standard_errors: Vector, influences: Matrix
) -> float:
    """Test whether disjoint subgroups have equal `values`, by Wald's statistic.

    `influences`, of shape (n_units, n_subgroups), gives the correlations that clusters induce.
    The reference distribution is Hotelling's, which allows for their estimation.
    """
    sums = sum_by_cluster(data.cluster_index, influences / (np.abs(influences).max() or 1))
    contrast_count, cluster_count = len(values) - 1, int(np.any(sums, axis=1).sum())
    if not 0 < contrast_count < cluster_count:
        return np.nan
    norms = np.linalg.norm(sums, axis=0)
    sums /= np.where(norms > 0, norms, 1)
    correlation = sums.T @ sums
    np.fill_diagonal(correlation, 1)
    scale = standard_errors.max()
    contrasts = np.diff(np.eye(len(values)), axis=0)
    scaled = contrasts * standard_errors / scale
    differences = contrasts @ values / scale
    statistic = differences @ np.linalg.lstsq(scaled @ correlation @ scaled.T, differences)[0]
    residual_count = cluster_count - contrast_count
    ratio = statistic * residual_count / (contrast_count * (cluster_count - 1))
    return float(fdtrc(contrast_count, residual_count, max(float(ratio), 0.0)))
