"""The report of `power`."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from tehbench.analysis.power import MIN_LOCATED_ARI, PowerResult
from tehbench.report.bands import compute_wilson_interval
from tehbench.report.cohort import describe_estimand, get_source_name
from tehbench.report.document import CaptionedFigure, Document, Sections
from tehbench.report.formatting import format_number
from tehbench.report.page import Table

_TARGET_POWER = 0.8
_OVERVIEW_CAPTION = "Proportion of data sets in which the subgroup is found, by additional effect"
_PANEL_TITLES = {
    "detected": "Heterogeneity detected",
    "located": "Subgroup located",
    "found": "Both: subgroup found",
}


def build_power_document(result: PowerResult) -> Document:
    """Return the report of `result`."""
    problems = result.problems.groupby(["method", "kind", "cause"], sort=False, as_index=False)
    return Document(
        title=f"Power to find a subgroup in {get_source_name(result.cohort)}",
        cohort=result.cohort,
        finding=[" ".join(_describe_methods(result)), _describe_simulation(result)],
        result_warnings=[
            f"{method}, {kind} in {fit_count:,} of its fits: {cause}"
            for method, kind, cause, fit_count in problems[["fits"]].sum().itertuples(index=False)
        ],
        tables={"power": result.curve},
        summary_tables=[Table(result.overview, _OVERVIEW_CAPTION)],
        build_sections=partial(_build_sections, result),
    )


def _describe_methods(result: PowerResult) -> Iterator[str]:
    planted = result.curve[result.curve["size"] != 0]
    if planted.empty:
        yield "No method gave a result."
        return
    ranking = result.ranking
    if not ranking["found"].any():
        yield "No method found the subgroup at any of these sizes."
        return
    if len(ranking) > 1:
        best, *rivals = ranking.index[ranking["is_tied"]]
        qualifier = f", though its lead over {', '.join(rivals)} may be chance" * bool(rivals)
        yield f"In data like yours, {best} finds a subgroup of {result.scenario.share:.0%}"
        yield f"of the units most often{qualifier}."
    for method in ranking.index:
        rows = planted[planted["method"] == method]
        sufficient = rows[rows["found"] >= _TARGET_POWER]
        row = rows.iloc[-1] if sufficient.empty else sufficient.iloc[0]
        yield (
            f"{method} finds the subgroup in {'only ' * sufficient.empty}{row['found']:.0%} of "
            f"{row['replicates']} data sets when its effect differs by {row['size']:g}."
        )


def _describe_simulation(result: PowerResult) -> str:
    scenario = result.scenario
    return (
        f"Each data set has {scenario.n or scenario.data.n:,} units with your covariates, and "
        "the treatment model, baseline and noise fitted to them. The effect on "
        f"{describe_estimand(result.cohort)} is {format_number(scenario.effect)} outside the "
        f"subgroup, which is one end of {scenario.modifier or 'a random covariate'}. "
        "A method finds it if the honest test, or its own test if it has one, detects "
        "heterogeneity, and the units that it ranks at that end locate "
        f"the subgroup (adjusted Rand index of {MIN_LOCATED_ARI} or more)."
    )


def _tabulate_bands(curve: pd.DataFrame) -> pd.DataFrame:
    rows = []
    for column, title in _PANEL_TITLES.items():
        for method, size, proportion, count in curve[
            ["method", "size", column, "replicates"]
        ].to_numpy():
            limits = compute_wilson_interval(round(proportion * count), count)
            rows.append((title, method, size, proportion, *limits))
    return pd.DataFrame(rows, columns=["title", "method", "size", "proportion", "lower", "upper"])


def _build_sections(result: PowerResult) -> Sections:
    from tehbench.figures.subgroups import draw_power

    if result.curve.empty:
        return {}
    figure = draw_power(_tabulate_bands(result.curve), describe_estimand(result.cohort))
    note = "mcse is the Monte Carlo error of found. At size 0, detected counts false claims."
    return {
        "Power": [Table(result.curve, "Proportions of the data sets", [note])],
        "Figures": [CaptionedFigure("power", figure, "Bands are 95% Wilson intervals.")],
    }
