"""The models that `auto` combines, and their cross-validation."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tehbench.core.arrays import Labels, Mask, Matrix, Vector
from tehbench.core.data import Data
from tehbench.methods.auto.stacking import HeldOutPredictions
from tehbench.methods.bart import Bart, Bcf
from tehbench.methods.bart.failure_time import FailureTimePosterior, prepare_interpolation
from tehbench.methods.bart.time_intervals import TimeIntervals
from tehbench.methods.gp import GaussianProcess
from tehbench.methods.numerics.posterior import SampledPosterior
from tehbench.methods.numerics.threads import map_in_threads
from tehbench.methods.splines import AdaptiveSplines

_FULL_DRAWS_WEIGHT = 2 / 3
_MIN_DRAWS = 60


class FailureTimeModel(NamedTuple):
    """An accelerated-failure-time model, whose mean log time is a `regression`."""

    regression: AdaptiveSplines | Bart

    def prepare(self) -> None:
        self.regression.prepare()
        prepare_interpolation()


type Model = AdaptiveSplines | Bart | Bcf | GaussianProcess | FailureTimeModel


class Candidate(NamedTuple):
    model: Model
    validator: Model
    """A cheaper version, for the folds, which need only posterior means."""
    concentration: float
    """Of its weight's Dirichlet prior."""


def scale_draws[M: Model](model: M, weight: float) -> M:
    """Return `model` with draws in proportion to its `weight` in the stack, up to all of them.

    The stack's Monte Carlo variance, Σ weight²/draws, then stays within that of one whole model.
    """
    proportion = min(1, weight / _FULL_DRAWS_WEIGHT)
    if isinstance(model, FailureTimeModel):
        return model._replace(regression=scale_draws(model.regression, weight))
    if isinstance(model, AdaptiveSplines):
        return replace(model, chains=max(1, round(proportion * model.chains)))
    return replace(model, draws=max(_MIN_DRAWS, round(proportion * model.draws)))


# The splines adapt their own smoothness and sparsity, so the prior gives them most of the weight.
CANDIDATES = {
    "splines": Candidate(
        AdaptiveSplines(), AdaptiveSplines(chains=1, burn_in=30, draws=40, moves=150), 2.0
    ),
    "bart": Candidate(Bart(draws=300), Bart(trees=100, burn_in=70, draws=70), 0.4),
    "bcf": Candidate(Bcf(draws=400), Bcf(trees=100, effect_trees=25, burn_in=70, draws=70), 0.4),
    "gp": Candidate(
        GaussianProcess(tuning_rows=750, draws=200), GaussianProcess(tuning_rows=350, draws=20), 0.4
    ),
}


def _make_failure_time_candidate(name: str) -> Candidate:
    model, validator, concentration = CANDIDATES[name]
    assert isinstance(model, AdaptiveSplines | Bart)
    assert isinstance(validator, AdaptiveSplines | Bart)
    return Candidate(FailureTimeModel(model), FailureTimeModel(validator), concentration)


CENSORED_CANDIDATES = CANDIDATES | {
    f"aft_{name}": _make_failure_time_candidate(name) for name in ("splines", "bart")
}


class TrainingSet(NamedTuple):
    """The data, with the nuisance estimates that all candidates and folds share."""

    data: Data
    propensity: Callable[[Matrix], Vector] | None
    """e(x) for new units, or None if it is constant."""
    precision: Vector | None = None
    """Each unit's relative noise precision, or None if all are equal."""
    intervals: TimeIntervals | None = None
    """The censored times, if the outcome of `data` is their pseudo-outcome."""

    def take(self, rows: Mask) -> TrainingSet:
        precision = None if self.precision is None else self.precision[rows]
        intervals = None if self.intervals is None else self.intervals.take(rows)
        return TrainingSet(self.data.take(rows), self.propensity, precision, intervals)

    def fit_model(self, model: Model, rng: np.random.Generator) -> SampledPosterior:
        if isinstance(model, FailureTimeModel):
            return self._fit_failure_time_model(model.regression, rng)
        if isinstance(model, AdaptiveSplines):
            return model.sample_given_nuisance(self.data, self.propensity, self.precision, rng)
        if isinstance(model, Bcf):
            return model.sample_given_propensity(self.data, self.propensity, rng)
        return model.posterior(self.data, rng)

    def predict_held_out(
        self, models: Sequence[Model], folds: Labels, rng: np.random.Generator
    ) -> list[HeldOutPredictions]:
        """Return, for each of `models`, each unit's predictions by its fit to the other folds."""
        data, predictions = self.data, np.empty((len(models), 2, self.data.n))
        fold_count = int(folds.max()) + 1
        generators = rng.spawn(len(models) * fold_count)

        def predict_fold(task: int) -> None:
            index, fold = divmod(task, fold_count)
            held_out = folds == fold
            posterior = self.take(~held_out).fit_model(models[index], generators[task])
            covariates, treatment = data.covariates[held_out], data.treatment[held_out]
            predictions[index, 0, held_out] = posterior.outcome(covariates, treatment)
            predictions[index, 1, held_out] = posterior.effect(covariates)

        map_in_threads(predict_fold, range(len(generators)))
        return [HeldOutPredictions(*pair) for pair in predictions]

    def _fit_failure_time_model(
        self, regression: AdaptiveSplines | Bart, rng: np.random.Generator
    ) -> FailureTimePosterior:
        data, intervals = self.data, self.intervals
        assert intervals is not None
        if isinstance(regression, AdaptiveSplines):
            draws = regression.sample_log_times(data, self.propensity, intervals.bounds, rng)
        else:
            draws = regression.sample_log_times(data, intervals.bounds, rng)
        return FailureTimePosterior.from_draws(draws, intervals).calibrate_arms(data, rng)
