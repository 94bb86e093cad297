"""The components that a worker has loaded, from private copies of their files."""

import pickle
import sys
import tempfile
from contextlib import nullcontext
from pathlib import Path
from typing import Any, NamedTuple

import cloudpickle

from tehbench.core.process_state import pause_garbage_collection, restore_process_state
from tehbench.plugins.code_snapshot import CodeSnapshot
from tehbench.plugins.serialization import SerializedComponent
from tehbench.runner.dependencies import TRACKER

_FORWARDER = """from tehbench.plugins.code_snapshot import import_local_module
import_local_module(__name__, {root!r}, {plugin_file!r})
"""


class _SnapshotCopy(NamedTuple):
    snapshot: CodeSnapshot
    directory: Path
    root: Path


class _LoadedComponent(NamedTuple):
    serialized: SerializedComponent
    prepared: Any
    """Holding it keeps compiled functions alive for the copies."""
    prepared_payload: bytes | None


_copies: dict[str, _SnapshotCopy] = {}
_components: dict[str, _LoadedComponent] = {}


@restore_process_state()
def load_component(serialized: SerializedComponent) -> None:
    """Rebuild a component, and let it import and compile before any fit is timed."""
    if serialized.has_foreign_code:
        TRACKER.watch_files()
    for snapshot in serialized.snapshots:
        if snapshot.digest not in _copies:
            _copies[snapshot.digest] = _write_copy(snapshot)
    _activate_snapshots(serialized)
    # A plug-in's `prepare` may create any amount of garbage.
    with nullcontext() if serialized.has_foreign_code else pause_garbage_collection():
        prepared = _prepare_instance(serialized)
    try:
        payload = cloudpickle.dumps(prepared)
    except Exception:
        payload = None
    _components[serialized.digest] = _LoadedComponent(serialized, prepared, payload)


def activate_component(digest: str) -> None:
    """Make the local modules of a loaded component the importable ones."""
    _activate_snapshots(_components[digest].serialized)


def create_instance(digest: str) -> Any:
    """Return a new, prepared instance of a loaded component, free of earlier fits' state."""
    serialized, _, payload = _components[digest]
    _activate_snapshots(serialized)
    return _prepare_instance(serialized) if payload is None else pickle.loads(payload)


def _prepare_instance(serialized: SerializedComponent) -> Any:
    instance = pickle.loads(serialized.payload)
    if hasattr(instance, "prepare"):
        instance.prepare()
    return instance


def _write_copy(snapshot: CodeSnapshot) -> _SnapshotCopy:
    directory = Path(tempfile.mkdtemp())
    root = snapshot.files.write_files(directory / "files")
    # A process that the plug-in starts inherits only `sys.path`, where it finds these forwarders.
    modules: dict[str, str | None] = dict.fromkeys(snapshot.local_names)
    if snapshot.plugin_file:
        modules[snapshot.module_name] = snapshot.plugin_file
    for name, plugin_file in modules.items():
        forwarder = _FORWARDER.format(root=str(root), plugin_file=plugin_file)
        (directory / f"{name}.py").write_text(forwarder, encoding="utf-8")
    return _SnapshotCopy(snapshot, directory, root)


def _activate_snapshots(serialized: SerializedComponent) -> None:
    for snapshot in serialized.snapshots:
        _, directory, root = _copies[snapshot.digest]
        sys.path[:] = dict.fromkeys([str(directory), *sys.path])
        snapshot.activate(root)


def restore_original_paths(text: str) -> str:
    """Replace the paths of the private copies in `text` by those that the user knows."""
    for copy in _copies.values():
        text = text.replace(str(copy.root), str(copy.snapshot.origin))
    return text


def describe_missing_file(error: BaseException) -> str | None:
    """Return advice if `error` is about a file beside a plug-in that its snapshot lacks."""
    if isinstance(error, OSError) and any(str(x.root) in str(error) for x in _copies.values()):
        return f"{type(error).__name__}: {error}. A plug-in sees only the files in its list FILES."
    return None
