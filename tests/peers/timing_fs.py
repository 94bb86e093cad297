"""`fs` has no maintained peer, so a random forest of the same shape is its baseline."""

import time

import numpy as np
import sklearn
from sklearn.ensemble import RandomForestRegressor

from tehbench.methods.fs import FacilitatingScore
from tehbench.scenarios.subgroups import SCENARIOS
from tests.peers.timing import Measurement, Timing


def compare_with_peers(seed):
    rng = np.random.default_rng(seed)
    data = SCENARIOS["D"].sample(rng).data
    method = FacilitatingScore()
    method.prepare()
    forest = RandomForestRegressor(100, max_depth=7, min_samples_leaf=20, random_state=seed)
    seconds = []
    for _ in range(5):
        start = time.process_time()
        method.fit(data, rng)
        middle = time.process_time()
        forest.fit(data.covariates, data.outcome)
        seconds.append((middle - start, time.process_time() - middle))
    ours, theirs = np.median(seconds, axis=0)
    yield Timing(
        "fs",
        "D, 100 trees, dissimilarity and PAM",
        "scikit-learn random forest",
        sklearn.__version__,
        target=2,
        settings="The forest only grows 100 trees of the same depth and leaf size.",
        ours=Measurement(ours),
        theirs=Measurement(theirs),
        error_metric="none: the estimands differ",
    )
