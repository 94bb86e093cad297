"""The one reader of delimited text. It splits a file into fields, and does not interpret them."""

import bz2
import csv
import gzip
import io
import lzma
import re
import unicodedata
import zipfile
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Sequence
from compression import zstd
from contextlib import closing, contextmanager
from itertools import batched, chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, Final, NamedTuple

import numpy as np

from tehbench.core.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

MAX_FILE_BYTES = 1_000_000_000
MAX_FILE_ROWS = 2_000_000
HEADER_SEARCH_ROWS = 100
TEXT_DTYPE: Final = "string[pyarrow]"

_SEPARATORS = ";\t|, "
_MAX_LINE_LENGTH = 10_000_000
_MAX_LINES_PER_ROW = 5
_BATCH_SIZE = 2000
_NUMBER = re.compile(r"[-+]?[\d.,]*\d")


class DelimitedTable(NamedTuple):
    """Result of `read_delimited`.

    Attributes
    ----------
    cells : DataFrame
        The fields as strings, with a column per header field.
    separator : str
        The character between fields.
    skipped_lines : dict of int to str
        The footnotes and comments below the header, by 1-based line number.
    """

    cells: pd.DataFrame
    separator: str
    skipped_lines: dict[int, str]


class HeaderMatch(NamedTuple):
    """A candidate header row, with its counts of expected names and of distinct words."""

    name_count: int
    word_count: int
    row_index: int


def read_delimited(
    path: Path,
    expected_names: Collection[str],
    *,
    encoding: str | None = None,
    default_header: Sequence[str] | None = None,
) -> DelimitedTable:
    """Read a text file, which may be compressed, and detect its separator and header.

    Parameters
    ----------
    path : Path
        The suffixes .gz, .bz2, .xz, .zst and .zip select a decompressor.
    expected_names : collection of str
        Column names that identify the header, in any letter case. Lines above it are skipped.
    encoding : str, optional
        The default is UTF-8.
    default_header : sequence of str, optional
        The column names of a file in which no line contains any of `expected_names`.

    Raises
    ------
    InputError
        If the file is unreadable, exceeds a limit, or has a row with the wrong number of fields.
    """
    with convert_read_errors(path, encoding), closing(_iter_lines(path, encoding)) as lines:
        head = list(islice(lines, HEADER_SEARCH_ROWS))
        separator, start, header = _detect_layout(head, expected_names, default_header)
        skipped_lines: dict[int, str] = {}
        rows = _iter_rows(chain(head[start:], lines), start, separator, header, skipped_lines)
        cells = _collect_cells(rows, len(header)).set_axis(clean_column_names(header), axis=1)
    return DelimitedTable(cells, separator, skipped_lines)


def normalize_text(text: str) -> str:
    """Return the form in which names are compared: no case, padding or zero-width characters."""
    normalized = unicodedata.normalize("NFKC", text).replace("\ufeff", "").replace("\u200b", "")
    return " ".join(normalized.casefold().split())


def find_header(rows: Iterable[Sequence[Any]], expected_names: Collection[str]) -> HeaderMatch:
    """Return the first row with the most of `expected_names`, and then with the most words."""
    names = {normalize_text(name) for name in expected_names}
    best = HeaderMatch(0, 0, 0)
    for index, row in enumerate(islice(rows, HEADER_SEARCH_ROWS)):
        texts = {normalize_text(cell) for cell in row if isinstance(cell, str)}
        match = HeaderMatch(len(names & texts), sum(text.islower() for text in texts), index)
        if match[:2] > best[:2]:
            best = match
    return best


def clean_column_names(header: Iterable[str]) -> list[str]:
    """Collapse whitespace in each name, and name an empty one by its index as pandas does."""
    return [" ".join(name.split()) or f"Unnamed: {index}" for index, name in enumerate(header)]


def check_row_count(row_count: int) -> None:
    """Raise `InputError` if `row_count` exceeds `MAX_FILE_ROWS`."""
    if row_count > MAX_FILE_ROWS:
        raise InputError(f"The table exceeds the limit of {MAX_FILE_ROWS:,} rows.")


def check_byte_count(path: Path, byte_count: int) -> None:
    """Raise `InputError` if `byte_count`, the size of the data in `path`, exceeds the limit."""
    if byte_count > MAX_FILE_BYTES:
        raise InputError(f"{path} exceeds the limit of {MAX_FILE_BYTES:,} bytes, uncompressed.")


@contextmanager
def convert_read_errors(path: Path, encoding: str | None) -> Iterator[None]:
    """Raise any error from reading `path` as an `InputError`."""
    try:
        yield
    except InputError:
        raise
    except UnicodeError as error:
        raise InputError(
            f"{path} is not {encoding or 'UTF-8'} text. Save it as UTF-8, or give its encoding, "
            "such as `encoding='cp1252'` or `encoding='utf-16'`."
        ) from error
    except Exception as error:  # Each format's library has its own types for a damaged file.
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot read {path}: {cause}") from error


def _open_zip_member(path: Path, mode: str) -> Any:
    with zipfile.ZipFile(path) as archive:
        # macOS adds a directory of metadata to every archive.
        names = [name for name in archive.namelist() if not re.search("^__MACOSX/|/$", name)]
        if len(names) != 1:
            raise InputError(f"{path} must contain one file; it contains {len(names)}.")
        return archive.open(names[0])


