"""A paragraph on the methods of one analysis, for a paper."""

from collections.abc import Iterator
from importlib.metadata import version

from tehbench.analysis.result import AnalysisResult
from tehbench.analysis.rules import get_own_rules
from tehbench.core.fit import SIGNIFICANCE_LEVEL
from tehbench.inference.rule_search import RESAMPLE_COUNT
from tehbench.methods.honest.nuisance import FOLD_COUNT
from tehbench.methods.numerics.clusters import count_clusters
from tehbench.report.analysis.prespecified import get_ratio_name
from tehbench.report.analysis.scale import EffectScale
from tehbench.report.document import Content
from tehbench.report.formatting import join_words

_MAX_LISTED_COUNT = 30


def iter_content(result: AnalysisResult) -> Iterator[Content]:
    """Yield the paragraph."""
    parts = _describe_data, _describe_estimation, _describe_prespecified, _describe_search
    yield " ".join(sentence for describe in parts for sentence in describe(result))


def _describe_data(result: AnalysisResult) -> Iterator[str]:
    cohort, data, scale = result.cohort, result.cohort.data, EffectScale(result)
    control, treated = cohort.arm_names
    treated_count, units = int(data.treatment.sum()), "participants"
    if cohort.cluster_name is not None:
        units = f"observations in {count_clusters(data):,} clusters ({cohort.cluster_name})"
    yield (
        f"We analysed {data.n:,} {units}: {treated_count:,} treated ({treated}) and "
        f"{data.n - treated_count:,} controls ({control})."
    )
    if dropped_count := int((cohort.row_arms >= 0).sum()) - data.n:
        yield f"Another {dropped_count:,} in these arms were excluded for missing data."
    estimand = scale.estimand if data.binary_outcome or data.horizon else f"mean {scale.estimand}"
    if data.status is not None and not scale.is_proportion:
        estimand += " (restricted mean survival time)"
    yield f"The treatment effect was the difference between the arms in {estimand}."
    names = [variable.name for variable in data.variables]
    subject = "covariates were" if len(names) > 1 else "covariate was"
    yield f"The {subject} {join_words(names, _MAX_LISTED_COUNT)}."
    if any(variable.missing_column is not None for variable in data.variables):
        yield "Missing covariate values were handled with indicator variables."


def _describe_estimation(result: AnalysisResult) -> Iterator[str]:
    data, assessment = result.cohort.data, result.overall.assessment
    if data.status is not None:
        yield (
            "Censoring was handled with doubly robust pseudo-outcomes, which assume that it is "
            "independent of the event time given the covariates and the arm."
        )
    if data.instrument is not None:
        yield (
            "The average effect among compliers was estimated by two-stage least squares, with "
            "the randomised offer of treatment as the instrument."
        )
    elif assessment is None:
        yield "The average effect was the unadjusted difference between the arms."
    else:
        repeat_count = len(assessment.cross_fit.folds)
        yield (
            "The average effect was estimated by augmented inverse probability weighting (a doubly "
            f"robust estimator), with {FOLD_COUNT}-fold cross-fitting"
            f"{f' repeated {repeat_count} times' * (repeat_count > 1)}. The outcome model was an "
            "ensemble of adaptive splines, Bayesian additive regression trees and a Gaussian "
            "process."
        )
        if data.propensity is None:
            yield (
                "The probability of treatment was estimated from the covariates, which assumes "
                "that treatment was randomised or that they include every confounder."
            )
        else:
            yield "The probability of treatment was known from the design."
        if data.cluster is not None:
            yield "Folds, variances and tests were based on whole clusters."


def _describe_prespecified(result: AnalysisResult) -> Iterator[str]:
    variables = result.cohort.subgroup_variables
    if not variables:
        return
    names = [x.name + " (split at the median)" * x.is_median_split for x in variables]
    yield (
        f"Effects in the prespecified subgroups of {join_words(names, _MAX_LISTED_COUNT)} were "
        "estimated in the same way, and compared by Wald tests of interaction on the scale of the "
        f"difference{', with Holm’s correction across variables' * (len(names) > 1)}."
    )
    if result.cohort.data.instrument is not None:
        yield "Their intervals were those of Anderson and Rubin."
    yield (
        "Shrunken estimates came from one Bayesian model with a horseshoe prior on all "
        "treatment-by-subgroup terms."
    )
    if "ratio" in result.prespecified:
        source = "the observed proportions"
        if result.cohort.data.status is not None:
            source = "Cox models of the whole follow-up, with Efron’s method for ties"
        adjustment = "without adjustment"
        if result.cohort.is_confounded:
            adjustment = "with and without inverse probability weights"
        yield f"{get_ratio_name(result).capitalize()}s came from {source}, {adjustment}."


def _describe_search(result: AnalysisResult) -> Iterator[str]:
    overall = result.overall
    if overall.is_own_test:
        yield f"The hypothesis of a constant effect was tested by the method {result.method}."
    elif overall.assessment is not None:
        yield (
            "The hypothesis of a constant effect was tested with a sign-flipping score test on the "
            "cross-fitted residuals, over all covariates and pairs of them, which also gave each "
            "covariate a p-value adjusted for multiplicity."
        )
    source = "" if get_own_rules(result.fit) is not None else ", summarised by a regression tree"
    # A docstring that is no sentence is one that a dataclass generated from its signature.
    summary = f" (“{result.method_summary[:-1]}”)" * result.method_summary.endswith(".")
    yield f"Exploratory subgroups came from the method {result.method}{summary}{source}."
    if result.rules["recurrence"].notna().any():
        yield (
            f"Their effects were corrected for selection with {RESAMPLE_COUNT} "
            "bootstrap resamples, and their intervals were widened to allow for the search."
        )
    yield (
        f"Intervals have a level of 95%, and tests a two-sided level of {SIGNIFICANCE_LEVEL:.0%}. "
        f"The analysis used tehbench {version('tehbench')}."
    )
