"""Each tutorial's files and commands run in order, in an empty directory."""

import html
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import tehbench

DOCS = Path(__file__).parents[1] / "docs"

pytestmark = pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
requires_r = pytest.mark.skipif(not shutil.which("Rscript"), reason="needs R")


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read_blocks(page):
    """Return the language and the content of each fenced block."""
    return re.findall(r"(?ms)^```(\w+)\n(.*?)^```", (DOCS / page).read_text(encoding="utf-8"))


def run_script(script):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = os.environ | {"PATH": path, "PYTHONUTF8": "1"}
    return subprocess.check_output(["bash", "-ec", script], env=environment).decode()


def run_tutorial(replicate_count):
    """Return all that tutorial.md's commands print, and `replicates.csv` after each run."""
    output, tables = "", []
    for language, code in read_blocks("tutorial.md"):
        if language == "bash":
            output += run_script(code)
            if code.startswith("tehbench run"):
                tables.append(pd.read_csv("runs/study/replicates.csv"))
        elif language != "text":
            text = code.replace("replicates = 50", f"replicates = {replicate_count}")
            Path(code.split()[1]).write_text(text, encoding="utf-8")
    return output, tables


@requires_r
def test_tutorial_runs_with_fewer_replicates():
    # R starts once for each fit, so the page's 450 fits take minutes.
    _, (before, after) = run_tutorial(4)
    assert len(before) == 9 * 2 * 4
    # A refit would change `seconds`.
    pd.testing.assert_frame_equal(after.drop(columns="overlap"), before, check_exact=True)

    run = tehbench.load("runs/study")
    assert not run.failed
    strongest = run.scores.query("`scenario.gap` == 1 and `scenario.n` == 800")
    for metric in ("overlap", "heterogeneity_claimed"):
        assert list(strongest.loc[strongest["metric"] == metric, "value"] > 0.9) == [True, True]
    assert str(run.load_fit("sites (gap=1, n=800)", "search", 0).rules[0]).startswith("site")
    precision, recall = after["selected_precision"], after["selected_recall"]
    expected = (1 / (1 / precision + 1 / recall - 1)).where(after["scenario.gap"] > 0)
    np.testing.assert_allclose(after["overlap"], expected)

    page = Path("runs/study/report.html").read_text(encoding="utf-8")
    assert re.search(r'class="finding">\s*<p>Overlap .* mean rank over 6 scenarios', page)
    assert Path("runs/study/tables/overlap.tex").read_text().count("\\\\\n") == 1 + 6
    assert Path("rejections.tex").read_text().count("(") == 18
    assert Path("rejections.pdf").read_bytes().count(b"/MediaBox [ 0 0 237.6 ") == 1

    null = tehbench.run(
        "study.toml",
        methods="search.py",
        options={"gap": 0, "n": 200},
        replicates=500,
        jobs=1,
        no_report=True,
    )
    rate = null.table("heterogeneity_claimed").iloc[0, 0]
    assert rate == pytest.approx(0.05, abs=3 * np.sqrt(0.05 * 0.95 / 500))


@requires_r
@pytest.mark.slow
def test_page_shows_the_real_output():
    output, _ = run_tutorial(50)
    for name in ("report.html", "tables/overlap.md"):
        output += html.unescape(Path("runs/study", name).read_text(encoding="utf-8"))
    words = " ".join(output.split())
    for text in (code for language, code in read_blocks("tutorial.md") if language == "text"):
        for paragraph in text.split("\n\n"):
            assert " ".join(paragraph.split()) in words


@pytest.mark.slow
@pytest.mark.parametrize("page", ["tutorial-papers.md", "tutorial-trial.md"])
def test_page_shows_the_real_wording(page):
    # The digits of a sampler's results depend on the processor, so only words are compared.
    blocks = read_blocks(page)
    output = "".join(run_script(code) for language, code in blocks if language == "bash")
    Path("output.txt").write_text(output, encoding="utf-8")
    for path in [*Path().glob("*/predictions.csv"), *Path().glob("*/importance.csv")]:
        output += path.read_text(encoding="utf-8")
    word_pattern = re.compile(r"[A-Za-z]\w+")
    printed_words = set(word_pattern.findall(output))
    for text in (code for language, code in blocks if language == "text"):
        assert set(word_pattern.findall(text)) <= printed_words
