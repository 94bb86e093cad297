from pathlib import Path

import numpy as np
import pytest

import tehbench
from tehbench import Data, Sample
from tehbench.metrics import get_built_in_metrics
from tests.benchmark.runner.support import (
    assert_same_scores,
    count_stored_fits,
    posix_only,
    start_run,
    wait_until,
)

# Scenario A has the constant effect 5, so a constant estimate c has the root PEHE |c − 5|.
COUNTING_METHOD = """
import os
import helper
def fit(data, rng):
    with open("calls.log", "a") as log:
        log.write("x")
    assert not os.getenv("FAIL")
    return data.outcome * 0 + helper.get_value()
"""


@pytest.fixture
def run_counted(run_study, write_text):
    """Return a function that runs the study, and returns the run and its number of fits."""
    write_text("mine.py", COUNTING_METHOD)
    write_text("helper.py", "def get_value(): return 5")

    def run_and_count(scenarios="A", **arguments):
        Path("calls.log").write_text("")
        return run_study(["mine.py"], scenarios, **arguments), len(Path("calls.log").read_text())

    return run_and_count


def get_errors(run):
    return run.replicates["pehe"].tolist()


def test_only_edited_code_is_refitted(run_counted, write_text):
    assert run_counted()[1] == 3
    write_text("helper.py", "def get_value(): return 7")
    run, fit_count = run_counted()
    assert (get_errors(run), fit_count) == ([2, 2, 2], 3)
    write_text("helper.py", '# A comment.\ndef get_value():\n    """A docstring."""\n    return 5')
    run, fit_count = run_counted(replicates=4)
    assert (get_errors(run), fit_count) == ([0, 0, 0, 0], 1)


def test_failed_refit_keeps_the_stored_fits(run_counted, monkeypatch):
    run_counted()
    monkeypatch.setenv("FAIL", "1")
    run, fit_count = run_counted(refit=True)
    assert (get_errors(run), fit_count, run.failed) == ([0, 0, 0], 3, 3)
    assert run.problems["kind"].tolist() == ["refit failed"]
    run, fit_count = run_counted()
    assert (get_errors(run), fit_count, run.failed) == ([0, 0, 0], 0, 0)


@posix_only
def test_interrupted_refit_is_hidden_and_resumes(run_study, gated_method, monkeypatch):
    Path("gate").touch()
    original = run_study([gated_method], replicates=8)
    Path("gate").unlink()
    monkeypatch.setenv("SHIFT", "100")
    process = start_run(f"--scenarios B --methods {gated_method} --replicates 8 --out out --refit")
    wait_until(lambda: count_stored_fits() == 11)
    process.kill()
    process.wait()
    assert_same_scores(tehbench.load("out"), original)

    Path("gate").touch()
    resumed = run_study([gated_method], replicates=8, refit=True)
    assert count_stored_fits() == 16
    assert_same_scores(resumed, run_study([gated_method], replicates=8, out="fresh"))


def test_library_upgrade_starts_a_new_generation(run_counted, write_text, monkeypatch):
    def install_library(version):
        write_text("site-packages/values/__init__.py", f"VALUE = {version}")
        write_text("site-packages/my_values.dist-info/RECORD", "values/__init__.py,,")
        write_text(
            "site-packages/my_values.dist-info/METADATA", f"Name: my-values\nVersion: {version}"
        )

    install_library(6)
    monkeypatch.syspath_prepend("site-packages")
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    write_text("helper.py", "def get_value():\n    import values\n    return values.VALUE")
    run_counted()
    for version, expected_count in ((9, 4), (6, 1)):
        install_library(version)
        run, fit_count = run_counted(replicates=4)
        assert (get_errors(run), fit_count) == ([version - 5] * 4, expected_count)
        assert run.manifest["versions"]["my-values"] == str(version)
        assert run.versions.set_index("library")["version"]["numpy"] == np.__version__


def test_edit_of_an_undeclared_file_refits(run_counted, write_text):
    write_text("helper.py", "def get_value(): return int(open('value.txt').read())")
    write_text("value.txt", "6")
    run_counted()
    assert run_counted()[1] == 0
    write_text("value.txt", "8")
    assert get_errors(run_counted(replicates=4)[0]) == [3] * 4


def test_edits_during_a_run_do_not_reach_it(run_study, write_text, tmp_path):
    write_text("value.txt", "6")
    write_text("helper.py", "FACTOR = 1")
    write_text(
        "editing.py",
        """
        from pathlib import Path
        FILES = ["value.txt"]
        def fit(data, rng):
            Path("value.txt").write_text("60")
            Path("helper.py").write_text("FACTOR = 2")
            from helper import FACTOR
            value = int(Path(__file__).with_name("value.txt").read_text())
            return data.outcome * 0 + FACTOR * value
        """,
    )
    assert get_errors(run_study(["editing.py"], "A")) == [1, 1, 1]
    assert get_errors(run_study(["editing.py"], "A")) == [115, 115, 115]


@pytest.mark.parametrize(("no_store_fits", "expected_count"), [(False, 0), (True, 3)])
def test_new_or_changed_metric_is_scored_again(
    run_counted, write_text, no_store_fits, expected_count
):
    run_counted(no_store_fits=no_store_fits)
    for factor in (2, 3):
        write_text("scaled.py", f"def compute(fit, sample): return {factor} * fit.effect[0]")
        run, fit_count = run_counted(metrics="scaled.py", no_store_fits=no_store_fits)
        assert (run.replicates["scaled"].tolist(), fit_count) == ([5 * factor] * 3, expected_count)
    run, fit_count = run_counted(no_store_fits=no_store_fits)
    assert fit_count == 0
    assert list(run.metrics) == list(get_built_in_metrics())
    assert "scaled" not in run.replicates


def test_failing_metric_loses_only_its_own_values(run_counted):
    metrics = {"broken": lambda fit, sample: 1 / 0, "parts": lambda fit, sample: {"a": 1, "b": 2}}
    run, _ = run_counted(metrics=metrics)
    assert run.replicates[["pehe", "parts:a", "parts:b"]].values.tolist() == [[0, 1, 2]] * 3
    assert run.problems[["kind", "fits"]].values.tolist() == [["metric failed", 3]]


def test_stored_fit_is_not_scored_on_other_data(run_counted):
    def sample_unseeded(rng):
        return Sample(Data(np.zeros((20, 1)), [0, 1] * 10, np.random.default_rng().random(20)))

    run_counted([sample_unseeded])
    run, _ = run_counted([sample_unseeded], metrics={"one": lambda fit, sample: 1})
    assert "one" not in run.replicates
    assert (len(run.replicates), run.failed) == (3, 3)
