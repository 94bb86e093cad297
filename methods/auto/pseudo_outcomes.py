"""Cross-fitted doubly robust pseudo-outcomes, from models fast enough for a method's every fit."""

import numpy as np

from tehbench.core.arrays import Vector
from tehbench.core.data import Data
from tehbench.core.errors import NotApplicable
from tehbench.methods.auto.nuisance import fit_propensity
from tehbench.methods.numerics.folds import assign_folds
from tehbench.methods.numerics.randomization import check_known_propensity
from tehbench.methods.numerics.threads import map_in_threads
from tehbench.methods.splines import AdaptiveSplines

FOLD_COUNT = 5
OUTCOME_MODEL = AdaptiveSplines(chains=1, burn_in=25, draws=40, moves=100)
_MIN_PROPENSITY = 0.025


def compute_effect_pseudo_outcomes(data: Data, is_trial: bool, rng: np.random.Generator) -> Vector:
    """Return φ = μ₁ − μ₀ + (T − e)/(e(1 − e))·(Y − μ_T), whose mean given x is the effect.

    An unknown propensity e is the treated proportion if `is_trial`, and is otherwise estimated.
    """
    known = data.propensity
    check_known_propensity(data)
    folds = assign_folds(data.treatment, FOLD_COUNT, rng, data.cluster)
    propensity = np.full(data.n, data.treatment.mean()) if known is None else known.copy()
    means, fold_rngs = np.zeros((2, data.n)), rng.spawn(FOLD_COUNT)

    def predict_fold(fold: int) -> None:
        is_held_out = folds == fold
        training, covariates = data.take(~is_held_out), data.covariates[is_held_out]
        if np.bincount(training.treatment, minlength=2).min() == 0:
            raise NotApplicable("Cross-fitting requires 2 or more clusters in each arm; got 1.")
        if known is None and not is_trial:
            predict = fit_propensity(training, fold_rngs[fold])
            assert predict is not None
            propensity[is_held_out] = predict(covariates).clip(_MIN_PROPENSITY, 1 - _MIN_PROPENSITY)
        posterior = OUTCOME_MODEL.posterior(training, fold_rngs[fold])
        means[:, is_held_out] = [posterior.outcome(covariates, arm) for arm in (0, 1)]

    map_in_threads(predict_fold, np.unique(folds).tolist())
    weights = (data.treatment - propensity) / (propensity * (1 - propensity))
    return means[1] - means[0] + weights * (data.outcome - np.choose(data.treatment, means))
