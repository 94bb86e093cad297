"""One trial under the latent-class models: Figures 5 to 9 of Shahn and Madigan."""

import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from tehbench.figures.style import (
    BLACK,
    BLUE,
    COLORS,
    GRAY,
    RED,
    add_footnote,
    apply_style,
    create_figure,
    format_title,
    wrap_label,
)

_OPTION_TITLES = {
    "flexible_errors": "Flexible errors",
    "continuous": "Continuous modification",
    "classes": "Classes",
    "covariates": "Covariates",
}


@apply_style
def draw_ladder(ladder: pd.DataFrame, note: str = "") -> Figure:
    """Draw Figure 5, from the columns `model`, `loo_ppd`, `converged` and the models' options."""
    table = ladder.sort_values("model", ignore_index=True)
    figure = create_figure(format_title("Predictive density of each model", note), 4)
    options, axes = figure.subplots(2, 1, sharex=True, height_ratios=(1, 2.6))
    for row, column in enumerate(_OPTION_TITLES):
        for index, value in enumerate(table[column]):
            text = ("yes" if value else "–") if isinstance(value, bool) else str(value)
            options.text(index, row, text, ha="center", va="center")
    options.set_yticks(range(len(_OPTION_TITLES)), _OPTION_TITLES.values())
    options.set_ylim(len(_OPTION_TITLES) - 0.5, -0.5)
    options.tick_params(length=0, labeltop=True)
    options.spines[["left", "bottom"]].set_visible(False)

    density = table["loo_ppd"]
    axes.axhline(density.max(), color=GRAY, linewidth=0.6, linestyle=":")
    for converged, rows in density.groupby(table["converged"]):
        label = "Converged" if converged else "Did not converge"
        axes.plot(rows, "o", color=BLUE, mfc=BLUE if converged else "white", label=label)
    axes.plot(density.idxmax(), density.max(), "o", color=RED, mfc="none", ms=11, label="Best")
    axes.set_xticks(table.index, table["model"])
    axes.set(xlim=(-0.5, len(table) - 0.5), xlabel="Model", ylabel="Mean leave-one-out density")
    axes.margins(y=0.1)
    axes.grid(axis="x", color="#eeeeee")
    figure.legend(loc="outside lower center", ncols=3)
    return figure


@apply_style
def draw_membership(contrast: pd.DataFrame, note: str = "") -> Figure:
    """Draw Figure 6, from the columns `model`, `covariate`, `level`, `value` and `probability`."""
    title = format_title(f"Who is in the highest class of {contrast['model'].iloc[0]}", note)
    label = "Probability of the class with the highest effect"
    return _draw_contrast(contrast, "probability", (0, 1), title, label)


@apply_style
def draw_delta(contrast: pd.DataFrame, outcome: str, note: str = "") -> Figure:
    """Draw Figure 7, from the columns `model`, `covariate`, `level`, `value` and `effect`."""
    title = format_title(f"A new unit's effect under {contrast['model'].iloc[0]}", note)
    lower, upper = contrast["effect"].quantile([0.002, 0.998])
    return _draw_contrast(
        contrast, "effect", (lower, upper), title, wrap_label(f"Effect on {outcome}", 80)
    )


def _draw_histogram(
    axes: Axes, values: pd.Series, limits: tuple[float, float], color: str, label: str = ""
) -> None:
    sns.histplot(
        x=values.to_numpy(),
        bins=40,
        binrange=limits,
        element="step",  # One artist, and not one for each bin.
        color=color,
        alpha=1,
        linewidth=0,
        label=label,
        ax=axes,
    )
    axes.set_ylabel("")


def _draw_contrast(
    contrast: pd.DataFrame, column: str, limits: tuple[float, float], title: str, label: str
) -> Figure:
    figure = create_figure(title, 2.5)
    panels = figure.subplots(1, 3, sharex=True)
    levels = contrast.groupby("level", sort=False)
    for axes, color, (level, rows) in zip(panels, COLORS, levels, strict=False):
        _draw_histogram(axes, rows[column], limits, color)
        name, value = rows["covariate"].iloc[0], rows["value"].iloc[0]
        axes.set_title(f"{wrap_label(name, 30)}\nat its {level}, {value:.6g}")
        axes.xaxis.set_major_locator(MaxNLocator(5))
    panels[0].set_ylabel("Posterior draws")
    add_footnote(figure, f"{label}, with the other covariates at their medians")
    return figure


@apply_style
def draw_outcomes(outcomes: pd.DataFrame, model: str, outcome: str, note: str = "") -> Figure:
    """Draw Figure 8, from the columns `replicated` and `observed`."""
    figure = create_figure(format_title("Replicated and observed outcomes", note), 2.5)
    panels = figure.subplots(1, 2, sharex=True, sharey=True)
    limits = outcomes.to_numpy().min(), outcomes.to_numpy().max()
    series = (
        ("replicated", f"One data set drawn from {model}", BLUE),
        ("observed", "Observed", BLACK),
    )
    for axes, (column, title, color) in zip(panels, series, strict=True):
        _draw_histogram(axes, outcomes[column], limits, color)
        axes.set(title=title, xlabel=wrap_label(outcome, 50))
    panels[0].set_ylabel("Units")
    return figure


@apply_style
def draw_checks(checks: pd.DataFrame, model: str, note: str = "") -> Figure:
    """Draw Figure 9. Each column is a statistic, observed in the first row and replicated below."""
    figure = create_figure(format_title(f"Posterior predictive checks of {model}", note), 4)
    for axes, (name, values) in zip(figure.subplots(2, 2).flat, checks.items(), strict=True):
        observed, replicated = values.iloc[0], values.iloc[1:]
        # A mixture's rare wide component would otherwise squeeze the bulk into one bar.
        low, high = replicated.quantile([0.005, 0.995])
        limits = (min(low, observed), max(high, observed))
        _draw_histogram(axes, replicated, limits, BLUE, f"{len(replicated):,} replicated data sets")
        axes.axvline(observed, color=RED, label="Observed")
        axes.set(xlabel=f"{name} of the outcome", ylabel="Data sets")
        axes.xaxis.set_major_locator(MaxNLocator(6))
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=2)
    return figure
