"""Writing to a run's SQLite file. Nothing here deletes or replaces a completed fit."""

import json
import sqlite3
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock, Timeout

from tehbench.core.errors import StorageError
from tehbench.core.hashing import encode_json
from tehbench.storage.records import Record
from tehbench.storage.store import FILE_NAME, Store, connect_database

# A generation is pending while it is an incomplete refit, and is abandoned if that is not resumed.
type GenerationState = Literal["active", "pending", "abandoned"]


class StoreWriter(Store):
    """The store, for the one process that holds its lock."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        super().__init__(connection)
        self._committed_changes = connection.total_changes

    def write_manifest(self, manifest: dict[str, Any]) -> None:
        """Store `manifest` and commit. An equal manifest leaves the revision unchanged."""
        query = """INSERT INTO manifest VALUES (1, :new)
                   ON CONFLICT (id) DO UPDATE SET content = :new WHERE content != :new"""
        self._db.execute(query, {"new": json.dumps(manifest)})
        self.commit()

    def register_cell(self, settings: str, code: str) -> int:
        """Return the id of the cell with this key, which is created if necessary."""
        self._db.execute(
            "INSERT OR IGNORE INTO cells (settings, code) VALUES (?, ?)", (settings, code)
        )
        return self._query_value(
            "SELECT id FROM cells WHERE settings = ? AND code = ?", settings, code
        )

    def register_scoring(self, digests: Mapping[str, str]) -> int:
        """Return the id of the set of metric definitions `digests`, created if necessary."""
        encoded = encode_json(digests)
        self._db.execute("INSERT OR IGNORE INTO scorings (digests) VALUES (?)", (encoded,))
        return self._query_value("SELECT id FROM scorings WHERE digests = ?", encoded)

    def list_generations(self, cell: int) -> dict[int, GenerationState]:
        """Return the states of the generations of `cell`, newest first."""
        query = "SELECT id, state FROM generations WHERE cell = ? ORDER BY id DESC"
        return dict(self._db.execute(query, (cell,)))

    def create_generation(self, cell: int, state: GenerationState) -> int:
        """Return the id of a new generation of `cell`."""
        query = "INSERT INTO generations (cell, state) VALUES (?, ?) RETURNING id"
        return self._query_value(query, cell, state)

    def set_generation_state(self, generation: int, state: GenerationState) -> None:
        self._db.execute("UPDATE generations SET state = ? WHERE id = ?", (state, generation))

    def has_other_code(self, cell: int) -> bool:
        """Return whether the settings of `cell` were fitted with another version of the code."""
        query = """SELECT 1 FROM cells this JOIN cells other USING (settings)
                   JOIN generations ON cell = other.id JOIN fits ON generation = generations.id
                   WHERE this.id = ? AND other.id != this.id LIMIT 1"""
        return self._query_value(query, cell) is not None

    def count_fits(self) -> int:
        """Return the number of records in all generations, without failures."""
        return self._query_value("SELECT count(*) FROM fits WHERE status != 'failed'")

    def iter_statuses(
        self, generation: int, replicate_count: int
    ) -> Iterator[tuple[int, str, int]]:
        """Yield the replicate, status and scoring of each record."""
        query = "SELECT replicate, status, scoring FROM fits WHERE generation = ? AND replicate < ?"
        yield from self._db.execute(query, (generation, replicate_count))

    def has_stored_fit(self, generation: int, replicate: int) -> bool:
        query = "SELECT length(fit) FROM outputs WHERE generation = ? AND replicate = ?"
        return bool(self._query_value(query, generation, replicate))

    def add_record(self, generation: int, replicate: int, record: Record, scoring: int) -> None:
        """Store the record of a replicate that has none, or a failed one."""
        # In this order, a commit after an interruption stores no record without its outputs.
        if record.loo or record.encoded_fit:
            outputs = (generation, replicate, record.loo, record.encoded_fit)
            self._db.execute("REPLACE INTO outputs VALUES (?, ?, ?, ?)", outputs)
        row = (generation, replicate, record.status, _encode_content(record), scoring)
        self._db.execute("REPLACE INTO fits VALUES (?, ?, ?, ?, ?)", row)

    def update_scores(self, generation: int, replicate: int, record: Record, scoring: int) -> None:
        """Replace the metrics' values of a stored fit."""
        query = "UPDATE fits SET content = ?, scoring = ? WHERE generation = ? AND replicate = ?"
        self._db.execute(query, (_encode_content(record), scoring, generation, replicate))

    def add_scoring_error(self, generation: int, replicate: int, cause: str) -> None:
        """Record why a stored fit could not be scored again. Its values are kept."""
        condition = "WHERE generation = ? AND replicate = ?"
        text = self._query_value(f"SELECT content FROM fits {condition}", generation, replicate)
        content = json.dumps(json.loads(text) | {"scoring_error": cause})
        self._db.execute(
            f"UPDATE fits SET content = ? {condition}", (content, generation, replicate)
        )

    def add_dependencies(self, generation: int, versions: Mapping[str, str]) -> None:
        rows = [(generation, *item) for item in versions.items()]
        self._db.executemany("INSERT INTO dependencies VALUES (?, ?, ?)", rows)

    def commit(self) -> None:
        """Commit, with a new revision if anything changed."""
        if self._db.total_changes != self._committed_changes:
            self._db.execute("REPLACE INTO properties VALUES ('revision', ?)", (uuid.uuid4().hex,))
        self._db.commit()
        self._committed_changes = self._db.total_changes


def _encode_content(record: Record) -> str:
    return json.dumps(record.content, separators=(",", ":"))


@contextmanager
def lock_store(directory: Path) -> Iterator[None]:
    """Hold the lock that admits one run at a time to `directory`."""
    try:
        lock = FileLock(directory / f".{FILE_NAME}.lock").acquire(timeout=0)
    except Timeout:
        raise StorageError(
            f"Another run is writing to {directory}. Wait for it, or choose another `out`."
        ) from None
    with lock:
        yield


@contextmanager
def open_writer(directory: Path) -> Iterator[StoreWriter]:
    """Create, migrate or open the store. What is not committed when the block ends is discarded."""
    with connect_database(directory / FILE_NAME, for_writing=True) as connection:
        yield StoreWriter(connection)
