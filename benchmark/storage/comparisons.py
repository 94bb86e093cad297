"""Comparing the methods of one scenario on the data sets that they share."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np

from tehbench.core.arrays import Labels, Vector
from tehbench.core.fit import SIGNIFICANCE_LEVEL
from tehbench.metrics.metric import Metric
from tehbench.metrics.monte_carlo import (
    compute_column_means,
    compute_jackknife_error,
    compute_mean_and_mcse,
)
from tehbench.storage.replicates import ReplicateSummary

DIFFERENCE_COLUMNS = ["scenario", "method", "versus", "metric", "difference", "mcse", "replicates"]
SELECTION_COLUMNS = [
    "scenario",
    "method",
    "selected",
    "mcse",
    "clearly",
    "clearly_wilcoxon",
    "replicates",
]
MAX_METHODS_FOR_ALL_PAIRS = 100

type Restrict = Callable[[ReplicateSummary, Labels], ReplicateSummary]


def compute_differences(
    cells: Sequence[ReplicateSummary], metrics: Mapping[str, Metric], restrict: Restrict
) -> Iterator[tuple[Any, ...]]:
    """Yield rows of `DIFFERENCE_COLUMNS`, on the replicates that both methods completed.

    With more than `MAX_METHODS_FOR_ALL_PAIRS` cells, each is paired only with the best cell of
    each score. `restrict` summarises a cell again on a subset of its replicates.
    """
    if len(cells) <= MAX_METHODS_FOR_ALL_PAIRS:
        for first, second in itertools.combinations(cells, 2):
            yield from _subtract_cells(first, second, restrict)
        return
    for best, names in _find_best_cells(cells, metrics).items():
        for other in range(len(cells)):
            if other != best:
                rows = _subtract_cells(cells[min(best, other)], cells[max(best, other)], restrict)
                yield from (row for row in rows if row[3] in names)


def _find_best_cells(
    cells: Sequence[ReplicateSummary], metrics: Mapping[str, Metric]
) -> dict[int, set[str]]:
    """Map a cell's index to the scores on which it is best, or first if none is better."""
    by_name = {name: x for x in metrics.values() for name in (x.name, *x.aliases)}
    best: dict[str, tuple[float, int]] = {}
    for index, cell in enumerate(cells):
        for name, value, _, count in cell.iter_scores():
            if count and (metric := by_name.get(name)):
                loss = {"higher": -value, "lower": value, None: 0.0}[metric.direction]
                loss = loss if metric.nominal is None else abs(value - metric.nominal)
                best[name] = min(best.get(name, (loss, index)), (loss, index))
    indices = sorted({index for _, index in best.values()})
    return {index: {name for name in best if best[name][1] == index} for index in indices}


def _subtract_cells(
    first: ReplicateSummary, second: ReplicateSummary, restrict: Restrict
) -> Iterator[tuple[Any, ...]]:
    shared, first_rows, second_rows = np.intersect1d(
        first.replicate_indices, second.replicate_indices, assume_unique=True, return_indices=True
    )
    if not len(shared):
        return
    labels = (first.scenario, first.method, second.method)
    if _has_jackknife(first) and _has_jackknife(second):
        minuends, subtrahends = (
            (cell if len(cell.values) == len(shared) else restrict(cell, shared)).aggregated_scores
            for cell in (first, second)
        )
        for name, minuend in minuends.items():
            subtrahend = subtrahends.get(name)
            if ":" in name or subtrahend is None:
                continue
            if minuend.leave_one_out is not None and subtrahend.leave_one_out is not None:
                error = compute_jackknife_error(minuend.leave_one_out - subtrahend.leave_one_out)
                yield *labels, name, minuend.value - subtrahend.value, error, len(shared)

    names = [name for name in first.value_names if ":" not in name and name in second.value_names]
    first_values, second_values = (
        cell.values[rows][:, [cell.value_names.index(name) for name in names]]
        for cell, rows in ((first, first_rows), (second, second_rows))
    )
    with np.errstate(invalid="ignore"):
        summaries = compute_column_means(first_values - second_values)
    yield from ((*labels, *row) for row in zip(names, *summaries, strict=True) if row[-1])


def _has_jackknife(cell: ReplicateSummary) -> bool:
    return any(score.leave_one_out is not None for score in cell.aggregated_scores.values())


def compute_selection_rates(
    cells: Sequence[ReplicateSummary], read_loo: Callable[[ReplicateSummary, int], Vector]
) -> Iterator[tuple[Any, ...]]:
    """Yield rows of `SELECTION_COLUMNS`: how often each model has the best LOO density."""
    models = [cell for cell in cells if "loo_ppd" in cell.value_names]
    if len(models) < 2:
        return
    from tehbench.inference.model_comparison import compute_paired_p_values

    densities = [model.metrics["loo_ppd"].dropna() for model in models]
    shared = reduce(np.intersect1d, (column.index.to_numpy() for column in densities))
    if not len(shared):
        return
    means = np.array([column.loc[shared] for column in densities])
    best, runner_up = np.argsort(-means, axis=0, kind="stable")[:2]
    p_values = [
        compute_paired_p_values(
            *(np.exp(read_loo(models[index], int(replicate))) for index in pair)
        )
        for replicate, *pair in zip(shared, best, runner_up, strict=True)
    ]
    # The first step of Holm's procedure.
    is_significant = np.array(p_values) * (len(models) - 1) < SIGNIFICANCE_LEVEL
    for index, model in enumerate(models):
        is_best = best == index
        rates = (is_significant & is_best[:, None]).mean(axis=0)
        yield model.scenario, model.method, *compute_mean_and_mcse(is_best), *rates, len(shared)
