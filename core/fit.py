"""The contract between a method and the benchmark."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from tehbench.core.arrays import (
    Labels,
    Mask,
    Matrix,
    Vector,
    validate_labels,
    validate_mask,
    validate_vector,
)
from tehbench.core.data import Data
from tehbench.core.errors import ContractViolationError
from tehbench.core.rules import Rule

SIGNIFICANCE_LEVEL = 0.05
VECTOR_FIELDS = ("effect", "score", "lower", "upper", "loo_log_density")
LABEL_FIELDS = ("partition", "classes")
DEFINING_FIELDS = ("effect", "score", "partition", "rules", "selected")


class Estimate(NamedTuple):
    """A point estimate with its 95% interval and MCMC diagnostics. Absent values are NaN.

    Parameters
    ----------
    mean : float
        The point estimate.
    lower, upper : float, optional
        The limits of the interval.
    ess, rhat : float, optional
        Effective sample size and R-hat.
    """

    mean: float
    lower: float = math.nan
    upper: float = math.nan
    ess: float = math.nan
    rhat: float = math.nan


class Convergence(NamedTuple):
    """MCMC diagnostics of a fit.

    Parameters
    ----------
    ess_min : float
        The smallest effective sample size.
    rhat_max : float
        The largest R-hat.
    converged : bool
        Whether both meet the method's thresholds.
    """

    ess_min: float
    rhat_max: float
    converged: bool


@dataclass(frozen=True, eq=False)
class Fit:
    """Result of `Method.fit`, with one of `effect`, `score`, `partition`, `rules` and `selected`.

    Groups come from `partition`, or else from quantiles of `score`, or else of `effect`. Without
    those three, a unit's group is the first of `rules` that it meets, or whether it is `selected`.

    Parameters
    ----------
    effect : array-like of shape (n_units,), optional
        Each unit's estimated effect.
    lower, upper : array-like of shape (n_units,), optional
        Each unit's 95% interval.
    effect_draws : ndarray of shape (n_draws, n_units), optional
        Posterior draws of the effects, which give the groups' intervals.
    score : array-like of shape (n_units,), optional
        Any number by which similar units sort together, such as a propensity.
    partition : array-like of shape (n_units,), optional
        The method's own groups, numbered from 0.
    group_effects : sequence of Estimate, optional
        The method's own estimate for each group of `partition`; NaN where it is undefined.
    chose_group_count : bool, default False
        True if the data determined the number of groups.
    heterogeneity_p : float, optional
        The p-value of a test of the hypothesis that the effect is constant.
    classes : array-like of shape (n_units,), optional
        Each unit's most probable latent class.
    parameters : mapping of str to Estimate, optional
        Estimates by parameter name.
    loo_log_density : array-like of shape (n_units,), optional
        Log of each outcome's leave-one-out predictive density.
    convergence : Convergence, optional
        MCMC diagnostics.
    predict : callable, optional
        Maps covariates of shape (n_rows, n_covariates) to effects of shape (n_rows,).
    predict_interval : callable, optional
        Maps covariates to the lower and upper 95% limits of the effects, with shape (2, n_rows).
    to_arviz : callable, optional
        Returns the posterior draws as ArviZ data.
    warnings : str or sequence of str, optional
        Short fixed messages. A run counts the fits that gave each.
    rules : sequence of Rule or str, optional
        Descriptions of subgroups, such as "age > 65 and site in {north, east}".
    selected : Rule, str or array-like of shape (n_units,), optional
        The subgroup that the method recommends, as a rule or a mask. The default in a run is the
        units whose `effect` is better than the mean one. A mask that is a union of some of `rules`
        applies to new units too.
    importance : mapping of str to float, or array-like of shape (n_variables,), optional
        How much each of `data.variables` modifies the effect. A variable that is left out has 0.
        The default in a run is the permutation importance of `predict`.
    average_effect : Estimate, optional
        The default in a run is the mean of `effect`, with an interval from `effect_draws`.
    extras : mapping of str to object, optional
        Anything else for your own metrics: numeric arrays, and values that JSON can hold.
    seconds : float, optional
        The time of the fit itself, from a method whose call also starts another program.

    Raises
    ------
    ContractViolationError
        If a field has the wrong shape, is not finite, or contradicts another field.
    """

    effect: Vector | None = None
    lower: Vector | None = None
    upper: Vector | None = None
    effect_draws: Matrix | None = None
    score: Vector | None = None
    partition: Labels | None = None
    group_effects: Sequence[Estimate] | None = None
    chose_group_count: bool = False
    heterogeneity_p: float | None = None
    classes: Labels | None = None
    parameters: Mapping[str, Estimate] = field(default_factory=dict)
    loo_log_density: Vector | None = None
    convergence: Convergence | None = None
    predict: Callable[[Matrix], Vector] | None = None
    to_arviz: Callable[[], Any] | None = None
    warnings: tuple[str, ...] = ()
    rules: Sequence[Rule | str] | None = None
    selected: Rule | str | Mask | None = None
    importance: Mapping[str, float] | None = None
    average_effect: Estimate | None = None
    extras: Mapping[str, Any] = field(default_factory=dict)
    seconds: float | None = None
    predict_interval: Callable[[Matrix], Matrix] | None = None

    def __post_init__(self) -> None:
        if all(getattr(self, name) is None for name in DEFINING_FIELDS):
            raise ContractViolationError(
                f"Fit requires at least one of {', '.join(DEFINING_FIELDS)}; all are None."
            )
        self._normalize_fields()
        self._check_intervals()
        self._check_consistency()

    @property
    def unit_count(self) -> int | None:
        """The length of the per-unit fields, or None if the fit has only rules."""
        values = (getattr(self, name) for name in (*VECTOR_FIELDS, *LABEL_FIELDS, "selected"))
        return next((len(x) for x in values if isinstance(x, np.ndarray)), None)

    def _normalize_fields(self) -> None:
        values, length = vars(self), None
        for name in (*VECTOR_FIELDS, *LABEL_FIELDS):
            if values[name] is not None:
                validate = validate_labels if name in LABEL_FIELDS else validate_vector
                values[name] = validate(name, values[name], length)
                length = len(values[name])
        if self.selected is not None and not isinstance(self.selected, Rule | str):
            values["selected"] = validate_mask("selected", self.selected, length)
        if self.rules is not None:
            values["rules"] = (
                (self.rules,) if isinstance(self.rules, Rule | str) else tuple(self.rules)
            )
        if self.average_effect is not None:
            values["average_effect"] = _convert_estimate("average_effect", self.average_effect)
        values["parameters"] = {
            str(name): _convert_estimate(f"parameters['{name}']", value)
            for name, value in self.parameters.items()
        }
        if self.group_effects is not None:
            values["group_effects"] = [
                _convert_estimate(f"group_effects[{index}]", value)
                for index, value in enumerate(self.group_effects)
            ]
        if self.convergence is not None:
            ess_min, rhat_max, converged = self.convergence
            values["convergence"] = Convergence(float(ess_min), float(rhat_max), bool(converged))
        messages = [self.warnings] if isinstance(self.warnings, str) else self.warnings or ()
        values["warnings"] = tuple(str(message) for message in messages if message)

    def _check_intervals(self) -> None:
        if self.lower is not None and self.upper is not None:
            if count := np.count_nonzero(self.lower > self.upper):
                raise ContractViolationError(
                    f"lower exceeds upper for {count} of {self.unit_count} units."
                )
        elif self.lower is not None or self.upper is not None:
            absent = "lower" if self.lower is None else "upper"
            raise ContractViolationError(f"lower and upper require each other; {absent} is None.")

    def _check_consistency(self) -> None:
        draws, partition = self.effect_draws, self.partition
        if draws is not None and np.shape(draws)[1:] != (self.unit_count,):
            raise ContractViolationError(
                f"effect_draws must have shape (n_draws, {self.unit_count}); got {np.shape(draws)}."
            )
        if draws is not None and not np.isfinite(total := np.sum(draws)):
            raise ContractViolationError(f"effect_draws must be finite; their sum is {total}.")
        if self.group_effects is not None:
            if partition is None and (self.effect is not None or self.score is not None):
                raise ContractViolationError("group_effects requires partition, which is None.")
            if partition is not None and partition.max() >= len(self.group_effects):
                raise ContractViolationError(
                    f"group_effects has {len(self.group_effects)} estimates, "
                    f"but partition contains group {partition.max()}."
                )
        if self.heterogeneity_p is not None and not 0 <= self.heterogeneity_p <= 1:
            raise ContractViolationError(
                f"heterogeneity_p must be in [0, 1] or None; got {self.heterogeneity_p}."
            )


def _convert_estimate(name: str, value: Any) -> Estimate:
    try:
        estimate = Estimate(*np.atleast_1d(np.asarray(value, dtype=np.float64)).tolist())
    except (TypeError, ValueError) as error:
        raise ContractViolationError(f"{name} must be an Estimate; got {value!r:.100}.") from error
    if estimate.lower > estimate.upper:
        raise ContractViolationError(
            f"{name} has lower={estimate.lower:g}, which exceeds upper={estimate.upper:g}."
        )
    return estimate


@runtime_checkable
class Method(Protocol):
    """An estimator. The fields of a dataclass are its options.

    It may also have `capabilities`, and `prepare(self)` for imports and compilation, which runs
    before a fit is timed.
    """

    def fit(self, data: Data, rng: np.random.Generator) -> Fit: ...
