"""One data set's subgroups: Figures 3 and 4 of Anoke, Normand and Zigler, overlap and power."""

import math
from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from tehbench.core.fit import Estimate
from tehbench.figures.style import (
    ARM_STYLES,
    BLACK,
    BLUE,
    GRAY,
    RED,
    add_legend,
    apply_style,
    create_figure,
    create_panels,
    format_title,
    get_series_style,
    wrap_label,
)

SORTED_TITLE = "Subgroup effects in ascending order"

_MAX_SPARSE_GROUP_COUNT = 40


@apply_style
def draw_group_effects(
    subgroups: Mapping[str, pd.DataFrame],
    unadjusted: float,
    outcome: str,
    note: str = "",
    average_effect: Estimate | None = None,
    title: str = SORTED_TITLE,
) -> Figure:
    """Draw Figure 3, from a table per method with `group`, `effect`, `lower` and `upper`."""
    is_dense = max(map(len, subgroups.values())) > _MAX_SPARSE_GROUP_COUNT
    figure = create_figure(format_title(title, note), 4.6 if is_dense else 3.4)
    panels = create_panels(figure, len(subgroups), len(subgroups))
    for axes, (method, table) in zip(panels, subgroups.items(), strict=True):
        _draw_intervals(axes, table, is_dense)
        if average_effect is not None:
            _draw_average_effect(axes, average_effect)
        linestyle = "-" if average_effect is None else "--"
        axes.axvline(unadjusted, color=RED, lw=1, ls=linestyle, label="Unadjusted difference")
        undefined_count = int(table["effect"].isna().sum())
        counts = f"{len(table)} group{'s' * (len(table) > 1)}"
        counts += f", {undefined_count} undefined" * (undefined_count > 0)
        axes.set_title(f"{wrap_label(method)}\n{counts}")
        axes.set_xlabel(wrap_label(f"Effect on {outcome}", 100 // len(panels)))
        axes.xaxis.set_major_locator(MaxNLocator(8 if len(panels) == 1 else 4))
    panels[0].set_ylabel("Subgroup")
    legend_title = "Each panel has its own scale" if len(panels) > 1 else None
    entries = panels[0].get_legend_handles_labels()
    figure.legend(*entries, title=legend_title, loc="outside lower center", ncols=4)
    return figure


def _draw_intervals(axes: Axes, table: pd.DataFrame, is_dense: bool) -> None:
    defined = table.dropna(subset="effect")
    linewidth, size = (0.5, 1) if is_dense else (1.2, 4)
    limits = defined["lower"], defined["upper"]
    axes.hlines(defined["group"], *limits, GRAY, linewidth=linewidth, label="95% interval")
    axes.plot(defined["effect"], defined["group"], "o", color=BLACK, ms=size, label="Estimate")
    margin = 0.5 + 0.01 * len(table)
    axes.set_ylim(len(table) + margin, 1 - margin)
    axes.yaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1, nbins=11))


def _draw_average_effect(axes: Axes, estimate: Estimate) -> None:
    axes.axvline(estimate.mean, color=BLUE, linewidth=1, label="Average effect, with its interval")
    axes.axvspan(estimate.lower, estimate.upper, color=BLUE, alpha=0.12, linewidth=0, zorder=0)


@apply_style
def draw_covariate_profiles(profiles: pd.DataFrame, outcome: str, note: str = "") -> Figure:
    """Draw Figure 4, from `draw` (0 for the estimate), `effect`, then covariate means."""
    covariates = profiles.columns[2:]
    column_count = min(len(covariates), 2 if len(covariates) <= 4 else 3)
    title = format_title("Who is in the subgroups, by their effect", note)
    figure = create_figure(title, 1 + 1.9 * math.ceil(len(covariates) / column_count))
    estimate, draws = profiles[profiles["draw"] == 0], profiles[profiles["draw"] > 0]
    size = 1.5 if len(estimate) > 100 else 4
    panels = create_panels(figure, len(covariates), column_count)
    for axes, name in zip(panels, covariates, strict=True):
        if len(draws):
            label = f"Subgroups of {draws['draw'].nunique()} posterior draws, each regrouped"
            (cloud,) = axes.plot(draws["effect"], draws[name], "o", ms=0.7 * size, label=label)
            cloud.set(color=GRAY, alpha=0.35, markeredgewidth=0, rasterized=True)
        label = "Estimated subgroups"
        axes.plot(estimate["effect"], estimate[name], "o", color=RED, ms=size, label=label)
        axes.set_ylabel(wrap_label(f"Mean of {name}", 28))
        axes.set_xlabel(wrap_label(f"Effect on {outcome}", 100 // column_count))
        axes.xaxis.set_major_locator(MaxNLocator(5))
    entries = panels[0].get_legend_handles_labels()
    legend = figure.legend(*entries, loc="outside lower center", ncols=2, markerscale=4 / size)
    for handle in filter(None, legend.legend_handles):
        handle.set_alpha(1)
    return figure


@apply_style
def draw_overlap(units: pd.DataFrame, extreme: float) -> Figure:
    """Draw a histogram of `propensity` for each `arm`, a category with the controls first."""
    figure = create_figure("Overlap of the arms", 2.8)
    axes, colors = figure.subplots(), [ARM_STYLES[arm]["color"] for arm in (0, 1)]
    for (_, values), color in zip(
        units.groupby("arm", observed=False)["propensity"], colors, strict=True
    ):
        axes.stairs(*np.histogram(values, 40, (0, 1)), fill=True, color=color, alpha=0.55)
    for limits in ((0, extreme), (1 - extreme, 1)):
        axes.axvspan(*limits, color=GRAY, alpha=0.25, linewidth=0, zorder=0)
    axes.set(xlim=(0, 1), xlabel="Probability of treatment, given the covariates", ylabel="Units")
    control, treated = units["arm"].cat.categories
    entries = [
        (f"Controls ({control})", colors[0], 0.55),
        (f"Treated ({treated})", colors[1], 0.55),
        (f"Extreme: below {extreme:g} or above {1 - extreme:g}", GRAY, 0.25),
    ]
    handles = [
        Patch(facecolor=color, alpha=alpha, label=wrap_label(label, 36))
        for label, color, alpha in entries
    ]
    figure.legend(handles=handles, loc="outside lower center", ncols=3)
    return figure


@apply_style
def draw_power(curves: pd.DataFrame, outcome: str) -> Figure:
    """Draw a panel per `title`, from `method`, `size`, `proportion`, `lower` and `upper`."""
    by_title = curves.groupby("title", sort=False)
    figure = create_figure("Finding a planted subgroup", 3)
    panels = create_panels(figure, len(by_title), len(by_title), sharex=True, sharey=True)
    for axes, (title, table) in zip(panels, by_title, strict=True):
        for index, (_, rows) in enumerate(table.groupby("method", sort=False)):
            style = get_series_style(index)
            axes.plot(rows["size"], rows["proportion"], ms=3.5, **style)
            limits = rows["lower"], rows["upper"]
            axes.fill_between(rows["size"], *limits, color=style["color"], alpha=0.12, linewidth=0)
        axes.set(title=title, ylim=(-0.03, 1.03))
        axes.grid(axis="y", color="#eeeeee")
    panels[0].set_ylabel("Proportion of data sets")
    label = wrap_label(f"The subgroup's additional effect on {outcome}", 100)
    panels[len(panels) // 2].set_xlabel(label)
    add_legend(figure, [wrap_label(method) for method in curves["method"].unique()])
    return figure
