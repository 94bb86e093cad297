"""Writing files atomically, with users' text kept as text."""

import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tehbench.core.errors import StorageError

if TYPE_CHECKING:
    import pandas as pd


def create_directory(directory: Path) -> None:
    """Create `directory` with its parents, and check that it is writable."""
    try:
        directory.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=directory).close()
    except OSError as error:
        raise StorageError(f"Cannot write to directory {directory}: {error.strerror}.") from error


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` unless the block raises."""
    temporary_path = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield temporary_path
            temporary_path.replace(path)
        finally:
            temporary_path.unlink(missing_ok=True)
    except OSError as error:
        raise StorageError(f"Cannot write {path}: {error.strerror or error}.") from error


def write_file(path: Path, content: str | bytes) -> None:
    """Write `content` atomically, with text as UTF-8."""
    with write_atomically(path) as temporary_path:
        encoded = escape_surrogates(content).encode() if isinstance(content, str) else content
        temporary_path.write_bytes(encoded)


def escape_surrogates(text: str) -> str:
    """Replace lone surrogates, which stand for undecodable bytes in a file name, by escapes."""
    return text.encode(errors="backslashreplace").decode()


def escape_csv_formula(cell: Any) -> Any:
    """Prefix an apostrophe to text that a spreadsheet would evaluate as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) else cell


def write_csv(path: Path, table: pd.DataFrame) -> None:
    """Write `table` atomically, without its index and with formulas escaped."""
    escaped = table.rename(columns=escape_csv_formula)
    for index, dtype in enumerate(escaped.dtypes):
        if dtype.kind == "O":
            escaped.isetitem(index, escaped.iloc[:, index].map(escape_csv_formula).array)
    with write_atomically(path) as temporary_path:
        escaped.to_csv(temporary_path, index=False, errors="backslashreplace")


def sanitize_file_stem(text: str) -> str:
    """Return `text` reduced to at most 60 characters that are safe in a file name."""
    return re.sub(r"[^A-Za-z0-9_-]+", "_", text).strip("_-")[:60] or "unnamed"
