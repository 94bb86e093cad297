"""Readers from a file to a table of cells. `parsing` interprets the cells."""

import zipfile
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from tehbench.core import delimited
from tehbench.core.delimited import check_byte_count, check_row_count, normalize_text
from tehbench.core.errors import InputError, make_unknown_name_error
from tehbench.io.parsing import MISSING_WORDS, ValueLabels

MAX_CELLS = 250_000_000

_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_PARQUET_SUFFIXES = (".parquet", ".pq")
_READSTAT_FUNCTIONS = {
    ".dta": "read_dta",
    ".sas7bdat": "read_sas7bdat",
    ".xpt": "read_xport",
    ".sav": "read_sav",
    ".zsav": "read_sav",
}
_BINARY_SUFFIXES = (*_WORKBOOK_SUFFIXES, *_PARQUET_SUFFIXES, *_READSTAT_FUNCTIONS)
_UNSUPPORTED_FORMATS = {
    **dict.fromkeys((".rds", ".rda", ".rdata"), "R data"),
    **dict.fromkeys((".json", ".jsonl"), "JSON"),
    **dict.fromkeys((".feather", ".arrow"), "Arrow"),
    **dict.fromkeys((".pkl", ".pickle"), "pickle"),
    **dict.fromkeys((".h5", ".hdf5"), "HDF5"),
    ".mat": "MATLAB",
    ".numbers": "Apple Numbers",
    ".por": "SPSS portable",
}


@dataclass(frozen=True, eq=False)
class RawTable:
    """A table as it is stored.

    Attributes
    ----------
    cells : DataFrame
        Strings for delimited text, and the stored types otherwise.
    separator : str or None
        The separator of delimited text.
    value_labels : mapping
        For each column of a Stata or SPSS file that has labels, a distinct label for each code.
    skipped_lines : mapping of int to str
        Footnotes and comments in delimited text, by line number.
    """

    cells: pd.DataFrame
    separator: str | None = None
    value_labels: ValueLabels = field(default_factory=dict)
    skipped_lines: Mapping[int, str] = field(default_factory=dict)


def read_table(
    path: Path,
    expected_names: Collection[str],
    sheet: str | None = None,
    encoding: str | None = None,
) -> RawTable:
    """Read `path` by its suffix. The header is the row that contains `expected_names`."""
    suffix = path.suffix.lower()
    with delimited.convert_read_errors(path, encoding):
        check_byte_count(path, path.stat().st_size)
        _check_format(path)
        if suffix in _WORKBOOK_SUFFIXES:
            return _read_workbook(path, expected_names, sheet)
        if suffix in _PARQUET_SUFFIXES:
            return _read_parquet(path)
        if suffix in _READSTAT_FUNCTIONS:
            return _read_with_readstat(path, encoding)
    text = delimited.read_delimited(path, expected_names, encoding=encoding)
    return RawTable(text.cells, text.separator, skipped_lines=text.skipped_lines)


def _check_format(path: Path) -> None:
    is_compressed = path.suffix.lower() in delimited.DECOMPRESSORS
    suffix = (Path(path.stem) if is_compressed else path).suffix.lower()
    if suffix in _UNSUPPORTED_FORMATS:
        raise InputError(
            f"{path} has the format {_UNSUPPORTED_FORMATS[suffix]} ({suffix}), which is not "
            "supported. Export the table as CSV, Parquet, Excel, Stata, SAS or SPSS."
        )
    if is_compressed and suffix in _BINARY_SUFFIXES:
        raise InputError(f"{path} is a compressed {suffix} file. Decompress it first.")


def _check_shape(row_count: int, column_count: int) -> None:
    check_row_count(row_count)
    if row_count * column_count > MAX_CELLS:
        raise InputError(
            f"The table has {row_count:,} rows and {column_count:,} columns, which exceeds the "
            f"limit of {MAX_CELLS:,} cells."
        )


