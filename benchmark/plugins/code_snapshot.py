"""A snapshot of a user's module with its local imports and data files, and how it is imported."""

import ast
import importlib.util
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType

from tehbench.core.errors import InputError
from tehbench.core.hashing import hash_json, hash_source_files, parse_source
from tehbench.core.snapshot import FileSnapshot
from tehbench.plugins.sources import find_source_files, is_built_in_module


@dataclass(frozen=True)
class CodeSnapshot:
    """A plug-in file or an importable module, with all the local files that it needs."""

    files: FileSnapshot
    origin: Path
    """The directory that `files.root` was read from."""
    local_names: frozenset[str]
    """The top-level modules to import from `files.root`."""
    plugin_file: str | None
    """The file name of a plug-in, which has no importable name of its own."""
    digest: str

    @property
    def module_name(self) -> str:
        """The plug-in's name in `sys.modules`, which shadows no other module."""
        return f"tehbench_plugin_{self.digest}"

    def activate(self, root: Path) -> ModuleType | None:
        """Make the local modules importable from `root`. Return the plug-in, imported once."""
        _FINDER.assign_names(self.local_names, self.digest, root)
        if self.plugin_file is None:
            return None
        if self.module_name not in sys.modules:
            _import_file(self.module_name, str(root / self.plugin_file))
            vars(sys.modules[self.module_name])["__snapshot__"] = self
        return sys.modules[self.module_name]


def take_code_snapshot(path: Path, module: str | None = None) -> CodeSnapshot:
    """Snapshot the plug-in file `path`, or the file of the importable `module`."""
    root = get_import_root(path, module or "")
    sources = find_source_files(path, module or "", root)
    built_in = [file for file, name in sources.items() if is_built_in_module(name)]
    local = {file: name for file, name in sources.items() if file not in built_in}
    files = FileSnapshot.read_files(root, [*local, *_list_declared_files(path)])
    names = frozenset(name.partition(".")[0] for name in local.values() if name)
    digest = hash_json([files.digest, path.name, hash_source_files(built_in)])
    return CodeSnapshot(files, root, names, None if module else path.name, digest)


def get_import_root(path: Path, module: str) -> Path:
    """Return the directory from which the file `path` is imported as `module`."""
    return path.parents[module.count(".") + (bool(module) and path.name == "__init__.py")]


def _list_declared_files(path: Path) -> list[Path]:
    for node in parse_source(path.read_bytes()).tree.body:
        match node:
            case (
                ast.Assign(targets=[ast.Name(id="FILES")], value=value)
                | ast.AnnAssign(target=ast.Name(id="FILES"), value=ast.expr() as value)
            ):
                try:
                    return [path.parent / name for name in ast.literal_eval(value)]
                except (ValueError, TypeError) as error:
                    raise InputError(
                        f"{path}: FILES must be a literal list of file names; "
                        f"got {ast.unparse(value)}."
                    ) from error
    return []


class _UncachedLoader(SourceFileLoader):
    """Ignores bytecode files, whose check by size and whole seconds can miss an edit."""

    def get_code(self, fullname: str) -> CodeType:
        return self.source_to_code(self.get_data(self.path), self.path)


def import_local_module(name: str, root: str, plugin_file: str | None) -> None:
    """Import the plug-in or local module `name` from `root`, in a plug-in's child process."""
    if plugin_file is not None:
        _import_file(name, str(Path(root, plugin_file)))
    else:
        _FINDER.assign_names(frozenset([name]), root, Path(root))
        importlib.import_module(name)


def _import_file(name: str, path: str) -> None:
    """Import the source file `path` as the module `name`."""
    spec = importlib.util.spec_from_file_location(name, path, loader=_UncachedLoader(name, path))
    assert spec is not None and spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise


class _LocalModuleFinder:
    """Gives each snapshot its own local modules, even where two both have a `helper.py`."""

    def __init__(self) -> None:
        self._owners: dict[str, tuple[str, Path]] = {}
        self._inactive: dict[tuple[str, str], dict[str, ModuleType]] = {}

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not (owner := self._owners.get(name.partition(".")[0])):
            return None
        spec = PathFinder.find_spec(name, path or [str(owner[1])])
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _UncachedLoader(name, spec.loader.path)
        return spec

    def assign_names(self, names: frozenset[str], digest: str, root: Path) -> None:
        """Put the modules of snapshot `digest` under `names`, and keep others' for their turn."""
        for name in names:
            previous, _ = self._owners.get(name, ("", root))
            self._owners[name] = digest, root
            if previous != digest:
                loaded = [other for other in list(sys.modules) if other.partition(".")[0] == name]
                self._inactive[name, previous] = {x: sys.modules.pop(x) for x in loaded}
                sys.modules.update(self._inactive.pop((name, digest), {}))
                sys.path_importer_cache.pop(str(root), None)
        if names and self not in sys.meta_path:
            sys.meta_path.insert(0, self)


_FINDER = _LocalModuleFinder()
