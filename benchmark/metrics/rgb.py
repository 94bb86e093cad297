"""Sensitivity and specificity as distances between coloured tables (Anoke et al., equation 10).

A table has a row per true group and a column per estimated group, in order of estimated effect,
then one column for the units of undefined groups.
"""

import colorsys
from collections.abc import Sequence
from typing import Any, TypedDict

import numpy as np

from tehbench.core.arrays import Labels, Matrix, Vector
from tehbench.core.grouping import GroupedFit, assign_quantile_groups
from tehbench.core.sample import Sample
from tehbench.core.seeding import make_rng
from tehbench.metrics.metric import AggregatedScore, Metric
from tehbench.metrics.monte_carlo import compute_jackknife_error

PALETTE = np.round(255 * np.array([colorsys.hsv_to_rgb(i * 2 / 3 / 29, 1, 1) for i in range(22)]))
# Without heterogeneity the ideal table is the uniform one, so the scale is that of scenario B.
_REFERENCE_DESIGN = ((1, 2, 5, 5, 6, 6, 9, 10), (1 / 8,) * 8)
_JACKKNIFE_BLOCK_COUNT = 1000


class Design(TypedDict):
    """The names, effects and population proportions of the true groups."""

    names: list[str]
    effects: list[float]
    shares: list[float]


def map_to_colors(proportions: Matrix) -> Matrix:
    """Return the RGB values of `proportions`, along a new last axis."""
    stops = np.linspace(0, 1, len(PALETTE))
    return np.stack([np.interp(proportions, stops, channel) for channel in PALETTE.T], axis=-1)


def compute_distance(first: Matrix, second: Matrix) -> Vector:
    """Return the mean Euclidean RGB distance over the cells (the last two axes)."""
    return np.linalg.norm(map_to_colors(first) - map_to_colors(second), axis=-1).mean(axis=(-2, -1))


def build_ideal_table(
    effects: Sequence[float], proportions: Sequence[float], column_count: int
) -> Matrix:
    """Lay the true groups along [0, 1] by effect, ties on one span, and cut it into equal parts."""
    effect, proportion = np.asarray(effects), np.asarray(proportions) / np.sum(proportions)
    start = ((effect < effect[:, None]) @ proportion)[:, None]
    end = ((effect <= effect[:, None]) @ proportion)[:, None]
    return np.diff(np.clip(np.linspace(0, 1, column_count + 1), start, end)) / (end - start)


def score_tables(tables: Matrix, effects: Sequence[float], proportions: Sequence[float]) -> Vector:
    """Return 100·(1 − d(observed, ideal) / d(uniform, ideal)), without the undefined column."""
    column_count = tables.shape[-1] - 1
    ideal = build_ideal_table(effects, proportions, column_count)
    scale = ideal if len(set(effects)) > 1 else build_ideal_table(*_REFERENCE_DESIGN, column_count)
    uniform = np.full_like(scale, 1 / column_count)
    return 100 * (1 - compute_distance(tables[..., :-1], ideal) / compute_distance(uniform, scale))


def cross_tabulate(
    true_labels: Labels, row_count: int, labels: Labels, defined_count: int, column_count: int
) -> Labels:
    """Return unit counts. Estimated groups from `defined_count` on go to an added last column."""
    column = np.where(labels < defined_count, labels, column_count)
    width = column_count + 1
    return np.bincount(true_labels * width + column, minlength=row_count * width).reshape(-1, width)


