"""The words and the number format of one analysis's outcome and effects."""

import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

from tehbench.analysis.result import AnalysisResult
from tehbench.core.data import Data
from tehbench.report.cohort import describe_estimand
from tehbench.report.formatting import format_number

NOT_ESTIMABLE = "not estimable"

type Row = Mapping[Hashable, Any]


@dataclass(frozen=True)
class EffectScale:
    """Describes the effects of `result`. Proportions are shown as percentages."""

    result: AnalysisResult

    @property
    def _data(self) -> Data:
        return self.result.cohort.data

    @property
    def is_proportion(self) -> bool:
        return self._data.has_risk_scale

    @property
    def factor(self) -> int:
        """The multiplier from a value in the tables to the one that is shown."""
        return 100 if self.is_proportion else 1

    @property
    def estimand(self) -> str:
        """What the treatment changes, as the object of "the effect on"."""
        return describe_estimand(self.result.cohort)

    @property
    def outcome_label(self) -> str:
        """The label of an axis of outcomes."""
        label = self.estimand.removeprefix("the ") if self._has_events else f"mean {self.estimand}"
        return label[0].upper() + label[1:] + " (%)" * self.is_proportion

    @property
    def effect_label(self) -> str:
        """The label of an axis of effects."""
        return f"Effect on {self.estimand}{self.unit_suffix}"

    @property
    def unit_suffix(self) -> str:
        return ", in percentage points" * self.is_proportion

    @property
    def arm_labels(self) -> dict[int, str]:
        control, treated = self.result.cohort.arm_names
        return {1: f"Treated ({treated})", 0: f"Control ({control})"}

    @property
    def arm_heading(self) -> str:
        """What `format_arm` gives."""
        if not self._has_events:
            return "N (mean)"
        if self._data.status is None:
            return "events/N (%)"
        return "events/N (risk)" if self.is_proportion else "events/N (mean)"

    @property
    def arm_note(self) -> str:
        """A sentence on the values of `format_arm`."""
        if self._data.instrument is not None:
            return (
                "The effects are those of compliers. The values by arm compare those who did and "
                "did not take the treatment, so their difference is confounded."
            )
        if self._data.status is None:
            return "The values by arm are as observed, without adjustment."
        return (
            "Events are counted over the whole follow-up. The value in brackets after them is the "
            f"Kaplan–Meier estimate of {self.estimand}."
        )

    @property
    def _has_events(self) -> bool:
        return self._data.binary_outcome or self._data.status is not None

    def format_value(self, value: float) -> str:
        """Return an effect or a mean, with the decimals that the average effect's error merits."""
        average = self.result.average_effect or self.result.unadjusted
        precision = self.factor * (average.upper - average.lower) / 4
        if self.is_proportion:
            precision = min(precision, 1)
        return format_number(self.factor * value, precision)

    def format_effect(self, effect: float, lower: float, upper: float) -> str:
        """Return an effect for a table, with any interval."""
        if math.isnan(effect):
            return NOT_ESTIMABLE
        if math.isnan(upper - lower):
            return self.format_value(effect)
        return "{} ({} to {})".format(*map(self.format_value, (effect, lower, upper)))

    def describe_effect(self, effect: float, lower: float, upper: float) -> str:
        """Return an effect for a sentence, with its unit and any interval."""
        text = self.format_value(effect) + " percentage points" * self.is_proportion
        if math.isnan(upper - lower):
            return text
        return f"{text} (95% interval {self.format_value(lower)} to {self.format_value(upper)})"

    def format_arm(self, row: Row, arm: str) -> str:
        """Return the size, events and mean of the "treated" or "control" arm of `row`."""
        size = row["n_treated"] if arm == "treated" else row["n"] - row["n_treated"]
        text = f"{row[f'events_{arm}']:,}/{size:,}" if self._has_events else f"{size:,}"
        mean = row[f"mean_{arm}"]
        if math.isnan(mean):
            return text
        return (
            f"{text} ({mean:.1%})" if self.is_proportion else f"{text} ({self.format_value(mean)})"
        )

    def format_arms(self, row: Row) -> dict[str, str]:
        """Return `format_arm` of both arms, by column heading."""
        return {
            f"{arm.title()}\n{self.arm_heading}": self.format_arm(row, arm)
            for arm in ("treated", "control")
        }
