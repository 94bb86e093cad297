"""A digest of an object's state and of the code behind it, the same in every process.

`joblib.hash` does the arrays. It cannot do the rest: it pickles functions and classes by name, so
it returns one hash before and after an edit, and it raises for a lambda.
"""

import dataclasses
import dis
import inspect
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePath
from types import CodeType, FunctionType, ModuleType
from typing import Any

import joblib
import numpy as np

from tehbench.core.hashing import encode_json, hash_bytes, hash_json, hash_source_files
from tehbench.core.snapshot import FileSnapshot
from tehbench.methods.external.r_session import RProfile
from tehbench.plugins.code_snapshot import CodeSnapshot, get_import_root, take_code_snapshot
from tehbench.plugins.sources import find_source_files, is_built_in_module, is_library_file

type ModuleCache = dict[str, CodeSnapshot | str]

_HASHED_DUNDERS = ("__init__", "__post_init__", "__call__")


class Fingerprint:
    """Reduces an object to JSON, and collects the user's code that it refers to.

    Importable code counts by its source files, and code from a notebook by its bytecode and the
    values that it refers to. Installed libraries count by name: the store tracks their versions.

    Attributes
    ----------
    digest : str
    snapshots : dict of str to CodeSnapshot
        The user's files, by digest.
    foreign_code : set of str
        Identifiers of all code that is not tehbench's. Variants of one method have the same.
    r_profile : RProfile or None
        The profile that decides which R library the object uses.
    """

    def __init__(
        self, value: Any, snapshot: CodeSnapshot | None = None, cache: ModuleCache | None = None
    ) -> None:
        self._cache = {} if cache is None else cache
        self._visited: dict[int, tuple[int, Any]] = {}
        self._own_package = _get_module_name(getattr(value, "function", value)).partition(".")[0]
        self.snapshots: dict[str, CodeSnapshot] = {}
        self.foreign_code: set[str] = set()
        self.r_profile: RProfile | None = None
        self.digest = hash_json(
            [snapshot and self._add_snapshot(snapshot), self._describe_value(value)]
        )

    def _describe_value(self, value: Any) -> Any:
        if value is None or type(value) in (str, bool, int, float):
            return value
        if isinstance(value, bytes):
            return {"bytes": hash_bytes(value)}
        if isinstance(value, complex | PurePath | np.generic):
            return {"scalar": repr(value)}
        if type(value) in (tuple, list):
            return [type(value).__name__, *map(self._describe_value, value)]
        if type(value) is dict:
            return {"dict": [self._describe_value(item) for item in value.items()]}
        if isinstance(value, set | frozenset):
            return {"set": sorted(map(self._describe_value, value), key=encode_json)}
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            return {"array": joblib.hash(np.ascontiguousarray(value)), "shape": value.shape}
        if id(value) in self._visited:
            return {"reference": self._visited[id(value)][0]}
        # Holding the object keeps its id from being reused.
        self._visited[id(value)] = len(self._visited), value
        return {"object": self._describe_value(self._get_parts(value))}

    def _get_parts(self, value: Any) -> Any:
        if isinstance(value, ModuleType):
            return self._describe_module(value)
        if isinstance(value, FileSnapshot):
            return value.digest
        if isinstance(value, RProfile):
            # Each library gets its own workers, since a worker records one version of a package.
            self.foreign_code.add(str(value.directory))
            self.r_profile = value
            return value.digest
        if isinstance(value, CodeType):
            return _get_code_parts(value)
        if isinstance(value, type | FunctionType):
            return self._get_definition_parts(value)
        for attribute in ("__wrapped__", "fget", "func"):
            if inspect.isfunction(inner := getattr(value, attribute, None)):
                return inner, getattr(value, "args", None), getattr(value, "keywords", None)
        if dataclasses.is_dataclass(value):
            fields = {x.name: getattr(value, x.name, None) for x in dataclasses.fields(value)}
            return type(value), fields | getattr(value, "__dict__", {})
        try:
            state = value.__reduce_ex__(4)
        except TypeError:
            # State that cannot be pickled cannot reach a worker.
            return dict(value) if isinstance(value, Mapping) else type(value).__name__
        return [list(part) if isinstance(part, Iterator) else part for part in state]

    def _get_definition_parts(self, value: type | FunctionType) -> Any:
        if _is_importable(value):
            return value.__qualname__, sys.modules[value.__module__]
        self.foreign_code.add(value.__qualname__)
        if isinstance(value, FunctionType):
            names = [x for x in _list_names(value.__code__) if x in value.__globals__]
            referenced = [value.__globals__[name] for name in names]
            closure = [cell.cell_contents for cell in value.__closure__ or ()]
            return value.__code__, value.__defaults__, value.__kwdefaults__, closure, referenced
        names = sorted(x for x in vars(value) if x in _HASHED_DUNDERS or not x.startswith("__"))
        return value.__name__, value.__bases__, {name: vars(value)[name] for name in names}

    def _describe_module(self, module: ModuleType) -> str:
        name = module.__name__
        if "__snapshot__" in vars(module):
            return self._add_snapshot(module.__snapshot__)
        if name not in self._cache:
            self._cache[name] = self._read_module(module)
        if isinstance(content := self._cache[name], CodeSnapshot):
            return name + self._add_snapshot(content)
        package = name.partition(".")[0]
        if package not in sys.stdlib_module_names and package not in ("tehbench", "numpy"):
            self.foreign_code.add(package)
        return name + content

    def _read_module(self, module: ModuleType) -> CodeSnapshot | str:
        name, path = module.__name__, Path(getattr(module, "__file__", None) or "")
        if path.suffix != ".py":
            return ""
        if is_built_in_module(name):
            return hash_built_in_module(module)
        if not is_library_file(path):
            return take_code_snapshot(path.resolve(), name)
        if name.partition(".")[0] != self._own_package:
            return ""
        return _hash_installed_package(path, name)

    def _add_snapshot(self, snapshot: CodeSnapshot) -> str:
        self.snapshots.setdefault(snapshot.digest, snapshot)
        self.foreign_code.add(snapshot.digest)
        return snapshot.digest


