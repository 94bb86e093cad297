import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import tehbench


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def write_text():
    """Write a file of indented text in the working directory, and return its name."""

    def write_dedented(name, text):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(textwrap.dedent(text), encoding="utf-8")
        return name

    return write_dedented


@pytest.fixture
def noisy_method(write_text):
    """A quick method whose result depends on its random stream."""
    return write_text(
        "noisy.py",
        """
        def fit(data, rng):
            return data.covariates[:, -2] + rng.normal(size=data.n)
        """,
    )


@pytest.fixture
def run_study():
    def run(methods, scenarios="B", replicates=3, **settings):
        defaults = {"out": "out", "jobs": 1, "no_report": True}
        return tehbench.run(
            methods=methods, scenarios=scenarios, replicates=replicates, **defaults | settings
        )

    return run


@pytest.fixture
def run_command():
    """Run the command line in a process of its own."""

    def run(*arguments, **settings):
        line = [sys.executable, "-m", "tehbench", *map(str, arguments)]
        return subprocess.run(line, capture_output=True, text=True, **settings)

    return run


@pytest.fixture
def trial_table():
    """A trial of 120 rows, with a count, a measurement that is missing twice, and a category."""
    rng = np.random.default_rng(0)
    row_count = 120
    frame = pd.DataFrame(
        {
            "age": rng.integers(20, 70, row_count),
            "weight": rng.normal(75, 12, row_count).round(2),
            "site": rng.choice(["north", "south", "Zürich"], row_count, p=[0.5, 0.3, 0.2]),
            "arm": rng.integers(2, size=row_count),
        }
    )
    noise = rng.normal(0, 300, row_count)
    frame["cost"] = (1500 + 10 * frame["age"] + 200 * frame["arm"] + noise).round(1)
    frame.loc[[3, 9], "weight"] = np.nan
    return frame


@pytest.fixture
def single_split(monkeypatch):
    """Cross-fit once, in tests that do not depend on the repeats."""
    monkeypatch.setattr("tehbench.methods.honest.nuisance.count_repeats", lambda data: 1)
