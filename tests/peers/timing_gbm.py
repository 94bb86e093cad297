"""`gbm` against twang, on scenario D."""

import time
from pathlib import Path

import numpy as np
from scipy.special import logit

from tehbench.methods.gbm import Gbm
from tehbench.methods.gbm.balance import compute_imbalance
from tehbench.methods.numerics.ranks import sort_covariates
from tehbench.scenarios.subgroups import SCENARIOS
from tests.peers.rscript import run_r
from tests.peers.timing import Measurement, Timing

PAPER = Gbm(trees=20_000, rate=0.0005)


def fit_twang(data, seed):
    """Return the propensities of twang, and a row of `seconds` and `version`."""
    out = run_r(Path(__file__).with_name("twang_gbm.R"), {"data": data.to_frame()}, seed)
    return out["units"]["propensity"].to_numpy(), out["run"].iloc[0]


def compare_with_peers(seed):
    rng = np.random.default_rng(seed)
    data = SCENARIOS["D"].sample(rng).data
    covariates = sort_covariates(data.covariates)
    theirs, run = fit_twang(data, seed)
    their_distance = compute_imbalance(covariates, data.treatment, logit(theirs))
    for method, work, target, settings in [
        (Gbm(), "default", 50, "Ours has 500 trees at rate 0.02, twang 20,000 at 0.0005."),
        (PAPER, "the paper's setting", 3, "Both have 20,000 trees at rate 0.0005."),
    ]:
        method.prepare()
        start = time.process_time()
        ours = method.propensity(data, rng)
        seconds = time.process_time() - start
        yield Timing(
            "gbm",
            f"D, fit and balance stopping, {work}",
            "twang",
            run["version"],
            target,
            settings,
            Measurement(seconds, compute_imbalance(covariates, data.treatment, logit(ours))),
            Measurement(run["seconds"], their_distance),
            error_metric="mean KS distance",
        )