def hash_built_in_module(module: ModuleType) -> str:
    """Return the digest of a module of tehbench and of the built-in code that it imports."""
    return hash_source_files(find_source_files(Path(str(module.__file__)), module.__name__, None))


def _hash_installed_package(path: Path, module: str) -> str:
    """Return a digest of a method's own package, which is often reinstalled under one version.

    Its files count by their bytes, since parsing a large library would take minutes.
    """
    directory = get_import_root(path, module) / module.partition(".")[0]
    files = sorted(directory.rglob("*.py")) if directory.is_dir() else [path]
    built_in = hash_source_files(find_source_files(path, module, None))
    return hash_json([built_in, *(hash_bytes(file.read_bytes()) for file in files)])


def _get_module_name(value: Any) -> str:
    return getattr(value, "__module__", None) or ""


def _is_importable(value: type | FunctionType) -> bool:
    """Return whether pickling refers to `value` by name, so that a worker imports it."""
    module = sys.modules.get(_get_module_name(value))
    if module is None or module.__name__ == "__main__":
        return False
    found: Any = module
    for name in value.__qualname__.split("."):
        found = getattr(found, name, None)
    return found is value or module.__name__ == "builtins"


def _get_code_parts(code: CodeType) -> Any:
    """Return what `code` does. Constants count by use, which leaves out the docstring."""
    instructions = [
        (x.opname, x.argval if x.opcode in dis.hasconst else x.arg)
        for x in dis.get_instructions(code)
    ]
    return instructions, code.co_names, code.co_varnames, code.co_exceptiontable


def _list_names(code: CodeType) -> list[str]:
    nested = [constant for constant in code.co_consts if isinstance(constant, CodeType)]
    return [*code.co_names, *(name for inner in nested for name in _list_names(inner))]
