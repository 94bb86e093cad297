"""Finding components by name or by file, and importing only the requested one."""

import importlib
import inspect
import pickle
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import Any

from tehbench.core.errors import InputError, make_unknown_name_error
from tehbench.core.process_state import pause_garbage_collection
from tehbench.metrics import get_built_in_metrics
from tehbench.plugins.code_snapshot import CodeSnapshot
from tehbench.plugins.fingerprint import ModuleCache
from tehbench.plugins.loader import (
    KINDS,
    METHOD,
    METRIC,
    SCENARIO,
    ComponentKind,
    NoDefinitionError,
    find_definition,
    guard_user_code,
    import_plugin,
    instantiate_component,
)
from tehbench.plugins.serialization import PICKLE_SUFFIX, SerializedComponent
from tehbench.plugins.sources import BUILT_IN_DIRECTORIES


@dataclass(frozen=True)
class ResolvedComponent:
    """A loaded method, scenario or metric, before options are applied."""

    name: str
    value: Any
    is_built_in: bool = False
    path: Path | None = None
    """The plug-in file that it was loaded from."""
    snapshot: CodeSnapshot | None = None
    """The snapshot of a Python plug-in file."""
    module_cache: ModuleCache = field(default_factory=dict, repr=False)
    """Shared by the variants of a sweep, so that all see one version of each file."""


type Loaders = dict[str, list[Callable[[], ResolvedComponent]]]


def list_loaders(kind: ComponentKind) -> Loaders:
    """Return the loaders of every known name. A name with several is ambiguous."""
    loaders: Loaders = defaultdict(list)
    if kind is METRIC:
        for name, metric in get_built_in_metrics().items():
            loaders[name].append(partial(ResolvedComponent, name, metric, is_built_in=True))
    else:
        for module, names in importlib.import_module(kind.package).MODULES.items():
            for name in names:
                loaders[name].append(partial(_load_built_in, kind, module, name))
    for path in list_dropped_in_files(kind):
        loaders[path.stem].append(partial(_load_file, kind, path))
    for point in entry_points(group=kind.package):
        loaders[point.name].append(partial(_load_entry_point, kind, point))
    return dict(loaders)


def list_dropped_in_files(kind: ComponentKind) -> list[Path]:
    """Return the files that a user has put among the built-in methods or scenarios."""
    if kind is METRIC:
        return []
    modules = importlib.import_module(kind.package).MODULES
    return [
        path
        for path in sorted(BUILT_IN_DIRECTORIES[kind.package].iterdir())
        if path.suffix.lower() in kind.suffixes and path.name[0] not in "_."
        if path.stem not in modules or path.with_suffix("").is_dir()
    ]


def resolve_component(
    kind: ComponentKind, entry: Any, loaders: Loaders | None = None
) -> ResolvedComponent:
    """Load a name or a plug-in file, or accept a class, an instance or a function.

    A caller with many entries passes `list_loaders(kind)`, which reads every installed package.
    """
    if isinstance(entry, ResolvedComponent):
        return entry
    if not isinstance(entry, str | Path):
        name = getattr(entry, "__name__", type(entry).__name__)
        return ResolvedComponent(name, instantiate_component(kind, entry, name))
    loaders = loaders or list_loaders(kind)
    if is_file_name(entry):
        path = _resolve_path(entry, kind.noun)
        dropped_in = [file.stem for file in list_dropped_in_files(kind)]
        if len(loaders.get(path.stem, ())) > dropped_in.count(path.stem):
            raise InputError(f"{entry} clashes with the {kind.noun} '{path.stem}'. Rename it.")
        return _load_file(kind, path)
    if (name := str(entry)) not in loaders:
        raise make_unknown_name_error(kind.noun, name, loaders)
    if (count := len(loaders[name])) > 1:
        raise InputError(f"{count} {kind.noun}s are named '{name}'. Rename or remove the plug-in.")
    return loaders[name][0]()


def detect_kind(entry: Any) -> ComponentKind:
    """Return the kind of a name, a file or an object. What can be a method is one."""
    if not isinstance(entry, str | Path):
        name = getattr(entry, "__name__", "")
        matches = (x for x in KINDS if hasattr(entry, x.function_name) or name == x.function_name)
        return next(matches, METHOD)
    if not is_file_name(entry):
        kinds = {name: kind for kind in reversed(KINDS) for name in list_loaders(kind)}
        if (name := str(entry)) not in kinds:
            raise make_unknown_name_error("method, scenario or metric", name, reversed(kinds))
        return kinds[name]
    if (path := _resolve_path(entry, "plug-in")).suffix.lower() != ".py":
        return METHOD
    module, _ = import_plugin(path)
    declared = [kind for kind in KINDS if hasattr(module, kind.noun.upper())]
    for kind in declared or (METHOD, SCENARIO, METRIC):
        try:
            find_definition(kind, module, str(entry))
        except NoDefinitionError:
            continue
        return kind
    return METHOD


def is_file_name(entry: str | Path) -> bool:
    """Return whether `entry` stands for a plug-in file rather than for a name."""
    return isinstance(entry, Path) or Path(entry).suffix.lower() in (".py", ".r", PICKLE_SUFFIX)


def _resolve_path(entry: str | Path, noun: str) -> Path:
    path = Path(entry).expanduser().resolve()
    if not path.is_file():
        raise InputError(f"There is no {noun} file {entry}.")
    return path


def _load_built_in(kind: ComponentKind, module: str, name: str) -> ResolvedComponent:
    with guard_user_code(name), pause_garbage_collection():
        imported = importlib.import_module(f"{kind.package}.{module}")
    return ResolvedComponent(name, getattr(imported, f"{kind.noun.upper()}S")[name], True)


def _load_entry_point(kind: ComponentKind, point: EntryPoint) -> ResolvedComponent:
    with guard_user_code(point.value):
        obj = point.load()
    return ResolvedComponent(point.name, instantiate_component(kind, obj, point.value))


def _load_file(kind: ComponentKind, path: Path) -> ResolvedComponent:
    suffix = path.suffix.lower()
    if suffix == PICKLE_SUFFIX:
        with guard_user_code(str(path)):
            serialized: SerializedComponent = pickle.loads(path.read_bytes())
            for snapshot in serialized.snapshots:
                snapshot.activate(path.parent / snapshot.digest / snapshot.files.root)
            return ResolvedComponent(serialized.name, pickle.loads(serialized.payload))
    if suffix not in kind.suffixes:
        raise InputError(
            f"A {kind.noun} file must end in {' or '.join(kind.suffixes)}; got {path}."
        )
    if suffix == ".r":
        from tehbench.methods.external import RScript

        return ResolvedComponent(path.stem, RScript.from_file(path), path=path)
    module, snapshot = import_plugin(path)
    value = instantiate_component(kind, module, str(path))
    return ResolvedComponent(path.stem, value, path=path, snapshot=snapshot)


def get_summary(value: Any) -> str:
    """Return the first line of the docstring of a method or a scenario, or ""."""
    return (inspect.getdoc(getattr(value, "function", value)) or "").partition("\n")[0]
