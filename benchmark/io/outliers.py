"""Detection of numeric codes for a missing value, and of extreme outcomes."""

import re

import numpy as np

from tehbench.core.arrays import Labels, Vector
from tehbench.core.errors import InputError
from tehbench.io.notes import Outliers
from tehbench.io.parsing import Column, parse_numbers
from tehbench.io.spec import Names, select_column_values

# A code of nines is suspect when it occurs once, and the others when they are repeated.
_NINES = re.compile(r"-?9+(\.9+)?")
_OTHER_CODES = re.compile(r"-?(9*[78]|77+|88+|666+)|-1")
_MIN_REPEAT_COUNT = 3
_MAX_OUTLIER_COUNT = 5
_OUTLIER_RATIO = 5


def check_missing_value_codes(column: Column, not_missing: Names) -> None:
    """Raise `InputError` if the numeric `column` contains a code like −999 or 99.

    The values in `not_missing` are accepted.
    """
    accepted = parse_numbers(select_column_values(not_missing, column.name))
    values, counts = np.unique(column.to_numbers()[~column.is_missing], return_counts=True)
    # Codes are at the ends of the range.
    ends = np.unique(np.arange(-4, 4) % len(values))
    texts = {int(index): f"{values[index]:.15g}" for index in ends}
    candidates = [
        index
        for index, text in texts.items()
        if _NINES.fullmatch(text) or _OTHER_CODES.fullmatch(text)
    ]
    others = np.delete(values, candidates)
    for index in candidates:
        is_repeated = counts[index] >= _MIN_REPEAT_COUNT
        is_suspect = is_repeated or _NINES.fullmatch(texts[index])
        code = values[index]
        if is_suspect and code not in accepted and _is_isolated(code, others, is_repeated):
            item = f"{column.name}={texts[index]}"
            raise InputError(
                f"Column '{column.name}' has {texts[index]} in {counts[index]:,} of its rows, "
                f"while its other values range from {others[0]:g} to {others[-1]:g}. Add "
                f"`missing='{item}'` if that is a code for a missing value, or "
                f"`not_missing='{item}'` if it is a real value."
            )


def _is_isolated(code: float, others: Vector, is_repeated: bool) -> bool:
    """Return whether `code` is too far outside the sorted `others` to be one of them."""
    if len(others) < 2:
        return False
    gap, width = max(others[0] - code, code - others[-1]), others[-1] - others[0]
    if code <= -7 and others[0] >= 0:
        return True
    if abs(code) < 10:
        return gap > 3 * width
    return gap > (width / 4 if is_repeated and abs(code) >= 999 else width)


def find_outliers(outcome: Vector, rows: Labels) -> Outliers | None:
    """Return up to five rows that are five times as far from the median as any other row."""
    distances = np.abs(outcome - np.median(outcome))
    order = np.argsort(-distances, kind="stable")[: _MAX_OUTLIER_COUNT + 1]
    largest = distances[order]
    gaps = np.flatnonzero((largest[:-1] > _OUTLIER_RATIO * largest[1:]) & (largest[1:] > 0))
    if not len(gaps):
        return None
    indices = np.sort(order[: gaps[-1] + 1])
    return Outliers(tuple(rows[indices].tolist()), tuple(outcome[indices].tolist()))
