"""Output directories, in which tehbench replaces or deletes only the files that it wrote."""

import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypedDict

from tehbench.core.errors import StorageError
from tehbench.core.files import create_directory, write_file

LEDGER_NAME = ".tehbench-files.json"
_STAGING_PREFIX = ".tehbench-staging-"


class GroupRecord(TypedDict):
    """The ledger's entry for one group of files."""

    files: dict[str, list[str]]
    """By relative path, the SHA-256 digests of the contents that tehbench wrote there."""
    tags: dict[str, str]
    """What the files were made from, such as a revision of the results."""


type Ledger = dict[str, GroupRecord]


class OutputDirectory:
    """A directory with a ledger of the files that tehbench owns, by named group.

    A file is owned while its content has a recorded digest, so a file that the user has edited
    is the user's.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser()

    @property
    def has_ledger(self) -> bool:
        return (self.path / LEDGER_NAME).is_file()

    def prepare(self, names: Iterable[str] = ()) -> None:
        """Create the directory, and check before any work that `names` can be written."""
        create_directory(self.path)
        self._check_replaceable(names, self._read_ledger())

    def has_group(self, group: str) -> bool:
        """Return whether the ledger has an entry for `group`, even one without files."""
        return group in self._read_ledger()

    def list_files(self, group: str) -> list[str]:
        """Return the relative paths of the owned files of `group`."""
        files = self._read_record(group)["files"]
        return [name for name, digests in files.items() if self._hash_file(name) in digests]

    def get_tags(self, group: str) -> dict[str, str]:
        """Return the tags with which `group` was last published in full."""
        return self._read_record(group)["tags"]

    def is_intact(self, group: str) -> bool:
        """Return whether `group` was published, and all of its files are unchanged."""
        return 0 < len(self._read_record(group)["files"]) == len(self.list_files(group))

    def adopt_files(
        self, group: str, names: Iterable[str], tags: Mapping[str, str] | None = None
    ) -> None:
        """Record those of `names` that exist as owned. Version 0.1 wrote no ledger."""
        files = {name: [digest] for name in names if (digest := self._hash_file(name))}
        record = GroupRecord(files=files, tags=dict(tags or {}))
        self._write_ledger(self._read_ledger() | {group: record})

    @contextmanager
    def publish(
        self, group: str, tags: Mapping[str, str] | None = None, invalidates: Iterable[str] = ()
    ) -> Iterator[Path]:
        """Yield an empty staging directory, whose files then replace those of `group`.

        Owned files of `group` that were not staged are deleted, and so are those of the groups in
        `invalidates`. If the block raises, or a staged file would replace a file that is not
        owned, the directory is left unchanged.
        """
        create_directory(self.path)
        for abandoned in self.path.glob(f"{_STAGING_PREFIX}{group}-*"):
            shutil.rmtree(abandoned, ignore_errors=True)
        try:
            with tempfile.TemporaryDirectory("", f"{_STAGING_PREFIX}{group}-", self.path) as name:
                yield Path(name)
                self._move_files(group, OutputDirectory(name), dict(tags or {}), list(invalidates))
        except OSError as error:
            raise StorageError(
                f"Cannot write to {self.path}: {error.strerror or error}."
            ) from error

    def _move_files(
        self, group: str, staging: OutputDirectory, tags: dict[str, str], invalidated: list[str]
    ) -> None:
        paths = sorted(path for path in staging.path.rglob("*") if path.is_file())
        names = [path.relative_to(staging.path).as_posix() for path in paths]
        staged = {name: [staging._hash_file(name)] for name in names}
        ledger = self._read_ledger()
        self._check_replaceable((n for n in names if [self._hash_file(n)] != staged[n]), ledger)
        obsolete = {name for x in (*invalidated, group) for name in self.list_files(x)} - {*staged}
        for name in names:
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)

        # Both versions stay recorded during the moves, so an interruption disowns no file.
        old = self._read_record(group)["files"]
        both = {name: old.get(name, []) + staged.get(name, []) for name in old | staged}
        self._write_ledger(ledger | {group: GroupRecord(files=both, tags={})})
        for name in obsolete:
            (self.path / name).unlink()
        for name, path in zip(names, paths, strict=True):
            path.replace(self.path / name)
        for directory in {(self.path / name).parent for name in obsolete}:
            with suppress(OSError):  # It is not empty.
                directory.rmdir()
        retained = {name: record for name, record in ledger.items() if name not in invalidated}
        self._write_ledger(retained | {group: GroupRecord(files=staged, tags=tags)})

    def _check_replaceable(self, names: Iterable[str], ledger: Ledger) -> None:
        foreign = [
            name
            for name in names
            if os.path.lexists(self.path / name)
            and not any(self._hash_file(name) in x["files"].get(name, ()) for x in ledger.values())
        ]
        if foreign:
            raise StorageError(
                f"{self.path} contains {', '.join(foreign)}, which tehbench did not write or "
                "which changed afterwards. Move or delete what is listed, or choose another `out`."
            )

    def _hash_file(self, name: str) -> str:
        """Return the digest of a regular file inside the directory, or "" if there is none."""
        path = self.path / name
        # A ledger in a directory from elsewhere must not reach files outside of it.
        if Path(name).anchor or ".." in Path(name).parts or not path.is_file():
            return ""
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    def _read_record(self, group: str) -> GroupRecord:
        return self._read_ledger().get(group, GroupRecord(files={}, tags={}))

    def _read_ledger(self) -> Ledger:
        path = self.path / LEDGER_NAME
        try:
            return json.loads(path.read_bytes()) if self.has_ledger else {}
        except (OSError, ValueError) as error:
            raise StorageError(f"Cannot read the list of output files {path}: {error}.") from error

    def _write_ledger(self, ledger: Ledger) -> None:
        write_file(self.path / LEDGER_NAME, json.dumps(ledger, indent=1))
