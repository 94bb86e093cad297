import numpy as np
import pytest
from scipy.special import ndtr

from tehbench.core.data import Data
from tehbench.core.variables import Variable
from tehbench.methods.splines import AdaptiveSplines


def compute_rmse(estimate, truth):
    return np.sqrt(np.mean((estimate - truth) ** 2))


def test_recovers_an_oblique_hinge_for_new_units():
    rng = np.random.default_rng(0)
    x, treatment = rng.normal(size=(2000, 10)), np.arange(2000) % 2
    effect = np.maximum(x[:, 1] - x[:, 2], 0)
    mean = 50 + np.sin(2 * x[:, 0]) + treatment * effect
    data = Data(x, treatment, mean + rng.normal(size=2000)).take(np.arange(1000))
    posterior = AdaptiveSplines().posterior(data, rng)
    # Least squares has these errors with 10 parameters for the effect, and with 40 in all.
    assert compute_rmse(posterior.effect(x[1000:]), effect[1000:]) < 0.2
    assert compute_rmse(posterior.outcome(x[1000:], treatment[1000:]), mean[1000:]) < 0.2


@pytest.mark.parametrize(("level_count", "first_encoded"), [(20, 0), (20, 1), (70, 0)])
def test_finds_a_subset_of_levels(level_count, first_encoded):
    rng = np.random.default_rng(1)
    level, treatment = np.repeat(np.arange(level_count), 40), np.arange(40 * level_count) % 2
    indicators = np.eye(level_count)[level, first_encoded:]
    columns = tuple(range(indicators.shape[1]))
    variable = Variable("site", "categorical", columns, tuple(map(str, columns)))
    effect = 2.0 * (level % 3 == 0)
    outcome = treatment * effect + rng.normal(size=len(level))
    fit = AdaptiveSplines().fit(Data(indicators, treatment, outcome, variables=[variable]), rng)
    # Each level's own difference of arm means has an error of 0.32.
    assert compute_rmse(fit.effect, effect) < 0.2


def test_precision_gives_weighted_least_squares():
    rng = np.random.default_rng(2)
    treatment, precision = np.arange(400) % 2, rng.choice([0.01, 2.0], 400)
    outcome = treatment + rng.normal(size=400) / np.sqrt(precision)
    data = Data(np.zeros((400, 1)), treatment, outcome)
    draws = (
        AdaptiveSplines(draws=500)
        .sample_given_nuisance(data, None, precision, rng)
        .to_fit()
        .effect_draws
    )
    totals = np.bincount(treatment, precision)
    means, std = np.bincount(treatment, precision * outcome) / totals, np.sqrt(np.sum(1 / totals))
    assert draws[:, 0].mean() == pytest.approx(means[1] - means[0], abs=4 * std / np.sqrt(1000))
    assert draws[:, 0].std() == pytest.approx(std, rel=0.15)


def test_binary_effects_are_risk_differences():
    rng = np.random.default_rng(3)
    x, treatment = rng.normal(size=(3000, 3)), np.arange(3000) % 2
    control, treated = ndtr(x[:, 0] - 0.7), ndtr(x[:, 0] - 0.7 + (x[:, 1] > 0))
    data = Data(x, treatment, rng.random(3000) < np.where(treatment, treated, control))
    posterior = AdaptiveSplines().posterior(data, rng)
    assert compute_rmse(posterior.effect(x), treated - control) < np.std(treated - control) / 3
    assert compute_rmse(posterior.outcome(x, 0), control) < 0.04


# Over chains, the error with 1000 rows has a mean of 0.012 and an s.d. of 0.005.
@pytest.mark.parametrize(("row_count", "tolerance"), [(30, 0.2), (1000, 0.035)])
@pytest.mark.parametrize("seed", range(3))
def test_outcome_without_noise(row_count, tolerance, seed):
    rng = np.random.default_rng(seed)
    x, treatment = rng.lognormal(size=(row_count, 2)).round(seed), np.arange(row_count) % 2
    effect = 1.0 + (x[:, 0] > 1)
    fit = AdaptiveSplines().fit(Data(x, treatment, x[:, 1] + treatment * effect), rng)
    assert np.median(np.abs(fit.effect - effect)) < tolerance


def test_chain_on_many_rows_has_few_terms_after_its_burn_in():
    rng = np.random.default_rng(9)
    x, treatment = rng.normal(size=(60_000, 3)), np.arange(60_000) % 2
    effect = x[:, 0] + (x[:, 1] > 0)
    outcome = np.abs(x[:, 0]) + x[:, 1] * x[:, 2] + treatment * effect + rng.normal(size=len(x))
    model = AdaptiveSplines(chains=1, burn_in=8, draws=3)
    posterior = model.posterior(Data(x, treatment, outcome), rng)
    # Four terms are exact. A chain that starts without terms has about 40 at this point.
    assert np.diff(posterior.draws.starts).max() < 15
    assert compute_rmse(posterior.effect(x), effect) < 0.1
