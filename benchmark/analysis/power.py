"""How often each method finds a subgroup that is planted in data like the user's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tehbench.analysis.classifier import TopFractionClassifier
from tehbench.core.errors import InputError
from tehbench.core.sample import Sample
from tehbench.io.cohort import Cohort
from tehbench.metrics.monte_carlo import compute_mean_and_mcse
from tehbench.plugins import ConfiguredComponent
from tehbench.runner.execution import execute_plan
from tehbench.scenarios.planted import Planted
from tehbench.storage.summary import RunSummary
from tehbench.studies.plan import make_plan

MIN_LOCATED_ARI = 0.5

_STUDY = "grid"
_SCENARIO_KEYWORDS = ("n", "share", "modifier")


@dataclass(frozen=True, eq=False, repr=False)
class PowerResult:
    """Result of `estimate_power`.

    Attributes
    ----------
    cohort : Cohort
        The units, and what was done to the table.
    scenario : Planted
        The fitted scenario. `run` accepts it, with any `size`.
    curve : DataFrame
        `method, size, found, mcse, detected, located, replicates`.
    problems : DataFrame
        The fits that failed, did not apply or gave a warning, as in `Run.problems`.
    """

    cohort: Cohort
    scenario: Planted
    curve: pd.DataFrame
    problems: pd.DataFrame

    @property
    def failed(self) -> bool:
        """Whether any fit failed."""
        return bool((self.problems["kind"] == "failed").any())

    @property
    def overview(self) -> pd.DataFrame:
        """How often each method found the subgroup, with a column per size."""
        table = self.curve.pivot_table("found", "method", "size", sort=False)
        return table.rename(columns="size {:g}".format).rename_axis(columns=None).reset_index()

    @property
    def ranking(self) -> pd.DataFrame:
        """By method, best first: the mean of `found` over the non-zero sizes, and `is_tied`.

        A method is tied if the best one leads it by at most two Monte Carlo standard errors.
        """
        by_method = self.curve[self.curve["size"] != 0].groupby("method", sort=False)
        found = by_method["found"].mean().sort_values(ascending=False, kind="stable")
        mcse = by_method["mcse"].agg(lambda x: np.linalg.norm(x) / len(x))[found.index]
        is_behind = found.max() - found > 2 * np.hypot(mcse, mcse.iloc[0] if len(mcse) else 0)
        return pd.DataFrame({"found": found, "is_tied": ~is_behind})


class _PlaceholderScenario:
    """A scenario without options, so that a plan can be made before the real one is fitted."""

    def sample(self, rng: np.random.Generator) -> Sample:
        raise NotImplementedError


def configure_methods(
    methods: Any, options: Mapping[str, Any], replicates: int
) -> list[ConfiguredComponent]:
    """Resolve `methods` and apply `options`, as `run` does. An unused option is an error."""
    try:
        plan = make_plan(
            _STUDY,
            options,
            scenarios=_PlaceholderScenario(),
            methods=methods,
            replicates=replicates,
        )
    except InputError as error:
        for key in _SCENARIO_KEYWORDS:
            if key in options:
                raise InputError(
                    f"`options` go to the methods. Use `{key}={options[key]}` to set {key}."
                ) from error
        raise
    return [variant.component for variant in plan.methods]


def resolve_modifier(cohort: Cohort, modifier: str) -> str:
    """Return the name in `cohort.data.names` of the column that `modifier` refers to."""
    name, *others = cohort.find_covariates([modifier])
    index = cohort.data.names.index(name)
    variable = next(item for item in cohort.data.variables if index in item.all_columns)
    # The two tails of one indicator are both levels of a category with two.
    if others and len(variable.levels) > 2:
        raise InputError(f"`modifier` '{modifier}' is a category. Name a level, such as '{name}'.")
    return name


def estimate_power(
    cohort: Cohort,
    scenario: Planted,
    sizes: Sequence[float],
    methods: Sequence[ConfiguredComponent],
    *,
    replicates: int,
    seed: int,
    jobs: int | None,
    run_directory: Path,
) -> PowerResult:
    """Run `methods` on `scenario` at size 0 and at `sizes`, resuming from `run_directory`."""
    all_sizes = [0.0, *sizes]
    classifiers = {
        method.label: TopFractionClassifier(
            method.value, method.groups, scenario.share, sizes[0] > 0
        )
        for method in methods
    }
    scenarios = [{"name": scenario, "label": "planted", "sweep": {"size": all_sizes}}]
    plan = make_plan(
        _STUDY, {}, scenarios=scenarios, methods=classifiers, replicates=replicates, seed=seed
    )
    with execute_plan(plan, run_directory, jobs=jobs, store_fits=False):
        run = RunSummary(run_directory)
    return PowerResult(cohort, scenario, _tabulate_curve(run, all_sizes), run.problems)


def _tabulate_curve(run: RunSummary, sizes: list[float]) -> pd.DataFrame:
    rows = []
    for method in run.methods:
        for size, scenario in zip(sizes, run.scenarios, strict=True):
            metrics = run.cells[scenario, method].metrics
            if metrics.empty:
                continue
            located = (metrics["ari"] >= MIN_LOCATED_ARI).to_numpy(dtype=float)
            detected = metrics["heterogeneity_claimed"].to_numpy(dtype=float)
            found, mcse = compute_mean_and_mcse(located * detected)
            rows.append((method, size, found, mcse, detected.mean(), located.mean(), len(metrics)))
    columns = ["method", "size", "found", "mcse", "detected", "located", "replicates"]
    return pd.DataFrame(rows, columns=columns)
