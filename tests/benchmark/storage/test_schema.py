import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import tehbench
from tehbench.storage.schema import FORMAT_VERSION
from tehbench.storage.writer import open_writer
from tests.benchmark.runner.support import (
    assert_same_scores,
)

# Runs that released versions stored. Never regenerate these files.
STORED = Path(__file__).parents[1] / "stored"
KILLED_MIGRATION = """
import os, sqlite3, sys
from pathlib import Path
from tehbench.storage.schema import prepare_schema
connection = sqlite3.connect("old/run.sqlite")
# A small cache makes the transaction write to the file before it commits.
connection.execute("PRAGMA cache_size = 1")
connection.set_trace_callback(lambda statement: sys.argv[1] in statement and os._exit(9))
prepare_schema(connection, Path("old"), for_writing=True)
"""


def assert_original_tables(run, version=1):
    for name in ("scores", "selection"):
        expected = pd.read_csv(STORED / f"format-{version}" / f"{name}.csv")
        assert_frame_equal(getattr(run, name)[expected.columns], expected, check_dtype=False)


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_run_of_every_format_opens_unchanged(version):
    shutil.copytree(STORED / f"format-{version}", "old")
    content = Path("old/run.sqlite").read_bytes()
    assert_original_tables(tehbench.load("old"), version)
    assert Path("old/run.sqlite").read_bytes() == content


def test_format_1_run_is_whole_after_a_new_run(run_study, noisy_method):
    shutil.copytree(STORED / "format-1", "old")
    assert_same_scores(run_study([noisy_method], out="old"), run_study([noisy_method]))
    assert_original_tables(tehbench.load("old", legacy=True))


@pytest.mark.parametrize("statement", ["INSERT INTO fits", "DROP TABLE", "COMMIT"])
def test_killed_migration_loses_nothing(statement):
    shutil.copytree(STORED / "format-1", "old")
    assert subprocess.run([sys.executable, "-c", KILLED_MIGRATION, statement]).returncode == 9
    assert_original_tables(tehbench.load("old"))
    with open_writer(Path("old")):
        assert_original_tables(tehbench.load("old"))


def test_newer_format_is_refused(run_study, noisy_method):
    run_study([noisy_method])
    with closing(sqlite3.connect("out/run.sqlite")) as connection:
        connection.execute("PRAGMA user_version = 99")
    with pytest.raises(tehbench.StorageError, match="format 99"):
        run_study([noisy_method])


def test_fit_of_format_2_gives_its_stored_score():
    shutil.copytree(STORED / "format-2", "old")
    run = tehbench.load("old")
    fit = run.load_fit("B", "linear (scale=1)", 0)
    assert fit.effect.max() == run.replicates["largest"][0]
    assert str(fit.rules[0]) == "X1 > 0"
