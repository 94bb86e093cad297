"""Files as they were when read, which can be written out again on any machine."""

import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Self

from tehbench.core.errors import InputError
from tehbench.core.hashing import hash_file_content, hash_json

MAX_SNAPSHOT_BYTES = 2_000_000_000


@dataclass(frozen=True)
class FileSnapshot:
    """File contents by path, and the directory `root`, both relative to their common ancestor."""

    files: Mapping[str, bytes] = field(repr=False)
    root: str

    @classmethod
    def read_files(cls, root: Path, paths: Iterable[Path]) -> Self:
        """Read `paths`, which are absolute or relative to the absolute directory `root`."""
        absolute = sorted({Path(os.path.normpath(root / path)) for path in paths})
        ancestor = Path(os.path.commonpath([root, *absolute]))
        try:
            if (size := sum(path.stat().st_size for path in absolute)) > MAX_SNAPSHOT_BYTES:
                raise InputError(
                    f"The plug-in's files in {ancestor} have {size:,} bytes; "
                    f"the limit is {MAX_SNAPSHOT_BYTES:,}."
                )
            files = {path.relative_to(ancestor).as_posix(): path.read_bytes() for path in absolute}
        except OSError as error:
            raise InputError(f"Cannot read {error.filename}: {error.strerror}.") from error
        return cls(files, root.relative_to(ancestor).as_posix())

    @cached_property
    def digest(self) -> str:
        """A digest that depends on neither the location nor comments in code."""
        digests = {name: hash_file_content(name, content) for name, content in self.files.items()}
        return hash_json([self.root, digests])

    def write_files(self, directory: Path) -> Path:
        """Write the files below `directory`, as executables, and return the path of `root`."""
        for name, content in self.files.items():
            path = directory / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
            path.chmod(path.stat().st_mode | 0o100)
        (directory / self.root).mkdir(parents=True, exist_ok=True)
        return directory / self.root

    @contextmanager
    def write_temporarily(self) -> Iterator[Path]:
        """Yield the path of `root` in a temporary copy of the files."""
        with tempfile.TemporaryDirectory(prefix="tehbench-") as directory:
            yield self.write_files(Path(directory))
