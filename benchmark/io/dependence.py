"""Detection of rows that are not independent: repeated subjects, clusters and duplicates."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import bdtrc

from tehbench.core.arrays import Labels
from tehbench.core.data import Data
from tehbench.core.errors import InputError
from tehbench.io.notes import DuplicateRows
from tehbench.io.spec import format_names
from tehbench.methods.numerics.clusters import MIN_CLUSTER_COUNT, select_independent_rows

_FRACTION = re.compile(r"-?\d*[.,]\d*[1-9]\d*")
_MIN_SETS_PER_ARM = 3
_MAX_SET_PROPORTION = 0.25
_MIN_AGREEMENT = 0.75
_MIN_PARTIAL_AGREEMENT = 0.25
_SIGNIFICANCE_LEVEL = 1e-6
_MIN_EXPECTED_UNIQUE_PROPORTION = 0.1
# Any large odd number combines two 64-bit hashes into one.
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class _Clustering(NamedTuple):
    """Sets of two or more rows that share a treatment more often than by chance.

    `agreement` is the treatment's intraclass correlation.
    """

    set_count: int
    row_count: int
    agreement: float
    has_even_sizes: bool


def check_independence(data: Data, columns: Iterable[tuple[str, pd.Series]]) -> None:
    """Raise `InputError` if `columns` put most rows into small sets that share a treatment.

    If `data` has clusters that share a treatment, the check is for sets of clusters.
    """
    assignment = data.treatment if data.instrument is None else data.instrument
    rows = select_independent_rows(data, assignment)
    codes: dict[str, Labels] = {}
    fractional = set()
    for name, cells in columns:
        with suppress(TypeError):  # Cells such as lists identify nothing.
            codes[name], values = pd.factorize(cells if len(rows) == data.n else cells.iloc[rows])
            if any(_FRACTION.fullmatch(str(value)) for value in values[:100]):
                fractional.add(name)
    if not (candidates := dict(_iter_clusterings(codes, assignment[rows]))):
        return
    # Prefer an identifier to a subject's age, and a school to its classrooms.
    names = min(
        candidates,
        key=lambda x: (len(x), x[0] in fractional, x[0] in data.names, candidates[x].set_count),
    )
    set_count, row_count, *_ = candidates[names]
    subject = "rows" if data.cluster is None else "clusters"
    remedy = f"Use `cluster='{names[0]}'`, or the column that identifies such sets."
    if len(names) > 1:
        remedy = "Combine the two into one column, and name it with `cluster`."
    raise InputError(
        f"The {subject} are not independent: by {format_names(names)}, {row_count:,} of "
        f"{len(rows):,} fall into {set_count:,} sets that nearly always share a treatment, as "
        f"repeated visits or classrooms do. {remedy} If the rows are independent after all, use "
        "`cluster='none'`."
    )


def _iter_clusterings(
    codes: dict[str, Labels], assignment: Labels
) -> Iterator[tuple[tuple[str, ...], _Clustering]]:
    """Yield the columns, or pairs of columns, whose sets nearly always share a treatment."""
    for name, first in codes.items():
        single = _test_clustering(first, assignment)
        if single is None or single.agreement < _MIN_PARTIAL_AGREEMENT:
            continue
        if single.agreement >= _MIN_AGREEMENT:
            yield (name,), single
            continue
        # Subjects may be numbered anew at each site. Their sets have even sizes, unlike those
        # of two measurements that define the treatment.
        for other_name, second in codes.items():
            if _is_stratum(second, assignment):
                keys = np.where(first < 0, np.nan, first * (second.max() + 2.0) + second)
                pair = _test_clustering(pd.factorize(keys)[0], assignment)
                if pair is not None and pair.agreement == 1 and pair.has_even_sizes:
                    yield (name, other_name), pair


def _is_stratum(codes: Labels, assignment: Labels) -> bool:
    """Return whether `codes` has large levels, and explains little of `assignment`."""
    _, index, sizes = np.unique(codes, return_inverse=True, return_counts=True)
    explained = np.var((np.bincount(index, assignment) / sizes)[index]) / np.var(assignment)
    return bool(sizes.mean() >= MIN_CLUSTER_COUNT and explained < _MIN_PARTIAL_AGREEMENT)


def _test_clustering(codes: Labels, assignment: Labels) -> _Clustering | None:
    is_present = codes >= 0
    sizes = np.bincount(codes[is_present])
    treated_counts = np.bincount(codes[is_present], assignment[is_present])
    is_small = (sizes >= 2) & (sizes <= _MAX_SET_PROPORTION * len(codes))
    sizes, treated_counts = sizes[is_small], treated_counts[is_small]
    # A dose has such sets in one arm only.
    pure_counts = np.sum(treated_counts == 0), np.sum(treated_counts == sizes)
    if (
        len(sizes) < MIN_CLUSTER_COUNT
        or sizes.sum() <= len(codes) / 2
        or min(pure_counts) < _MIN_SETS_PER_ARM
    ):
        return None
    proportion = treated_counts.sum() / sizes.sum()
    # The probability that a set shares a treatment if the treatments are permuted.
    chance = np.mean(proportion**sizes + (1 - proportion) ** sizes)
    if bdtrc(sum(pure_counts) - 1, len(sizes), chance) > _SIGNIFICANCE_LEVEL:
        return None
    within_variance = np.sum(treated_counts * (1 - treated_counts / sizes)) / np.sum(sizes - 1)
    agreement = 1 - within_variance / (proportion * (1 - proportion))
    has_even_sizes = sizes.max() <= 2 * np.median(sizes)
    return _Clustering(len(sizes), int(sizes.sum()), float(agreement), bool(has_even_sizes))


def check_duplicates(data: Data) -> DuplicateRows | None:
    """Raise `InputError` if most rows are duplicates beyond chance. Return a note if some are.

    Chance is what remains when the treatment and the outcome are permuted against the covariates.
    """
    covariate_keys, response_keys = (
        pd.util.hash_pandas_object(pd.DataFrame(values), index=False).to_numpy()
        for values in (data.covariates, np.column_stack([data.treatment, data.outcome]))
    )
    # Sorting first makes the permutation independent of the order of the rows.
    permuted_keys = np.random.default_rng(0).permutation(np.sort(response_keys))
    observed, expected = (
        np.unique(_HASH_MULTIPLIER * first + second, return_counts=True)[1]
        for first, second in (
            (covariate_keys, response_keys),
            (np.sort(covariate_keys), permuted_keys),
        )
    )
    unique_count, expected_unique_count = np.sum(observed == 1), np.sum(expected == 1)
    duplicate_count = data.n - len(observed)
    if (
        expected_unique_count >= max(20, _MIN_EXPECTED_UNIQUE_PROPORTION * data.n)
        and unique_count < expected_unique_count / 2
    ):
        raise InputError(
            f"The rows are not independent: {data.n - unique_count:,} of {data.n:,} equal another "
            "row in the treatment, the outcome and all covariates, far more than by chance. Remove "
            "the duplicates, or name the column that identifies a unit with `cluster`. If they are "
            "distinct units, add `cluster='none'`."
        )
    return (
        DuplicateRows(duplicate_count) if duplicate_count > 3 * (data.n - len(expected)) else None
    )
