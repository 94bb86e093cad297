import os
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import tehbench
from tehbench.cli.output import convert_keywords_to_flags


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("run subgrups", "'subgroups'?"),
        ("run --scenarios dstar", "'Dstar'?"),
        ("run subgroups --replicates 0", "got 0"),
        ("run subgroups --jobs 0", "--jobs"),
        ("run subgroups --options trees", "KEY=VALUE"),
        ("run subgroups --out file/below", "file/below"),
        ("run subgroups --methods crash.py", "(crash.py, line 1)"),
        ("report nowhere", "run.sqlite"),
        ("new-method ../up", "'../up'"),
        ("new-method crash", "crash.py"),
    ],
)
def test_invalid_input_gives_one_line_before_any_work(run_command, write_text, arguments, expected):
    Path("file").touch()
    write_text("crash.py", "1 / 0")
    process = run_command(*arguments.split())
    assert process.returncode == 2
    assert expected in process.stderr
    assert process.stderr.count("\n") == 1
    assert not Path("runs").exists()


def test_keywords_are_shown_as_flags():
    message = "`time_limit`, `overwrite=True`, `covariates='all'`, `METHOD = ...`"
    assert (
        convert_keywords_to_flags(message)
        == "--time-limit, --overwrite, --covariates all, `METHOD = ...`"
    )


def test_help_imports_no_numerical_library():
    code = "import sys, tehbench.cli; print({'numpy', 'pandas'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_version_is_the_installed_one(run_command):
    assert run_command("--version").stdout.split() == ["tehbench", version("tehbench")]


def test_sample_writes_what_the_python_call_returns(run_command):
    assert run_command("sample", "C", "--seed", 3, "--n", 50, "--out", "c.csv").returncode == 0
    assert_frame_equal(pd.read_csv("c.csv"), tehbench.sample("C", seed=3, n=50))


def test_list_prints_in_an_ascii_locale(run_command):
    process = run_command("list", env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert process.returncode == 0
    assert {"subgroups", "Dstar", "latent-flex", "trees=200", "pehe"} <= set(process.stdout.split())
