import numpy as np
import pytest

from tehbench.methods.gbm import Gbm
from tehbench.scenarios.subgroups import SCENARIOS
from tests.peers.rscript import needs_r
from tests.peers.timing_gbm import PAPER, fit_twang


@pytest.mark.slow
@needs_r("twang")
def test_propensities_agree_with_twang():
    rng = np.random.default_rng(0)
    data = SCENARIOS["D"].sample(rng).data
    theirs, _ = fit_twang(data, 0)
    for method in (Gbm(), PAPER):
        assert np.corrcoef(method.propensity(data, rng), theirs)[0, 1] >= 0.99
