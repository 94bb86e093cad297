import os
import subprocess
import sys

import pytest

FIT_AND_HASH = """
import hashlib, sys, numpy as np
from tehbench.plugins import configure_method, configure_scenario

for name in sys.argv[1:]:
    rng = np.random.default_rng(0)
    data = configure_scenario("sim1", {"n": 301}).value.sample(rng).data
    fit = configure_method(name).value.fit(data, rng)
    result = fit.partition if fit.effect is None else fit.effect
    print(name, hashlib.sha256(result.tobytes()).hexdigest())
"""
KERNEL = """
from tehbench.methods.numerics.compiled import kernel
from constants import FACTOR

@kernel()
def scale_value(value):
    return FACTOR * value
"""
CALL_KERNEL = """
from engine import scale_value
print(scale_value(3), sum(scale_value.stats.cache_hits.values()))
"""
# Each writer waits between reading the index and writing it, until the other has read it too.
# Under a lock the other cannot, and the wait times out.
WRITE_CONCURRENTLY = """
import pathlib, sys, time
from numba.core.caching import IndexDataCacheFile
from engine import scale_value

def wait_for_peer(stage, timeout):
    pathlib.Path(f"{stage}-{sys.argv[1]}").touch()
    deadline = time.monotonic() + timeout
    while len(list(pathlib.Path().glob(f"{stage}-*"))) < 2 and time.monotonic() < deadline:
        time.sleep(0.01)

def save_index(self, overloads, original=IndexDataCacheFile._save_index):
    wait_for_peer("saving", 2)
    original(self, overloads)

IndexDataCacheFile._save_index = save_index
wait_for_peer("started", 60)
scale_value(eval(sys.argv[1]))
"""


@pytest.fixture
def start_python(tmp_path):
    (tmp_path / "engine.py").write_text(KERNEL)
    (tmp_path / "constants.py").write_text("FACTOR = 2")

    def start_process(code, *arguments, **variables):
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")} | variables
        command = [sys.executable, "-c", code, *arguments]
        return subprocess.Popen(
            command, cwd=tmp_path, env=environment, stdout=subprocess.PIPE, text=True
        )

    return start_process


def read_output(process):
    output, _ = process.communicate()
    assert process.returncode == 0
    return output.split()


def test_cache_key_has_the_code_of_other_files_but_not_their_comments(start_python, tmp_path):
    assert read_output(start_python(CALL_KERNEL)) == ["6", "0"]
    (tmp_path / "constants.py").write_text("FACTOR = 2  # A comment.")
    assert read_output(start_python(CALL_KERNEL)) == ["6", "1"]
    (tmp_path / "constants.py").write_text("FACTOR = 50")
    assert read_output(start_python(CALL_KERNEL)) == ["150", "0"]


def test_processor_types_use_separate_directories(start_python, tmp_path):
    read_output(start_python(CALL_KERNEL))
    read_output(start_python(CALL_KERNEL, NUMBA_CPU_NAME="generic"))
    assert len({path.parent for path in tmp_path.rglob("*.nbc")}) == 2


def test_concurrent_writers_keep_both_signatures(start_python):
    for process in [start_python(WRITE_CONCURRENTLY, value) for value in ("3", "0.25")]:
        read_output(process)
    output = read_output(
        start_python("import engine; print(engine.scale_value(0.25))" + CALL_KERNEL)
    )
    assert output == ["0.5", "6", "2"]


@pytest.mark.slow
def test_results_are_identical_after_compilation_and_from_the_cache(start_python):
    names = ["latent-flex", "latent-norm", "bart", "bcf", "fs"]
    compiled = read_output(start_python(FIT_AND_HASH, *names))
    cached = read_output(start_python(FIT_AND_HASH, *names[::-1]))
    assert compiled[::2] == names
    assert cached[1::2] == compiled[1::2][::-1]
