"""Rules: conjunctions of conditions on variables, which can be applied to new rows."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tehbench.core.arrays import Mask, Matrix
from tehbench.core.variables import Variable

_AMBIGUOUS_LEVEL = re.compile(
    r"""
    ^$ | ^\s | \s$ | ^missing$ | ^(not|in)\b | ^c\( | ^\[
    | (^|\s)(and|or)(\s|$) | [&|,{}"`] | (?<!\w)'
    """,
    re.VERBOSE,
)


@dataclass(frozen=True)
class Condition:
    """A set of values of one variable.

    Attributes
    ----------
    variable : Variable
        The variable.
    lower, upper : float
        The values are in the interval (lower, upper].
    values : frozenset of float, optional
        If given, the only values: numbers, or indices into `variable.levels`.
    includes_missing : bool, default False
        Whether a missing value meets the condition.
    """

    variable: Variable
    lower: float = -math.inf
    upper: float = math.inf
    values: frozenset[float] | None = None
    includes_missing: bool = False

    def apply(self, covariates: Matrix) -> Mask:
        """Return which rows of the encoded `covariates` meet the condition."""
        decoded = self.variable.decode(covariates)
        is_met = (self.lower < decoded) & (decoded <= self.upper)
        if self.values is not None:
            is_met &= np.isin(decoded, list(self.values))
        return is_met | (np.isnan(decoded) & self.includes_missing)

    def intersect(self, other: Self) -> Self:
        """Return the condition that both this one and `other`, on the same variable, are met."""
        lower, upper = max(self.lower, other.lower), min(self.upper, other.upper)
        sets = [item.values for item in (self, other) if item.values is not None]
        return replace(
            self,
            lower=lower,
            upper=upper,
            values=frozenset.intersection(*sets) if sets else None,
            includes_missing=self.includes_missing and other.includes_missing,
        )

    def __str__(self) -> str:
        name, levels = self.variable.name, self.variable.levels
        has_missing = self.includes_missing and self.variable.missing_column is not None
        candidates = range(len(levels)) if self.values is None else self.values
        met = sorted(value for value in candidates if self.lower < value <= self.upper)
        if self.values is None and not levels and self.lower < self.upper:
            text = _format_interval(name, self.lower, self.upper)
        elif not met:
            return f"{name} is missing" if has_missing else f"{name} is in {{}}"
        elif levels:
            text = _format_levels(name, levels, met)
        else:
            text = f"{name} = {' or '.join(map(_format_number, met))}"
        return f"({text} or {name} is missing)" if has_missing else text


def _format_levels(name: str, levels: Sequence[str], indices: Sequence[float]) -> str:
    included = [level for index, level in enumerate(levels) if index in indices]
    excluded = [level for level in levels if level not in included]
    if not excluded and "missing" not in levels:
        return f"{name} is not missing"
    listed = min(included, excluded or included, key=len)
    negation, texts = "not " * (listed is excluded), [*map(_quote_level, listed)]
    if len(texts) == 1:
        return f"{name} is {negation}{texts[0]}"
    return f"{name} is {negation}in {{{', '.join(texts)}}}"


def _quote_level(level: str) -> str:
    """Return `level`, in double quotes if it could be read as part of a rule's syntax."""
    if not _AMBIGUOUS_LEVEL.search(level):
        return level
    escaped = level.replace("\\", "\\\\").replace('"', '\\"')
    return f'"{escaped}"'


def _format_interval(name: str, lower: float, upper: float) -> str:
    lower_text, is_lower_included = _format_limit(lower)
    upper_text, is_upper_excluded = _format_limit(upper)
    if math.isinf(upper):
        relation = f"{'≥' if is_lower_included else '>'} {lower_text}"
        return f"{name} {'is not missing' if math.isinf(lower) else relation}"
    prefix = "" if math.isinf(lower) else f"{lower_text} {'≤' if is_lower_included else '<'} "
    return f"{prefix}{name} {'<' if is_upper_excluded else '≤'} {upper_text}"


def _format_limit(limit: float) -> tuple[str, bool]:
    """Return a limit's text, and whether the limit is the float just below that number."""
    following = math.nextafter(limit, math.inf)
    is_below = limit != 0 and float(f"{following:.15g}") == following and math.isfinite(limit)
    return _format_number(following if is_below else limit), is_below


def _format_number(number: float) -> str:
    """Return text that converts back to exactly `number`."""
    text = f"{number:z.15g}"
    return text if float(text) == number else repr(float(number))


@dataclass(frozen=True)
class Rule:
    """The units that meet all of `conditions`. `str(rule)` is its text.

    A method can also give a rule as text, such as "age > 65 and site in {north, east}".
    The text that a rule prints is valid there, and selects the same units.

    Parameters
    ----------
    conditions : tuple of Condition
        The conditions. Without any, every unit meets the rule.
    """

    conditions: tuple[Condition, ...] = ()

    def apply(self, covariates: Matrix) -> Mask:
        """Return which rows of the encoded `covariates` meet the rule."""
        is_met = np.ones(len(covariates), dtype=bool)
        for condition in self.conditions:
            is_met &= condition.apply(covariates)
        return is_met

    def simplify(self) -> Self:
        """Return the same rule with one condition per variable."""
        merged: dict[Variable, Condition] = {}
        for condition in self.conditions:
            merged[condition.variable] = merged.get(condition.variable, condition).intersect(
                condition
            )
        return replace(self, conditions=tuple(merged.values()))

    def __str__(self) -> str:
        return " and ".join(map(str, self.conditions)) or "everyone"
