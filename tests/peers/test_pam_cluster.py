from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tehbench.methods.fs import FacilitatingScore
from tehbench.methods.fs.aggregation import compute_dissimilarities
from tehbench.methods.fs.pam import find_medoids
from tehbench.scenarios.subgroups import SCENARIOS
from tests.peers.rscript import needs_r, run_r


def compute_cost_ratio(scenario, seed):
    rng = np.random.default_rng(seed)
    leaves = FacilitatingScore().assign_leaves(SCENARIOS[scenario].sample(rng).data, rng)
    matrix = compute_dissimilarities(leaves, leaves)
    script = Path(__file__).with_name("cluster_pam.R")
    theirs = run_r(script, {"dissimilarity": pd.DataFrame(matrix)}, 10)["pam"]["cost"][0]
    medoids = find_medoids(matrix, np.ones(len(matrix), dtype=np.int64), 10)
    return matrix[medoids].min(axis=0).mean() / theirs


@pytest.mark.slow
@needs_r("cluster")
def test_mean_cost_is_within_half_a_percent_of_cluster_pam():
    ratios = [compute_cost_ratio(scenario, seed) for scenario in SCENARIOS for seed in range(2)]
    assert np.mean(ratios) == pytest.approx(1, abs=0.005)
