import os
import signal
from pathlib import Path

import numpy as np
import psutil
import pytest

from tests.benchmark.runner.support import (
    assert_same_scores,
    count_stored_fits,
    has_exited,
    posix_only,
    start_run,
    wait_until,
)


def test_state_of_one_method_does_not_reach_another(run_study):
    def change_state(data, rng):
        np.seterr(all="raise")
        np.sign = None
        os.environ["LEAKED"] = "1"
        os.chdir("..")
        return data.outcome

    def read_state(data, rng):
        assert "LEAKED" not in os.environ
        return np.sign(np.ones(data.n) / 0)

    run = run_study([change_state, read_state], "A")
    assert run.replicates.query("method == 'read_state'")["pehe"].tolist() == [4] * 3


def test_each_fit_starts_from_the_prepared_state(run_study, write_text, tmp_path):
    write_text(
        "stateful.py",
        f"""
        import os, warnings
        import numpy as np
        class Stateful:
            def prepare(self):
                self.values = [5]
                with open("prepared.log", "a") as log:
                    log.write("x")
            def fit(self, data, rng):
                assert np.geterr()["divide"] == "warn" and os.getcwd() == {str(tmp_path)!r}
                warnings.warn("An error if the last fit's filter is still there.")
                np.seterr(all="raise"), warnings.simplefilter("error"), os.chdir("..")
                self.values.append(1)
                return data.outcome * 0 + sum(self.values)
        """,
    )
    assert run_study(["stateful.py"], "A").replicates["pehe"].tolist() == [1] * 3
    assert Path("prepared.log").read_text() == "x"


def test_worker_is_replaced_after_memory_error(run_study, write_text):
    write_text(
        "leaking.py",
        """
        leaked = []
        def fit(data, rng):
            leaked.append(1)
            if len(leaked) > 2:
                raise MemoryError
            return data.outcome
        """,
    )
    assert run_study(["leaking.py"], replicates=5).replicates["replicate"].tolist() == [0, 1, 3, 4]


def test_more_methods_than_workers_per_slot(run_study, write_text):
    source = "def fit(data, rng): return data.outcome * 0 + {}"
    methods = [write_text(f"constant{value}.py", source.format(value)) for value in range(5)]
    assert run_study(methods, "A").table("pehe")["A"].tolist() == [5, 4, 3, 2, 1]


def test_plugin_shadows_no_module(run_study, write_text, monkeypatch):
    monkeypatch.syspath_prepend(".")
    write_text("statistics.py", "raise ImportError")
    write_text(
        "random.py", "def fit(data, rng):\n    import statistics\n    return data.outcome * 0"
    )
    assert run_study(["random.py"], "A").replicates["pehe"].tolist() == [5] * 3


@pytest.mark.parametrize(
    "expression",
    [
        "multiprocessing.Pool(1).map(add_offset, [1])",
        "multiprocessing.get_context('spawn').Pool(1).map(helper.double, [1])",
        "joblib.Parallel(2)([joblib.delayed(add_offset)(1)])",
    ],
)
def test_plugin_can_start_processes(run_study, write_text, expression):
    write_text("helper.py", "def double(value): return 2 * value")
    write_text(
        "parallel.py",
        f"""
        import multiprocessing, joblib, helper
        def add_offset(value):
            return helper.double(value)
        def fit(data, rng):
            return data.outcome * 0 + {expression}[0]
        """,
    )
    assert run_study(["parallel.py"], "A", 1, time_limit=100).replicates["pehe"].tolist() == [3]


@posix_only
@pytest.mark.parametrize(
    ("name", "status"), [(None, 0), ("SIGINT", 130), ("SIGTERM", -15), ("SIGKILL", -9)]
)
def test_nothing_outlives_a_run(run_study, write_text, gated_method, tmp_path, name, status):
    write_text(
        "spawning.py",
        """
        import subprocess, tempfile
        def fit(data, rng):
            tempfile.mkdtemp()
            subprocess.run("sleep 600 & echo $! >> pids", shell=True, start_new_session=True)
            return data.outcome
        """,
    )
    Path("temporary").mkdir()
    methods = f"{gated_method},spawning.py"
    process = start_run(
        f"--scenarios B --methods {methods} --replicates 5 --out out",
        TMPDIR=str(tmp_path / "temporary"),
    )
    wait_until(lambda: count_stored_fits() == 6)
    pids = [child.pid for child in psutil.Process(process.pid).children(recursive=True)]
    if name:
        process.send_signal(getattr(signal, name))
    else:
        Path("gate").touch()
    assert process.wait() == status
    pids += map(int, Path("pids").read_text().split())
    wait_until(lambda: all(map(has_exited, pids)) and not any(Path("temporary").iterdir()))

    Path("gate").touch()
    assert_same_scores(*(run_study(methods, replicates=5, out=out) for out in ("out", "fresh")))
    assert count_stored_fits() == 10
