"""The definition of a performance measure."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol

from tehbench.core.arrays import Vector
from tehbench.core.errors import InputError
from tehbench.core.grouping import GroupedFit
from tehbench.core.sample import Sample

NOMINAL_COVERAGE = 0.95


class AggregatedScore(NamedTuple):
    """A score over `replicate_count` replicates, with its Monte Carlo standard error."""

    value: float
    mcse: float
    replicate_count: int
    leave_one_out: Vector | None = None
    """Its values with each block of replicates left out, which paired differences need."""


class Aggregator(Protocol):
    """Reduces the replicates of one cell, for a score that is not a mean of per-fit values."""

    def add_value(self, value: Any) -> None:
        """Add what `Metric.compute` returned for the next replicate, None included."""

    def compute_scores(self) -> Mapping[str, AggregatedScore]:
        """Return the scores by name."""


@dataclass(frozen=True)
class Metric:
    """A performance measure of one fit, and how its replicates are aggregated and shown.

    Parameters
    ----------
    name : str
        The name in the column `metric` of the scores.
    compute : callable
        `compute(fit, sample)` returns a float, a dict of floats, or None where it does not apply.
        A dict gives the scores `name:key`, and its key "" gives `name` itself.
    title : str, optional
        The title of tables and figures. The default is `name`.
    direction : {"higher", "lower"}, optional
        Which values are better.
    nominal : float, optional
        The ideal value, such as 0.95 for a coverage.
    digits : int, default 3
        Decimal places in tables.
    headline : bool, default False
        Whether the terminal and the top of the report show it.
    order : float, optional
        Built-in metrics are listed in ascending `order`.
    aggregator : callable, optional
        Returns an `Aggregator`, to which `compute` may pass any JSON value. By default the score
        is the mean over replicates.
    aliases : tuple of str, optional
        Other names under which `aggregator` reports the score.
    estimand : str, optional
        What the measure evaluates. The report's summary of the design groups measures by it.
    proportion : bool, default False
        Whether each fit's value is in [0, 1]. Figures then draw Wilson intervals.
    significance_level : float, optional
        For a value that is 1 where a test rejects a constant effect, the level of that test.
        The score is then a type I error where the true effect is constant, and a power elsewhere.
    convergence_check : bool, default False
        Whether a value of 0 means that the fit did not converge, which tables mark.
    """

    name: str
    compute: Callable[[GroupedFit, Sample], Any]
    title: str = ""
    direction: Literal["higher", "lower"] | None = None
    nominal: float | None = None
    digits: int = 3
    headline: bool = False
    order: float = math.inf
    aggregator: Callable[[], Aggregator] | None = None
    aliases: tuple[str, ...] = ()
    estimand: str = ""
    proportion: bool = False
    significance_level: float | None = None
    convergence_check: bool = False

    def __post_init__(self) -> None:
        if self.direction not in ("higher", "lower", None):
            raise InputError(
                f"direction must be 'higher', 'lower' or None; got {self.direction!r}."
            )
        if (level := self.significance_level) is not None:
            if not 0 < level < 1:
                raise InputError(f"significance_level must be in (0, 1); got {level!r}.")
            vars(self)["proportion"] = True
        vars(self)["title"] = self.title or self.name
