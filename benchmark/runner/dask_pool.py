"""Running tasks on a Dask cluster. Each Dask worker hands them to slots of its own."""

import atexit
import pickle
import sys
import warnings
from collections.abc import Callable, Collection, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import tehbench
from tehbench.core.errors import ExecutionError, describe_exception, import_extra
from tehbench.core.hashing import hash_source_files
from tehbench.plugins.loader import KINDS
from tehbench.plugins.registry import list_dropped_in_files
from tehbench.plugins.serialization import SerializedComponent
from tehbench.plugins.sources import BUILT_IN_DIRECTORIES
from tehbench.runner.dependencies import query_versions
from tehbench.runner.pools import Request, Slots
from tehbench.storage.records import Record

_CONNECT_TIMEOUT = 10
# Enough for a cluster that is still growing, or that grows with its backlog.
_MIN_WINDOW = 1000
# A Dask worker dies on a task that it cannot unpickle. Tasks therefore hold only built-in types,
# and reach tehbench through this expression, whose failure is an ordinary exception.
_ENTRY_POINT = f"__import__('importlib').import_module('{__name__}').call_checked(*arguments)"
_OTHER_CODE = "A Dask worker has other tehbench code than this machine. Install the same commit."


class DaskPool:
    """A Dask cluster whose workers have the same tehbench code and Python as this machine."""

    def __init__(self, address: str, log: Callable[[str], None]) -> None:
        self._distributed = import_extra("distributed", "dask")
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", self._distributed.versions.VersionMismatchWarning)
                self._client = self._distributed.Client(
                    address, timeout=_CONNECT_TIMEOUT, set_as_default=False
                )
        except (OSError, ValueError) as error:
            raise ExecutionError(f"Cannot reach a Dask scheduler at {address}: {error}") from error
        try:
            versions = self._client.get_versions(check=False)
            for process in (versions["scheduler"], *versions["workers"].values()):
                _check_python(process["host"]["python"], _get_python_version())
        except BaseException:
            self.close()
            raise
        if not versions["workers"]:
            log(f"The scheduler has no workers yet. Waiting for: dask worker {address}")
        self.window = max(_MIN_WINDOW, 2 * sum(self._client.nthreads().values()))
        self._components: dict[str, Any] = {}

    def query_versions(self, names: Collection[str]) -> dict[str, str]:
        return self._get_result(self._submit_call([query_versions, tuple(names)])) if names else {}

    def warm_up(self, requests: Sequence[Request]) -> None:
        """Do nothing: each machine compiles when it first loads a method."""

    def submit_request(self, request: Request) -> Any:
        uploads = map(self._upload_component, request.components)
        return self._submit_call([_run_request, request._replace(components=())], *uploads)

    def _submit_call(self, call: list[Any], *uploads: Any) -> Any:
        """Submit a function and its arguments, followed by the results of `uploads`."""
        parts = [*map(pickle.dumps, call), *uploads]
        variables = {"arguments": [_get_python_version(), _hash_package(), parts]}
        return self._client.submit(eval, _ENTRY_POINT, variables, pure=False)

    def _upload_component(self, component: SerializedComponent) -> Any:
        # The result of a task is sent once and, unlike scattered data, outlives its worker.
        if component.digest not in self._components:
            self._components[component.digest] = self._client.submit(
                bytes, pickle.dumps(component), pure=False
            )
        return self._components[component.digest]

    def get_record(self, future: Any) -> Record:
        try:
            return self._get_result(future)
        except self._distributed.KilledWorker:
            return Record("failed", {"cause": "Several Dask workers died during this fit."})

    def _get_result(self, future: Any) -> Any:
        try:
            return future.result()
        except (ImportError, AttributeError) as error:
            raise ExecutionError(f"{_OTHER_CODE} ({describe_exception(error)})") from error
        except (self._distributed.CancelledError, OSError) as error:
            raise ExecutionError(
                f"Lost the Dask scheduler ({error}). Run again to resume."
            ) from error

    def close(self) -> None:
        self._client.close()


def _get_python_version() -> str:
    return f"{sys.version_info.major}.{sys.version_info.minor}"


def _check_python(cluster_version: str, client_version: str) -> None:
    if cluster_version.split(".")[:2] != client_version.split("."):
        raise ExecutionError(
            f"The Dask cluster runs Python {'.'.join(cluster_version.split('.')[:2])}, but this "
            f"machine runs {client_version}. Use the same version on both."
        )


@cache
def _hash_package() -> str:
    """Return a digest of tehbench's code that is the same in a wheel and in an editable clone."""
    directories = [Path(tehbench.__file__).parent, *BUILT_IN_DIRECTORIES.values()]
    paths = {
        path.resolve()
        for directory in directories
        for pattern in ("*.py", "*.R")
        for path in directory.rglob(pattern, recurse_symlinks=True)
    }
    # Plug-ins travel with the work.
    plugins = {path.resolve() for kind in KINDS for path in list_dropped_in_files(kind)}
    return hash_source_files(paths - plugins)


def call_checked(python_version: str, digest: str, parts: list[bytes]) -> Any:
    """Call the pickled function in `parts` on the rest, if this worker has the client's code."""
    _check_python(_get_python_version(), python_version)
    if digest != _hash_package():
        raise ExecutionError(_OTHER_CODE)
    function, *arguments = map(pickle.loads, parts)
    return function(*arguments)


_slots = Slots()
atexit.register(_slots.close)


def _run_request(request: Request, *components: SerializedComponent) -> Record:
    return _slots.run_request(request._replace(components=components))
