"""`bcf` against stochtree's BCF."""

import importlib.metadata
import time

import numpy as np

from tehbench.methods.bart import Bcf
from tehbench.scenarios.subgroups import SCENARIOS
from tests.peers.timing import Timing, measure_effects, time_effects


def fit_stochtree(data, seed):
    """Return the unit effects, and the CPU seconds."""
    from stochtree import BCFModel

    model = BCFModel()
    start = time.process_time()
    model.sample(
        X_train=np.array(data.covariates),
        Z_train=data.treatment.astype(float),
        y_train=np.array(data.outcome),
        num_gfr=0,
        num_burnin=100,
        num_mcmc=1000,
        general_params={"random_seed": seed % 2**31, "num_threads": 1, "adaptive_coding": True},
        prognostic_forest_params={"num_trees": 200},
        treatment_effect_forest_params={"num_trees": 50},
    )
    return model.tau_hat_train.mean(axis=1), time.process_time() - start


def compare_with_peers(seed):
    rng = np.random.default_rng(seed)
    sample = SCENARIOS["D"].sample(rng)
    yield Timing(
        "bcf",
        "D, n = 1500, 200 + 50 trees, 100 + 1000 iterations, propensity estimated",
        "stochtree",
        importlib.metadata.version("stochtree"),
        target=50,
        settings="Same trees, tree priors, iterations and adaptive coding, and no warm start. "
        "Each keeps its own leaf-scale priors and propensity model.",
        ours=time_effects(Bcf(), sample, rng),
        theirs=measure_effects(sample, *fit_stochtree(sample.data, seed)),
    )
