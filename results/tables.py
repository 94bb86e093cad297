"""The tables of the manual's results, each as a data frame of text, from stored runs."""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
import pandas as pd

import tehbench
from tehbench.metrics.monte_carlo import compute_jackknife_error
from tehbench.report.published import PUBLISHED, find_best_published

STANDARD_METHODS = ["auto", "lasso", "mob", "sides", "virtual-twins", "watch", "policy-tree"]


@cache
def load_run(name: str) -> tehbench.Run:
    return tehbench.load(f"runs/{name}")


def format_estimate(value: float, error: float, digits: int = 3) -> str:
    return f"{value:z.{digits}f} ({error:.{digits}f})".replace("-", "−")


def format_mean(values: pd.Series, digits: int = 3) -> str:
    return format_estimate(values.mean(), values.sem(), digits)


def pivot_scores(name: str, metrics: Sequence[str], digits: int) -> pd.DataFrame:
    """Return a row per method and a column per scenario, with any published value."""
    run = load_run(name)
    table = pd.DataFrame(index=run.methods, columns=run.scenarios, dtype=object)
    for row in run.scores.query("metric in @metrics").itertuples():
        published = PUBLISHED.get((row.scenario, row.method, row.metric))
        suffix = "" if published is None else f" / {published}".replace("-", "−")
        table.loc[row.method, row.scenario] = format_estimate(row.value, row.mcse, digits) + suffix
    return table.rename(index="`{}`".format)


def build_rgb_table() -> pd.DataFrame:
    metrics = ["sensitivity", "specificity"]
    perfect = pivot_scores("grid", [f"{name}:perfect" for name in metrics], 1).iloc[:1]
    rows = [
        pivot_scores("grid", metrics, 1).iloc[:3],
        perfect.map(lambda text: str(text).split()[0]).set_axis(["A perfect grouping"]),
    ]
    return pd.concat(rows).iloc[:, :5]


def build_latent_coverage_table() -> pd.DataFrame:
    replicates = load_run("grid").replicates.groupby(["method", "scenario"])
    rows = {}
    for cell in (("latent-flex", "sim1"), ("latent-flex", "gamma"), ("latent-norm", "gamma")):
        fits = replicates.get_group(cell)
        rows["`{}` on {}".format(*cell)] = {
            "Coverage, all parameters": format_mean(fits["coverage"]),
            "Coverage of `lambda_gap`": format_mean(fits["coverage:lambda_gap"], 2),
            "Bias of `lambda_gap`": format_mean(fits["bias:lambda_gap"], 2),
            "Fits converged": f"{fits['converged'].mean():.0%}",
        }
    return pd.DataFrame(rows).T


def compute_geometric_mean(values: pd.Series) -> float:
    return float(np.exp(np.log(values).mean()))


def format_mean_ratio(numerators: pd.DataFrame, denominators: pd.DataFrame) -> str:
    """Return the geometric mean of the ratios of row means. Columns are replicates."""

    def compute_ratio(omitted: list[int]) -> float:
        top, bottom = (x.drop(columns=omitted).mean(axis=1) for x in (numerators, denominators))
        return compute_geometric_mean(top / bottom)

    error = compute_jackknife_error(np.array([compute_ratio([x]) for x in numerators]))
    return format_estimate(compute_ratio([]), error, 2)


def build_nie_wager_table() -> pd.DataFrame:
    run = load_run("nie-wager")
    ours = run.replicates.pivot_table("test_mse", "scenario", "replicate")
    matches = find_best_published("test_mse", run.manifest["scenarios"])
    best = pd.Series({match.scenarios[0]: match.value for match in matches})[ours.index]
    published = pd.DataFrame(dict.fromkeys(ours.columns, best))
    setups = run.factors["scenario"]["scenario.setup"][ours.index]
    subsets = {f"Setup {x}": setups == x for x in "ABCD"} | {"All 64 settings": setups.notna()}
    rows = {
        label: {
            "`auto`": f"{compute_geometric_mean(ours[mask].mean(axis=1)):.3f}",
            "Best published": f"{compute_geometric_mean(best[mask]):.3f}",
            "Ratio": format_mean_ratio(ours[mask], published[mask]),
            "Settings where `auto` is lower": f"{(ours.mean(axis=1) < best)[mask].sum()}",
        }
        for label, mask in subsets.items()
    }
    return pd.DataFrame(rows).T


def build_acic_table() -> pd.DataFrame:
    fits = load_run("acic").replicates.groupby("method", sort=False)
    columns = {"test_pehe": "Test root PEHE", "effect_coverage": "Coverage of unit effects"}
    table = fits[list(columns)].mean().map("{:.2f}".format)
    return table.rename(index="`{}`".format, columns=columns)


