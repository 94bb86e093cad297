"""A user's table while its unusable rows are dropped."""

import numpy as np
import pandas as pd

from tehbench.core.arrays import Mask
from tehbench.core.delimited import check_row_count
from tehbench.core.errors import InputError
from tehbench.io import notes
from tehbench.io.parsing import Column, ColumnParser, detect_decimal_mark
from tehbench.io.readers import RawTable
from tehbench.io.spec import TableSpec, find_column

MIN_ROWS = 20


class FilteredTable:
    """A table from which rows are dropped step by step, and the notes made on it."""

    def __init__(self, table: RawTable, spec: TableSpec) -> None:
        check_row_count(len(table.cells))
        self.cells = table.cells
        self.names = [str(name) for name in table.cells.columns]
        decimal_mark = spec.decimal or detect_decimal_mark(table.cells, table.separator)
        self.parser = ColumnParser(decimal_mark, spec.missing, table.value_labels)
        self.kept = np.arange(len(table.cells))
        self.notes: list[notes.Note] = []
        if table.skipped_lines:
            self.notes.append(notes.SkippedLines(table.skipped_lines))

    def get_cells(self, name: str) -> pd.Series:
        return self.get_cells_at(self.names.index(find_column(name, self.names)))

    def get_cells_at(self, column_index: int) -> pd.Series:
        cells = self.cells.iloc[:, column_index]
        return cells if len(self.kept) == len(cells) else cells.iloc[self.kept]

    def parse_column(self, name: str) -> Column:
        return self.parser.parse_column(name, self.get_cells(name), self.kept + 1)

    def drop_rows(self, is_dropped: Mask, missing_column: str | None) -> None:
        if is_dropped.any():
            rows, self.kept = self.kept[is_dropped], self.kept[~is_dropped]
            self.notes.append(notes.DroppedRows(missing_column, rows + 1, self.cells.index[rows]))

    def check_size(self) -> None:
        if len(self.kept) >= MIN_ROWS:
            return
        causes = [
            f" {len(note.rows):,} rows have no value for '{note.missing_column}'."
            if note.missing_column
            else f" {len(note.rows):,} rows are in another arm."
            for note in self.notes
            if isinstance(note, notes.DroppedRows)
        ]
        raise InputError(
            f"Too few rows: {len(self.kept)} are usable, and at least {MIN_ROWS} are required."
            + "".join(causes)
        )
