import importlib.util

import numpy as np
import pytest
from scipy.special import ndtr

from tehbench.core.data import Data
from tehbench.methods.bart import Bart, Bcf
from tehbench.scenarios.subgroups import SCENARIOS
from tests.peers.rscript import needs_r
from tests.peers.timing import compute_rms
from tests.peers.timing_bart import fit_dbarts
from tests.peers.timing_bcf import fit_stochtree

pytestmark = pytest.mark.slow


@needs_r("dbarts")
@pytest.mark.parametrize("binary", [False, True])
def test_bart_is_about_as_close_to_dbarts_as_dbarts_is_to_itself(binary):
    rng = np.random.default_rng(1)
    x = rng.standard_normal((1000, 5))
    treatment = rng.random(1000) < ndtr(0.5 * x[:, 0])
    outcome = np.sin(x[:, 0]) + treatment * (0.5 + 0.5 * x[:, 1]) + rng.standard_normal(1000)
    data = Data(x, treatment, outcome > 0 if binary else outcome)
    theirs = np.array([fit_dbarts(data, seed)[0] for seed in range(4)])
    ours = np.array([Bart().fit(data, rng).effect for _ in range(4)])
    between_chains = compute_rms(theirs - np.roll(theirs, 1, axis=0))
    assert compute_rms(ours - theirs) < 1.5 * between_chains


@pytest.mark.skipif(importlib.util.find_spec("stochtree") is None, reason="needs stochtree")
def test_bcf_is_as_accurate_as_stochtree():
    rng, errors = np.random.default_rng(2), []
    for seed in range(3):
        sample = SCENARIOS["D"].sample(rng)
        effects = Bcf().fit(sample.data, rng).effect, fit_stochtree(sample.data, seed)[0]
        errors.append([compute_rms(effect - sample.truth.effect) for effect in effects])
    ours, theirs = np.mean(errors, axis=0)
    assert ours < 1.2 * theirs
