"""The section on the variables that modify the effect."""

import itertools
from collections.abc import Iterator

import pandas as pd

from tehbench.analysis.result import AnalysisResult
from tehbench.report.analysis.finding import describe_test_status, find_modifiers
from tehbench.report.analysis.scale import EffectScale
from tehbench.report.document import CaptionedFigure, Content, make_numbered_stem
from tehbench.report.formatting import format_bare_p_value, format_p_value, join_words
from tehbench.report.page import Table

_MAX_ROW_COUNT = 10
_VARIABLES_PER_FIGURE = 3
_SCALED_COLUMNS = ["mean_treated", "mean_control", "effect", "lower", "upper"]


def iter_content(result: AnalysisResult) -> Iterator[Content]:
    """Yield the ranking, and the curves of its leading variables."""
    yield _describe_ranking(result)
    yield _build_table(result)
    yield from _draw_curves(result)


def _describe_ranking(result: AnalysisResult) -> str:
    if names := find_modifiers(result):
        return (
            f"The effect varies with {join_words(names)}, after allowing for the test of every "
            "covariate. Such a variable marks where the effect differs, and need not be the cause."
        )
    if result.overall.is_heterogeneous:
        return "The effect appears to vary, but no single covariate clearly accounts for that."
    status = "The covariates were not tested"
    if result.heterogeneity_p is not None:
        status = "Taken together, the covariates show no clear sign of modifying the effect"
    return f"{status}. Some variable comes first in any ranking, so this order is not a finding."


def _build_table(result: AnalysisResult) -> Table:
    importance = result.importance
    is_shown = (importance.index < _MAX_ROW_COUNT) | importance["variable"].isin(
        find_modifiers(result)
    )
    shown, total = importance[is_shown], importance["importance"].abs().sum() or 1
    columns = {
        "Rank": shown.index + 1,
        "Variable": shown["variable"],
        "Relative importance": (shown["importance"] / total).map("{:z.0%}".format),
    }
    notes = [
        f"Importance is how much the effects that {result.method} estimates depend on a variable."
    ]
    if importance["p_adjusted"].notna().any():
        columns["Adjusted p"] = shown["p_adjusted"].map(format_bare_p_value)
        notes.append("The p-values allow for testing every covariate.")
    if len(shown) < len(importance):
        notes.append("The file importance.csv lists them all.")
    return Table(pd.DataFrame(columns), "", notes, is_wrapped=True, label_count=2)


def _draw_curves(result: AnalysisResult) -> Iterator[CaptionedFigure]:
    from tehbench.figures.modifiers import draw_effect_curves
    from tehbench.figures.style import format_title, truncate_label

    if result.effect_curves.empty or result.average_effect is None:
        return
    scale, curves = EffectScale(result), result.effect_curves.copy()
    curves[_SCALED_COLUMNS] *= scale.factor
    p_values = result.importance.set_index("variable")["p_adjusted"]
    caption = (
        "The upper panels show the outcome in each arm, adjusted for the covariates, and the lower "
        "panels their difference. Each 95% band or set of intervals holds for its whole panel at "
        "once. Where it contains the dotted line, the data are compatible with the average effect."
    )
    if curves["value"].notna().any():
        caption += " A curve averages over neighbouring values, so it smooths a sharp step."
    names = curves["variable"].unique()
    for index, page in enumerate(itertools.batched(names, _VARIABLES_PER_FIGURE, strict=False)):
        figure = draw_effect_curves(
            curves,
            {x: f"{truncate_label(x, 28)}\nadjusted {format_p_value(p_values[x])}" for x in page},
            find_modifiers(result),
            scale.factor * result.average_effect.mean,
            (scale.outcome_label, f"Treated minus control{scale.unit_suffix}"),
            scale.arm_labels,
            format_title(
                "The outcome and the effect along a variable", describe_test_status(result)
            ),
        )
        yield CaptionedFigure(make_numbered_stem("modifiers", index), figure, caption)
