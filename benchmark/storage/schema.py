"""The tables of run.sqlite, and the migration from earlier formats."""

import sqlite3
from pathlib import Path
from typing import Any

from tehbench.core.errors import StorageError

FORMAT_VERSION = 2

_SHARED_TABLES = """
CREATE TABLE manifest (id INTEGER PRIMARY KEY CHECK (id = 1), content TEXT NOT NULL);
CREATE TABLE cells (id INTEGER PRIMARY KEY, settings TEXT NOT NULL, code TEXT NOT NULL,
                    UNIQUE (settings, code));
"""
_FORMAT_2_TABLES = """
CREATE TABLE properties (name TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE generations (id INTEGER PRIMARY KEY, cell INTEGER NOT NULL REFERENCES cells,
                          state TEXT NOT NULL);
CREATE INDEX generations_by_cell ON generations (cell);
CREATE TABLE dependencies (generation INTEGER NOT NULL REFERENCES generations, name TEXT NOT NULL,
                           version TEXT NOT NULL, PRIMARY KEY (generation, name)) WITHOUT ROWID;
CREATE TABLE scorings (id INTEGER PRIMARY KEY, digests TEXT NOT NULL UNIQUE);
CREATE TABLE fits (generation INTEGER NOT NULL REFERENCES generations, replicate INTEGER NOT NULL,
                   status TEXT NOT NULL, content TEXT NOT NULL, scoring INTEGER REFERENCES scorings,
                   PRIMARY KEY (generation, replicate));
CREATE TABLE outputs (generation INTEGER NOT NULL, replicate INTEGER NOT NULL, loo BLOB, fit BLOB,
                      PRIMARY KEY (generation, replicate));
"""
# Each table of format 2 as a query of format 1: a view when reading, and its content on migration.
_FORMAT_1_QUERIES = {
    "properties": """SELECT 'format 1 manifest' AS name, content AS value FROM manifest UNION ALL
        SELECT 'revision', (SELECT count(*) || '-' || ifnull(max(rowid), 0) FROM {fits})""",
    "generations": "SELECT id, id AS cell, 'active' AS state FROM cells",
    "dependencies": "SELECT 0 AS generation, '' AS name, '' AS version WHERE FALSE",
    "scorings": "SELECT 0 AS id, '' AS digests WHERE FALSE",
    "fits": "SELECT cell AS generation, replicate, status, content, NULL AS scoring FROM {fits}",
    "outputs": """SELECT cell AS generation, replicate, loo, NULL AS fit FROM {fits}
        WHERE loo IS NOT NULL""",
}


def prepare_schema(connection: sqlite3.Connection, path: Path, for_writing: bool) -> None:
    """Make the tables of the current format available. Only `for_writing` changes the file."""
    (version,) = connection.execute("PRAGMA user_version").fetchone()
    is_empty = connection.execute("SELECT 1 FROM sqlite_master").fetchone() is None
    if version > FORMAT_VERSION:
        raise StorageError(
            f"{path} has format {version}, from a newer tehbench than this one, which reads up to "
            f"format {FORMAT_VERSION}. Upgrade tehbench."
        )
    if is_empty and for_writing:
        _run_transaction(connection, _SHARED_TABLES + _FORMAT_2_TABLES)
    elif version == 1 and for_writing:
        copies = "".join(
            f"INSERT INTO {name} {query};" for name, query in _FORMAT_1_QUERIES.items()
        )
        script = (
            f"ALTER TABLE fits RENAME TO old_fits; {_FORMAT_2_TABLES} {copies} DROP TABLE old_fits;"
        )
        _run_transaction(connection, script.format(fits="old_fits"))
    elif version == 1:
        for name, query in _FORMAT_1_QUERIES.items():
            connection.execute(f"CREATE TEMP VIEW {name} AS {query.format(fits='main.fits')}")
    elif version != FORMAT_VERSION:
        raise StorageError(f"{path} is not a tehbench run.")


def _run_transaction(connection: sqlite3.Connection, script: str) -> None:
    connection.executescript(f"BEGIN; {script} PRAGMA user_version = {FORMAT_VERSION}; COMMIT;")


def upgrade_content(content: dict[str, Any]) -> dict[str, Any]:
    """Return the content of a format 1 record as `evaluate_fit` gives it."""
    rgb = {key: content[key] for key in ("design", "tables") if key in content}
    return content | {"aggregated": {"sensitivity": rgb}} if rgb else content
