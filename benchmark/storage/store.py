"""Reading a run's SQLite file: a manifest of the study, and one record per fit."""

import json
import sqlite3
from collections.abc import Iterator, Mapping
from compression import zstd
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from tehbench.core.arrays import Vector
from tehbench.core.errors import StorageError
from tehbench.core.grouping import GroupedFit
from tehbench.storage.fit_codec import decode_fit
from tehbench.storage.records import Record
from tehbench.storage.schema import prepare_schema, upgrade_content

FILE_NAME = "run.sqlite"

_PAGE_SIZE = 500
_UNSCORED = "This fit has not been scored with the current definition. Run the study again."


class Store:
    """A cell is one method on one scenario, with given settings and code.

    Its fits belong to generations. A refit or a change of a library starts a new generation, and
    the manifest names the one to show, so fits of two generations are never averaged.
    """

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._db = connection

    def read_manifest(self) -> dict[str, Any]:
        """Return the study of the latest command."""
        if (manifest := self.find_manifest()) is None:
            raise StorageError("The run was stopped before its first fit. Start it again.")
        return manifest

    def find_manifest(self) -> dict[str, Any] | None:
        """Return the study of the latest command, or None if no command has stored one."""
        content = self._query_value("SELECT content FROM manifest")
        return None if content is None else json.loads(content)

    def read_format_1_manifest(self) -> dict[str, Any]:
        """Return the last study that was stored in format 1."""
        content = self._query_value("SELECT value FROM properties WHERE name = 'format 1 manifest'")
        if content is None:
            raise StorageError("The run was never stored in format 1.")
        return json.loads(content)

    def read_revision(self) -> str:
        """Return a token that changes with every change of the stored results."""
        return self._query_value("SELECT value FROM properties WHERE name = 'revision'") or ""

    def read_dependencies(self, generation: int) -> dict[str, str]:
        """Return the versions of the libraries and undeclared files that the fits loaded."""
        query = "SELECT name, version FROM dependencies WHERE generation = ?"
        return dict(self._db.execute(query, (generation,)))

    def find_outdated_metrics(self, digests: Mapping[str, str]) -> dict[int, set[str]]:
        """Return, for each scoring, the metrics that it lacks in the definition of `digests`."""
        return {
            scoring: {name for name, _ in digests.items() - json.loads(stored).items()}
            for scoring, stored in self._db.execute("SELECT id, digests FROM scorings").fetchall()
        }

    def iter_records(
        self, generation: int, replicate_count: int, digests: Mapping[str, str]
    ) -> Iterator[tuple[int, Record]]:
        """Yield replicates in order, without the values of other definitions than `digests`."""
        query = """SELECT replicate, status, content, scoring FROM fits
                   WHERE generation = ? AND replicate >= ? AND replicate < ? ORDER BY replicate"""
        # Short reads do not block a run in progress.
        for start in range(0, replicate_count, _PAGE_SIZE):
            stop = min(start + _PAGE_SIZE, replicate_count)
            rows = self._db.execute(query, (generation, start, stop)).fetchall()
            outdated = self.find_outdated_metrics(digests)
            for replicate, status, text, scoring in rows:
                content = json.loads(text)
                if scoring is None:
                    content = upgrade_content(content)
                elif status == "done" and outdated[scoring]:
                    _remove_values(content, outdated[scoring])
                yield replicate, Record(status, content)

    def read_loo(self, generation: int, replicate: int) -> Vector:
        """Return a fit's pointwise LOO log densities."""
        query = "SELECT loo FROM outputs WHERE generation = ? AND replicate = ?"
        return np.frombuffer(self._query_value(query, generation, replicate), "<f4").astype(float)

    def read_encoded_fit(self, generation: int, replicate: int) -> bytes | None:
        """Return a fit as `Record.encoded_fit`, or None if it was not stored."""
        query = "SELECT fit FROM outputs WHERE generation = ? AND replicate = ?"
        return self._query_value(query, generation, replicate)

    def read_fit(self, generation: int, replicate: int) -> GroupedFit | None:
        """Return a fit, or None if it was not stored."""
        encoded = self.read_encoded_fit(generation, replicate)
        return None if encoded is None else decode_fit(zstd.decompress(encoded))[0]

    def copy_to(self, path: Path) -> None:
        """Write a consistent copy of the database to `path`."""
        with closing(sqlite3.connect(path)) as copy:
            self._db.backup(copy)

    def _query_value(self, query: str, *parameters: Any) -> Any:
        rows = self._db.execute(query, parameters).fetchall()
        return rows[0][0] if rows else None


def _remove_values(content: dict[str, Any], names: set[str]) -> None:
    for key in ("metrics", "aggregated"):
        values = content.get(key, {}).items()
        content[key] = {name: x for name, x in values if name.partition(":")[0] not in names}
    errors = dict.fromkeys(sorted(names), content.get("scoring_error", _UNSCORED))
    content["metric_errors"] = content.get("metric_errors", {}) | errors


@contextmanager
def connect_database(path: Path, for_writing: bool) -> Iterator[sqlite3.Connection]:
    """Yield a connection to the tables of the current format."""
    # SQLite's default rollback journal works on network disks; its write-ahead log does not.
    try:
        with closing(sqlite3.connect(path, timeout=120)) as connection:
            prepare_schema(connection, path, for_writing)
            yield connection
    except sqlite3.Error as error:
        raise StorageError(f"Cannot use {path}: {error}. No stored fit was lost.") from error


@contextmanager
def open_store(directory: Path) -> Iterator[Store]:
    """Open the store in `directory` for reading."""
    if not (directory / FILE_NAME).is_file():
        raise StorageError(f"{directory} holds no run: it has no {FILE_NAME}.")
    with connect_database(directory / FILE_NAME, for_writing=False) as connection:
        yield Store(connection)


def has_run(directory: Path) -> bool:
    """Return whether `directory` has a store with a manifest."""
    path = directory / FILE_NAME
    if not path.is_file() or not path.stat().st_size:
        return False
    with open_store(directory) as store:
        return store.find_manifest() is not None
