"""Parsing of a column's cells into numbers, booleans, text and missing values."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.types import is_numeric_dtype

from tehbench.core.arrays import Labels, Mask, Vector
from tehbench.core.delimited import TEXT_DTYPE, normalize_text
from tehbench.core.errors import InputError
from tehbench.io.spec import Names, select_column_values

type ValueLabels = Mapping[str, Mapping[Any, str]]

# "None" is not among them, since it is as often a dose, a count of 0 or the control arm.
MISSING_WORDS = frozenset(
    ["", ".", "-", "--", "–", "—", "?", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null"]
) | {"missing"}
QUANTITY_PATTERN = r"[<>≤≥~]?=? ?[-−(]?[$€£]?[\d.,]+ ?\D{0,10}"

_BOOLEAN_WORDS = {"yes": 1, "y": 1, "true": 1, "t": 1, "no": 0, "n": 0, "false": 0, "f": 0}
_THOUSANDS_SEPARATORS = {".": ",", ",": "."}
_UNIT_SYMBOLS = "$€£%"
_PADDING = " \t\r\n\u00a0\u200b\ufeff"
_DETECTION_ROW_COUNT = 1000


class Levels(NamedTuple):
    """A column as a category: each row's index into `names`, or −1 where it is missing."""

    codes: Labels
    names: list[str]


@dataclass(frozen=True, eq=False)
class Column:
    """A parsed column, stored as its distinct values.

    Attributes
    ----------
    name : str
        The column's name in the table.
    rows : ndarray of shape (n_rows,)
        The 1-based data rows, for messages.
    codes : ndarray of shape (n_rows,)
        Each row's index among the distinct values, or −1 where it is missing.
    texts : Series of shape (n_distinct,)
        The distinct values as written.
    values : ndarray of shape (n_distinct,)
        The distinct values as numbers, with NaN for text.
    labels : Series of shape (n_distinct,)
        Their Stata or SPSS value labels, with "" where there is none.
    """

    name: str
    rows: Labels
    codes: Labels
    texts: pd.Series
    values: Vector
    labels: pd.Series

    @property
    def is_missing(self) -> Mask:
        return self.codes < 0

    @property
    def is_numeric(self) -> bool:
        return not np.isnan(self.values).any()

    @property
    def is_binary(self) -> bool:
        """Whether the values are exactly 0 and 1."""
        return set(self.values.tolist()) == {0, 1}

    @property
    def has_category_labels(self) -> bool:
        """Whether every value has a label, and the labels are neither booleans nor the codes."""
        labels = self.labels
        is_plain = _is_in(labels, _BOOLEAN_WORDS).all() or (labels == self.texts).mean() > 0.5
        return bool((labels != "").all() and not is_plain)

    def to_numbers(self, alternative: str = "") -> Vector:
        """Return each row's number, or NaN where it is missing.

        Text raises an `InputError`, whose advice ends with `alternative`.
        """
        for code in np.flatnonzero(~np.isfinite(self.values))[:1]:
            text, row = self.texts.iloc[code], self.rows[np.argmax(self.codes == code)]
            # Discarding "<5" or "3+" would select rows by their value.
            is_quantity = self.texts.str.fullmatch(QUANTITY_PATTERN).iloc[code]
            advice = f", or add `missing='{text}'` if it marks a missing value" * (not is_quantity)
            raise InputError(
                f"Column '{self.name}' must be numeric, but data row {row} has '{text}'. "
                f"Replace it by a number{advice}{alternative}."
            )
        return np.append(self.values, np.nan)[self.codes]

    def to_levels(self) -> Levels:
        """Return the levels, numbers first and in order. Spellings of one value are merged."""
        keys = [
            (1, 0.0, normalize_text(text)) if np.isnan(value) else (0, value, "")
            for text, value in zip(self.texts, self.values, strict=True)
        ]
        names = [
            label or (text if np.isnan(value) else f"{value:z.15g}")
            for label, text, value in zip(self.labels, self.texts, self.values, strict=True)
        ]
        first_names = dict(zip(reversed(keys), reversed(names), strict=True))
        indices = {key: index for index, key in enumerate(sorted(first_names))}
        codes = np.array([*(indices[key] for key in keys), -1])[self.codes]
        return Levels(codes, [first_names[key] for key in indices])

    def to_spelled_levels(self) -> Levels:
        """Return `to_levels()`, with words such as yes and no in place of the numbers for them."""
        codes, names = self.to_levels()
        words = self.texts[_is_in(self.texts, _BOOLEAN_WORDS) & ~np.isnan(self.values)]
        spellings = {str(_BOOLEAN_WORDS[word.lower()]): word for word in sorted(words)}
        return Levels(codes, [spellings.get(name, name) for name in names])


