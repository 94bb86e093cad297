"""The source files behind a module, found by reading its imports without running them."""

import ast
import importlib.util
import os
import site
import sys
import sysconfig
from collections.abc import Iterator
from functools import cache, lru_cache
from pathlib import Path

import tehbench
from tehbench import core, methods, metrics, scenarios
from tehbench.core.hashing import iter_statements, parse_source

# The packages whose code can change a fit or a score.
BUILT_IN_DIRECTORIES = {
    x.__name__: Path(x.__path__[0]) for x in (core, methods, metrics, scenarios)
}
STDLIB_DIRECTORY = Path(sysconfig.get_path("stdlib"))
_LIBRARY_DIRECTORIES = (str(STDLIB_DIRECTORY), *site.getsitepackages(), site.getusersitepackages())


def is_library_file(path: Path) -> bool:
    """Return whether `path` belongs to the standard library or to an installed distribution."""
    return "site-packages" in path.parts or any(map(path.is_relative_to, _LIBRARY_DIRECTORIES))


def find_source_files(path: Path, module: str, root: Path | None) -> dict[Path, str]:
    """Return `path` and the files that it imports, directly or not, with their module names.

    Only built-in modules and those below `root` are followed. Imports inside functions count.
    """
    found: dict[Path, str] = {}
    located_names: set[str] = set()
    pending = [(module, path), *_locate_modules(module, root)]
    while pending:
        name, file = pending.pop()
        if file not in found:
            found[file] = name
            package = name if file.name == "__init__.py" else name.rpartition(".")[0]
            for imported in _list_imports(file.read_bytes(), package) - located_names:
                located_names.add(imported)
                pending += _locate_modules(imported, root)
    return found


def measure_built_in_source(module: str) -> int:
    """Return the bytes of source in `module` and all that it imports, or 0 if not built in."""
    return sum(
        file.stat().st_size
        for name, path in list(_locate_modules(module, None))[-1:]
        for file in find_source_files(path, name, None)
    )


def is_built_in_module(name: str) -> bool:
    """Return whether the dotted `name` is in the package tehbench."""
    return name.partition(".")[0] == "tehbench"


@lru_cache(maxsize=1024)
def _list_imports(source: bytes, package: str) -> frozenset[str]:
    names: set[str] = set()
    tree = parse_source(source).tree
    for node in iter_statements(tree):
        match node:
            case ast.Import():
                names.update(alias.name for alias in node.names)
                if any(is_built_in_module(alias.name) for alias in node.names):
                    names.update(_list_package_attributes(tree))
            case ast.ImportFrom() if package or not node.level:
                base = "." * node.level + (node.module or "")
                if node.level <= package.count(".") + 1:
                    base = importlib.util.resolve_name(base, package)
                    names.update(f"{base}.{alias.name}" for alias in node.names)
    return frozenset(names)


def _list_package_attributes(tree: ast.Module) -> Iterator[str]:
    """Yield names such as tehbench.TLearner, which import a module when they are read."""
    for node in ast.walk(tree):
        match node:
            case ast.Attribute(value=ast.Name(id="tehbench")):
                yield f"tehbench.{node.attr}"


@cache
def _get_lazy_exports() -> dict[str, str]:
    """Map names such as tehbench.TLearner to their modules, as the package's stub lists them."""
    stub = parse_source(Path(tehbench.__file__).with_suffix(".pyi").read_bytes()).tree
    return {
        f"tehbench.{alias.name}": f"tehbench.{node.module}"
        for node in stub.body
        if isinstance(node, ast.ImportFrom)
        for alias in node.names
    }


def _locate_modules(name: str, root: Path | None) -> Iterator[tuple[str, Path]]:
    """Yield the modules that importing `name` runs: its packages, then itself."""
    parts = _get_lazy_exports().get(name, name).split(".")
    if directory := BUILT_IN_DIRECTORIES.get(".".join(parts[:2])):
        depth = 2
    elif root is not None and parts[0] not in sys.stdlib_module_names and parts[0] != "tehbench":
        directory, depth = root, 0
    else:
        return
    for end in range(depth + 1, len(parts) + 1):
        # Paths as strings: pathlib would take a tenth of a run's start-up here.
        stem = os.sep.join([str(directory), *parts[depth:end]])  # noqa: PTH118
        for path in (f"{stem}{os.sep}__init__.py", f"{stem}.py"):
            if os.path.isfile(path):  # noqa: PTH113
                yield ".".join(parts[:end]), Path(path)
                break
