"""The section on rules. They stay collapsed unless the finding supports them."""

import math
from collections.abc import Iterator

import pandas as pd

from tehbench.analysis.result import AnalysisResult
from tehbench.analysis.rules import get_own_rules
from tehbench.inference.rule_search import RESAMPLE_COUNT
from tehbench.report.analysis.finding import describe_test_status, has_reportable_rules
from tehbench.report.analysis.scale import EffectScale
from tehbench.report.analysis.survival import draw_curves
from tehbench.report.document import Collapsed, Content
from tehbench.report.page import Table


def iter_content(result: AnalysisResult) -> Iterator[Content]:
    """Yield the rules' table, and their survival curves."""
    from tehbench.figures.style import format_title

    data = result.cohort.data
    if (result.rules["n"] == data.n).all():
        yield f"The method {result.method} found no rule that sets a subgroup apart."
        return
    subgroups = [(str(rule), rule.apply(data.covariates)) for rule in result.rule_objects]
    title = format_title("Kaplan–Meier curves by rule", describe_test_status(result))
    caption = "The same data chose these subgroups, so the curves exaggerate their differences."
    content: list[Content] = [
        build_table(result),
        *draw_curves(result, subgroups, "survival-rules", title, caption),
    ]
    if has_reportable_rules(result):
        yield (
            "These subgroups were found by searching the data, so they need confirmation in "
            "another study. A rule that seldom recurs in resamples is one of many that fit "
            "about as well."
        )
        yield from content
        return
    reason = "Without clear evidence that the effect differs, the average effect is the best guide"
    if result.overall.is_heterogeneous:
        reason = f"The subgroups of {result.method} may not capture how the effect differs"
    yield f"{reason}. A search yields rules even in pure noise, so its rules are no finding."
    yield Collapsed("Show the rules anyway", content)


def build_table(result: AnalysisResult) -> Table:
    """Return the rules with their observed outcomes, their effects and their recurrence."""
    scale, rows = EffectScale(result), []
    is_honest = result.average_effect is not None
    for row in result.rules.to_dict("records"):
        effect = scale.format_effect(row["effect"], row["lower"], row["upper"])
        cells = {"Rule": row["rule"]} | scale.format_arms(row)
        cells["Honest effect\n(95% interval)" if is_honest else "Effect"] = effect
        if is_honest:
            recurrence = row["recurrence"]
            cells["Recurs in\nresamples"] = "" if math.isnan(recurrence) else f"{recurrence:.0%}"
        rows.append(cells)
    notes = [
        f"The rules come from the method {result.method}."
        if get_own_rules(result.fit)
        else f"The rules summarise the effects that {result.method} estimates."
    ]
    if result.rules["n"].sum() != result.cohort.data.n:
        notes.append("They may overlap, and need not cover everyone.")
    notes.append(scale.arm_note)
    if is_honest:
        notes.append(
            "A search exaggerates differences, so the honest effect is drawn towards the average, "
            f"and its interval is widened. Recurrence is how often, in {RESAMPLE_COUNT} "
            "resamples of the data, a new search finds nearly the same subgroup."
        )
    else:
        notes.append("The effects are the method's own, and do not allow for the search.")
    caption = f"Rules: effect on {scale.estimand}{scale.unit_suffix}"
    return Table(pd.DataFrame(rows), caption, notes, is_wrapped=True)
