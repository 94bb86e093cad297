"""The candidates' weights, from their predictions for held-out rows."""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from tehbench.core.arrays import Matrix, Vector

_PRIOR_DRAWS = 20_000
# The power of the outcomes' likelihood. They also measure the baseline, so they count for less.
_OUTCOME_POWER = 0.3


class HeldOutPredictions(NamedTuple):
    """Arrays of shape (n_units,) for one candidate, or (n_candidates, n_units) for all."""

    outcome: Matrix
    effect: Matrix


def compute_stacking_weights(
    outcome: Vector,
    treatment_residual: Vector,
    precision: Vector | None,
    predictions: HeldOutPredictions,
    concentration: Vector,
    rng: np.random.Generator,
) -> Vector:
    """Return the posterior mean of the weights, under a Dirichlet(`concentration`) prior.

    The likelihood is that of the R-loss Σ (y − m(x) − (t − e(x))·τ(x))² of Nie and Wager (2021),
    times a power of that of the outcomes. The R-loss measures the effect alone, but is noisy.
    """
    weights = rng.dirichlet(concentration, _PRIOR_DRAWS)
    row_scale = 1.0 if precision is None else np.sqrt(precision)
    outcome_fit = _compute_log_likelihood(row_scale * (outcome - predictions.outcome), weights)
    effect_terms = treatment_residual * predictions.effect
    marginal_outcome = softmax(outcome_fit) @ weights @ (predictions.outcome - effect_terms)
    errors = row_scale * (outcome - marginal_outcome - effect_terms)
    return (
        softmax(_compute_log_likelihood(errors, weights) + _OUTCOME_POWER * outcome_fit) @ weights
    )


def _compute_log_likelihood(errors: Matrix, weights: Matrix) -> Vector:
    """Return that of each row w of `weights`, if w·errors is normal noise of unknown variance."""
    errors = errors / (np.abs(errors).max() or 1)
    sum_of_squares = (weights @ (errors @ errors.T) * weights).sum(axis=1)
    return -errors.shape[1] / 2 * np.log(np.maximum(sum_of_squares, 1e-12))
