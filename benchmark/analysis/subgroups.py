"""One method on one cohort: subgroups, rules, the average effect and the heterogeneity test."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from tehbench.analysis import modifiers, prespecified, tables
from tehbench.analysis.prediction import make_prediction_error, tabulate_predictions
from tehbench.analysis.result import AnalysisResult
from tehbench.analysis.rules import select_rules, tabulate_rules
from tehbench.core.arrays import Matrix, Vector
from tehbench.core.capabilities import get_capabilities
from tehbench.core.data import Data
from tehbench.core.errors import InputError, NotApplicable
from tehbench.core.fit import Fit, Method
from tehbench.core.grouping import compute_unit_effects
from tehbench.core.options import get_analysis_defaults
from tehbench.core.seeding import make_rng
from tehbench.inference.groups import estimate_groups
from tehbench.inference.ordering import CanonicalOrder, can_sort_columns
from tehbench.inference.overall import OverallEffects, fit_and_assess
from tehbench.io.cohort import Cohort
from tehbench.io.new_rows import NewRows
from tehbench.io.spec import Names
from tehbench.methods.honest.nuisance import FOLD_COUNT, count_repeats
from tehbench.plugins import ConfiguredComponent, configure_method
from tehbench.plugins.registry import get_summary


@dataclass(frozen=True)
class AnalysisMethod:
    """A method as configured for the one fit to all units, and for the many of cross-fitting."""

    component: ConfiguredComponent
    fold_method: Method


def configure_analysis_method(
    entry: Any, options: Mapping[str, Any], groups: int | str
) -> AnalysisMethod:
    """Configure `entry` with `options`, and with its analysis defaults for the others."""
    component = fold_component = configure_method(entry, options, groups)
    if defaults := get_analysis_defaults(component.value):
        component = configure_method(entry, {**defaults, **options}, groups)
    return AnalysisMethod(component, fold_component.value)


def analyze_cohort(
    cohort: Cohort,
    method: AnalysisMethod,
    plot: Names,
    seed: int,
    on_step: Callable[[], None] | None = None,
    new_rows: NewRows | None = None,
) -> AnalysisResult:
    """Fit `method` to `cohort`, form its subgroups, and test whether their effects differ.

    `on_step` is called up to `count_steps(cohort)` times, as the work proceeds.
    """
    data, component = cohort.data, method.component
    plotted = cohort.find_covariates(plot)
    if component.groups > data.n // 2:
        raise InputError(f"{data.n:,} units are too few for `groups={component.groups}`.")
    if data.instrument is not None and hasattr(component.value, "capabilities"):
        _check_uses_instrument(component, None)
    if new_rows is not None and get_capabilities(component.value).prediction is False:
        raise make_prediction_error(component.label)

    def check_fit(fit: Fit) -> None:
        if data.instrument is not None:
            _check_uses_instrument(component, fit)
        if new_rows is not None and fit.predict is None:
            raise make_prediction_error(component.label)

    tie_breakers = [variable.codes for variable in cohort.subgroup_variables]
    order = CanonicalOrder.from_data(data, can_sort_columns(component.value), tie_breakers)
    data = order.data
    make_stream = partial(make_rng, seed, "analyze", 0)
    fit, overall = fit_and_assess(
        data, component.value, make_stream("fit"), make_stream("test"), on_step, check_fit
    )
    assessment = overall.assessment
    subgroup_table, overall_table = _tabulate_prespecified(
        cohort, order, overall, make_stream("shrinkage")
    )
    groups, basis = estimate_groups(
        data, method.fold_method, fit, component.groups, assessment, make_stream("fit")
    )
    effects = compute_unit_effects(fit, groups, data)
    rules = select_rules(data, fit, effects, cohort)
    rule_table = tabulate_rules(data, rules, effects, overall, make_stream("rules"))
    rules = [order.restore_rule(rules[index]) for index in rule_table.index]
    importance = modifiers.tabulate_importance(
        data, fit, effects, assessment, make_stream("importance")
    )

    fit = order.restore_fit(fit)
    predictions = None
    if new_rows is not None:
        predictions = tables.add_ids(
            tabulate_predictions(new_rows, cohort.data, fit, rules), new_rows.ids
        )
        predictions.insert(0, "row", np.arange(len(predictions)) + 1)
    if fit.predict is not None:
        fit = replace(fit, predict=_FramePredictor(fit.predict, cohort))
    return AnalysisResult(
        cohort=cohort,
        method=component.label,
        method_summary=get_summary(component.value),
        fit=fit,
        groups=replace(groups, labels=order.restore_rows(groups.labels)),
        group_basis=basis,
        overall=overall,
        rules=rule_table.reset_index(drop=True),
        rule_objects=rules,
        importance=importance,
        effect_curves=_tabulate_effect_curves(cohort, data, overall, importance, plotted),
        prespecified=subgroup_table,
        prespecified_overall=overall_table,
        predictions=predictions,
        propensity=None if assessment is None else order.restore_rows(assessment.propensity),
        plotted=plotted,
    )


def count_steps(cohort: Cohort) -> int:
    """Return the steps of `analyze_cohort`: the fit, the folds, and the subgroups."""
    return 2 + (cohort.data.instrument is None) * FOLD_COUNT * count_repeats(cohort.data)


def _tabulate_prespecified(
    cohort: Cohort, order: CanonicalOrder, overall: OverallEffects, rng: np.random.Generator
) -> tuple[pd.DataFrame, pd.DataFrame | None]:
    if not cohort.subgroup_variables:
        return pd.DataFrame(columns=prespecified.COLUMNS), None
    if overall.test_error is not None:
        raise NotApplicable(f"`subgroups` requires doubly robust effects. {overall.test_error}")
    data, nuisance = order.data, overall.nuisance
    variables = [variable.take(order.rows) for variable in cohort.subgroup_variables]
    return (
        prespecified.tabulate_prespecified(data, nuisance, variables, cohort.is_confounded, rng),
        prespecified.tabulate_overall(data, nuisance, cohort.is_confounded),
    )


def _tabulate_effect_curves(
    cohort: Cohort,
    data: Data,
    overall: OverallEffects,
    importance: pd.DataFrame,
    plotted: Sequence[str],
) -> pd.DataFrame:
    if (nuisance := overall.nuisance) is None:
        return pd.DataFrame(columns=modifiers.CURVE_COLUMNS)
    variables = {variable.name: variable for variable in data.variables}
    names = [name for name, x in variables.items() if set(x.column_names) & set(plotted)]
    curves = [
        modifiers.tabulate_effect_curve(data, nuisance, x, cohort.get_level_names(x))
        for x in (
            variables[name] for name in names or modifiers.select_leading_variables(importance)
        )
    ]
    return pd.concat(curves, ignore_index=True)


def _check_uses_instrument(component: ConfiguredComponent, fit: Fit | None) -> None:
    """Raise unless the method declares that it uses an instrument, or reports `cace` in `fit`."""
    is_declared = get_capabilities(component.value).instrument == "required"
    if not is_declared and (fit is None or "cace" not in fit.parameters):
        raise NotApplicable(
            f"The method {component.label}, as configured, ignores `instrument`, so its subgroup "
            "effects would be confounded. Use `method='latent-iv'` with a number of `groups`. A "
            "plug-in that does use the instrument declares Capabilities(instrument='required')."
        )


@dataclass(frozen=True)
class _FramePredictor:
    """A `Fit.predict` that finds the columns of a data frame by name."""

    predict: Callable[[Matrix], Vector]
    cohort: Cohort

    def __call__(self, covariates: Matrix | pd.DataFrame) -> Vector:
        if isinstance(covariates, pd.DataFrame):
            covariates = self.cohort.encode_frame(covariates)
        return self.predict(covariates)
