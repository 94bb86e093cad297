"""The figures of Shahn and Madigan, and the numbers of their section 3 as a table."""

import numpy as np
import pandas as pd

from tehbench.api.comparison import compare
from tehbench.figures import trial
from tehbench.figures.model_graph import draw_model_graph
from tehbench.figures.parameters import draw_error_density
from tehbench.papers.outputs import SYNTHETIC_NOTE, Outputs, PaperTable
from tehbench.papers.sources import Sources
from tehbench.report.cell_figures import draw_first_intervals
from tehbench.report.score_table import ScoreTable
from tehbench.scenarios.mixtures import SCENARIOS

# The paper shows a single data set of each scenario.
_REPLICATES = 10
_TABLES = ("ladder", "membership", "delta", "outcomes", "checks")


def iter_outputs(sources: Sources) -> Outputs:
    """Yield Figures 1 to 9, and the table of leave-one-out densities."""
    run = sources.load_study("latent", _REPLICATES)
    yield "shahn-figure1", draw_model_graph()
    yield "shahn-figure2", draw_first_intervals([run.cells["sim1", "latent-flex"]])
    scale = SCENARIOS["gamma"].noise
    errors = scale * np.linspace(-10, 15, 5001)
    density = np.where(errors >= -scale, np.exp(-1 - errors / scale) / scale, 0)
    label = f"Gamma with shape 1 and scale {scale:g}, centred"
    yield "shahn-figure3", draw_error_density(errors, density, label)
    cells = [run.cells["gamma", method] for method in ("latent-norm", "latent-flex")]
    yield "shahn-figure4", draw_first_intervals(cells)
    yield "shahn-section3-loo", PaperTable.from_scores(ScoreTable(run, "loo_ppd"))

    tables = sources.load_synthetic_tables("hiv-trial", _TABLES, _compare_models)
    ladder, membership, delta, outcomes, checks = tables
    best, note = ladder["model"][0], SYNTHETIC_NOTE
    yield "shahn-figure5", trial.draw_ladder(ladder, note)
    yield "shahn-figure6", trial.draw_membership(membership, note)
    yield "shahn-figure7", trial.draw_delta(delta, "change in CD4 count", note)
    yield "shahn-figure8", trial.draw_outcomes(outcomes, best, "Change in CD4 count", note)
    yield "shahn-figure9", trial.draw_checks(checks, best, note)


def _compare_models(data: pd.DataFrame, seed: int) -> list[pd.DataFrame]:
    comparison = compare(
        data,
        treatment="treatment",
        outcome="outcome",
        covariates="all",
        propensity=0.5,
        plot="cd4,log_rna",
        seed=seed,
    )
    return [getattr(comparison, name) for name in _TABLES]
