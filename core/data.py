"""The observations that a method receives."""

from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tehbench.core.arrays import (
    Labels,
    Mask,
    Matrix,
    Vector,
    validate_covariates,
    validate_labels,
    validate_vector,
)
from tehbench.core.errors import InputError
from tehbench.core.outcomes import Estimand, OutcomeType, resolve_outcome_type, validate_horizon
from tehbench.core.survival import pseudo_outcomes
from tehbench.core.variables import Variable, encode_data_frame

if TYPE_CHECKING:
    import pandas as pd

_RESERVED_NAMES = ("treatment", "outcome", "instrument")


@dataclass(frozen=True, eq=False, init=False)
class Data:
    """One study's observations, as finite read-only arrays with a row per unit.

    Parameters
    ----------
    covariates : array-like of shape (n_units, n_covariates)
        Stored as float64. A data frame keeps its column names, and each of its categorical or
        text columns becomes a variable with a 0/1 column per level.
    treatment : array-like of shape (n_units,)
        0 or 1, stored as int64.
    outcome : array-like of shape (n_units,)
        Stored as float64.
    names : iterable of str, optional
        The names of the columns of `covariates`. The default is x1, x2 and so on.
    instrument : array-like of shape (n_units,), optional
        A randomised offer of treatment, 0 or 1.
    propensity : float or array-like of shape (n_units,), optional
        P(treatment = 1), given only where the design fixes it, as in a trial.
    outcome_type : {"continuous", "binary", "count", "time-to-event"}, optional
        The default is "time-to-event" with `status`, and otherwise the narrowest type for which
        all of `outcome` is valid.
    variables : iterable of Variable, optional
        Which columns encode which variable. By default each column is a numeric variable.
    better : {"higher", "lower"}, optional
        Which outcomes, or values of `estimand`, are desirable. The default is "higher", or "lower"
        for the estimand "risk".
    cluster : array-like of shape (n_units,), optional
        Each unit's cluster, as non-negative integers. Units of one cluster may be dependent.
    status : array-like of shape (n_units,), optional
        1 where `outcome` is the time of an event, and 0 where it is a censoring time.
    horizon : float, optional
        The time up to which the arms are compared. It is required with `status`.
    estimand : {"rmst", "risk"}, default "rmst"
        With `status`, an effect is the difference in the restricted mean survival time up to
        `horizon`, or in the risk of an event by then.
    """

    covariates: Matrix
    treatment: NDArray[Any]
    outcome: Vector
    names: tuple[str, ...]
    instrument: NDArray[Any] | None
    propensity: Vector | None
    outcome_type: OutcomeType
    variables: tuple[Variable, ...]
    better: Literal["higher", "lower"]
    cluster: Labels | None
    status: Labels | None
    horizon: float | None
    estimand: Estimand

    def __init__(
        self,
        covariates: ArrayLike,
        treatment: ArrayLike,
        outcome: ArrayLike,
        names: Iterable[str] = (),
        instrument: ArrayLike | None = None,
        propensity: ArrayLike | None = None,
        outcome_type: str | None = None,
        variables: Iterable[Variable] = (),
        better: Literal["higher", "lower"] | None = None,
        cluster: ArrayLike | None = None,
        status: ArrayLike | None = None,
        horizon: float | None = None,
        estimand: Estimand = "rmst",
    ) -> None:
        horizon = validate_horizon(status is not None, horizon, estimand)
        if better is None:
            better = "lower" if estimand == "risk" else "higher"
        if better not in ("higher", "lower"):
            raise InputError(f"better must be 'higher' or 'lower'; got {better!r}.")
        names, variables = tuple(names), tuple(variables)
        if hasattr(covariates, "dtypes") and not variables:
            covariates, variables = encode_data_frame(covariates, names)
            names = tuple(name for variable in variables for name in variable.column_names)
        matrix = _copy_read_only(validate_covariates(covariates))
        row_count, column_count = matrix.shape
        names = names or tuple(f"x{index + 1}" for index in range(column_count))
        if len(names) != column_count:
            raise InputError(f"names has {len(names)} items for {column_count} covariates.")
        outcome = _validate_column("outcome", outcome, row_count)
        if instrument is not None:
            instrument = _validate_indicator("instrument", instrument, row_count)
        if propensity is not None:
            propensity = np.full(row_count, propensity) if np.ndim(propensity) == 0 else propensity
            propensity = _validate_column("propensity", propensity, row_count)
        if cluster is not None:
            cluster = _copy_read_only(validate_labels("cluster", cluster, row_count))
        if status is not None:
            status = _validate_indicator("status", status, row_count)
            outcome_type = outcome_type or OutcomeType.TIME_TO_EVENT
        if (status is not None) != (outcome_type == OutcomeType.TIME_TO_EVENT):
            raise InputError(
                f"status and outcome_type='time-to-event' require each other; got outcome_type="
                f"'{outcome_type}' {'without' if status is None else 'with'} status."
            )
        vars(self).update(
            covariates=matrix,
            treatment=_validate_indicator("treatment", treatment, row_count),
            outcome=outcome,
            names=names,
            instrument=instrument,
            propensity=propensity,
            outcome_type=resolve_outcome_type(outcome, outcome_type),
            variables=_resolve_variables(variables, names),
            better=better,
            cluster=cluster,
            status=status,
            horizon=horizon,
            estimand=estimand,
        )

    @property
    def n(self) -> int:
        """The number of units."""
        return len(self.outcome)

    @property
    def binary_outcome(self) -> bool:
        """Whether `outcome_type` is binary."""
        return self.outcome_type is OutcomeType.BINARY

    @property
    def has_risk_scale(self) -> bool:
        """Whether effects are differences of probabilities."""
        return self.binary_outcome or self.estimand == "risk"

    @property
    def is_censored(self) -> bool:
        """Whether any unit is censored before `horizon`."""
        if self.status is None or self.horizon is None:
            return False
        return bool(pseudo_outcomes.find_censored(self.outcome, self.status, self.horizon).any())

    @property
    def uncensored(self) -> Self:
        """The data that a method for continuous outcomes receives.

        A time to event is replaced by its cross-fitted, doubly robust pseudo-outcome, whose mean
        given covariates and arm is `estimand`. Other outcomes stay as they are.
        """
        return self if self.status is None else self._pseudo_data

    @cached_property
    def _pseudo_data(self) -> Self:
        assert self.status is not None and self.horizon is not None
        folds = pseudo_outcomes.assign_systematic_folds(
            self.outcome, self.status, self.treatment, self.cluster_index
        )
        outcome = pseudo_outcomes.compute_pseudo_outcomes(
            self.covariates,
            self.treatment,
            self.outcome,
            self.status,
            self.horizon,
            self.estimand,
            folds,
        )
        return replace(
            self,
            outcome=outcome,
            outcome_type=OutcomeType.CONTINUOUS,
            status=None,
            horizon=None,
            estimand="rmst",
        )

    @property
    def benefit_sign(self) -> int:
        """1 if a positive effect is a benefit, and −1 if a negative one is."""
        return 1 if self.better == "higher" else -1

    def select_above_average(self, effects: Vector, reference: Vector) -> Mask:
        """Return which of `effects` are better than the mean of `reference`."""
        # Clipping keeps rounding in the mean from selecting everyone under a constant effect.
        mean = min(max(reference.mean(), reference.min()), reference.max())
        return effects > mean if self.better == "higher" else effects < mean

    @property
    def cluster_index(self) -> Labels:
        """Each unit's cluster, numbered from 0 without gaps. Without `cluster`, its own index."""
        if self.cluster is None:
            return np.arange(self.n)
        return np.unique(self.cluster, return_inverse=True)[1]

    def is_cluster_level(self, values: NDArray[Any]) -> bool:
        """Return whether there are clusters, and `values` is constant within each.

        Parameters
        ----------
        values : ndarray of shape (n_units,)
            A value for each unit, such as `treatment`.
        """
        if self.cluster is None:
            return False
        _, first_rows, index = np.unique(self.cluster, return_index=True, return_inverse=True)
        return bool((values == values[first_rows][index]).all())

    def take(self, rows: NDArray[Any]) -> Self:
        """Return the units that `rows` selects, with the same outcome type and variables.

        Parameters
        ----------
        rows : ndarray
            Indices, or a boolean mask of shape (n_units,).
        """
        values = {item.name: getattr(self, item.name) for item in fields(self)}
        subsets = {name: x[rows] for name, x in values.items() if isinstance(x, np.ndarray)}
        return replace(self, **subsets)

    def to_frame(self) -> "pd.DataFrame":  # noqa: UP037 (quoted for inspect.signature)
        """Return the covariates, `treatment`, `outcome`, and any `instrument` and `status`.

        A covariate with one of those names gets the suffix "_covariate".
        """
        import pandas as pd

        columns = {"treatment": self.treatment, "outcome": self.outcome}
        if self.instrument is not None:
            columns["instrument"] = self.instrument
        if self.status is not None:
            columns["status"] = self.status
        reserved = {*_RESERVED_NAMES, *columns}
        names = [f"{name}_covariate" if name in reserved else name for name in self.names]
        covariates = pd.DataFrame(self.covariates, columns=names)
        return pd.concat([covariates, pd.DataFrame(columns)], axis=1)


def _copy_read_only(values: NDArray[Any]) -> NDArray[Any]:
    array = np.array(values, order="C")
    array.setflags(write=False)
    return array


def _validate_column(name: str, values: ArrayLike, row_count: int) -> Vector:
    return _copy_read_only(validate_vector(name, values, row_count, InputError))


def _validate_indicator(name: str, values: ArrayLike, row_count: int) -> Labels:
    array = validate_vector(name, values, row_count, InputError)
    if (invalid := (array != 0) & (array != 1)).any():
        raise InputError(f"{name} must contain only 0 and 1; got {array[invalid][0]:g}.")
    return _copy_read_only(array.astype(np.int64))


@lru_cache(maxsize=16)
def _make_numeric_variables(names: tuple[str, ...]) -> tuple[Variable, ...]:
    return tuple(Variable(name, "numeric", (index,)) for index, name in enumerate(names))


def _resolve_variables(
    variables: tuple[Variable, ...], names: tuple[str, ...]
) -> tuple[Variable, ...]:
    if not variables:
        return _make_numeric_variables(names)
    columns = sorted(index for variable in variables for index in variable.all_columns)
    if columns != list(range(len(names))):
        raise InputError(f"variables must use each of {len(names)} columns once; got {columns}.")
    return variables
