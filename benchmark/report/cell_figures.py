"""The figures of what cells hold beside their scores: groupings and parameter intervals."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from tehbench.core.files import sanitize_file_stem
from tehbench.figures import concordance, parameters
from tehbench.figures.concordance import Grid, Panel
from tehbench.metrics.diagnostics import CONVERGED
from tehbench.metrics.metric import NOMINAL_COVERAGE
from tehbench.metrics.parameters import COVERAGE
from tehbench.metrics.rgb import SENSITIVITY, Design, RgbAggregator
from tehbench.report.bands import compute_proportion_band
from tehbench.report.score_figures import MAX_METHODS, MAX_SCENARIOS, FigureSpec
from tehbench.report.score_table import describe_absence, get_replicate_values
from tehbench.storage.replicates import ReplicateSummary
from tehbench.storage.summary import RunSummary

_MAX_PARAMETERS = 70
_PARAMETER_DESCRIPTIONS = {
    "cace": "the compliers' average effect",
    "lambda_gap": "the gap between the classes' effects",
    "lambda": "the effect at x = 0",
    "beta_delta": "slopes of the effect",
    "alpha_G": "intercept of the log odds of a class",
    "beta_G": "its slopes",
    "alpha_C": "intercept of the mean under control",
    "beta_C": "its slopes",
}


def iter_subgroup_figures(run: RunSummary) -> Iterator[FigureSpec]:
    """Yield Figures 1 and 2 of Anoke et al., if some scenario has true groups with effects."""
    grid = build_concordance_grid(run)
    if all(panel.table is None for row in grid.values() for panel in row.values()):
        return
    caption = "A good method gives a diagonal band, or an even panel where all effects are equal."
    if len(run.scenarios) > MAX_SCENARIOS or len(run.methods) > MAX_METHODS:
        caption += f" At most {MAX_SCENARIOS} scenarios and {MAX_METHODS} methods are drawn."
    figure = concordance.draw_concordance(grid, perceptual=True)
    yield FigureSpec("Subgroups", "figure1-concordance-perceptual", caption, figure)
    figure = concordance.draw_concordance(grid, annotated=True)
    caption = "The same in the palette that defines the RGB scores, with the percentages."
    yield FigureSpec("Subgroups", "figure1-concordance-annotated", caption, figure)
    yield FigureSpec("", "figure1-concordance", "", concordance.draw_concordance(grid))
    caption = "A good method's boxes are on the dotted lines, or between two for a mixed group."
    yield FigureSpec("Subgroups", "figure2-group-effects", caption, draw_ranked_effects(run))


def _get_aggregator(cell: ReplicateSummary) -> RgbAggregator:
    aggregator = cell.aggregators.get(SENSITIVITY.name)
    return aggregator if isinstance(aggregator, RgbAggregator) else RgbAggregator()


def _find_designs(run: RunSummary) -> dict[str, Design]:
    """Return the true groups of the first scenarios on which some method has an RGB score."""
    designs = {
        cell.scenario: aggregator.design
        for cell in run.cells.values()
        if (aggregator := _get_aggregator(cell)).score_name and aggregator.design
    }
    return dict(list(designs.items())[:MAX_SCENARIOS])


def _build_grid(run: RunSummary, build_panel: Callable[[ReplicateSummary, Design], Panel]) -> Grid:
    def build_marked_panel(cell: ReplicateSummary) -> Panel:
        if (design := _get_aggregator(cell).design) is None:
            return Panel(None, describe_absence(cell))
        table, note = build_panel(cell, design)
        return Panel(table, note or "incomplete" * cell.is_incomplete)

    scenarios = _find_designs(run)
    return {
        method: {s: build_marked_panel(run.cells[s, method]) for s in scenarios}
        for method in run.methods[:MAX_METHODS]
    }


def build_concordance_grid(run: RunSummary) -> Grid:
    """Return each cell's mean table of true against estimated groups, in percent."""

    def build_panel(cell: ReplicateSummary, design: Design) -> Panel:
        aggregator = _get_aggregator(cell)
        if not aggregator.score_name:
            return Panel(None, "no fixed number\nof groups")
        order = np.argsort(design["effects"], kind="stable")
        labels = [f"{design['names'][k]} ({design['effects'][k]:.3g})" for k in order]
        return Panel(pd.DataFrame(100 * aggregator.compute_mean_tables()[0][order], labels))

    return _build_grid(run, build_panel)


