"""The result of `analyze_cohort`, and the tables that derive from it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from tehbench.analysis import arms, tables
from tehbench.analysis.prediction import make_prediction_error, tabulate_predictions
from tehbench.core.arrays import Vector
from tehbench.core.errors import InputError
from tehbench.core.fit import Estimate, Fit
from tehbench.core.grouping import Groups, compute_unit_effects
from tehbench.core.rules import Rule
from tehbench.inference.groups import GroupBasis
from tehbench.inference.overall import OverallEffects
from tehbench.io.cohort import Cohort
from tehbench.io.new_rows import NewRows
from tehbench.io.spec import Names

_PROFILE_COUNT = 6


@dataclass(frozen=True, eq=False, repr=False)
class AnalysisResult:
    """Result of `analyze_cohort`.

    Attributes
    ----------
    cohort : Cohort
        The units, and what was done to the table.
    method : str
        The method's label.
    method_summary : str
        The first line of its docstring.
    fit : Fit
        Its fit to all units. `fit.predict` also takes a data frame, by column name.
    groups : Groups
        Each unit's subgroup, and the subgroups' effects.
    group_basis : GroupBasis
        How those were obtained.
    overall : OverallEffects
        The average effects and the test. Its `assessment` is in the canonical order of the rows.
    rules : DataFrame
        `rule, n, effect, lower, upper, recurrence, model_effect, n_treated`, then each arm's
        observed mean and events. The rules are the method's own, or else up to five from a tree on
        the unit effects. The effects and intervals allow for the search. Rules that partition the
        units have the lowest effect first, and others keep the method's order.
    rule_objects : sequence of Rule
        The same rules.
    importance : DataFrame
        `variable, importance, p_adjusted`, most important first.
    effect_curves : DataFrame
        `variable, level, value, n, mean_treated, mean_control, effect, lower, upper`: the effect
        along the leading variables of `importance`, or those in `plot`.
    prespecified : DataFrame
        `variable, level, n, n_treated, effect, lower, upper, shrunken_effect, shrunken_lower,
        shrunken_upper, interaction_p`, then each arm's observed mean and events, and any risk or
        hazard ratios. It has a row for each subgroup that `subgroups` defines.
    prespecified_overall : DataFrame or None
        The observed values and ratios of all units, in the columns of `prespecified`.
    predictions : DataFrame or None
        The result of `predict` for the keyword of that name, with `row` and any `id`.
    propensity : ndarray of shape (n_units,) or None
        The known or held-out propensities.
    plotted : sequence of str
        The covariates that `plot` named.
    """

    cohort: Cohort
    method: str
    method_summary: str
    fit: Fit
    groups: Groups
    group_basis: GroupBasis
    overall: OverallEffects
    rules: pd.DataFrame
    rule_objects: Sequence[Rule]
    importance: pd.DataFrame
    effect_curves: pd.DataFrame
    prespecified: pd.DataFrame
    prespecified_overall: pd.DataFrame | None
    predictions: pd.DataFrame | None
    propensity: Vector | None
    plotted: Sequence[str]

    @property
    def heterogeneity_p(self) -> float | None:
        """The p-value of the honest test, or None where it does not apply."""
        return self.overall.heterogeneity_p

    @property
    def average_effect(self) -> Estimate | None:
        """The doubly robust estimate or, with an instrument, that of two-stage least squares."""
        return self.overall.average_effect

    @property
    def unadjusted(self) -> Estimate:
        """The difference of the arms' means."""
        return self.overall.unadjusted

    @cached_property
    def effects(self) -> Vector:
        """Each unit's effect, or its subgroup's if the method has none for units."""
        return compute_unit_effects(self.fit, self.groups, self.cohort.data)

    @cached_property
    def units(self) -> pd.DataFrame:
        """`row, group, effect, lower, upper` and any `id`, with the table's index."""
        fit, groups, cohort = self.fit, self.groups, self.cohort
        limits: Any = (np.nan, np.nan) if fit.lower is None else (fit.lower, fit.upper)
        if fit.effect is None:
            limits = groups.lower[groups.labels], groups.upper[groups.labels]
        columns = {"row": cohort.rows, "group": groups.labels + 1, "effect": self.effects}
        table = pd.DataFrame(columns | {"lower": limits[0], "upper": limits[1]}, cohort.index)
        return tables.add_ids(table, cohort.ids)

    @cached_property
    def baseline(self) -> pd.DataFrame:
        """`variable, level`, each arm's `n`, `mean` and `std`, and `standardized_difference`.

        A level's `n` counts its members, and its `mean` is their proportion of the arm.
        """
        return arms.tabulate_baseline(self.cohort)

    @cached_property
    def subgroups(self) -> pd.DataFrame:
        """`group, n, n_treated, effect, lower, upper`, then the covariates' means."""
        return tables.tabulate_subgroups(self.cohort.data, self.groups)

    @cached_property
    def parameters(self) -> pd.DataFrame:
        """The method's estimates: `parameter, mean, lower, upper, ess, rhat`."""
        rows = [(name, *estimate) for name, estimate in self.fit.parameters.items()]
        return pd.DataFrame(rows, columns=["parameter", *Estimate._fields])

    @cached_property
    def overlap(self) -> pd.DataFrame | None:
        """Each unit's `arm` and held-out `propensity`, or None if there are no propensities."""
        if self.propensity is None:
            return None
        cohort = self.cohort
        arm = pd.Categorical.from_codes(cohort.data.treatment, pd.Index(cohort.arm_names))
        return pd.DataFrame({"arm": arm, "propensity": self.propensity}, cohort.index)

    def tabulate_profiles(self, covariates: Names = ()) -> pd.DataFrame:
        """Return the subgroups' effects and covariate means, as the figure `profiles` shows them.

        Parameters
        ----------
        covariates : str or sequence of str, optional
            The default is those in `plot`, or else the six most related to the effect.
        """
        data = self.cohort.data
        names = self.cohort.find_covariates(covariates) or self.plotted
        names = names or tables.rank_covariates(data, self.effects)[:_PROFILE_COUNT]
        is_model_based = self.group_basis is GroupBasis.MODEL and self.fit.partition is None
        draws = self.fit.effect_draws if is_model_based else None
        return tables.tabulate_profiles(data, self.groups, names, draws)

    def predict(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return the `effect, lower, upper` of new units, and the `rule` that each meets.

        Parameters
        ----------
        frame : DataFrame
            The covariates, as in the analysed table. Columns are found by name.

        Returns
        -------
        DataFrame
            With the index of `frame`. The limits are NaN if the method has none for new units. Of
            overlapping rules, `rule` is the first. `out_of_range` marks the rows with a value
            beyond those analysed, and `out_of_range_variables` names the variables.

        Raises
        ------
        InputError
            If a column is absent, or has a level that the analysed table lacks.
        NotApplicable
            If the method cannot predict for new units.
        """
        if self.fit.predict is None:
            raise make_prediction_error(self.method)
        if not isinstance(frame, pd.DataFrame):
            raise InputError(f"frame must be a pandas data frame; got {type(frame).__name__}.")
        rows = NewRows(self.cohort.encode_frame(frame), frame.index)
        return tabulate_predictions(rows, self.cohort.data, self.fit, self.rule_objects)