@dataclass(frozen=True)
class ColumnParser:
    """Parses columns by the conventions of one table.

    Attributes
    ----------
    decimal_mark : {".", ",", None}
        With None, a number that could be read with either mark is an error.
    missing : str or sequence of str
        The keyword `missing`.
    value_labels : mapping
        Labels by column name and code.
    """

    decimal_mark: str | None = "."
    missing: Names = ()
    value_labels: ValueLabels = field(default_factory=dict)

    def parse_column(self, name: str, cells: pd.Series, rows: Labels | None = None) -> Column:
        """Parse `cells`, which are the 1-based data rows `rows` of the column `name`."""
        try:
            codes, uniques = pd.factorize(cells)
        except TypeError as error:
            raise InputError(
                f"Column '{name}' contains neither numbers nor text ({error})."
            ) from error
        is_string = isinstance(cells.dtype, pd.StringDtype)
        distinct = pd.Series(uniques if is_string else np.asarray(uniques))
        texts = distinct.astype(TEXT_DTYPE).str.strip(_PADDING)
        labels = texts.str.slice(0, 0)
        if name in self.value_labels:
            labels = distinct.map(self.value_labels[name]).astype(TEXT_DTYPE).fillna("")
        values, is_text = np.full(len(texts), np.nan), np.full(len(texts), is_string)
        if is_numeric_dtype(distinct):
            texts = texts.str.removesuffix(".0")
        elif not is_string:
            is_text[:] = [not isinstance(cell, float) for cell in distinct]
        values[~is_text] = distinct[~is_text]

        markers = select_column_values(self.missing, name)
        words = MISSING_WORDS | set(map(normalize_text, markers))
        is_missing = _is_in(texts, words) | _is_in(labels, words - {""})
        values[is_text & ~is_missing] = self._parse_texts(name, texts[is_text & ~is_missing])
        is_missing |= np.isin(values, parse_numbers(markers))

        present = np.flatnonzero(~is_missing)
        texts, labels, values = texts.iloc[present], labels.iloc[present], values[present]
        if _is_in(labels, _BOOLEAN_WORDS).all():
            values[:] = [_BOOLEAN_WORDS[label.lower()] for label in labels]
        new_codes = np.append(np.where(is_missing, -1, np.cumsum(~is_missing) - 1), -1)
        rows = np.arange(len(codes)) + 1 if rows is None else rows
        return Column(name, rows, new_codes[codes], texts, values, labels)

    def _parse_texts(self, name: str, texts: pd.Series) -> Vector:
        for symbol in set(_UNIT_SYMBOLS).intersection(*texts.head(1)):
            if texts.str.contains(symbol, regex=False).all():
                texts = texts.str.replace(symbol, "", regex=False).str.strip()
        # Accounts put negative numbers in brackets.
        if 0 < texts.str.startswith("(").sum() < len(texts):
            texts = texts.str.replace(r"^\((.+)\)$", r"-\1", regex=True)
        by_point, by_comma = (parse_numbers(texts, mark) for mark in ".,")
        point_excess = np.isfinite(by_point).sum() - np.isfinite(by_comma).sum()
        is_ambiguous = np.isfinite(by_point) & np.isfinite(by_comma) & (by_point != by_comma)
        if is_ambiguous.any() and self.decimal_mark is None and point_excess <= 0:
            index = np.argmax(is_ambiguous)
            raise InputError(
                f"In column '{name}', '{texts.iloc[index]}' could mean {by_point[index]:.15g} or "
                f"{by_comma[index]:.15g}. Give the decimal mark: `decimal='.'` or `decimal=','`"
            )
        uses_comma = self.decimal_mark == "," if is_ambiguous.any() else point_excess < 0
        values = by_comma if uses_comma else by_point
        is_word = np.isnan(values)
        if _is_in(texts[is_word], _BOOLEAN_WORDS).all() and np.isin(values[~is_word], (0, 1)).all():
            values[is_word] = [_BOOLEAN_WORDS[word.lower()] for word in texts[is_word]]
        return values


def parse_numbers(texts: pd.Series | list[str], decimal_mark: str = ".") -> Vector:
    """Return each text as a number with `decimal_mark`, or NaN where it is not one."""
    texts = pd.Series(texts, dtype=TEXT_DTYPE)
    separators = f"{_THOUSANDS_SEPARATORS[decimal_mark]}'’ \u00a0\u202f"
    integer = rf"\d+|[1-9]\d{{0,2}}(?:[{separators}]\d{{3}})+"
    mantissa = rf"(?:{integer})(?:[{decimal_mark}]\d*)?|[{decimal_mark}]\d+"
    pattern = rf"[-−+]?(?:{mantissa})(?:[eE][-+]?\d+)?"
    is_number = texts.str.fullmatch(pattern).to_numpy(dtype=bool, na_value=False)
    digits = texts[is_number]
    if digits.str.contains(f"[{separators},−]").any():
        digits = digits.str.replace(f"[{separators}]", "", regex=True)
        digits = digits.str.replace(",", ".", regex=False).str.replace("−", "-", regex=False)
    numbers = np.full(len(texts), np.nan)
    numbers[is_number] = pa.array(digits).cast(pa.float64())
    return numbers


def detect_decimal_mark(cells: pd.DataFrame, separator: str | None) -> str | None:
    """Return the mark that the table's unambiguous numbers use, or None if they do not tell."""
    head = cells.head(_DETECTION_ROW_COUNT).select_dtypes(exclude=["number", "bool"])
    strings = [cell.strip() for cell in head.to_numpy().ravel() if isinstance(cell, str)]
    texts = pd.Series(strings, dtype=TEXT_DTYPE)
    by_point, by_comma = (np.isfinite(parse_numbers(texts, mark)) for mark in ".,")
    has_point, has_comma = (by_point & ~by_comma).any(), (by_comma & ~by_point).any()
    if has_point != has_comma:
        return "." if has_point else ","
    return None if separator == ";" or texts[by_point & by_comma].str.contains(",").any() else "."


def _is_in(texts: pd.Series, words: Iterable[str]) -> Mask:
    return texts.str.lower().isin(list(words)).to_numpy(dtype=bool, copy=True)
