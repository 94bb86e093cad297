"""Subgroups of one data set, with intervals that allow for how they were chosen and sorted."""

import copy
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import ClassVar

import numpy as np
from sklearn.ensemble import ExtraTreesRegressor

from tehbench.core.arrays import Matrix, Vector
from tehbench.core.capabilities import Capabilities
from tehbench.core.data import Data
from tehbench.core.errors import NotApplicable
from tehbench.core.fit import SIGNIFICANCE_LEVEL, Fit, Method
from tehbench.core.grouping import Groups, assign_quantile_groups, compute_unit_effects, form_groups
from tehbench.core.outcomes import OutcomeType
from tehbench.core.validation import fit_method
from tehbench.inference.overall import AssessedMethod, is_inference_valid
from tehbench.methods.honest import Assessment, Honest
from tehbench.methods.honest.effects import estimate_group_effects
from tehbench.methods.honest.nuisance import FOLD_COUNT
from tehbench.methods.honest.scores import score_by_refitting
from tehbench.methods.numerics.folds import assign_folds
from tehbench.methods.numerics.instrument import estimate_complier_group_effects
from tehbench.methods.numerics.scaling import Scale

_MIN_ARM_SIZE = 2
# With fewer units of an arm per group, most doubly robust effects would be undefined.
_MIN_MEAN_ARM_SIZE = 3
_MAX_ROWS_PER_TREE = 20_000


class GroupBasis(Enum):
    """How the subgroups and their effects were obtained."""

    CROSS_FITTED = auto()
    """Each unit is placed by a fit that did not see it. The order is that of the predictions."""
    OUTCOME_FREE = auto()
    """The method's groups, which ignore the outcomes, sorted, with simultaneous intervals."""
    MODEL = auto()
    """The method's groups and its own estimates, where cross-fitting does not apply."""


def build_model_groups(fit: Fit, data: Data, count: int) -> Groups:
    """Return the groups of `fit` with its own estimates, in ascending order, as the papers do."""
    return form_groups(fit, data, count, min_arm_size=_MIN_ARM_SIZE)


def estimate_groups(
    data: Data,
    method: Method,
    fit: Fit,
    count: int,
    assessment: Assessment | None,
    fit_rng: np.random.Generator,
) -> tuple[Groups, GroupBasis]:
    """Return about `count` subgroups for `fit`, the result of `method` on `data` with `fit_rng`.

    `fit_rng` must be in the state that it had before that fit.
    """
    if isinstance(method, AssessedMethod):
        return _get_honest_groups(fit), GroupBasis.CROSS_FITTED
    groups = build_model_groups(fit, data, count)
    base = method if fit.predict is not None else _SurrogateMethod(method, count)
    max_count = max(2, int(np.bincount(data.treatment).min()) // _MIN_MEAN_ARM_SIZE)
    honest_count = min(max_count, count if fit.partition is None else len(groups.effect))
    if data.instrument is not None:
        with suppress(NotApplicable):
            groups = _cross_fit_complier_groups(data, base, honest_count, fit_rng.spawn(1)[0])
            return groups, GroupBasis.CROSS_FITTED
    elif assessment is not None:
        has_own_groups = fit.partition is not None or fit.score is not None
        may_ignore_outcomes = has_own_groups or fit.predict is None
        if may_ignore_outcomes and _is_outcome_free(data, method, groups, count, fit_rng):
            return _adjust_groups(data, groups, assessment), GroupBasis.OUTCOME_FREE
        # Four fifths of the units may be too few for the method.
        with suppress(NotApplicable):
            honest = Honest(base, honest_count)
            cross_fit = honest.fit_assessed(data, assessment, fit_rng.spawn(1)[0])
            return _get_honest_groups(cross_fit), GroupBasis.CROSS_FITTED
    if not is_inference_valid(data, method):
        limits = np.full(len(groups.effect), np.nan)
        groups = replace(groups, lower=limits, upper=limits)
    return groups, GroupBasis.MODEL


def _cross_fit_complier_groups(
    data: Data, base: Method, count: int, rng: np.random.Generator
) -> Groups:
    """Return quantile groups of held-out predictions, with the effects of their compliers."""
    assert data.instrument is not None
    folds = assign_folds(data.instrument, FOLD_COUNT, rng, data.cluster)
    scores = score_by_refitting(data, base, folds, rng)
    labels = assign_quantile_groups(scores.score, count)
    factors = scores.compute_variance_factors(labels)
    estimates = estimate_complier_group_effects(data, labels, variance_factors=factors)
    return Groups(labels, *np.array(estimates)[:, :3].T)


def _is_outcome_free(
    data: Data, method: Method, groups: Groups, count: int, fit_rng: np.random.Generator
) -> bool:
    """Return whether `method` forms the same `groups` when the outcomes are permuted."""
    rows = np.random.default_rng(0).permutation(data.n)
    status = None if data.status is None else data.status[rows]
    permuted = replace(data, outcome=data.outcome[rows], status=status)
    fit = fit_method(method, permuted, copy.deepcopy(fit_rng))
    labels = build_model_groups(fit, permuted, count).labels
    pair_count = len(np.unique(labels * len(groups.effect) + groups.labels))
    return bool(pair_count == labels.max() + 1 == len(groups.effect))


def _adjust_groups(data: Data, groups: Groups, assessment: Assessment) -> Groups:
    # Sorting selects the extreme estimates, so the intervals hold jointly (Šidák).
    confidence = (1 - SIGNIFICANCE_LEVEL) ** (1 / len(groups.effect))
    nuisance = assessment.cross_fit.nuisance
    estimates = estimate_group_effects(data, nuisance, groups.labels, confidence)
    return build_model_groups(Fit(partition=groups.labels, group_effects=estimates), data, 0)


def _get_honest_groups(fit: Fit) -> Groups:
    """Return the groups in the order of the predictions. Sorting would select extreme estimates."""
    assert fit.partition is not None
    assert fit.group_effects is not None
    return Groups(fit.partition, *np.array(fit.group_effects)[:, :3].T)


@dataclass(frozen=True)
class _SurrogateMethod:
    """Extends the unit effects of a method without `predict` to new units, by a forest."""

    capabilities: ClassVar[Capabilities] = Capabilities(tuple(OutcomeType))

    base: Method
    group_count: int

    def fit(self, data: Data, rng: np.random.Generator) -> Fit:
        fit = fit_method(self.base, data, rng)
        effects = compute_unit_effects(fit, build_model_groups(fit, data, self.group_count), data)
        return Fit(effects, predict=fit_surrogate(data, effects, rng))


def fit_surrogate(
    data: Data, effects: Vector, rng: np.random.Generator
) -> Callable[[Matrix], Vector]:
    """Return a forest's prediction of `effects` from the covariates."""
    # The forest works in float32, and does not split a variance that is near 0.
    inputs, output = Scale.from_values(data.covariates), Scale.from_values(effects)
    forest = ExtraTreesRegressor(30, min_samples_leaf=5, random_state=int(rng.integers(2**32)))
    if data.n > _MAX_ROWS_PER_TREE:
        forest.set_params(bootstrap=True, max_samples=_MAX_ROWS_PER_TREE)
    forest.fit(inputs.standardize(data.covariates), output.standardize(effects))
    return lambda x: output.mean + output.std * forest.predict(inputs.standardize(x))