def draw_ranked_effects(run: RunSummary) -> Figure:
    """Draw each cell's estimated group effects over replicates."""

    def build_panel(cell: ReplicateSummary, design: Design) -> Panel:
        effects = pd.DataFrame(cell.group_effects, dtype=float)
        return Panel(None, "no defined group") if effects.empty else Panel(effects)

    true_effects = {label: design["effects"] for label, design in _find_designs(run).items()}
    return concordance.draw_ranked_effects(_build_grid(run, build_panel), true_effects)


def iter_parameter_figures(run: RunSummary) -> Iterator[FigureSpec]:
    """Yield the coverage of parameter intervals, and the intervals on each first data set."""
    if len(coverages := build_coverages(run)):
        caption = "Coverage by parameter. Intervals far left of the line miss too often."
        figure = parameters.draw_coverage(coverages, NOMINAL_COVERAGE)
        yield FigureSpec("Coverage", "parameter-coverage", caption, figure)
    rows = [[cell for cell in run.get_cells(s) if cell.first_intervals] for s in run.scenarios]
    for number, cells in enumerate(list(filter(None, rows))[:MAX_SCENARIOS], start=1):
        stem = f"parameter-intervals-{number}-{sanitize_file_stem(cells[0].scenario)}"
        caption = f"Parameter intervals on the first data set of {cells[0].scenario}."
        yield FigureSpec("Coverage", stem, caption, draw_first_intervals(cells[:MAX_METHODS]))


def build_coverages(run: RunSummary) -> pd.DataFrame:
    """Return the frame that `draw_coverage` takes, with the parameters of all replicates."""
    prefix, rows = f"{COVERAGE.name}:", []
    groups = [
        [c for c in run.get_cells(s) if COVERAGE.name in c.value_names] for s in run.scenarios
    ]
    for group in list(filter(None, groups))[:MAX_SCENARIOS]:
        cells = group[:MAX_METHODS]
        panel = cells[0].scenario + " (incomplete)" * any(cell.is_incomplete for cell in cells)
        names = dict.fromkeys(x for cell in cells for x in cell.value_names if x.startswith(prefix))
        for cell in cells:
            for name in list(names)[:_MAX_PARAMETERS]:
                if len(covered := get_replicate_values(cell, name)):
                    interval = compute_proportion_band(covered)
                    parameter = name.removeprefix(prefix)
                    rows.append((panel, cell.method, parameter, covered.mean(), *interval))
    return pd.DataFrame(rows, columns=["panel", "method", "parameter", "value", "lower", "upper"])


def draw_first_intervals(cells: Sequence[ReplicateSummary]) -> Figure:
    """Draw the parameter intervals of the first replicate, for `cells` of one scenario."""
    names = list(dict.fromkeys(x for cell in cells for x in cell.first_intervals))[:_MAX_PARAMETERS]
    rows = []
    for cell in cells:
        is_unconverged = cell.metrics.iloc[0].get(CONVERGED.name) == 0
        panel = cell.method + ("\n(did not converge)" if is_unconverged else "")
        rows += [(panel, x, *cell.first_intervals[x]) for x in names if x in cell.first_intervals]
    columns = ["panel", "parameter", "mean", "lower", "upper", "truth"]
    families = dict.fromkeys(name.partition("[")[0] for name in names)
    note = " ".join(
        f"{name}: {_PARAMETER_DESCRIPTIONS[name]}."
        for name in families
        if name in _PARAMETER_DESCRIPTIONS
    )
    title = f"95% intervals on one data set of {cells[0].scenario}"
    return parameters.draw_intervals(pd.DataFrame(rows, columns=columns), title, note)
