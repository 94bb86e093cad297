"""Kaplan–Meier curves: of all units, and within each subgroup that the page reports."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from tehbench.analysis.arms import tabulate_survival
from tehbench.analysis.result import AnalysisResult
from tehbench.core.arrays import Mask
from tehbench.report.analysis.finding import describe_interaction_status
from tehbench.report.analysis.scale import EffectScale
from tehbench.report.document import CaptionedFigure, Content, make_numbered_stem

_MAX_PANEL_COUNT = 12


def iter_content(result: AnalysisResult) -> Iterator[Content]:
    """Yield the section, which is empty unless the outcome is a time to event."""
    data, scale = result.cohort.data, EffectScale(result)
    if data.status is None:
        return
    meaning = "the gap between the curves at their right end"
    if not scale.is_proportion:
        meaning = "the area between the curves, in the unit of time"
    caption = (
        f"The curves end at the horizon. The effect on {scale.estimand} corresponds to {meaning}. "
        "The curves are not adjusted for covariates, and the reported effects are."
    )
    everyone = [("", np.ones(data.n, dtype=bool))]
    yield from draw_curves(result, everyone, "survival", "Kaplan–Meier curves by arm", caption)
    subgroups = [
        (f"{variable.name}{' ' if level.startswith((*'<>≤≥',)) else ': '}{level}", mask)
        for variable in result.cohort.subgroup_variables
        for level, mask in variable.masks.items()
    ]
    status = describe_interaction_status(result)
    title = f"Kaplan–Meier curves in prespecified subgroups\n({status})"
    caption = "Curves of small subgroups differ by chance, most where few remain at risk."
    yield from draw_curves(result, subgroups, "survival-subgroups", title, caption)


def draw_curves(
    result: AnalysisResult,
    subgroups: Sequence[tuple[str, Mask]],
    stem: str,
    title: str,
    caption: str,
) -> Iterator[CaptionedFigure]:
    """Yield figures with a panel for each name and mask, if the outcome is a time to event."""
    from tehbench.figures.survival import draw_survival_curves

    cohort, scale = result.cohort, EffectScale(result)
    if (horizon := cohort.data.horizon) is None:
        return
    for index, page in enumerate(itertools.batched(subgroups, _MAX_PANEL_COUNT, strict=False)):
        curves = [(name, tabulate_survival(cohort.data, mask)) for name, mask in page]
        figure = draw_survival_curves(
            curves, horizon, cohort.outcome_name, scale.arm_labels, scale.is_proportion, title
        )
        yield CaptionedFigure(make_numbered_stem(stem, index), figure, caption)
