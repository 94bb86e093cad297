import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

import tehbench
from tehbench.runner import dask_pool
from tests.benchmark.runner.support import (
    assert_same_scores,
    has_exited,
    posix_only,
    wait_until,
)

distributed = pytest.importorskip("distributed")


@pytest.fixture
def cluster():
    arguments = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with distributed.LocalCluster(n_workers=0, **arguments) as local_cluster:
        yield local_cluster


@posix_only
def test_scores_match_without_shared_files_and_with_a_killed_worker(
    cluster, run_study, gated_method, write_text
):
    write_text("code/table.txt", "2")
    write_text("code/helper.py", "def scale_values(values, factor):\n    return values * factor")
    write_text(
        "code/shipped.py",
        """
        from pathlib import Path
        FILES = ["table.txt"]
        def fit(data, rng):
            from helper import scale_values
            factor = int(Path(__file__).with_name("table.txt").read_text())
            return scale_values(rng.normal(size=data.n), factor)
        """,
    )
    methods = [gated_method, "code/shipped.py"]
    Path("gate").touch()
    expected = run_study(methods, replicates=12, out="local")
    for path in [Path("gate"), *Path().glob("waiting*")]:
        path.unlink()

    with ThreadPoolExecutor() as threads:
        future = threads.submit(
            run_study, methods, replicates=12, scheduler=cluster.scheduler_address
        )
        wait_until(lambda: len(cluster.scheduler.tasks) > 24 or future.done())
        shutil.rmtree("code")
        cluster.scale(2)
        wait_until(lambda: len(list(Path().glob("waiting*"))) == 2 or future.done())
        pid = int(next(Path().glob("waiting*")).name.removeprefix("waiting"))
        psutil.Process(pid).parent().kill()
        wait_until(lambda: has_exited(pid))
        Path("gate").touch()
        assert_same_scores(future.result(300), expected)


def test_other_code_or_python_is_refused(cluster, run_study, noisy_method, write_text, monkeypatch):
    cluster.scale(1)
    write_text("edited/scenario.py", "EFFECT = 1")
    with monkeypatch.context() as patch:
        patch.setitem(dask_pool.BUILT_IN_DIRECTORIES, "edited", Path("edited"))
        dask_pool._hash_package.cache_clear()
        with pytest.raises(tehbench.ExecutionError, match="other tehbench code"):
            run_study([noisy_method], scheduler=cluster.scheduler_address)
    dask_pool._hash_package.cache_clear()
    monkeypatch.setattr(dask_pool, "_get_python_version", lambda: "3.99")
    with pytest.raises(tehbench.ExecutionError, match=r"3\.99"):
        run_study([noisy_method], scheduler=cluster.scheduler_address)
