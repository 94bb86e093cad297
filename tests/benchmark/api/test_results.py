import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import tehbench
from tehbench.core.outputs import LEDGER_NAME

FORMAT_1 = Path(__file__).parents[1] / "stored" / "format-1"


@pytest.fixture
def run_small_study(run_study, noisy_method):
    """Run on a scenario without true groups, which has few figures."""
    return lambda **settings: run_study(noisy_method, "smooth", **settings)


def read_outputs():
    patterns = ("*.csv", "*.html", "tables/*", "figures/*")
    paths = [path for pattern in patterns for path in Path("out").glob(pattern)]
    return {path.relative_to("out").as_posix(): path.read_bytes() for path in paths}


def test_tables_keep_a_current_report_and_remove_an_outdated_one(run_small_study, write_text):
    run_small_study(no_report=False)
    write_text("out/figures/mine.png", "the user's")
    before = read_outputs()
    os.utime("out/report.html", (0, 0))
    assert run_small_study().has_current_report()
    assert read_outputs() == before

    assert not run_small_study(replicates=4).has_current_report()
    assert not Path("out/report.html").exists()
    assert [path.name for path in Path("out/figures").iterdir()] == ["mine.png"]


def test_report_replaces_outdated_tables_or_nothing(run_small_study, monkeypatch):
    run_small_study(no_report=False)
    before = read_outputs()
    with monkeypatch.context() as patch:
        patch.setattr(tehbench.Run, "write_tables", lambda self: None)
        run = run_small_study(replicates=4)

    def raise_disk_full(*args):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(tehbench.StorageError, match="space"):
        patch.setattr("tehbench.report.run_report.write_page", raise_disk_full)
        run.write_report()
    assert read_outputs() == before

    run.write_report()
    assert set(pd.read_csv("out/scores.csv")["replicates"]) == {4}
    assert run.has_current_report()
    Path("out/figures/heat-map-pehe.pdf").unlink()
    assert not run.has_current_report()


def test_directory_without_ledger_keeps_user_files(run_small_study, write_text):
    run = run_small_study(no_report=False)
    user_files = ["figures/heat-map-pehe-final.png", "tables/pehe-final.tex"]
    shutil.copy("out/figures/heat-map-pehe.png", f"out/{user_files[0]}")
    shutil.copy("out/tables/pehe.tex", f"out/{user_files[1]}")
    user_files.append(write_text("out/tables/coverage.tex", "the user's").removeprefix("out/"))
    before = read_outputs()
    Path("out", LEDGER_NAME).unlink()
    run.write_tables()
    assert read_outputs() == before

    Path("out", LEDGER_NAME).unlink()
    page = Path("out/report.html")
    score = f"{run.table('pehe').iloc[0, 0]:.3f}"
    page.write_bytes(page.read_bytes().replace(score.encode(), b"99.999"))
    run.write_tables()
    after = read_outputs()
    assert [name for name in after if re.search("figures|report", name)] == user_files[:1]
    assert all(after[name] == before[name] for name in user_files)


def test_tables_of_format_1_are_written_without_matplotlib():
    shutil.copytree(FORMAT_1, "out")
    script = (
        "import sys, tehbench; run = tehbench.load('out'); run.write_tables(); repr(run); "
        "sys.exit(bool({'matplotlib', 'seaborn'} & set(sys.modules)))"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
    assert Path("out/tables/pehe.tex").is_file()


def test_first_report_preserves_global_state(run_small_study):
    run_small_study()
    script = """
import random, matplotlib, numpy, tehbench
def get_state():
    return random.getstate(), repr(numpy.random.get_state()), repr(matplotlib.rcParams.copy())
before = get_state()
tehbench.load("out").write_report()
assert get_state() == before
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_error_text_with_surrogates_is_escaped(run_study, noisy_method):
    def raise_error(data, rng):
        raise RuntimeError("cannot read caf\udce9.csv")

    run = run_study({"noisy": noisy_method, "broken": raise_error}, "smooth", no_report=False)
    assert run.failed == 3
    for name in ("problems.csv", "report.html"):
        assert r"caf\udce9.csv" in Path("out", name).read_text(encoding="utf-8")
