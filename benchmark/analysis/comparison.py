"""Shahn and Madigan's ladder of latent-class models on one trial."""

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from tehbench.analysis import ladder
from tehbench.core.data import Data
from tehbench.core.errors import NotApplicable
from tehbench.core.fit import Estimate, Fit
from tehbench.core.seeding import make_rng
from tehbench.inference.classification import (
    HeterogeneityClassification,
    ModelScore,
    classify_heterogeneity,
    compute_advantage,
    find_best_model,
)
from tehbench.inference.constancy import compute_interaction_p_value, compute_shift_p_value
from tehbench.inference.ordering import CanonicalOrder
from tehbench.inference.overall import estimate_unadjusted_difference
from tehbench.io.cohort import Cohort
from tehbench.io.spec import Names, split_list
from tehbench.methods.honest.assessment import assess_data
from tehbench.methods.latent import LatentClass, Posterior
from tehbench.methods.numerics.threads import map_in_threads

MAX_UNITS = 100_000

_SMALL_VARIABLE_COUNT = 3
_CHECK_LEVEL = 0.01


@dataclass(frozen=True, eq=False, repr=False)
class ComparisonResult:
    """Result of `compare_cohort`.

    Attributes
    ----------
    cohort : Cohort
        The units, and what was done to the table.
    verdict : HeterogeneityClassification
        Its `shape` is "absent", "continuous", "discrete" or "unclear".
    tests : mapping of str to float
        The p-values of a constant effect, from those of "shift", "interaction" and "honest"
        that apply.
    ladder : DataFrame
        Each model's options, scores and diagnostics, best first.
    posteriors, fits : mapping
        Each model's posterior and `Fit`, by name. Rows and columns are in canonical order.
    small_covariates : sequence of str
        The columns that the small models use.
    membership, delta, outcomes, checks : DataFrame
        The numbers behind the figures of these names.
    """

    cohort: Cohort
    verdict: HeterogeneityClassification
    tests: Mapping[str, float]
    ladder: pd.DataFrame
    posteriors: Mapping[str, Posterior]
    fits: Mapping[str, Fit]
    small_covariates: Sequence[str]
    membership: pd.DataFrame
    delta: pd.DataFrame
    outcomes: pd.DataFrame
    checks: pd.DataFrame

    @property
    def models(self) -> pd.DataFrame:
        """`model, classes, loo_ppd, loo_log_ppd, p_holm`, best first."""
        return self.ladder[["model", "classes", "loo_ppd", "loo_log_ppd", "p_holm"]]

    @property
    def converged_models(self) -> list[str]:
        """The models that converged, best first."""
        return self.ladder["model"][self.ladder["converged"]].tolist()

    @property
    def unadjusted(self) -> Estimate:
        """The difference of the arms' means."""
        return estimate_unadjusted_difference(self.cohort.data)

    @property
    def failed_checks(self) -> list[str]:
        """The statistics of the outcome that the best model does not reproduce."""
        observed, replicated = self.checks.iloc[0], self.checks.iloc[1:]
        below, above = (replicated <= observed).mean(), (replicated >= observed).mean()
        return self.checks.columns[(below < _CHECK_LEVEL) | (above < _CHECK_LEVEL)].tolist()


def compare_cohort(cohort: Cohort, small: Names, plot: Names, seed: int) -> ComparisonResult:
    """Fit the ladder to `cohort`, and classify its heterogeneity."""
    order = CanonicalOrder.from_data(cohort.data)
    data = order.data
    plotted = [cohort.find_covariates([name])[0] for name in split_list(plot)]
    if data.cluster is not None:
        raise NotApplicable(
            "compare requires independent rows. Use analyze with `cluster`, or one row per cluster."
        )
    if data.binary_outcome:
        raise NotApplicable("compare requires a continuous outcome. Use analyze for a binary one.")
    if data.n > MAX_UNITS:
        raise NotApplicable(f"compare takes up to {MAX_UNITS:,} units; got {data.n:,}.")
    first_variables = [variable.name for variable in cohort.data.variables[:_SMALL_VARIABLE_COUNT]]
    small_covariates = cohort.find_covariates(small or first_variables)
    models = ladder.build_ladder(sorted(small_covariates, key=data.names.index))
    rng = make_rng(seed, "compare", 0)
    posteriors, fits, honest_test = _fit_models_and_test(models, data, seed, rng)
    tests = ({} if cohort.imbalanced else _run_randomization_tests(data)) | honest_test
    scores = {
        name: ModelScore(
            name,
            model.classes,
            model.modification,
            np.asarray(fits[name].loo_log_density),
            posteriors[name].gap_probability if model.classes == 2 else 0.0,
        )
        for name, model in models.items()
    }
    table = ladder.tabulate_ladder(models, fits, data)

    best = posteriors[table["model"].iloc[0]]
    mixture = _select_class_model(list(scores.values()), posteriors)
    covariates = plotted or ladder.find_influential_covariates(posteriors[mixture], data)
    outcomes = {"observed": data.outcome, "replicated": best.replicate(1, rng)[0]}
    membership, delta = (
        ladder.tabulate_contrast(posteriors[mixture], data, name, rng).assign(model=mixture)
        for name in (covariates[0], covariates[-1])
    )
    return ComparisonResult(
        cohort=cohort,
        verdict=classify_heterogeneity(
            tests.values(), [*scores.values()], scores[ladder.NULL_MODEL]
        ),
        tests=tests,
        ladder=table,
        posteriors=posteriors,
        fits=fits,
        small_covariates=small_covariates,
        membership=membership,
        delta=delta,
        outcomes=pd.DataFrame(
            {k: order.restore_rows(v) for k, v in outcomes.items()}, cohort.index
        ),
        checks=ladder.tabulate_checks(best, data, rng),
    )


def _fit_models_and_test(
    models: Mapping[str, LatentClass], data: Data, seed: int, rng: np.random.Generator
) -> tuple[dict[str, Posterior], dict[str, Fit], dict[str, float]]:
    """Fit `models` and run the honest test in one pool, so that their serial steps overlap."""

    def fit_model(name: str) -> tuple[Posterior, Fit]:
        posterior = models[name].posterior(data, make_rng(seed, "compare", 0, name))
        return posterior, posterior.to_fit()

    slowest_first = list(models)[::-1]
    tasks: list[Callable[[], Any]] = [partial(_run_honest_test, data, rng)]
    tasks += [partial(fit_model, name) for name in slowest_first]
    honest_test, *results = map_in_threads(operator.call, tasks)
    posteriors, fits = (
        dict(zip(slowest_first, column, strict=True)) for column in zip(*results, strict=True)
    )
    return posteriors, fits, honest_test


def _run_honest_test(data: Data, rng: np.random.Generator) -> dict[str, float]:
    try:
        return {"honest": assess_data(data, rng).heterogeneity_p}
    except NotApplicable:
        return {}


def _run_randomization_tests(data: Data) -> dict[str, float]:
    """Return p-values by name, or none if the probability of treatment differs between units."""
    if data.propensity is not None and np.ptp(data.propensity):
        return {}
    return {"shift": compute_shift_p_value(data), "interaction": compute_interaction_p_value(data)}


def _select_class_model(scores: list[ModelScore], posteriors: Mapping[str, Posterior]) -> str:
    """Return the best model with two classes, unless a third is identified and predicts better."""
    two, three = (find_best_model(scores, class_count) for class_count in (2, 3))
    is_better = compute_advantage(three, two).is_significant
    return three.name if is_better and posteriors[three.name].classes_identified else two.name
