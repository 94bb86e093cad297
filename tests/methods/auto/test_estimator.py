from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit

from tehbench.core.data import Data
from tehbench.core.errors import NotApplicable
from tehbench.core.variables import Variable
from tehbench.methods.auto import Auto


def simulate_data(baseline, effect, n=500):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(4, n))
    treatment = rng.random(n) < expit(x[0])
    return Data(x.T, treatment, baseline(x) + treatment * effect(x) + rng.normal(size=n)), effect(x)


def fit_auto(data):
    return Auto().fit(data, np.random.default_rng(1))


def compute_rmse(estimate, truth):
    return np.sqrt(np.mean((estimate - truth) ** 2))


def compute_coverage(fit, truth):
    return np.mean((fit.lower <= truth) & (truth <= fit.upper))


@pytest.mark.parametrize(
    ("baseline", "effect"),
    [
        (lambda x: (3 + 2 * x[0] - 2 * x[1]) ** 2, lambda x: x[2]),
        (lambda x: x[0], lambda x: 8.0 * (x[1] > 0)),
    ],
    ids=["smooth", "step"],
)
def test_recovers_confounded_effects(baseline, effect):
    data, truth = simulate_data(baseline, effect)
    fit = fit_auto(data)
    assert compute_rmse(fit.effect, truth) < truth.std() / 4
    assert compute_coverage(fit, truth) > 0.9
    assert fit.predict(data.covariates) == pytest.approx(fit.effect, abs=1e-4)


def test_category_with_many_levels():
    rng = np.random.default_rng(2)
    level, treatment = np.arange(1000) % 40, rng.integers(2, size=1000)
    truth = 2.0 * (level % 2)
    variables = [Variable("site", "categorical", tuple(range(40)), tuple(map(str, range(40))))]
    outcome = treatment * truth + rng.normal(size=1000)
    fit = fit_auto(Data(np.eye(40)[level], treatment, outcome, variables=variables))
    # Each level's own difference of arm means has an error of 0.4.
    assert compute_rmse(fit.effect, truth) < 0.3
    assert compute_coverage(fit, truth) > 0.9


@pytest.mark.parametrize("noise", ["outlier", "sparse"])
def test_extreme_outcomes_give_the_difference_of_means_and_no_heterogeneity(noise):
    rng = np.random.default_rng(3)
    x, treatment = rng.normal(size=(600, 4)), np.arange(600) % 2
    if noise == "outlier":
        outcome = np.append(rng.normal(size=599), 1000)
    else:
        outcome = (rng.random(600) < 0.02) * rng.lognormal(4, 1, 600)
    fit = fit_auto(Data(x, treatment, outcome, propensity=np.full(600, 0.5)))
    difference = outcome[1::2].mean() - outcome[::2].mean()
    standard_error = 2 * outcome.std() / np.sqrt(600)
    assert compute_rmse(fit.effect, difference) < standard_error / 3
    assert np.median(fit.upper - fit.lower) == pytest.approx(3.92 * standard_error, rel=0.15)
    assert compute_coverage(fit, 0) > 0.98


def test_arm_without_events():
    treatment = np.arange(400) % 2
    covariates = np.random.default_rng(4).normal(size=(400, 4))
    fit = fit_auto(Data(covariates, treatment, (treatment == 0) & (np.arange(400) < 16)))
    assert fit.effect.mean() == pytest.approx(-0.04, abs=0.014)


def test_units_and_threads_change_nothing_beyond_monte_carlo_error(monkeypatch):
    data, _ = simulate_data(lambda x: x[0], lambda x: x[1], n=200)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    expected = fit_auto(data).effect
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    np.testing.assert_array_equal(fit_auto(data).effect, expected)
    units = np.array([1e-100, 1e100, 1, 3])
    rescaled = replace(data, covariates=data.covariates * units, outcome=data.outcome * 1e-50)
    # The posterior standard deviation is about 0.3.
    assert compute_rmse(fit_auto(rescaled).effect * 1e50, expected) < 0.06


@pytest.mark.parametrize(("treated_count", "covariate_levels"), [(1, 100), (2, 1), (10, 2)])
@pytest.mark.parametrize(
    "outcome", [np.zeros(20), np.arange(20) < 1, 5.0 * (np.arange(20) < 1), np.arange(20) / 3]
)
def test_degenerate_data_give_ordered_intervals(treated_count, covariate_levels, outcome):
    covariates = np.random.default_rng(5).integers(covariate_levels, size=(20, 1))
    fit = fit_auto(Data(covariates, np.arange(20) < treated_count, outcome))
    assert compute_coverage(fit, fit.effect) == 1
    assert sum(weight.mean for weight in fit.parameters.values()) == pytest.approx(1)


def test_one_arm_is_not_applicable():
    with pytest.raises(NotApplicable, match="one arm has 0"):
        fit_auto(Data(np.zeros((20, 1)), np.ones(20), np.arange(20)))
