"""The checks of `tehbench.check`. They run in a real worker."""

import dataclasses
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from typing import Any, Literal, NamedTuple

import numpy as np

from tehbench.core.arrays import Vector
from tehbench.core.capabilities import get_capabilities
from tehbench.core.data import Data
from tehbench.core.derivation import derive_fields
from tehbench.core.errors import ContractViolationError, InputError, NotApplicable
from tehbench.core.fit import Fit
from tehbench.core.grouping import DEFAULT_GROUP_COUNT, GroupedFit, form_groups
from tehbench.core.outcomes import OutcomeType
from tehbench.core.sample import Sample, Truth
from tehbench.core.survival.follow_up import check_follow_up
from tehbench.core.validation import draw_sample, fit_method
from tehbench.metrics.evaluation import evaluate_fit
from tehbench.plugins import ConfiguredComponent
from tehbench.plugins.loader import METHOD, METRIC, SCENARIO, ComponentKind
from tehbench.runner.components import create_instance
from tehbench.runner.dependencies import TRACKER
from tehbench.runner.pools import Request, Slots
from tehbench.storage.fit_codec import encode_fit
from tehbench.storage.records import Record

_UNIT_COUNT, _RARE_ARM_SIZE = 400, 6
_FOLLOW_UP_RETRIES = 10


class CheckResult(NamedTuple):
    check: str
    result: Literal["pass", "FAIL", "skip"]
    message: str = ""


class _Check(NamedTuple):
    name: str
    function: Callable[[str], None]
    advice: str = "Fix that error, and check again."


def run_checks(
    kind: ComponentKind, component: ConfiguredComponent, timeout: float
) -> Iterator[CheckResult]:
    """Yield a result per check. If loading or the first check fails, the others are skipped."""
    with closing(Slots()) as slots:
        try:
            request = Request(frozenset(), (component.serialized,))
            failure = slots.run_request(request)
            cause = failure.content["cause"] if failure else ""
        except InputError as error:
            cause = str(error)
        yield CheckResult("loads in a worker", "FAIL" if cause else "pass", cause)
        should_skip = bool(cause)
        for index, check in enumerate(_CHECKS[kind]):
            if should_skip:
                yield CheckResult(check.name, "skip")
                continue
            digest = component.serialized.digest
            request = request._replace(function=check.function, argument=digest, timeout=timeout)
            result = _interpret_record(check, slots.run_request(request), may_decline=index > 0)
            should_skip = index == 0 and result.result == "FAIL"
            yield result


def _interpret_record(check: _Check, record: Record | None, may_decline: bool) -> CheckResult:
    if record is None:
        return CheckResult(check.name, "pass")
    cause = record.content["cause"]
    if record.status == "not applicable" and may_decline:
        return CheckResult(check.name, "pass", f"declines: {cause}")
    has_advice = record.content.get("is_input_error") and not record.content["detail"]
    return CheckResult(
        check.name, "FAIL", cause if has_advice else f"{cause.rstrip('.')}. {check.advice}"
    )


