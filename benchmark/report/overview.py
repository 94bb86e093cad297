"""The paragraphs that open a run's report: the ranking, who leads where, and the run's size."""

from collections import defaultdict

from scipy.special import bdtrc

from tehbench.core.fit import SIGNIFICANCE_LEVEL
from tehbench.io.spec import format_list
from tehbench.report.precision import format_precision
from tehbench.report.ranking import compute_lead_threshold, compute_ranking, find_leaders
from tehbench.report.score_table import OTHER_SCALE, TYPE_I_ERROR, ScoreTable
from tehbench.storage.summary import RunSummary

_MAX_LISTED = 8
_MAX_LIST_LENGTH = 60
_MAX_APPROXIMATELY_TWO = 2.1


def format_overview(run: RunSummary, headlines: list[ScoreTable]) -> list[str]:
    """Return the findings on `headlines`, of which the first leads, then a paragraph on `run`."""
    paragraphs, has_leaders = [], False
    for table in headlines:
        if table.best_published and (ratios := table.format_ratios()):
            order = table.compute_ratios()["geometric_mean"].dropna().sort_values().index
            listed = format_list([f"{method} {ratios[method]}" for method in order], _MAX_LISTED)
            count = len(table.best_published)
            scope = f" (geometric mean over {count} settings)" * (count > 1)
            paragraphs.append(f"{table.title}, as a ratio to the best published{scope}: {listed}.")
        if table.part == TYPE_I_ERROR:
            paragraphs.append(_format_type_i_error(table))
        elif table.part == OTHER_SCALE:
            paragraphs.append(_format_other_scale(table))
        elif table.part or (table is headlines[0] and table.scores):
            paragraphs.append(_format_ranking(table))
        if not table.part and (leads := find_leaders(table)):
            has_leaders = True
            paragraphs.append(f"{table.title}: {_format_leads(leads)}.")
    scope = format_size(run)
    if has_leaders:
        scope += f" {format_lead_rule(run)}"
    if headlines and (precision := format_precision(headlines[0])):
        scope += f" {precision}"
    if failed_count := sum(cell.counts["failed"] for cell in run.cells.values()):
        scope += f" {failed_count:,} fits failed, and their cells are marked as incomplete."
    if other_count := run.failed - failed_count:
        scope += f" A metric or a refit failed for {other_count:,} fits."
    if missing_count := sum(cell.missing_count for cell in run.cells.values()):
        scope += f" {missing_count:,} fits have not been run."
    return [*paragraphs, scope]


def format_lead_rule(run: RunSummary) -> str:
    """Return the sentence that says when `find_leaders` names a method."""
    threshold = compute_lead_threshold(run.manifest["replicates"])
    multiple = f"{threshold:.1f}" if threshold > _MAX_APPROXIMATELY_TWO else "two"
    return f"A lead counts when it exceeds {multiple} paired Monte Carlo standard errors."


def format_size(run: RunSummary) -> str:
    """Return the numbers of methods, scenarios and replicates as a sentence."""
    counts = len(run.methods), len(run.scenarios), run.manifest["replicates"]
    sizes = zip(counts, ("method", "scenario", "replicate"), strict=True)
    return " × ".join(f"{count:,} {noun}{'s' * (count != 1)}" for count, noun in sizes) + "."


def find_inflated_errors(table: ScoreTable) -> dict[str, list[str]]:
    """Return by method the null scenarios in which its type I error exceeds the level.

    Each is a one-sided binomial test, with Bonferroni's correction for the method's scenarios.
    """
    counts = table.values.count(axis=1)
    inflated = defaultdict(list)
    for (scenario, method), score in table.scores.items():
        rejection_count = round(score.value * score.replicates)
        p_value = bdtrc(rejection_count - 1, score.replicates, table.metric.nominal or 0)
        if p_value * counts[method] < SIGNIFICANCE_LEVEL:
            inflated[method].append(scenario)
    return dict(inflated)


def _format_type_i_error(table: ScoreTable) -> str:
    inflated = [
        f"{method} on {_format_scenarios(scenarios)}"
        for method, scenarios in find_inflated_errors(table).items()
    ]
    finding = "No method exceeds the level beyond Monte Carlo error."
    if inflated:
        finding = f"Above the level beyond Monte Carlo error: {format_list(inflated, _MAX_LISTED)}."
    return (
        f"Type I error at the level {table.metric.nominal:g}, where the true effect is constant "
        f"({_format_scenarios(table.scenarios)}): {_format_ranges(table)}. {finding}"
    )


def format_constant_scales(run: RunSummary, scenarios: list[str]) -> str:
    """Return the clause that names the measures which are constant in `scenarios`."""
    scales = dict.fromkeys(run.constant_scales[label] for label in scenarios)
    return (
        f"In {_format_scenarios(scenarios)}, the {' or '.join(scales)} is constant, "
        "but the difference between the arms is not"
    )


def _format_other_scale(table: ScoreTable) -> str:
    return (
        f"{format_constant_scales(table.run, table.scenarios)}. A test of differences is right to "
        f"reject there, so these rates count as neither type I error nor power: "
        f"{_format_ranges(table)}."
    )


def _format_ranking(table: ScoreTable) -> str:
    """Return the mean ranks, or the values where a ranking would say less than they do."""
    ranking = compute_ranking(table)
    if table.part:
        return f"Power, on {_format_scenarios(table.scenarios)}: {_format_ranges(table)}."
    if ranking.empty or (count := ranking["scenario_count"].iloc[0]) == 1:
        return f"{table.caption}, on {_format_scenarios(table.scenarios)}: {_format_ranges(table)}."
    ranks = [f"{method} {rank:.1f}" for method, rank in ranking["mean_rank"].items()]
    return (
        f"{table.caption}, by mean rank over {count} scenarios: {format_list(ranks, _MAX_LISTED)}."
    )


def _format_ranges(table: ScoreTable) -> str:
    values = table.values.dropna(how="all")
    texts = []
    for method in dict.fromkeys([*compute_ranking(table).index, *values.index]):
        limits = map(table.format_number, values.loc[method].agg(["min", "max"]))
        texts.append(f"{method} {' to '.join(dict.fromkeys(limits))}")
    return format_list(texts, _MAX_LISTED)


def _format_scenarios(scenarios: list[str]) -> str:
    listed = ", ".join(scenarios)
    is_long = len(scenarios) > _MAX_LISTED or len(listed) > _MAX_LIST_LENGTH
    return f"{len(scenarios)} scenarios" if is_long and len(scenarios) > 1 else listed


def _format_leads(leaders: dict[str, str | None]) -> str:
    scenarios_by_leader = defaultdict(list)
    for scenario, leader in leaders.items():
        scenarios_by_leader[leader].append(scenario)
    clauses = []
    for leader, scenarios in sorted(
        scenarios_by_leader.items(), key=lambda item: (item[0] is None, -len(item[1]))
    ):
        listed = _format_scenarios(scenarios)
        clauses.append(f"{'no clear leader' if leader is None else f'{leader} leads'} on {listed}")
    return "; ".join(clauses)
