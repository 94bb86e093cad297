import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import tehbench
from tehbench.storage.writer import lock_store
from tests.benchmark.runner.support import (
    assert_same_scores,
    posix_only,
)


def test_scores_are_independent_of_jobs_extension_and_other_cells(run_study, noisy_method):
    methods = [noisy_method, "fs"]
    expected = run_study(methods, "A,B", 4, out="whole")
    run_study([noisy_method], "B", 2, jobs=2)
    assert_same_scores(run_study(methods, "A,B", 4, jobs=2), expected)
    other_seed = run_study(methods, "A,B", 4, seed=2)
    assert not set(other_seed.replicates["pehe"]) & set(expected.replicates["pehe"])


def test_sample_returns_the_data_of_the_run(run_study):
    run = run_study({"outcome": lambda data, rng: data.outcome}, "D", seed=5, options={"n": 100})
    table = tehbench.sample("D", seed=5, replicate=2, n=100)
    expected = np.sqrt(np.mean((table["outcome"] - table["true_effect"]) ** 2))
    assert run.replicates.set_index("replicate")["pehe"][2] == pytest.approx(expected)


def test_global_generator_is_seeded_for_each_fit(run_study):
    methods = {"global": lambda data, rng: np.random.normal(size=data.n)}  # noqa: NPY002
    first, second = (run_study(methods, out=out) for out in "ab")
    assert_same_scores(first, second)
    assert first.replicates["pehe"].nunique() == 3


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("raise KeyError('boom')", "KeyError: 'boom'"),
        ("raise SystemExit(0)", "SystemExit"),
        (r"raise OSError(os.fsdecode(b'caf\xe9.csv'))", r"caf\udce9.csv"),
        ("return data.outcome * float('nan')", "1500 of 1500"),
        ("return data.outcome[1:]", "got 1499"),
        ("return None", "NoneType"),
        ("sum(range(10**15))", "time limit of 2 s"),
        ("os._exit(7)", "status 7"),
        pytest.param("os.kill(os.getpid(), 11)", "signal 11", marks=posix_only),
    ],
)
def test_failure_loses_only_its_own_fit(run_study, write_text, noisy_method, statement, cause):
    first_outcome = float(tehbench.sample("B", replicate=1)["outcome"][0])
    write_text(
        "faulty.py",
        f"""
        import os
        def fit(data, rng):
            if data.outcome[0] == {first_outcome!r}:
                {statement}
            return data.outcome
        """,
    )
    run = run_study(["faulty.py", noisy_method], time_limit=2)
    counts = run.scores.groupby("method")[["replicates", "failed"]].max()
    assert counts.to_dict("index") == {
        "faulty": {"replicates": 2, "failed": 1},
        "noisy": {"replicates": 3, "failed": 0},
    }
    (problem,) = run.problems.itertuples()
    assert (problem.kind, problem.first_replicate) == ("failed", 1)
    assert cause in problem.cause
    assert set(run.differences["replicates"]) == {2}


def test_failed_fits_exit_1_and_are_retried(run_command, write_text):
    write_text(
        "flaky.py", "def fit(data, rng):\n    return data.outcome + len(open('fixed').read())"
    )
    arguments = [
        "run",
        "--scenarios",
        "B",
        "--methods",
        "flaky.py",
        "--replicates",
        2,
        "--no-report",
    ]
    assert run_command(*arguments).returncode == 1
    assert pd.read_csv("runs/grid/scores.csv")["failed"].tolist() == [2]
    Path("fixed").touch()
    assert run_command(*arguments).returncode == 0
    assert set(pd.read_csv("runs/grid/scores.csv")["failed"]) == {0}


def test_inapplicable_method_is_not_a_failure(run_study):
    class BinaryOnly:
        capabilities = tehbench.Capabilities(outcome_types=["binary"])

        def fit(self, data, rng):
            return data.outcome

    run = run_study([BinaryOnly], "B,binary", options={"n": 100})
    assert run.failed == 0
    assert run.problems[["scenario", "kind", "fits"]].values.tolist() == [
        ["B", "not applicable", 3]
    ]
    assert set(run.replicates["scenario"]) == {"binary"}


def test_automatic_groups_without_prediction_are_not_applicable(run_study, noisy_method):
    run = run_study(["fs", noisy_method], replicates=1, groups="auto", options={"n": 100})
    assert run.problems["kind"].tolist() == ["not applicable"] * 2


def test_concurrent_run_is_refused(run_study, noisy_method):
    Path("out").mkdir()
    with lock_store(Path("out")), pytest.raises(tehbench.StorageError, match="Another run"):
        run_study([noisy_method])


@posix_only
def test_full_disk_corrupts_nothing(run_command, run_study, noisy_method):
    import resource

    run_study([noisy_method])
    limit = Path("out/run.sqlite").stat().st_size + 300_000
    arguments = f"run --scenarios B --methods {noisy_method} --replicates 200 --out out --no-report"
    process = run_command(
        *arguments.split(),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
    )
    assert process.returncode == 2
    assert "Traceback" not in process.stderr
    assert 3 <= len(tehbench.load("out").replicates) < 200
    assert_same_scores(
        *(run_study([noisy_method], replicates=200, out=x) for x in ("out", "fresh"))
    )


def test_run_opens_without_its_plugin(run_study, noisy_method):
    scores = run_study([noisy_method]).scores
    Path(noisy_method).unlink()
    shutil.rmtree("out/snapshot")
    shutil.move("out", "elsewhere")
    assert_frame_equal(tehbench.load("elsewhere").scores, scores)


def test_output_directory_expands_home(run_study, noisy_method, monkeypatch, tmp_path):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path / "home"))
    run_study([noisy_method], out="~/results")
    assert len(tehbench.load("~/results").replicates) == 3
    assert not Path("~").exists()


@pytest.mark.parametrize(
    "name", ["scores.csv", "tables/pehe.md", "snapshot/grid.toml", "run.sqlite"]
)
def test_user_file_with_an_output_name_is_preserved(run_study, noisy_method, write_text, name):
    write_text(f"out/{name}", "user content")
    with pytest.raises(tehbench.StorageError, match=name):
        run_study([noisy_method])
    assert Path("out", name).read_text() == "user content"


def test_user_files_beside_the_outputs_are_preserved(run_study, noisy_method, write_text):
    names = [
        write_text(x, "user content")
        for x in ("out/figures/figure1-consort.pdf", "out/tables/coverage.tex")
    ]
    run_study([noisy_method], no_report=False)
    assert {Path(name).read_text() for name in names} == {"user content"}
