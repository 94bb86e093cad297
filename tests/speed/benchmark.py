"""Wall time and peak memory of every feature: `python -m tests.speed.benchmark [PATTERN]`.

Each case is a process of its own, on all cores. Memory is summed over it and its workers.
"""

import argparse
import contextlib
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
import psutil

MAIN_METHODS = ("bart", "bcf", "gp", "auto", "gbm", "fs", "latent-flex")
STANDARD_METHODS = ("mob", "sides", "virtual-twins", "policy-tree", "lasso", "watch")
# The methods to fit at each number of rows and covariates.
FIT_CASES = {
    (500, 30): (*MAIN_METHODS, *STANDARD_METHODS),
    (20_000, 30): (*MAIN_METHODS, *STANDARD_METHODS),
    (500_000, 5): ("bart", "auto", "gbm"),
}
COLUMNS = "--treatment treatment --outcome outcome --covariates all"

FIT = """
import sys, time, numpy as np
from tehbench.plugins import configure_method, configure_scenario
name, scenario, n, p, seed = sys.argv[1:]
rng = np.random.default_rng(int(seed))
options = {"n": n} if scenario == "benchtm" else {"n": n, "covariates": p}
data = configure_scenario(scenario, options).value.sample(rng).data
method = configure_method(name).value
if hasattr(method, "prepare"):
    method.prepare()
start = time.perf_counter()
method.fit(data, rng)
print(time.perf_counter() - start)
"""
CALL = """
import sys, time, pandas as pd, tehbench
function, data = getattr(tehbench, sys.argv[1]), pd.read_csv("trial.csv")
start = time.perf_counter()
function(data, treatment="treatment", outcome="outcome", covariates="all")
print(time.perf_counter() - start)
"""
WRITE_SAMPLE = """
import sys, tehbench
table = tehbench.sample(sys.argv[1], seed=int(sys.argv[2]))
table.filter(regex="^(?!true_|propensity)").to_csv(f"{sys.argv[1]}.csv", index=False)
"""


def iter_commands():
    """Yield names and command lines. Later commands read the output of earlier ones.

    An unnamed command only compiles the kernels of the next one.
    """
    yield "--help", "--help"
    yield "list", "list"
    yield "run: grid, 1 replicate, compiling first", "run --replicates 1 --no-report --out cold"
    for name in ("run: grid, 5 replicates", "run: the same again, nothing to fit"):
        yield name, "run --replicates 5 --no-report --out grid"
    yield "run: report of the grid", "report grid"
    yield "run: figures, first time", "figures --run grid"
    yield "run: figures, from what is stored", "figures --run grid"
    trivial = "run --scenarios B --methods trivial.py --replicates 10000 --no-report"
    yield "overhead: 10,000 trivial fits", trivial
    yield "check: a plug-in", "check trivial.py"

    censoring = "--status status --horizon 1.5 --subgroups x1,x2"
    for index, (name, command) in enumerate(
        [
            ("", "analyze trial.csv"),
            ("analyze: 1000 × 10", "analyze trial.csv"),
            ("", f"analyze cui.csv {censoring}"),
            ("analyze: 2000 × 15, censored", f"analyze cui.csv {censoring}"),
            ("analyze: stents", "analyze stents.csv"),
            ("compare: 1000 × 10", "compare trial.csv"),
            ("power: 1000 × 10, 2 replicates", "power trial.csv --replicates 2"),
        ]
    ):
        yield name, f"{command} {COLUMNS} --out output{index}"


def iter_cases(seed):
    """Yield names and the interpreter's arguments. Unnamed cases are setup."""
    for scenario in ("trial", "cui", "stents"):
        yield "", ["-c", WRITE_SAMPLE, scenario, str(seed)]
    for name, command in iter_commands():
        yield name, ["-m", "tehbench", *command.split()]
    for function in ("analyze", "compare"):
        yield f"{function}: 1000 × 10, Python call without files", ["-c", CALL, function]
    for (n, p), methods in FIT_CASES.items():
        for method in methods:
            # The standard methods are meant for trials, and `sparse` is confounded.
            scenario = "benchtm" if method in STANDARD_METHODS else "sparse"
            arguments = map(str, (method, scenario, n, p, seed))
            yield f"fit: {method}, {scenario}, {n:,} × {p}", ["-c", FIT, *arguments]


def measure_process(arguments, directory, environment):
    """Return seconds and peak megabytes. A Python case prints its time, without start-up."""
    with tempfile.TemporaryFile("w+") as log:
        start, peak = time.perf_counter(), 0
        command = [sys.executable, *arguments]
        process = psutil.Popen(command, cwd=directory, env=environment, stdout=log, stderr=log)
        while process.poll() is None:
            with contextlib.suppress(psutil.Error, subprocess.TimeoutExpired):
                processes = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in processes))
                process.wait(0.05)
        seconds = time.perf_counter() - start
        log.seek(0)
        output = log.read()
    if process.wait():
        raise RuntimeError(output)
    own_time = output.split()[-1:] if arguments[0] == "-c" else []
    return float(own_time[0]) if own_time else seconds, peak / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="run only the cases that match")
    parser.add_argument("--seed", type=int, default=1, help="seed of the data sets")
    parser.add_argument("--out", type=Path, default=Path("runs/feature-timings.csv"))
    arguments = parser.parse_args()
    arguments.out.parent.mkdir(parents=True, exist_ok=True)
    rows = []
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "trivial.py").write_text("def fit(data, rng): return data.outcome")
        environment = os.environ | {"NUMBA_CACHE_DIR": f"{directory}/cache"}
        for name, command in iter_cases(arguments.seed):
            if name and not re.search(arguments.pattern, name):
                continue
            seconds, megabytes = measure_process(command, directory, environment)
            if name:
                print(f"{name:55} {seconds:8.2f} s {megabytes:6.0f} MB", flush=True)
                rows.append(
                    {"case": name, "seconds": round(seconds, 3), "peak_mb": round(megabytes)}
                )
                pd.DataFrame(rows).to_csv(arguments.out, index=False)


if __name__ == "__main__":
    main()
