"""Ends a run's processes and deletes its temporary directory, however the run itself ends.

Run as a script, it does so when its standard input closes, which happens when the parent dies.
It is a process of its own, because a worker in compiled code cannot react to anything.
"""

import contextlib
import os
import shutil
import signal
import sys
from pathlib import Path

import psutil

# Set in a worker's environment, so that it also marks descendants that have been orphaned.
DIRECTORY_VARIABLE = "TEHBENCH_WORKER_DIRECTORY"
_MAX_PASSES = 10


def kill_process_group(pid: int) -> None:
    """Kill the process group of the worker `pid`, on systems that have process groups."""
    if hasattr(os, "killpg"):
        with contextlib.suppress(OSError):
            os.killpg(pid, signal.SIGKILL)


def clean_up_workers(directory: Path) -> None:
    """Kill the workers whose directory is in `directory` and their descendants, then delete it."""
    for _ in range(_MAX_PASSES):
        processes = [x for x in psutil.process_iter() if _is_in_directory(x, directory)]
        for process in processes:
            kill_process_group(process.pid)
            with contextlib.suppress(psutil.Error):
                process.kill()
        if not processes:
            break
    shutil.rmtree(directory, ignore_errors=True)


def _is_in_directory(process: psutil.Process, directory: Path) -> bool:
    try:
        return Path(process.environ().get(DIRECTORY_VARIABLE, "")).is_relative_to(directory)
    except psutil.Error, OSError:
        return False


if __name__ == "__main__":
    # A scheduler such as SLURM sends SIGTERM to every process of a job.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    sys.stdin.read()
    clean_up_workers(Path(sys.argv[1]))
