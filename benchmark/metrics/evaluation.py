"""From one fit and its sample to the JSON content that the store keeps."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from tehbench.core.errors import ContractViolationError, describe_exception
from tehbench.core.grouping import GroupedFit
from tehbench.core.sample import Sample, Truth
from tehbench.metrics.metric import Metric

# A difference of two expected outcomes is constant only up to rounding.
_CONSTANT_EFFECT_TOLERANCE = 1e-10


def evaluate_fit(fit: GroupedFit, sample: Sample, metrics: Iterable[Metric]) -> dict[str, Any]:
    """Return the metrics' values, and the estimates that a run's figures show.

    A metric that raises loses only its own value, and is listed under `metric_errors`.
    """
    values: dict[str, float] = {}
    aggregated, errors = {}, {}
    for metric in metrics:
        try:
            if (result := metric.compute(fit, sample)) is None:
                continue
            if metric.aggregator is None:
                values |= _flatten_result(metric.name, result)
            elif result:
                aggregated[metric.name] = result
        except (Exception, SystemExit) as error:
            errors[metric.name] = describe_exception(error)
    optional: dict[str, Any] = {
        "aggregated": aggregated,
        "metric_errors": errors,
        "warnings": fit.warnings,
        "parameters": {
            name: [*fit.parameters[name][:3], float(true_value)]
            for name, true_value in sample.truth.parameters.items()
            if name in fit.parameters
        },
        "average_effect": _get_average_effect_interval(fit, sample.truth),
    }
    group_effects = fit.groups.effect[: fit.groups.defined_count].tolist()
    present = {key: value for key, value in optional.items() if value}
    if (is_constant := _has_constant_effect(sample)) is not None:
        present["constant_effect"] = is_constant
    truth = sample.truth
    if truth.modifier_scale and truth.modifiers == () and not is_constant:
        present["constant_scale"] = str(truth.modifier_scale)
    return {"metrics": values, "group_effects": group_effects, **present}


def _get_average_effect_interval(fit: GroupedFit, truth: Truth) -> list[float] | None:
    """Return the estimate, its lower and upper limits and the true value, if all exist."""
    estimate = fit.average_effect
    if estimate is None or truth.effect is None or np.isnan(estimate.upper - estimate.lower):
        return None
    return [*estimate[:3], float(truth.effect.mean())]


def _has_constant_effect(sample: Sample) -> bool | None:
    """Return whether all units have the same true effect, or None if the truth does not say."""
    truth, data = sample.truth, sample.data
    if truth.effect is None:
        return None if truth.modifiers is None else not (truth.modifiers or truth.modifier_scale)
    if data.horizon is None:
        outcome_scale = float(np.abs(data.outcome).mean())
    else:
        outcome_scale = 1 if data.estimand == "risk" else data.horizon
    scale = max(np.abs(truth.effect).max(), outcome_scale)
    return bool(np.ptp(truth.effect) <= _CONSTANT_EFFECT_TOLERANCE * scale)


def _flatten_result(name: str, result: Any) -> dict[str, float]:
    items = result.items() if isinstance(result, Mapping) else [("", result)]
    try:
        return {
            name if key == "" else f"{name}:{key}": float(value)
            for key, value in items
            if value is not None
        }
    except (TypeError, ValueError) as error:
        raise ContractViolationError(
            f"compute must return a float, a dict of floats or None; got {result!r:.60}."
        ) from error
