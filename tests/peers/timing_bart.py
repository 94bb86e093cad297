"""`bart` and `gp` against dbarts."""

from pathlib import Path

import numpy as np

from tehbench.methods.bart import Bart
from tehbench.methods.gp import GaussianProcess
from tehbench.scenarios.subgroups import SCENARIOS
from tests.peers.rscript import run_r
from tests.peers.timing import Timing, measure_effects, time_effects

CASES = {
    "bart": (
        Bart(),
        "D",
        20,
        "Same priors and iterations. dbarts proposes one move a tree, at any depth; we propose "
        "two, next to the leaves. Cut points differ.",
    ),
    "gp": (GaussianProcess(), "Dstar", 2, "Different models. We tune the length scales too."),
}


def fit_dbarts(data, seed):
    """Return the unit effects, and a row of `seconds` and `version`."""
    out = run_r(Path(__file__).with_name("dbarts.R"), {"data": data.to_frame()}, seed % 2**31)
    return out["units"]["effect"].to_numpy(), out["run"].iloc[0]


def compare_with_peers(seed):
    rng = np.random.default_rng(seed)
    for name, (method, scenario, target, settings) in CASES.items():
        sample = SCENARIOS[scenario].sample(rng)
        ours = time_effects(method, sample, rng)
        effect, run = fit_dbarts(sample.data, seed)
        work = f"{scenario}, n = 1500, every unit's effect; 200 trees, 100 + 1000 iterations"
        settings += " Our time includes the unit intervals."
        theirs = measure_effects(sample, effect, run["seconds"])
        yield Timing(name, work, "dbarts", run["version"], target, settings, ours, theirs)
