"""The finding of `analyze`. Subgroups always differ by chance, so it rests on the tests."""

from collections.abc import Iterator

import pandas as pd

from tehbench.analysis.prespecified import adjust_interaction_p_values
from tehbench.analysis.result import AnalysisResult
from tehbench.analysis.rules import get_own_rules
from tehbench.core.fit import SIGNIFICANCE_LEVEL
from tehbench.inference.groups import GroupBasis
from tehbench.inference.rule_search import is_partition
from tehbench.methods.numerics.instrument import WEAK_INSTRUMENT_F
from tehbench.report.analysis.scale import EffectScale
from tehbench.report.formatting import (
    describe_evidence,
    describe_fit_status,
    format_p_value,
    join_words,
)

STABLE_RECURRENCE = 0.5


def iter_sentences(result: AnalysisResult) -> Iterator[str]:
    """Yield two or three sentences: the average effect, whether it varies, and where."""
    yield _describe_average(result)
    overall, interactions = result.overall, find_interactions(result)
    p_value = overall.heterogeneity_p
    if p_value is None and result.prespecified.empty:
        yield "Whether the effect differs between subgroups was not tested."
    elif p_value is None and interactions.empty:
        yield "There is no clear evidence that it differs between the prespecified subgroups."
    elif p_value is not None:
        test = f"test of {result.method}, " * overall.is_own_test + format_p_value(p_value)
        claim = f"evidence that the effect differs between subgroups ({test})"
        if overall.is_heterogeneous:
            names = list(dict.fromkeys([*find_modifiers(result), *interactions.index]))
            variables = f": it varies with {join_words(names)}" if names else ""
            yield f"There is {describe_evidence(p_value)} {claim}{variables}."
            if has_reportable_rules(result):
                yield from _describe_rules(result)
            return
        if interactions.empty:
            yield f"There is no clear {claim}, though a difference could have been missed."
        else:
            yield f"A search of the covariates finds no clear {claim}."
    if len(interactions):
        contrast = " however," * (p_value is not None)
        yield f"Among the prespecified subgroups,{contrast} {describe_interactions(result)}."


def find_modifiers(result: AnalysisResult) -> list[str]:
    """Return the covariates that are significant, provided that the global test is."""
    is_significant = result.importance["p_adjusted"] < SIGNIFICANCE_LEVEL
    return result.importance["variable"][is_significant & result.overall.is_heterogeneous].tolist()


def find_interactions(result: AnalysisResult) -> pd.Series:
    """Return the significant adjusted interaction p-values, by prespecified variable."""
    p_values = adjust_interaction_p_values(result.prespecified)
    return p_values[p_values < SIGNIFICANCE_LEVEL]


def describe_interactions(result: AnalysisResult) -> str:
    """Return a clause on `find_interactions`, which must not be empty."""
    items = [f"{name} ({format_p_value(p)})" for name, p in find_interactions(result).items()]
    count = len(adjust_interaction_p_values(result.prespecified))
    adjustment = f", after allowing for {count} tests" * (count > 1)
    return f"the effect differs by {join_words(items)}{adjustment}"


def describe_interaction_status(result: AnalysisResult) -> str:
    """Return a note for the title of a figure of prespecified subgroups."""
    if len(interactions := find_interactions(result)):
        return f"evidence that effects differ by {join_words([*interactions.index], 4)}"
    return "no clear evidence that effects differ"


def has_reportable_rules(result: AnalysisResult) -> bool:
    """Return whether the test rejects, and the rules describe differences that the method found."""
    ignores_outcomes = result.group_basis is GroupBasis.OUTCOME_FREE and result.fit.effect is None
    if not result.overall.is_heterogeneous or (ignores_outcomes and not get_own_rules(result.fit)):
        return False
    effects = result.rules["effect"][result.rules["n"] < result.cohort.data.n]
    return effects.nunique() > int(_has_partition(result))


