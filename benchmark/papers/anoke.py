"""The tables and figures of Anoke, Normand and Zigler (2019)."""

import pandas as pd

from tehbench.analysis.tables import tabulate_profiles, tabulate_subgroups
from tehbench.core.seeding import make_rng
from tehbench.core.validation import fit_method
from tehbench.figures import subgroups
from tehbench.figures.concordance import draw_concordance
from tehbench.inference.groups import build_model_groups
from tehbench.io.cohort import load_cohort
from tehbench.io.spec import TableSpec
from tehbench.papers.outputs import SYNTHETIC_NOTE, Outputs, PaperTable
from tehbench.papers.sources import Sources
from tehbench.plugins import configure_method
from tehbench.report.cell_figures import build_concordance_grid, draw_ranked_effects
from tehbench.report.published import PUBLISHED_REPLICATES
from tehbench.report.score_table import ScoreTable

_METHODS = ("bart", "gbm", "fs")
_STENT_GROUP_COUNT = 500
_PROFILED_COVARIATES = ["age", "medicaid", "diabetes", "hypertension"]

TABLE_1 = PaperTable(
    pd.DataFrame(
        [
            ("bart", "Y given X and T", "Sum of trees", "Quantiles of the unit effect"),
            ("gbm", "T given X", "Boosted logistic trees", "Quantiles of the propensity"),
            ("fs", "Y and T given X", "Bagged, pruned trees", "PAM on shared leaves"),
        ],
        columns=["Method", "Models", "With", "Groups"],
    ),
    "The methods compared",
)
TABLE_2 = PaperTable(
    pd.DataFrame(
        [
            ("A", "yes", "pX", "b + mX", "5"),
            ("B", "no", "0.4 X5", "b + mE", "5 + E1 + 4 E2 − 4 E3"),
            ("C", "yes", "pX", "b + mX + mE", "as B"),
            ("D", "by modifiers too", "pX + pE", "b + mX + mE", "as B"),
            ("Dstar", "nonlinear", "pX + pE", "(b + mX + mE) squared", "as B"),
        ],
        columns=["Scenario", "Confounding", "Logit of treatment", "Mean under control", "Effect"],
    ),
    "The simulated scenarios",
    [
        "pX = 0.1 X1 − 0.1 X2 + 1.1 X3 − 1.1 X4 + 0.4 X5; pE = −0.1 E1 + 1.1 E2 − 4 E3;",
        "b = X6 − 3.85; mX = 0.5 X1 − 2 X2 − 0.5 X3 + 2 X4; mE = −2 E3 − E1.",
        "X5 and E1 to E3 are fair coins; the other covariates and the error are standard normal.",
    ],
)


def iter_outputs(sources: Sources) -> Outputs:
    """Yield Tables 1 to 4 and Figures 1 to 4."""
    run = sources.load_study("subgroups", PUBLISHED_REPLICATES)
    yield "anoke-table1", TABLE_1.wrap_cells(22)
    yield "anoke-table2", TABLE_2.wrap_cells(13)
    yield "anoke-table3", PaperTable.from_scores(ScoreTable(run, "sensitivity"))
    grid = build_concordance_grid(run)
    yield "anoke-figure1", draw_concordance(grid)
    yield "anoke-figure1-annotated", draw_concordance(grid, annotated=True)
    yield "anoke-figure1-perceptual", draw_concordance(grid, perceptual=True)
    yield "anoke-figure2", draw_ranked_effects(run)

    names = ["arms", "profiles", *_METHODS]
    arms, profiles, *groups = sources.load_synthetic_tables("stents", names, _analyze_stents)
    yield "anoke-table4", _build_baseline_table(arms)
    outcome = arms[arms["variable"] == "outcome"].iloc[0]
    by_method = dict(zip(_METHODS, groups, strict=True))
    marginal, label = outcome["treated"] - outcome["control"], "revascularisation"
    yield (
        "anoke-figure3",
        subgroups.draw_group_effects(by_method, marginal, label, note=SYNTHETIC_NOTE),
    )
    yield "anoke-figure4", subgroups.draw_covariate_profiles(profiles, label, note=SYNTHETIC_NOTE)


def _analyze_stents(data: pd.DataFrame, seed: int) -> list[pd.DataFrame]:
    by_arm = data.groupby("treatment")
    arms = pd.concat([by_arm.size().rename("n"), by_arm.mean()], axis=1).T
    arms = arms.set_axis(["control", "treated"], axis=1).reset_index(names="variable")
    # The paper's groups and intervals are the methods' own, which `analyze` does not report.
    cohort = load_cohort(data, TableSpec("treatment", "outcome", "all", cluster="none"))
    tables: list[pd.DataFrame] = []
    for name in _METHODS:
        method = configure_method(name, groups=_STENT_GROUP_COUNT).value
        fit = fit_method(method, cohort.data, make_rng(seed, "analyze", 0, "fit"))
        groups = build_model_groups(fit, cohort.data, _STENT_GROUP_COUNT)
        if not tables:
            tables.append(
                tabulate_profiles(cohort.data, groups, _PROFILED_COVARIATES, fit.effect_draws)
            )
        tables.append(tabulate_subgroups(cohort.data, groups))
    return [arms, *tables]


def _build_baseline_table(arms: pd.DataFrame) -> PaperTable:
    means = arms.set_index("variable")[["treated", "control"]]
    sizes, means = means.loc["n"], means.drop("n").rename({"outcome": "revascularisation"})
    rounded = means.where(means > 1, 100 * means).round(1)
    rounded.columns = [f"{arm} (n = {size:.0f})" for arm, size in sizes.items()]
    caption = "Synthetic stand-in for the stent cohort, by arm: percentages, and mean age in years"
    return PaperTable(rounded.reset_index(names="Synthetic cohort"), caption)
