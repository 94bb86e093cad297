"""A worker process as its parent sees it. If it dies or hangs, only the current fit is lost.

joblib's executor is not used: its resource tracker process outlives the run, it puts the working
directory first on the worker's `sys.path`, and it cannot time out one task.
"""

import contextlib
import math
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import psutil

from tehbench.plugins.sources import STDLIB_DIRECTORY
from tehbench.runner.watchdog import DIRECTORY_VARIABLE, clean_up_workers, kill_process_group
from tehbench.storage.records import Record

_THREAD_LIMITS = ("OMP_NUM", "OPENBLAS_NUM", "MKL_NUM", "NUMBA_NUM", "VECLIB_MAXIMUM")
_ENVIRONMENT = {f"{name}_THREADS": "1" for name in _THREAD_LIMITS}
_ENVIRONMENT |= {"PYTHONHASHSEED": "0", "PYTHONUNBUFFERED": "1"}
_ENTRY_POINT = (
    "import sys; sys.path[:] = sys.argv[1:]; import tehbench.runner.worker as w; w.serve_requests()"
)
_POLL_INTERVAL = 0.1
_EXIT_TIMEOUT = 2


class WorkerProcess:
    """One thread at a time may use `call_function`. Any thread may use `stop`."""

    def __init__(self, parent_directory: Path) -> None:
        self.loaded_digests: set[str] = set()
        self._directory = Path(tempfile.mkdtemp(prefix="", dir=parent_directory))
        variables = (DIRECTORY_VARIABLE, "TMPDIR", "JOBLIB_TEMP_FOLDER")
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", _ENTRY_POINT, *_build_search_path()],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | _ENVIRONMENT | dict.fromkeys(variables, str(self._directory)),
            process_group=0,
        )
        self._deadline = math.inf
        self._has_timed_out = False
        self._stop_requested = threading.Event()
        self._monitor = threading.Thread(target=self._monitor_process, daemon=True)
        self._monitor.start()

    @property
    def is_running(self) -> bool:
        return not self._stop_requested.is_set()

    def call_function(self, function: Callable[[Any], Any], argument: Any, timeout: float) -> Any:
        """Return `function(argument)` from the worker, or the `Record` of its failure."""
        requests, replies = self._process.stdin, self._process.stdout
        assert requests is not None and replies is not None
        self._deadline = time.monotonic() + timeout
        try:
            requests.write(pickle.dumps((function, argument)))
            requests.flush()
            result, is_reusable = pickle.load(replies)
        except EOFError, OSError, ValueError, pickle.UnpicklingError:
            # A worker that is exiting gets a moment to set its own exit status.
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(_EXIT_TIMEOUT)
            self.stop()
            cause = f"The worker process {_describe_exit(self._process.returncode)}."
            if self._has_timed_out:
                cause = f"The fit exceeded the time limit of {timeout:g} s."
            return Record("failed", {"cause": cause})
        self._deadline = math.inf
        if not is_reusable or self._has_timed_out:
            self.stop()
        return result

    def request_stop(self) -> None:
        """Start to end the process, without waiting for it."""
        self._stop_requested.set()

    def stop(self) -> None:
        """End the process and its descendants, and delete its temporary directory."""
        self.request_stop()
        self._monitor.join()

    def _monitor_process(self) -> None:
        process = self._process
        assert process.stdin is not None and process.stdout is not None
        while not self._stop_requested.wait(_POLL_INTERVAL) and process.poll() is None:
            if time.monotonic() > self._deadline:
                self._has_timed_out = True
                break
        with contextlib.suppress(OSError, psutil.Error, subprocess.TimeoutExpired):
            # A plug-in's process pool releases its semaphores only on a normal exit.
            if self._deadline == math.inf and psutil.Process(process.pid).children():
                process.stdin.close()
                process.wait(_EXIT_TIMEOUT)
        self._stop_requested.set()
        kill_process_group(process.pid)
        process.kill()
        process.wait()
        clean_up_workers(self._directory)
        for pipe in (process.stdin, process.stdout):
            with contextlib.suppress(OSError):
                pipe.close()


def _build_search_path() -> list[str]:
    """Return `sys.path` with the standard library first and the working directory last."""

    def get_priority(entry: str) -> int:
        path = Path(entry).absolute()
        if path.is_relative_to(STDLIB_DIRECTORY) and "site-packages" not in path.parts:
            return 0
        return 2 if path == Path.cwd() else 1

    return [entry or str(Path.cwd()) for entry in sorted(map(str, sys.path), key=get_priority)]


def _describe_exit(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    hint = ", which can mean that memory ran out" if status == -9 else ""
    return f"died of signal {-status} ({signal.strsignal(-status)}){hint}"