def tabulate_groupings(fit: GroupedFit, sample: Sample) -> dict[str, Any] | None:
    """Return the design, and the tables of the method's, a perfect and a random grouping."""
    truth, groups, count = sample.truth, fit.groups, fit.requested_group_count
    if truth.group is None or not (row_count := len(truth.group_effects)):
        return None
    design = Design(
        names=[str(name) for name in truth.group_names or range(row_count)],
        effects=[float(effect) for effect in truth.group_effects],
        shares=[float(proportion) for proportion in truth.group_shares],
    )
    if fit.chose_group_count or len(groups.effect) > count:
        return {"design": design}
    rng = make_rng(*fit.replicate_key, "reference")
    perfect = assign_quantile_groups(np.asarray(truth.group_effects)[truth.group], count, rng)
    groupings = (
        (groups.labels, groups.defined_count),
        (perfect, count),
        (rng.permutation(perfect), count),
    )
    tables = [
        cross_tabulate(truth.group, row_count, labels, defined_count, count).tolist()
        for labels, defined_count in groupings
    ]
    if len(groups.effect) < count and groups.defined_count:
        tables[0] = _spread_columns(np.array(tables[0]), groups.defined_count).tolist()
    return {"design": design, "tables": tables}


def _spread_columns(table: Matrix, defined_count: int) -> Matrix:
    """Spread the first `defined_count` columns over all but the last, in proportion to size."""
    counts = table[:, :defined_count]
    weights = build_ideal_table(
        range(defined_count), counts.sum(axis=0).tolist(), table.shape[1] - 1
    )
    return np.column_stack([counts @ weights, table[:, -1]])


class RgbAggregator:
    """Averages row proportions, each column over the replicates in which it is occupied.

    Sums are kept per jackknife block. Up to 1000 replicates a block is one replicate, and beyond
    that the blocks grow, so memory does not.
    """

    def __init__(self) -> None:
        self.design: Design | None = None
        """The true groups, if they are the same in all replicates."""
        self._blocks: list[Matrix] = []
        self._replicate_count = self._table_count = 0

    def add_value(self, value: dict[str, Any] | None) -> None:
        design = value["design"] if value else None
        self.design = design if not self._replicate_count or design == self.design else None
        self._replicate_count += 1
        if self.design and value and "tables" in value:
            self._add_tables(np.array(value["tables"]))

    def _add_tables(self, counts: Matrix) -> None:
        sizes = counts.sum(axis=-1, keepdims=True)
        is_occupied = (counts.sum(axis=-2, keepdims=True) > 0) & (sizes > 0)
        sums = np.array([counts / np.maximum(sizes, 1), is_occupied])
        if self._table_count < _JACKKNIFE_BLOCK_COUNT:
            self._blocks.append(sums)
        else:
            self._blocks[self._table_count % _JACKKNIFE_BLOCK_COUNT] += sums
        self._table_count += 1

    @property
    def score_name(self) -> str | None:
        """`sensitivity` or `specificity`, or None unless every replicate gave its tables."""
        if self.design is None or self._table_count != self._replicate_count:
            return None
        return "sensitivity" if len(set(self.design["effects"])) > 1 else "specificity"

    def compute_mean_tables(self) -> Matrix:
        """Return the averaged tables of the method's, a perfect and a random grouping."""
        proportions, occupancy = np.sum(self._blocks, axis=0)
        return proportions / np.maximum(occupancy, 1)

    def compute_scores(self) -> dict[str, AggregatedScore]:
        if self.design is None or self.score_name is None:
            return {}
        design = self.design["effects"], self.design["shares"]
        remainder = np.sum(self._blocks, axis=0) - np.array(self._blocks)
        leave_one_out = score_tables(remainder[:, 0] / np.maximum(remainder[:, 1], 1), *design)
        values = score_tables(self.compute_mean_tables(), *design)
        return {
            self.score_name + suffix: AggregatedScore(
                values[index],
                compute_jackknife_error(leave_one_out[:, index]),
                self._table_count,
                leave_one_out[:, index],
            )
            for index, suffix in enumerate(("", ":perfect", ":random"))
        }


SENSITIVITY = Metric(
    "sensitivity",
    tabulate_groupings,
    "RGB sensitivity in %, or specificity without heterogeneity",
    "higher",
    digits=1,
    headline=True,
    order=0,
    aggregator=RgbAggregator,
    aliases=("specificity",),
    estimand="Subgroups",
)
