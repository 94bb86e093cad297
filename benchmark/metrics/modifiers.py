"""Whether the most important variable is one that modifies the effect."""

from tehbench.core.grouping import GroupedFit
from tehbench.core.sample import Sample
from tehbench.metrics.metric import Metric


def compute_top_modifier(fit: GroupedFit, sample: Sample) -> dict[str, float] | None:
    """Return, by variable, 1 for the most important and 0 for the others. Ties share the 1."""
    if fit.importance is None:
        return None
    values = {x.name: fit.importance.get(x.name, 0.0) for x in sample.data.variables}
    maximum = max(values.values())
    tie_count = sum(value == maximum for value in values.values())
    return {name: (value == maximum) / tie_count for name, value in values.items()}


def compute_top_modifier_correct(fit: GroupedFit, sample: Sample) -> float | None:
    if not sample.truth.modifiers or (top := compute_top_modifier(fit, sample)) is None:
        return None
    return sum(top[name] for name in sample.truth.modifiers)


TOP_MODIFIER_CORRECT = Metric(
    "top_modifier_correct",
    compute_top_modifier_correct,
    "Proportion of fits whose top variable is a true modifier",
    "higher",
    order=74,
    estimand="Effect modifiers",
    proportion=True,
)
TOP_MODIFIER = Metric(
    "top_modifier",
    compute_top_modifier,
    "Proportion of fits that rank the variable first",
    order=75,
    estimand="Effect modifiers",
    proportion=True,
)