def build_survival_table() -> pd.DataFrame:
    parts = {
        "`test_mse`": pivot_scores("survival", ["test_mse"], 4),
        "Coverage": pivot_scores("survival", ["effect_coverage"], 2),
    }
    table = pd.concat(
        part.rename(index=f"{label} of {{}}".format) for label, part in parts.items()
    ).set_axis([f"Setup {index}" for index in range(1, 5)], axis=1)
    errors = load_run("survival").replicates.pivot_table(
        "test_mse", ["method", "scenario"], "replicate"
    )
    table["Ratio to `grf`"] = {
        f"`test_mse` of `{method}`": format_mean_ratio(errors.loc[method], errors.loc["grf"])
        for method in load_run("survival").methods[:-1]
    }
    return table


def build_benchtm_means() -> pd.DataFrame:
    fits = load_run("benchtm-continuous").replicates
    metrics = {"test_mse": 3, "regret": 3, "top_modifier_correct": 2, "selected_bias": 2}
    # The scenarios of one replicate share a random stream, so only replicates are independent.
    means = fits.groupby(["method", "replicate"])[list(metrics)].mean()
    rows = {
        f"`{method}`": {f"`{x}`": format_mean(means.loc[method][x], n) for x, n in metrics.items()}
        for method in STANDARD_METHODS
    }
    return pd.DataFrame(rows).T


def build_benchtm_comparison(metric: str) -> pd.DataFrame:
    """Return a row per outcome and size. Bold is within two paired standard errors of the best."""
    others = load_run("benchtm-outcomes").replicates
    subsets = {"Continuous, 500": load_run("benchtm-continuous").replicates}
    subsets |= {f"Continuous, {n:,}": others[others["scenario.n"] == n] for n in (200, 2000)}
    titles = {"binary": "Binary", "count": "Count", "survival": "Time to event"}
    subsets |= {f"{t}, 500": others[others["scenario.outcome"] == x] for x, t in titles.items()}
    is_rate, rows = metric == "top_modifier_correct", {}
    for label, fits in subsets.items():
        values = fits.pivot_table(metric, "replicate", "method")[STANDARD_METHODS]
        means = values.mean()
        best = means.idxmax() if is_rate else means.idxmin()
        differences = values.sub(values[best], axis=0)
        text = means.map("{:.0%}".format) if is_rate else (means / means[best]).map("{:.2f}".format)
        rows[label] = text.mask(
            differences.mean().abs() <= 2 * differences.sem(), "**" + text + "**"
        )
    return pd.DataFrame(rows).T.rename(columns="`{}`".format)


def build_inference_table(name: str, factor: str, rejection_title: str) -> pd.DataFrame:
    """Return percentages by `factor`, and over all data sets."""
    fits = load_run(name).replicates
    titles = {
        "heterogeneity_claimed": rejection_title,
        "average_effect_coverage": "Coverage of the average effect, %",
        "group_coverage": "Coverage of the groups' effects, %",
    }
    subsets = {f"`{x}`": rows for x, rows in fits.groupby(factor, sort=False)} | {"All": fits}
    rows = {
        label: {title: format_mean(100 * subset[x], 1) for x, title in titles.items()}
        for label, subset in subsets.items()
    }
    return pd.DataFrame(rows).T


def build_auto_table() -> pd.DataFrame:
    rows = {
        "Sensitivity, or specificity on A": (["sensitivity", "specificity"], 1),
        "Root PEHE": (["pehe"], 3),
        "Coverage of unit effects": (["effect_coverage"], 2),
    }
    return pd.concat(
        pivot_scores("auto", *arguments).rename(index=f"{label}: {{}}".format)
        for label, arguments in rows.items()
    ).replace(r" / .*", "", regex=True)


TABLES: dict[str, Callable[[], pd.DataFrame]] = {
    "rgb": build_rgb_table,
    "loo": lambda: pivot_scores("grid", ["loo_ppd"], 4).iloc[3:, 5:],
    "latent-coverage": build_latent_coverage_table,
    "nie-wager": build_nie_wager_table,
    "acic": build_acic_table,
    "survival": build_survival_table,
    "benchtm": build_benchtm_means,
    "benchtm-error": lambda: build_benchtm_comparison("test_mse"),
    "benchtm-regret": lambda: build_benchtm_comparison("regret"),
    "benchtm-modifier": lambda: build_benchtm_comparison("top_modifier_correct"),
    "validity": lambda: build_inference_table("validity", "scenario.design", "False claims, %"),
    "power": lambda: build_inference_table("power", "scenario", "Power, %"),
    "extended-error": lambda: pivot_scores("extended", ["pehe"], 3),
    "extended-coverage": lambda: pivot_scores("extended", ["effect_coverage"], 2),
    "auto": build_auto_table,
}
