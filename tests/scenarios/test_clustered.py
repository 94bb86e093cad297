import numpy as np
import pytest

from tehbench.scenarios.clustered import Clustered


@pytest.mark.parametrize("assignment", ["cluster", "unit"])
def test_errors_have_the_requested_intraclass_correlation(assignment):
    scenario = Clustered(n=40_000, clusters=20_000, icc=0.4, assignment=assignment)
    sample = scenario.sample(np.random.default_rng(0))
    data, x = sample.data, sample.data.covariates
    errors = data.outcome - x[:, 1] - x[:, 3] / 2 - data.treatment * sample.truth.effect
    covariance = np.cov(errors.reshape(-1, 2).T)
    np.testing.assert_allclose(covariance, [[1, 0.4], [0.4, 1]], atol=4 * np.sqrt(2 / 20_000))
    assert data.is_cluster_level(data.treatment) == (assignment == "cluster")
    assert data.take(data.cluster >= 19_999).cluster.tolist() == [19_999] * 2