def _read_parquet(path: Path) -> RawTable:
    import pyarrow.parquet as pq

    # A directory is a data set that is partitioned into files.
    files = pq.ParquetDataset(path).files if path.is_dir() else [path]
    metadata = [pq.read_metadata(file) for file in files]
    _check_shape(sum(item.num_rows for item in metadata), metadata[0].num_columns)
    groups = [item.row_group(index) for item in metadata for index in range(item.num_row_groups)]
    check_byte_count(path, sum(group.total_byte_size for group in groups))

    frame = pd.read_parquet(path)
    # pyarrow restores only the categories that are strings.
    columns = (pq.read_schema(files[0]).pandas_metadata or {}).get("columns", [])
    categorical = [item["name"] for item in columns if item["pandas_type"] == "categorical"]
    frame = frame.reset_index(drop=not any(frame.index.names))
    return RawTable(frame.astype({name: "category" for name in categorical if name in frame}))


def _read_with_readstat(path: Path, encoding: str | None) -> RawTable:
    import pyreadstat

    read_file = getattr(pyreadstat, _READSTAT_FUNCTIONS[path.suffix.lower()])
    _, metadata = read_file(path, metadataonly=True, encoding=encoding)
    # A transport file does not state its row count, and is not compressed.
    _check_shape(metadata.number_rows or 0, metadata.number_columns)
    frame, metadata = read_file(path, encoding=encoding, row_limit=delimited.MAX_FILE_ROWS + 1)
    labels = {name: _make_distinct(items) for name, items in metadata.variable_value_labels.items()}
    return RawTable(frame, value_labels=labels)


def _make_distinct(labels: Mapping[Any, str]) -> dict[Any, str]:
    """Append its code to each label that several codes share."""
    counts = Counter(map(normalize_text, labels.values()))
    return {
        code: f"{label} ({str(code).removesuffix('.0')})"
        if counts[normalize_text(label)] > 1 and normalize_text(label) not in MISSING_WORDS
        else label.strip()
        for code, label in labels.items()
    }


def _read_workbook(path: Path, expected_names: Collection[str], sheet: str | None) -> RawTable:
    from python_calamine import CalamineWorkbook, SheetTypeEnum

    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            check_byte_count(path, sum(member.file_size for member in archive.infolist()))
    with CalamineWorkbook.from_path(path) as workbook:
        metadata = workbook.sheets_metadata
        names = [item.name for item in metadata if item.typ == SheetTypeEnum.WorkSheet]
        if sheet is not None and sheet not in names:
            raise make_unknown_name_error("sheet", sheet, names)
        sheets = {
            name: workbook.get_sheet_by_name(name, load_merged_cells=False)
            for name in names
            if sheet in (None, name)
        }
    headers = {
        name: delimited.find_header(
            worksheet.to_python(nrows=delimited.HEADER_SEARCH_ROWS), expected_names
        )
        for name, worksheet in sheets.items()
    }
    matching = [name for name, match in headers.items() if match.name_count == len(expected_names)]
    if len(matching) > 1:
        raise InputError(
            f"The sheets {', '.join(matching)} all have these columns. Choose one with `sheet`."
        )
    name = max(headers, key=headers.__getitem__)
    _check_shape(sheets[name].height, sheets[name].width)
    rows = sheets[name].to_python(preserve_errors=True, empty_as_none=True)
    if not rows:
        raise InputError(f"The sheet '{name}' is empty.")
    header, *body = ([*map(_convert_cell, row)] for row in rows[headers[name].row_index :])
    columns = delimited.clean_column_names("" if cell is None else str(cell) for cell in header)
    cells = pd.DataFrame([row for row in body if row != header], columns=columns, dtype=object)
    return RawTable(cells.dropna(how="all").reset_index(drop=True).infer_objects())


def _convert_cell(cell: Any) -> Any:
    """Return a whole number as an int, and a `CellError` as its text, such as #DIV/0!."""
    if isinstance(cell, float):
        return int(cell) if cell.is_integer() and abs(cell) < 2**53 else cell
    return getattr(cell, "value", cell)