def _generate_examples(treated_count: int = _UNIT_COUNT // 2) -> Iterator[Data]:
    """Yield continuous and binary outcomes, counts, a trial, and last a trial with censoring."""
    rng = np.random.default_rng(0)
    x = np.column_stack([rng.standard_normal((_UNIT_COUNT, 3)), rng.integers(2, size=_UNIT_COUNT)])
    treatment = rng.permutation(_UNIT_COUNT) < treated_count
    mean = x[:, 0] + treatment * (1 + 2 * x[:, 3])
    yield Data(x, treatment, mean + rng.standard_normal(_UNIT_COUNT))
    yield Data(x, treatment, mean + rng.standard_normal(_UNIT_COUNT) > 1)
    instrument = treatment | (rng.random(_UNIT_COUNT) < 0.4)
    counts = rng.poisson(np.exp(mean / 3))
    yield Data(x, treatment, counts, instrument=instrument)
    yield Data(x, treatment, counts)
    outcome = mean + rng.standard_normal(_UNIT_COUNT)
    propensity = treated_count / _UNIT_COUNT
    yield Data(x, treatment, outcome, propensity=propensity)
    event_time, censoring_time = (
        rng.exponential(300 * np.exp(mean / 3)),
        rng.uniform(0, 1500, _UNIT_COUNT),
    )
    time, status = np.minimum(event_time, censoring_time), event_time <= censoring_time
    yield Data(x, treatment, time, propensity=propensity, status=status, horizon=500)


def _fit_example(method: Any, treated_count: int = _UNIT_COUNT // 2) -> tuple[Fit, Data]:
    """Fit the first example that `method` accepts."""
    refusals = []
    for data in _generate_examples(treated_count):
        try:
            return fit_method(method, data, np.random.default_rng(1)), data
        except NotApplicable as refusal:
            refusals.append(refusal)
    raise refusals[0]


def _list_arrays(*objects: Any) -> list[Any]:
    values = (getattr(obj, field.name) for obj in objects for field in dataclasses.fields(obj))
    return [value for value in values if isinstance(value, np.ndarray)]


def _has_equal_arrays(first: list[Any], second: list[Any]) -> bool:
    return len(first) == len(second) and all(map(np.array_equal, first, second, strict=True))


def _group_example(fit: Fit, data: Data) -> GroupedFit:
    """Return `fit` as a metric would receive it, with 7 of the units as a test sample."""
    key = (1, "check", 0)
    fields = derive_fields(fit, data, data.take(np.arange(7)), key)
    fields["seconds"] = 1.0
    return GroupedFit(
        **fields,
        groups=form_groups(fit, data, DEFAULT_GROUP_COUNT),
        requested_group_count=DEFAULT_GROUP_COUNT,
        replicate_key=key,
    )


def _check_fit(digest: str) -> None:
    try:
        fit, data = _fit_example(create_instance(digest))
    except ValueError as error:
        if "read-only" in str(error):
            raise ContractViolationError("fit writes to a read-only input. Use x.copy().") from None
        raise
    encode_fit(_group_example(fit, data), data)
    if (
        OutcomeType.TIME_TO_EVENT
        in get_capabilities(method := create_instance(digest)).outcome_types
    ):
        with suppress(NotApplicable):
            _check_censored_fits(method)


def _check_censored_fits(method: Any) -> None:
    """Check that a method which receives censored times uses their status and the estimand."""

    def fit_effects(data: Data) -> Vector | None:
        return fit_method(method, data, np.random.default_rng(1)).effect

    *_, data = _generate_examples()
    if (effect := fit_effects(data)) is None:
        return
    if _has_equal_arrays(
        [effect], [fit_effects(dataclasses.replace(data, status=np.ones(data.n, int)))]
    ):
        raise ContractViolationError(
            "The effects do not depend on status, so censored times count as events. Use status, "
            "or do not ask for it (remove 'time-to-event' from capabilities) to receive an "
            "uncensored pseudo-outcome."
        )
    effect = fit_effects(dataclasses.replace(data, estimand="risk", better="lower"))
    if effect is not None and abs(effect.mean()) > 1:
        raise ContractViolationError(
            f"With estimand='risk', the mean effect must be in [-1, 1]; got {effect.mean():.3g}. "
            "Return differences in the risk by the horizon, or raise tehbench.NotApplicable."
        )


def _check_fit_is_repeatable(digest: str) -> None:
    method = create_instance(digest)
    if not _has_equal_arrays(*(_list_arrays(_fit_example(method)[0]) for _ in range(2))):
        raise ContractViolationError(
            "Two fits with one seed differ. Take all randomness from rng (for a library: "
            "seed=int(rng.integers(2**31))), and keep no state from one fit to the next."
        )


def _check_inputs_are_unchanged(digest: str) -> None:
    used = _list_arrays(_fit_example(create_instance(digest))[1])
    if not any(_has_equal_arrays(used, _list_arrays(data)) for data in _generate_examples()):
        raise ContractViolationError("The data changed during the fit. Use x.copy().")


def _check_rare_treatment(digest: str) -> None:
    _fit_example(create_instance(digest), _RARE_ARM_SIZE)


def _check_sample(digest: str) -> None:
    scenario, rng = create_instance(digest), np.random.default_rng(1)
    data = draw_sample(scenario, rng).data
    treatment = data.treatment
    if treatment.min() == treatment.max():
        raise ContractViolationError(
            f"treatment is {treatment[0]} for all units. Use both 0 and 1."
        )
    # One data set's follow-up can end early by chance, when few units survive to the horizon.
    for _ in range(_FOLLOW_UP_RETRIES):
        with suppress(InputError):
            check_follow_up(data)
            return
        data = draw_sample(scenario, rng).data
    check_follow_up(data)


def _check_sample_is_repeatable(digest: str) -> None:
    scenario = create_instance(digest)
    samples = (draw_sample(scenario, np.random.default_rng(1)) for _ in range(2))
    if not _has_equal_arrays(*(_list_arrays(x.data, x.truth) for x in samples)):
        raise ContractViolationError(
            "Two samples with one seed differ. Take all randomness from rng."
        )


def _evaluate_example(digest: str, is_complete: bool) -> dict[str, float]:
    """Score a fit with intervals on a known truth, or else a bare score on an empty truth."""
    data = next(_generate_examples())
    group = data.covariates[:, 3].astype(np.int64)
    effect = 1 + 2 * group + data.covariates[:, 1] / 4
    fit, sample = Fit(score=effect), Sample(data)
    if is_complete:
        fit = Fit(effect, effect - 1, effect + 1)
        sample = Sample(data, Truth(1.0 + 2 * group, group, (), (1, 3), (0.5, 0.5)))
    content = evaluate_fit(_group_example(fit, data), sample, [create_instance(digest)])
    for cause in content.get("metric_errors", {}).values():
        advice = "" if is_complete else " Return None where a field that it needs is None."
        raise ContractViolationError(f"{cause.rstrip('.')}.{advice}")
    return content["metrics"]


def _check_metric(digest: str) -> None:
    first, second = (list(_evaluate_example(digest, True).values()) for _ in range(2))
    if not np.array_equal(first, second, equal_nan=True):
        raise ContractViolationError(f"One fit gave {first}, then {second}. Remove the randomness.")


def _check_metric_without_fields(digest: str) -> None:
    _evaluate_example(digest, False)


def _check_files_are_declared(digest: str) -> None:
    if paths := TRACKER.list_undeclared_files():
        raise ContractViolationError(
            f"It reads {', '.join(paths)}, which is not saved with a run or sent to a cluster. "
            "List each file in FILES, and open it relative to __file__."
        )


_FILES_CHECK = _Check("reads only declared files", _check_files_are_declared)
_CHECKS = {
    METHOD: (
        _Check("right shapes, finite values and ordered intervals", _check_fit),
        _Check("same result for the same seed", _check_fit_is_repeatable),
        _Check("leaves its inputs unchanged", _check_inputs_are_unchanged),
        _Check(
            f"copes with {_RARE_ARM_SIZE} treated units in {_UNIT_COUNT}",
            _check_rare_treatment,
            "Handle a small arm, or raise tehbench.NotApplicable with the reason "
            "(in R, return list(not_applicable = reason)).",
        ),
        _FILES_CHECK,
    ),
    SCENARIO: (
        _Check("right shapes, finite values and both arms", _check_sample),
        _Check("same data for the same seed", _check_sample_is_repeatable),
        _FILES_CHECK,
    ),
    METRIC: (
        _Check("the same numbers for the same fit", _check_metric),
        _Check("copes with absent fields", _check_metric_without_fields),
        _FILES_CHECK,
    ),
}
