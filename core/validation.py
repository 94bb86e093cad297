"""The one place where a method or a scenario is called, with its contract checked."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from tehbench.core.arrays import Matrix, Vector, validate_labels, validate_mask, validate_vector
from tehbench.core.capabilities import adapt_data, get_capabilities
from tehbench.core.data import Data
from tehbench.core.errors import ContractViolationError, ExecutionError, make_unknown_name_error
from tehbench.core.fit import Fit, Method
from tehbench.core.rule_parsing import parse_rule
from tehbench.core.rules import Rule
from tehbench.core.sample import Sample, Scenario
from tehbench.core.seeding import seed_global_generators


def draw_sample(scenario: Scenario, rng: np.random.Generator) -> Sample:
    """Return the validated result of `scenario.sample(rng)`."""
    return _validate_sample(_call_seeded(scenario, "sample", rng))


def _validate_sample(sample: Sample) -> Sample:
    if not isinstance(sample, Sample):
        raise ContractViolationError(
            f"sample must return Sample(data, truth); got {type(sample).__name__}."
        )
    effect, group = sample.truth.effect, sample.truth.group
    if effect is not None:
        effect = validate_vector("Truth.effect", effect, sample.data.n)
    if group is not None:
        group = validate_labels("Truth.group", group, sample.data.n)
    selected, modifiers = sample.truth.selected, sample.truth.modifiers
    if selected is not None:
        selected = validate_mask("Truth.selected", selected, sample.data.n)
    elif effect is not None:
        selected = sample.data.select_above_average(effect, effect)
    if modifiers is not None:
        modifiers = (modifiers,) if isinstance(modifiers, str) else tuple(dict.fromkeys(modifiers))
        names = [variable.name for variable in sample.data.variables]
        for name in modifiers:
            if name not in names:
                raise make_unknown_name_error("variable in Truth.modifiers", str(name), names)
    truth = dataclasses.replace(
        sample.truth, effect=effect, group=group, selected=selected, modifiers=modifiers
    )
    if effect_count := len(truth.group_effects):
        group_count = 0 if group is None else group.max() + 1
        if not 0 < group_count <= effect_count == len(truth.group_shares):
            raise ContractViolationError(
                f"Truth.group_effects has {effect_count} items, but Truth.group has {group_count} "
                f"groups and Truth.group_shares has {len(truth.group_shares)} items."
            )
    return Sample(sample.data, truth, lambda: sample.test and _validate_sample(sample.test))


def fit_method(method: Method, data: Data, rng: np.random.Generator) -> Fit:
    """Return the validated result of `method.fit(data, rng)`. A bare array counts as `effect`."""
    data = adapt_data(method, data)
    fit = _call_seeded(method, "fit", rng, data)
    if not isinstance(fit, Fit):
        if np.ndim(fit) == 0:
            raise ContractViolationError(
                f"fit must return a Fit or an array of effects; got {type(fit).__name__}."
            )
        fit = Fit(effect=fit)
    if fit.unit_count not in (None, data.n):
        raise ContractViolationError(
            f"fit must return one value per unit: expected length {data.n}, got {fit.unit_count}."
        )
    capabilities = get_capabilities(method)
    for name, field in (("prediction", "predict"), ("draws", "effect_draws")):
        if getattr(capabilities, name) and getattr(fit, field) is None:
            raise ContractViolationError(f"capabilities has {name}=True, but Fit.{field} is None.")
    return _resolve_variables(fit, data)


def _resolve_variables(fit: Fit, data: Data) -> Fit:
    """Return `fit` with its rules parsed, its importance by name, and groups from its rules."""
    changes: dict[str, Any] = {}
    rules = [_resolve_rule(rule, data) for rule in fit.rules or ()]
    if fit.rules is not None:
        changes["rules"] = rules
    selected = fit.selected
    if isinstance(selected, str):
        selected = changes["selected"] = parse_rule(selected, data.variables)
    if fit.importance is not None:
        changes["importance"] = _resolve_importance(fit.importance, data)
    if fit.effect is None and fit.score is None and fit.partition is None:
        subgroups = rules if fit.rules is not None else [selected]
        masks = [x.apply(data.covariates) if isinstance(x, Rule) else x for x in subgroups]
        changes["partition"] = np.argmax(np.array([*masks, np.ones(data.n, dtype=bool)]), axis=0)
    return dataclasses.replace(fit, **changes) if changes else fit


def _resolve_rule(rule: object, data: Data) -> Rule:
    if isinstance(rule, str):
        return parse_rule(rule, data.variables)
    if not isinstance(rule, Rule):
        raise ContractViolationError(f"rules must contain Rule or str; got {rule!r:.100}.")
    return rule


def _resolve_importance(importance: Any, data: Data) -> dict[str, float]:
    names = [variable.name for variable in data.variables]
    if hasattr(importance, "items"):
        for name, _ in importance.items():
            if name not in names:
                raise make_unknown_name_error("variable in importance", str(name), names)
        importance = [importance.get(name, 0) for name in names]
    values = validate_vector("importance", importance)
    if len(values) == len(data.names) != len(names):
        # A value per column, as scikit-learn gives it.
        values = np.array([values[list(x.all_columns)].sum() for x in data.variables])
    return dict(zip(names, validate_vector("importance", values, len(names)).tolist(), strict=True))


def predict_effects(predict: Callable[[Matrix], Vector], covariates: Matrix) -> Vector:
    """Return the validated result of a fit's `predict(covariates)`."""
    return validate_vector("The result of predict", predict(covariates), len(covariates))


def _call_seeded(component: Any, name: str, rng: np.random.Generator, *arguments: Any) -> Any:
    try:
        with seed_global_generators(rng):
            return getattr(component, name)(*arguments, rng)
    except SystemExit as error:
        raise ExecutionError(f"{name} raised SystemExit({error.code!r}).") from error
