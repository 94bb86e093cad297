"""After any sequence of runs, kills and edits, one more run equals a fresh run."""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule, run_state_machine_as_test

import tehbench
from tests.benchmark.runner.support import (
    assert_same_scores,
    posix_only,
    start_run,
)

METHOD = """
import os, signal, time
from pathlib import Path
FILES = ["data.txt"]
def fit(data, rng):
    import helper, library
    if os.getenv("KILL_AT") == repr(float(data.outcome[0])):
        # The pause lets the parent commit the earlier fits.
        time.sleep(0.3)
        os.kill(os.getppid(), signal.SIGKILL)
    declared = int(Path(__file__).with_name("data.txt").read_text())
    shift = {plugin} + 3 * helper.VALUE + 9 * declared + 27 * library.VALUE
    return rng.normal(size=data.n) + shift + 81 * int(Path("undeclared.txt").read_text())
"""
SOURCES = {
    "plugin": {"mine.py": METHOD},
    "helper": {"helper.py": "VALUE = {helper}"},
    "data": {"data.txt": "{data}"},
    "undeclared": {"undeclared.txt": "{undeclared}"},
    "metric": {"shifted.py": "def compute(fit, sample): return fit.effect.mean() + {metric}"},
    "library": {
        "site-packages/library/__init__.py": "VALUE = {library}",
        "site-packages/library.dist-info/METADATA": "Name: library\nVersion: {library}",
    },
}
USER_FILES = ("out/notes.txt", "out/tables/coverage.tex", "out/figures/figure1-consort.pdf")


class RunSequence(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        os.chdir(tempfile.mkdtemp(dir=os.environ["SEQUENCE_ROOT"]))
        sys.path.insert(0, str(Path("site-packages").absolute()))
        self.replicate_count, self.contents = 2, {}
        for name in USER_FILES:
            self.write_file(name, "user content")
        for source in SOURCES:
            self.edit_source(source, 0)
        self.run_study()

    def write_file(self, name, text):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
        self.contents[name] = text

    def run_study(self, out="out", **arguments):
        return tehbench.run(
            scenarios="B",
            methods="mine.py",
            metrics="shifted.py",
            options={"n": 50},
            replicates=self.replicate_count,
            jobs=1,
            out=out,
            no_report=True,
            quiet=True,
            **arguments,
        )

    @rule(source=st.sampled_from(list(SOURCES)), value=st.integers(1, 2))
    def edit_source(self, source, value):
        for name, template in SOURCES[source].items():
            self.write_file(name, template.format(**{source: value}))

    @rule()
    def extend_study(self):
        self.replicate_count += 1

    @rule(refit=st.booleans(), no_store_fits=st.booleans())
    def complete_run(self, refit, no_store_fits):
        self.run_study(refit=refit, no_store_fits=no_store_fits)

    @rule(refit=st.booleans())
    def kill_run(self, refit):
        last = tehbench.sample("B", n=50, replicate=self.replicate_count - 1)
        arguments = "--scenarios B --methods mine.py --metrics shifted.py -o n=50 --out out"
        arguments += f" --replicates {self.replicate_count}" + " --refit" * refit
        start_run(arguments, KILL_AT=repr(float(last["outcome"][0])), PYTHONPATH=sys.path[0]).wait()
        # Each mean has a standard deviation of 0.14, and an edit adds 1 or more.
        means = tehbench.load("out").replicates.get("shifted", pd.Series()).dropna()
        assert means.empty or np.ptp(means) < 0.9

    def teardown(self):
        try:
            assert_same_scores(self.run_study(), self.run_study("fresh"))
            assert {name: Path(name).read_text() for name in self.contents} == self.contents
        finally:
            sys.path.pop(0)


@posix_only
@pytest.mark.parametrize("example_count", [5, pytest.param(100, marks=pytest.mark.slow)])
def test_one_more_run_equals_a_fresh_run(example_count, tmp_path, monkeypatch):
    monkeypatch.setenv("SEQUENCE_ROOT", str(tmp_path))
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    limits = settings(
        max_examples=example_count,
        stateful_step_count=10,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(RunSequence, settings=limits)
