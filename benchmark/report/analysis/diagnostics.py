"""The section for methodologists: other estimators, overlap, and the numbered groups."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from tehbench.analysis.result import AnalysisResult
from tehbench.core.derivation import derive_average_effect
from tehbench.core.fit import Estimate
from tehbench.inference.groups import GroupBasis
from tehbench.inference.overall import EXTREME_PROPENSITY
from tehbench.report.analysis.finding import describe_test_status
from tehbench.report.analysis.scale import EffectScale
from tehbench.report.analysis.survival import draw_curves
from tehbench.report.document import CaptionedFigure, Collapsed, Content
from tehbench.report.formatting import format_interval
from tehbench.report.page import Table

_MAX_SURVIVAL_GROUP_COUNT = 12
_GROUP_CAPTIONS = {
    GroupBasis.CROSS_FITTED: (
        "Each unit is placed by a fit that did not see it, from the lowest predicted effect to the "
        "highest. The effects are {estimator}, with 95% intervals."
    ),
    GroupBasis.OUTCOME_FREE: (
        "The method's groups, which do not depend on the outcomes, sorted by their doubly robust "
        "effects. The 95% intervals hold for all groups at once."
    ),
    GroupBasis.MODEL: (
        "The method's own estimates, sorted, with any 95% intervals. They do not allow for how the "
        "groups were chosen, and rise even if the true effect is constant."
    ),
}


def iter_content(result: AnalysisResult) -> Iterator[Content]:
    """Yield the section."""
    yield _build_estimator_table(result)
    if (first_stage := result.overall.first_stage) is not None:
        change = format_interval(first_stage.estimate)
        yield f"The instrument changes the proportion treated by {change}."
    yield from _iter_overlap_content(result)
    effects, *others = _iter_group_content(result)
    if result.overall.is_heterogeneous:
        yield effects
        yield Collapsed("Show more on the numbered groups", others)
    else:
        yield Collapsed("Show the groups by estimated effect", [effects, *others])
    if len(result.parameters):
        table = Table(result.parameters, "Estimates with 95% intervals", is_wrapped=True)
        yield Collapsed(f"Show the parameters of {result.method}", [table])


def _build_estimator_table(result: AnalysisResult) -> Table:
    scale, average = EffectScale(result), result.average_effect
    name, own = "Doubly robust", derive_average_effect(result.fit)
    if result.overall.first_stage is not None:
        name, own = "Two-stage least squares", result.fit.parameters.get("cace")
    is_censored = result.cohort.data.status is not None
    estimates = {
        f"{name} (the one reported)": average,
        f"The method {result.method}": None if own and average and own[0] == average[0] else own,
        "Difference between the arms, "
        + ("adjusted only for censoring" if is_censored else "unadjusted"): result.unadjusted,
    }
    rows = [(key, scale.format_effect(*x[:3])) for key, x in estimates.items() if x is not None]
    frame = pd.DataFrame(rows, columns=["Estimator", "Average effect (95% interval)"])
    return Table(frame, scale.effect_label, is_wrapped=True)


def _iter_overlap_content(result: AnalysisResult) -> Iterator[Content]:
    """Yield the overlap of estimated propensities. The page omits it where arms look randomised."""
    from tehbench.figures.subgroups import draw_overlap

    cohort, count = result.cohort, result.overall.extreme_propensity_count
    if result.overlap is None or cohort.data.propensity is not None:
        return
    caption = ""
    if cohort.is_confounded or count:
        caption = (
            f"{count:,} of {cohort.data.n:,} units have an extreme propensity. Where one arm is "
            "nearly absent, an effect is an extrapolation."
        )
    yield CaptionedFigure("overlap", draw_overlap(result.overlap, EXTREME_PROPENSITY), caption)


def _iter_group_content(result: AnalysisResult) -> Iterator[Content]:
    from tehbench.figures import subgroups
    from tehbench.figures.style import format_title

    scale, note, groups = EffectScale(result), describe_test_status(result), result.groups
    outcome, caption = scale.estimand + scale.unit_suffix, _GROUP_CAPTIONS[result.group_basis]
    has_instrument = result.cohort.data.instrument is not None
    estimator = "the compliers', by two-stage least squares" if has_instrument else "doubly robust"
    caption = caption.format(estimator=estimator)
    if undefined_count := len(groups.effect) - groups.defined_count:
        caption += f" In {undefined_count} of the groups the data are too few to give an effect."
    table, profiles = result.subgroups.iloc[:, :6].copy(), result.tabulate_profiles()
    effects = [scale.format_effect(*row) for row in table.iloc[:, 3:].to_numpy()]
    table.iloc[:, 3:] *= scale.factor
    profiles["effect"] *= scale.factor
    average = result.average_effect and Estimate(
        *np.multiply(result.average_effect[:3], scale.factor)
    )
    is_sorted = result.group_basis is not GroupBasis.CROSS_FITTED
    title = subgroups.SORTED_TITLE if is_sorted else "Subgroup effects, in the predicted order"
    unadjusted = scale.factor * result.unadjusted.mean
    figure = subgroups.draw_group_effects(
        {result.method: table}, unadjusted, outcome, note, average, title
    )
    yield CaptionedFigure("effects", figure, caption)
    frame = table.iloc[:, :3].set_axis(["Group", "N", "Treated"], axis=1).assign(Effect=effects)
    yield Table(frame, "", ["The file subgroups.csv adds the covariates' means."], is_wrapped=True)
    yield CaptionedFigure(
        "profiles",
        subgroups.draw_covariate_profiles(profiles, outcome, note),
        "A covariate that modifies the effect shows a trend (Figure 4 of Anoke et al.).",
    )
    if len(table) <= _MAX_SURVIVAL_GROUP_COUNT:
        masks = [(f"Group {index + 1}", groups.labels == index) for index in range(len(table))]
        title = format_title("Kaplan–Meier curves by group", note)
        yield from draw_curves(
            result, masks, "survival-groups", title, "The curves are unadjusted."
        )
