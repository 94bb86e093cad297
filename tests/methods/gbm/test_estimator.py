import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, logit

from tehbench.core.data import Data
from tehbench.core.errors import NotApplicable
from tehbench.methods.gbm import Gbm
from tehbench.methods.gbm.balance import compute_imbalance
from tehbench.methods.numerics.ranks import sort_covariates


def simulate_confounded_data(n=1000, intercept=0.0):
    rng = np.random.default_rng(0)
    x = np.column_stack([rng.normal(size=(n, 2)), rng.integers(2, size=n), np.zeros(n)])
    propensity = expit(intercept + x[:, 0] - x[:, 2])
    return Data(x, rng.random(n) < propensity, rng.normal(size=n)), propensity


def estimate_propensity(data, **options):
    return Gbm(**options).fit(data, np.random.default_rng(0)).score


@given(st.integers(0, 10**6), st.integers(2, 40), st.integers(1, 50))
def test_imbalance_is_the_mean_weighted_ks_distance(seed, n, levels):
    rng = np.random.default_rng(seed)
    x = rng.integers(levels, size=(n, 3)).astype(float)
    data = Data(x, rng.permutation(n) % 2, np.zeros(n))
    margin = rng.normal(size=n).astype(np.float32)
    treated, untreated = data.treatment / expit(margin), (1 - data.treatment) / expit(-margin)
    gaps = (x[:, None] <= x).T @ (treated / treated.sum() - untreated / untreated.sum())
    expected = np.abs(gaps).max(axis=1).mean()
    actual = compute_imbalance(sort_covariates(x), data.treatment, margin)
    assert actual == pytest.approx(expected, abs=1e-6)


def test_recovers_the_propensity():
    data, propensity = simulate_confounded_data()
    assert np.sqrt(np.mean((estimate_propensity(data) - propensity) ** 2)) < propensity.std() / 3


def test_stops_where_balance_is_best():
    data, _ = simulate_confounded_data(300)
    covariates = sort_covariates(data.covariates)
    distances = [
        compute_imbalance(
            covariates,
            data.treatment,
            logit(estimate_propensity(data, trees=trees, rate=0.3)).astype("f"),
        )
        for trees in (1, 5, 20, 500, 1000)
    ]
    assert distances == sorted(distances, reverse=True)
    # Far along the path the weights overfit, so further trees are not used.
    assert distances[0] > distances[-2] == distances[-1]


def test_a_rare_treatment_is_still_modelled():
    data, propensity = simulate_confounded_data(3000, intercept=-4.5)
    estimate = estimate_propensity(data)
    assert 0 < estimate.min() < estimate.max() < 1
    assert np.corrcoef(logit(estimate), logit(propensity))[0, 1] > 0.6


def test_the_covariates_units_change_nothing():
    data, _ = simulate_confounded_data(300)
    rescaled = Data(1e100 * (data.covariates + 1e8), data.treatment, data.outcome)
    assert (estimate_propensity(rescaled) == estimate_propensity(data)).all()


def test_single_arm_is_not_applicable():
    data, _ = simulate_confounded_data(50)
    with pytest.raises(NotApplicable, match="arm has 0"):
        estimate_propensity(data.take(data.treatment == 1))
