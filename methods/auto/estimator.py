"""A stack of adaptive splines, `bart`, `bcf` and `gp`, weighted by cross-validation.

For censored times those four fit the pseudo-outcome, and two accelerated-failure-time models join.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import ClassVar

import numpy as np

from tehbench.core.arrays import Labels, Vector
from tehbench.core.capabilities import Capabilities
from tehbench.core.data import Data
from tehbench.core.options import configurable, option
from tehbench.core.outcomes import OutcomeType
from tehbench.methods.auto.candidates import (
    CANDIDATES,
    CENSORED_CANDIDATES,
    Candidate,
    TrainingSet,
    scale_draws,
)
from tehbench.methods.auto.nuisance import estimate_precision, fit_propensity
from tehbench.methods.auto.outliers import ExcessEffect, estimate_excess_effect, winsorize_outcome
from tehbench.methods.auto.posterior import MixturePosterior
from tehbench.methods.auto.stacking import HeldOutPredictions, compute_stacking_weights
from tehbench.methods.bart import Bart, Bcf
from tehbench.methods.bart.time_intervals import TimeIntervals
from tehbench.methods.numerics.clusters import count_clusters_by_arm
from tehbench.methods.numerics.effect_model import TIME_TO_EVENT_CAPABILITIES, EffectModel
from tehbench.methods.numerics.folds import assign_folds
from tehbench.methods.numerics.threads import map_in_threads
from tehbench.methods.splines import AdaptiveSplines

# A candidate of smaller weight is not fitted to all rows.
_MIN_WEIGHT = 0.05
_PILOT = CANDIDATES["splines"].validator


@configurable
class Auto(EffectModel):
    """A weighted mean of adaptive splines, bart, bcf and gp, with weights from cross-validation."""

    capabilities: ClassVar[Capabilities] = TIME_TO_EVENT_CAPABILITIES
    _min_covariate_count: ClassVar[int] = 1

    folds: int = option(3, "Folds of the cross-validation", at_least=2, at_most=20)

    def prepare(self) -> None:
        """Compile the kernels, or load them from the cache."""
        for model in (AdaptiveSplines(), Bart(censoring="aft"), Bcf()):
            model.prepare()

    def _sample_posterior(self, data: Data, rng: np.random.Generator) -> MixturePosterior:
        intervals = TimeIntervals.from_data(data) if data.is_censored else None
        candidates = CANDIDATES if intervals is None else CENSORED_CANDIDATES
        data = data.uncensored
        propensity = fit_propensity(data, rng)
        if data.propensity is None and propensity is not None:
            data = replace(data, propensity=propensity(data.covariates))
        training, excess = TrainingSet(data, propensity, intervals=intervals), ExcessEffect()
        weights: Vector
        arm_sizes = count_clusters_by_arm(data)
        if min(arm_sizes) < 2:
            # An arm's only unit, or cluster, cannot be held out.
            weights = _get_concentration(candidates) / _get_concentration(candidates).sum()
        else:
            folds = assign_folds(data.treatment, min(self.folds, max(arm_sizes)), rng, data.cluster)
            [pilot] = training.predict_held_out([_PILOT], folds, rng)
            if not data.binary_outcome:
                training, pilot, excess = _adapt_to_noise(training, pilot, folds, rng)
            weights = _estimate_weights(candidates, training, pilot, folds, rng)
        weights = np.where(weights < _MIN_WEIGHT, 0, weights)
        named_weights = dict(zip(candidates, (weights / weights.sum()).tolist(), strict=True))
        models = {
            name: scale_draws(candidates[name].model, weight)
            for name, weight in named_weights.items()
            if weight > 0
        }
        tasks = zip(models.values(), rng.spawn(len(models)), strict=True)
        posteriors = map_in_threads(lambda task: training.fit_model(*task), tasks)
        components = dict(zip(models, posteriors, strict=True))
        return MixturePosterior(components, named_weights, excess, data, rng)


def _adapt_to_noise(
    training: TrainingSet, pilot: HeldOutPredictions, folds: Labels, rng: np.random.Generator
) -> tuple[TrainingSet, HeldOutPredictions, ExcessEffect]:
    """Winsorise outliers and weight the rows. The pilot is refitted after either change."""
    data = training.data
    assert data.propensity is not None
    outcome = winsorize_outcome(data.outcome, pilot.outcome)
    excess = estimate_excess_effect(data.outcome - outcome, data.treatment, data.propensity)
    if (outcome != data.outcome).any():
        data = replace(data, outcome=outcome, outcome_type=OutcomeType.CONTINUOUS)
        training = training._replace(data=data)
        [pilot] = training.predict_held_out([_PILOT], folds, rng)
    if (precision := estimate_precision(data, outcome - pilot.outcome, rng)) is not None:
        training = training._replace(precision=precision)
        [pilot] = training.predict_held_out([_PILOT], folds, rng)
    return training, pilot, excess


def _get_concentration(candidates: Mapping[str, Candidate]) -> Vector:
    return np.array([candidate.concentration for candidate in candidates.values()])


def _estimate_weights(
    candidates: Mapping[str, Candidate],
    training: TrainingSet,
    pilot: HeldOutPredictions,
    folds: Labels,
    rng: np.random.Generator,
) -> Vector:
    data = training.data
    assert data.propensity is not None
    # The pilot is the first candidate's validator.
    validators = [candidate.validator for candidate in candidates.values()][1:]
    predictions = [pilot, *training.predict_held_out(validators, folds, rng)]
    return compute_stacking_weights(
        data.outcome,
        data.treatment - data.propensity,
        training.precision,
        HeldOutPredictions(*np.stack(predictions, axis=1)),
        _get_concentration(candidates),
        rng,
    )
