import os
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing

import psutil
import pytest
from pandas.testing import assert_frame_equal

posix_only = pytest.mark.skipif(os.name != "posix", reason="uses POSIX signals and limits")


def assert_same_scores(actual, expected):
    tables = (
        x.scores.query("metric != 'seconds'").reset_index(drop=True) for x in (actual, expected)
    )
    assert_frame_equal(*tables, check_exact=True)


def wait_until(condition):
    deadline = time.monotonic() + 180
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def count_stored_fits(directory="out"):
    try:
        with closing(sqlite3.connect(f"file:{directory}/run.sqlite?mode=ro", uri=True)) as store:
            return store.execute("SELECT count(*) FROM fits").fetchone()[0]
    except sqlite3.Error:
        return 0


def has_exited(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def start_run(arguments, **environment):
    return subprocess.Popen(
        [sys.executable, "-m", "tehbench", "run", "--jobs=1", "--no-report", *arguments.split()],
        env=os.environ | environment,
        start_new_session=True,
        # A shell starts background jobs with SIGINT ignored, and children inherit that.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