def describe_test_status(result: AnalysisResult) -> str:
    """Return a note for a figure's title, since a figure is used without the finding."""
    status = ""
    if (p_value := result.heterogeneity_p) is None:
        status = "differences not tested"
    elif not result.overall.is_heterogeneous:
        status = f"no clear evidence that effects differ, {format_p_value(p_value)}"
    return "; ".join(filter(None, [status, describe_fit_status(result.fit)]))


def _has_partition(result: AnalysisResult) -> bool:
    return is_partition([rule.apply(result.cohort.data.covariates) for rule in result.rule_objects])


def _describe_average(result: AnalysisResult) -> str:
    cohort, scale = result.cohort, EffectScale(result)
    control, treated = cohort.arm_names
    estimate, subject = result.average_effect, "The average effect"
    if estimate is None:
        estimate, subject = result.unadjusted, "The unadjusted effect"
    elif cohort.data.instrument is not None:
        subject = "Among compliers, whose treatment follows the offer, the average effect"
    is_restricted_mean = cohort.data.status is not None and not scale.is_proportion
    estimand = scale.estimand + " (restricted mean survival time)" * is_restricted_mean
    conclusion = ", which is compatible with no effect"
    if estimate.lower > 0 or estimate.upper < 0:
        conclusion = ", an increase" if estimate.mean > 0 else ", a decrease"
        if cohort.better is not None:
            is_benefit = cohort.data.benefit_sign * estimate.mean > 0
            conclusion += f" that favours {'treatment' if is_benefit else 'control'}"
    return (
        f"{subject} of treatment ({treated}, against {control}) on {estimand} is "
        f"{scale.describe_effect(*estimate[:3])}{conclusion}."
    )


def _describe_rules(result: AnalysisResult) -> Iterator[str]:
    cohort, scale = result.cohort, EffectScale(result)
    rules = result.rules[result.rules["n"] < cohort.data.n].dropna(subset="effect")
    sign = 1 if cohort.better is None else cohort.data.benefit_sign
    named = rules.iloc[[-1, 0][::sign]] if _has_partition(result) else rules.iloc[:1]
    texts = [
        f"{row['rule']}, at {scale.describe_effect(row['effect'], row['lower'], row['upper'])}"
        for row in named.to_dict("records")
    ]
    average, first = result.average_effect or result.unadjusted, named.iloc[0]
    is_unstable = bool((named["recurrence"] < STABLE_RECURRENCE).any())
    if len(named) == 1 and is_unstable and first["lower"] < average.mean < first["upper"]:
        return  # The effect varies, but nothing shows that this subgroup is where.
    limits = first[["lower", "upper"]], average[1:3]
    is_benefit = any(min(sign * lower, sign * upper) > 0 for lower, upper in limits)
    if len(texts) == 1:
        text = f"The first subgroup that {result.method} finds is where {texts[0]}"
    elif cohort.better is None:
        text = f"The effect is highest where {texts[0]}, and lowest where {texts[1]}"
    elif is_benefit and sign * first["effect"] > 0:
        text = f"The subgroup that benefits most is where {texts[0]}, and the effect is least "
        text += f"favourable where {texts[1]}"
    else:
        text = f"The effect is most favourable where {texts[0]}, and least where {texts[1]}"
    if named["lower"].isna().any():
        text += ", though the search exaggerates such differences"
    yield text + ", though these boundaries are uncertain" * is_unstable + "."


def iter_warnings(result: AnalysisResult) -> Iterator[str]:
    """Yield the warnings about the fit and the predictions."""
    overall = result.overall
    if overall.first_stage is not None and overall.first_stage.is_weak:
        yield (
            f"The instrument is weak (first-stage F of {overall.first_stage.f_statistic:.1f}, "
            f"below {WEAK_INSTRUMENT_F}), so the effects are unreliable."
        )
    if overall.test_error is not None:
        yield str(overall.test_error)
    yield from result.fit.warnings
    if overall.assessment is not None:
        yield from overall.assessment.warnings
    if result.predictions is not None and (count := result.predictions["out_of_range"].sum()):
        yield (
            f"In {count:,} of the {len(result.predictions):,} new rows a value is outside the "
            "range of the analysed data, so the predicted effect is an extrapolation."
        )
