"""Where tasks run. Each pool hands a task to a slot, which runs it in a worker process."""

import queue
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from tehbench.core.errors import InputError
from tehbench.plugins.serialization import SerializedComponent
from tehbench.runner import watchdog
from tehbench.runner.components import load_component
from tehbench.runner.dependencies import query_versions
from tehbench.runner.worker_process import WorkerProcess
from tehbench.storage.records import Record

MAX_WORKERS_PER_SLOT = 3
_LOAD_TIMEOUT = 1800


class Request(NamedTuple):
    """`function(argument)`, in a worker that has loaded `components`. None only loads them."""

    isolation_key: frozenset[str]
    """Requests with different keys never share a process."""
    components: tuple[SerializedComponent, ...]
    function: Callable[[Any], Any] | None = None
    argument: Any = None
    timeout: float = 0


class Pool(Protocol):
    @property
    def window(self) -> int:
        """The number of requests to keep submitted."""

    def query_versions(self, names: Collection[str]) -> dict[str, str]:
        """Return the versions that the dependencies in `names` have where the fits run."""

    def warm_up(self, requests: Sequence[Request]) -> None:
        """Load the components once, so that kernels compile once and errors show early."""

    def submit_request(self, request: Request) -> Any:
        """Return a future that has `add_done_callback`."""

    def get_record(self, future: Any) -> Record: ...

    def close(self) -> None: ...


class Slots:
    """A slot for each thread that runs a request: its most recently used worker of each key."""

    def __init__(self) -> None:
        self._idle: queue.LifoQueue[dict[frozenset[str], WorkerProcess]] = queue.LifoQueue()
        self._workers: list[WorkerProcess] = []
        self._lock = threading.Lock()
        self._is_closed = False
        self._watchdog: subprocess.Popen[bytes] | None = None
        self._directory = Path()

    def run_request(self, request: Request) -> Any:
        """Return the result, or the `Record` of a failure. A missing extra or program raises."""
        try:
            slot = self._idle.get_nowait()
        except queue.Empty:
            slot = {}
        try:
            worker = slot.pop(request.isolation_key, None)
            if worker is None or not worker.is_running:
                if len(slot) == MAX_WORKERS_PER_SLOT:
                    slot.pop(next(iter(slot))).stop()
                worker = self._start_worker()
            slot[request.isolation_key] = worker
            return _run_in_worker(worker, request)
        finally:
            self._idle.put(slot)

    def _start_worker(self) -> WorkerProcess:
        with self._lock:
            if self._is_closed:
                raise RuntimeError("Cannot start a worker after the run has ended.")
            if self._watchdog is None:
                self._directory = Path(tempfile.mkdtemp(prefix="tehbench-"))
                command = [sys.executable, "-P", watchdog.__file__, str(self._directory)]
                self._watchdog = subprocess.Popen(
                    command, stdin=subprocess.PIPE, start_new_session=True
                )
            self._workers = [
                *(x for x in self._workers if x.is_running),
                WorkerProcess(self._directory),
            ]
            return self._workers[-1]

    def close(self) -> None:
        """End all workers, including those in a fit."""
        with self._lock:
            self._is_closed = True
        for worker in self._workers:
            worker.request_stop()
        for worker in self._workers:
            worker.stop()
        if self._watchdog is not None:
            watchdog.clean_up_workers(self._directory)
            self._watchdog.kill()
            self._watchdog.communicate()


def _run_in_worker(worker: WorkerProcess, request: Request) -> Any:
    for component in request.components:
        if component.digest not in worker.loaded_digests:
            if failure := worker.call_function(load_component, component, _LOAD_TIMEOUT):
                if failure.content.get("is_input_error"):
                    raise InputError(f"{component.label}: {failure.content['cause']}")
                return failure
            worker.loaded_digests.add(component.digest)
    if request.function is None:
        return None
    return worker.call_function(request.function, request.argument, request.timeout)


class LocalPool:
    """`job_count` slots on this machine. Workers start on first use."""

    def __init__(self, job_count: int) -> None:
        self.window = 4 * job_count
        self._threads = ThreadPoolExecutor(job_count)
        self._slots = Slots()

    def query_versions(self, names: Collection[str]) -> dict[str, str]:
        return query_versions(names)

    def warm_up(self, requests: Sequence[Request]) -> None:
        list(self._threads.map(self._slots.run_request, requests))

    def submit_request(self, request: Request) -> Any:
        return self._threads.submit(self._slots.run_request, request)

    def get_record(self, future: Any) -> Record:
        return future.result()

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        self._slots.close()
        self._threads.shutdown()