DECOMPRESSORS: dict[str, Callable[..., Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": zstd.open,
    ".zip": _open_zip_member,
}


def _iter_lines(path: Path, encoding: str | None) -> Generator[str]:
    """Yield the decoded lines, and check the limits as they are decompressed."""
    check_byte_count(path, path.stat().st_size)
    open_binary = DECOMPRESSORS.get(path.suffix.lower(), open)
    with open_binary(path, "rb") as binary, io.TextIOWrapper(binary, encoding or "utf-8-sig") as f:
        length = 0
        for number, line in enumerate(iter(lambda: f.readline(_MAX_LINE_LENGTH), ""), start=1):
            length += len(line)
            check_byte_count(path, length)
            check_row_count(number // _MAX_LINES_PER_ROW)
            if "\0" in line:
                raise InputError(
                    f"{path} is not plain text: line {number} contains a null character. For "
                    "UTF-16 use `encoding='utf-16'`. Otherwise give it the suffix of its format."
                )
            if len(line) == _MAX_LINE_LENGTH:
                raise InputError(f"Line {number} exceeds the limit of {len(line):,} characters.")
            yield line


def _detect_layout(
    head: list[str], expected_names: Collection[str], default_header: Sequence[str] | None
) -> tuple[str, int, list[str]]:
    """Return the separator, the index of the first line of data, and the header's fields."""
    # Each line is split alone, so that an unmatched quote in a title cannot absorb the header.
    splits: dict[str, list[list[str]]] = {
        separator: [next(_make_reader([line], separator), []) for line in head]
        for separator in _SEPARATORS
    }
    matches = {separator: find_header(rows, expected_names) for separator, rows in splits.items()}
    name_counts = [match.name_count for match in matches.values()]
    if default_header is not None and not any(name_counts):
        return *_find_first_row(splits, len(default_header)), list(default_header)
    if matches[" "].name_count <= max(name_counts[:-1]):
        del matches[" "]  # Spaces also separate the words of a title.
    separator = max(matches, key=lambda candidate: matches[candidate][:2])
    if not any(matches[separator][:2]):
        raise InputError("The file has no header row that names its columns.")
    start = matches[separator].row_index
    reader = _make_reader(head[start:], separator)
    header = next(reader)  # A quoted name may span lines.
    while not header[-1].strip():
        header.pop()
    return separator, start + reader.line_num, header


def _find_first_row(splits: dict[str, list[list[str]]], width: int) -> tuple[str, int]:
    """Return the separator and the line index of the first row of a file without a header."""
    # Two thirds suffice, so that a row with an empty field is not skipped as a title.
    candidates = [
        (index, abs(len(row) - width), separator)
        for separator, rows in splits.items()
        for index, row in enumerate(rows)
        if sum(bool(field.strip()) for field in row) >= 2 * width / 3
    ]
    if not candidates:
        raise InputError(f"The file has neither a header nor a line with {width} fields.")
    index, _, separator = min(candidates)
    return separator, index


def _make_reader(lines: Iterable[str], separator: str, strict: bool = False) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _iter_rows(
    lines: Iterable[str],
    line_offset: int,
    separator: str,
    header: list[str],
    skipped_lines: dict[int, str],
) -> Iterator[list[str]]:
    """Yield the data rows, without blank lines and repeated headers. Record the comments."""
    reader = _make_reader(lines, separator, strict=True)
    width, previous_field = len(header), ""
    try:
        for row in reader:
            if row[:width] == header or not "".join(row).strip():
                continue
            if len(row) == 1 < width and not _is_truncated_row(row[0].strip(), previous_field):
                skipped_lines[line_offset + reader.line_num] = row[0].strip()
                continue
            if len(row) < width or "".join(row[width:]).strip():
                raise InputError(
                    f"Line {line_offset + reader.line_num} has {len(row)} of {width} expected "
                    f"fields. Check it for a missing field or an unquoted {separator!r}."
                )
            previous_field = row[0]
            yield row[:width]
    except csv.Error as error:
        raise InputError(
            f"Line {line_offset + reader.line_num} cannot be parsed ({error}). "
            "Check it and the lines above for an unmatched quotation mark."
        ) from error


def _collect_cells(rows: Iterable[list[str]], width: int) -> pd.DataFrame:
    """Return `rows` as columns of Arrow strings. Only one batch exists as Python objects."""
    import pandas as pd
    import pyarrow as pa

    chunks: list[list[Any]] = [[] for _ in range(width)]
    for batch in batched(rows, _BATCH_SIZE, strict=False):
        row_count = len(batch)
        check_row_count(len(chunks[0]) * _BATCH_SIZE + row_count)
        by_row = pa.array(batch, pa.list_(pa.large_string())).flatten()
        by_column = by_row.take(np.arange(len(by_row)).reshape(row_count, width).T.ravel())
        for index, column in enumerate(chunks):
            column.append(by_column.slice(index * row_count, row_count))
    columns = (pa.chunked_array(column, pa.large_string()) for column in chunks)
    return pd.DataFrame(dict(enumerate(map(pd.arrays.ArrowStringArray, columns))), copy=False)


def _is_truncated_row(field: str, previous_field: str) -> bool:
    """Return whether a lone `field` is a number or has the pattern of the field above it."""
    pattern, previous_pattern = (
        re.sub(r"\d+", "0", re.sub(r"[^\W\d]+", "a", text.strip()))
        for text in (field, previous_field)
    )
    return pattern == previous_pattern or bool(_NUMBER.fullmatch(field))
