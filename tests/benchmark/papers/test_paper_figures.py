import re
import shutil
import subprocess
from functools import partial
from pathlib import Path

import pandas as pd
import pytest

import tehbench
from tehbench.api import sampling
from tehbench.core.outputs import LEDGER_NAME
from tehbench.papers import anoke, shahn
from tehbench.papers.sources import Sources

FIGURES = [f"anoke-figure{k}" for k in range(1, 5)] + [f"shahn-figure{k}" for k in range(1, 10)]
TABLES = [f"anoke-table{k}" for k in range(1, 5)]


def find_overflows(paths):
    """Return LaTeX's warnings about tables wider than the text of its standard article."""
    # A minimal TeX installation has no booktabs.
    rules = "".join(rf"\let\{name}rule\hline" for name in ("top", "mid", "bottom"))
    body = "".join(path.read_text(encoding="utf-8") for path in paths)
    document = rf"\documentclass{{article}}{rules}\begin{{document}}{body}\end{{document}}"
    Path("tables.tex").write_text(document, encoding="utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "tables.tex"]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return re.findall(r"Overfull \\hbox.*", log)


def test_stored_run_is_completed_in_a_copy_and_reused(run_study, write_text, monkeypatch):
    monkeypatch.setattr(sampling, "sample", partial(sampling.sample, n=400))
    monkeypatch.setattr(anoke, "_STENT_GROUP_COUNT", 5)
    run = run_study("gbm", replicates=1, seed=4)
    stored = Path("out/run.sqlite").read_bytes()
    write_text("paper/anoke-figure1-mine.png", "the user's")

    paths = tehbench.paper_figures(out="paper", run="out", jobs=1)
    assert Path("out/run.sqlite").read_bytes() == stored
    assert all(path.is_file() for path in paths)
    expected = [f"{stem}.{suffix}" for stem in FIGURES for suffix in ("pdf", "png")]
    expected += [f"{stem}.{suffix}" for stem in TABLES for suffix in ("csv", "tex")]
    assert set(expected) <= {path.name for path in Path("paper").iterdir()}
    table = pd.read_csv("paper/anoke-table3.csv")
    row = table.set_index(["method", "scenario"]).loc["gbm", "B"]
    assert row["value"] == pytest.approx(run.table().loc["gbm", "B"])
    assert row["published"] == 1.0

    if shutil.which("pdflatex"):
        assert find_overflows(Path("paper").glob("*.tex")) == []

    def fail_test(*args, **kwargs):
        pytest.fail("A stored result was computed again.")

    monkeypatch.setattr("tehbench.api.studies.run", fail_test)
    monkeypatch.setattr(anoke, "fit_method", fail_test)
    monkeypatch.setattr(shahn, "compare", fail_test)
    # Version 0.1 wrote no ledger. Each file is altered, so that it has to be replaced.
    Path("paper", LEDGER_NAME).unlink()
    for path in Path("paper").glob("*-*.*"):
        path.write_bytes(path.read_bytes() + b"\n")
    tehbench.paper_figures(out="paper", run="out")
    pd.testing.assert_frame_equal(pd.read_csv("paper/anoke-table3.csv"), table)
    assert Path("paper/anoke-figure1-mine.png").read_text() == "the user's\n"


def test_foreign_file_is_rejected_before_any_fit(write_text, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    write_text("paper/anoke-table3.tex", "the user's")
    with pytest.raises(tehbench.StorageError, match=re.escape("anoke-table3.tex")):
        tehbench.paper_figures(out="~/paper")
    assert [path.name for path in Path("paper").iterdir()] == ["anoke-table3.tex"]


@pytest.mark.parametrize(("study", "expected"), [("subgroups", 12), ("latent", 10)])
def test_stored_run_sets_replicates_of_its_own_study_only(
    run_study, noisy_method, monkeypatch, study, expected
):
    run_study(noisy_method, replicates=12)
    monkeypatch.setattr("tehbench.api.studies.run", lambda _, replicates, **__: replicates)
    assert Sources(Path("paper"), Path("out"), None, None, 1).load_study(study, 10) == expected
