import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

from tehbench.core.data import Data
from tehbench.core.errors import InputError, NotApplicable
from tehbench.core.variables import Variable
from tehbench.methods.gp import GaussianProcess


def simulate_data(baseline, effect, n=600, p=4, noise=1.0, intercept=0.0):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(p, n))
    t = rng.random(n) < expit(intercept + 0.7 * x[0])
    return Data(x.T, t, baseline(x) + t * effect(x) + noise * rng.normal(size=n)), effect(x)


def fit_process(data, **options):
    return GaussianProcess(**options).fit(data, np.random.default_rng(1))


def compute_rmse(estimate, truth):
    return np.sqrt(np.mean((estimate - truth) ** 2))


def test_a_curved_baseline_does_not_spoil_the_effects():
    data, truth = simulate_data(
        lambda x: (3 + 2 * x[0] - x[1]) ** 2, lambda x: 1 + np.tanh(2 * x[2])
    )
    result = fit_process(data)
    assert compute_rmse(result.effect, truth) < truth.std() / 3
    assert np.mean((result.lower < truth) & (truth < result.upper)) > 0.85
    assert result.predict(data.covariates[:9]) == pytest.approx(result.effect[:9])


def test_finds_an_interaction_among_many_covariates():
    data, truth = simulate_data(lambda x: x[0] + x[1] ** 2, lambda x: 1.5 * x[2] * x[3], p=100)
    assert compute_rmse(fit_process(data).effect, truth) < truth.std() / 3


def test_rows_beyond_the_tuning_sample_count_even_with_a_rare_treatment():
    data, truth = simulate_data(lambda x: np.sin(x[0]), lambda x: x[1], n=40_000, intercept=-4.0)
    # From the 150 treated rows of the sample alone, two coefficients would err by 0.16.
    assert compute_rmse(fit_process(data, tuning_rows=300, draws=100).effect, truth) < 0.12


def test_binary_effects_are_risk_differences():
    rng = np.random.default_rng(0)
    x, t = rng.normal(size=(4000, 3)), rng.integers(2, size=4000)
    risks = expit(2 * x[:, 0] - 1), expit(2 * x[:, 0] + x[:, 1])
    data = Data(x, t, rng.random(4000) < np.where(t, risks[1], risks[0]))
    posterior = GaussianProcess(tuning_rows=600).posterior(data, rng)
    truth = risks[1] - risks[0]
    assert compute_rmse(posterior.to_fit().effect, truth) < truth.std() / 4
    assert compute_rmse(posterior.outcome(x, 0), risks[0]) < 0.04


@pytest.mark.parametrize("unit", [1e-150, 1e150])
def test_units_and_constant_covariates_change_nothing(unit):
    data, _ = simulate_data(lambda x: x[0] ** 2, lambda x: x[1], n=200)
    x = np.column_stack([data.covariates, np.full(data.n, 0.1)])
    expected = fit_process(Data(x, data.treatment, data.outcome)).effect
    rescaled = fit_process(Data((x + 1e5) * unit, data.treatment, (data.outcome + 1e5) * unit))
    assert rescaled.effect / unit == pytest.approx(expected, abs=0.01)
    assert np.isfinite(rescaled.effect_draws).all()


def test_one_covariate_outlier_does_not_hide_an_effect():
    data, truth = simulate_data(lambda x: x[0], lambda x: x[1])
    x = data.covariates.copy()
    x[0, 1] = 9999
    assert (
        compute_rmse(fit_process(Data(x, data.treatment, data.outcome)).effect[1:], truth[1:]) < 0.3
    )


def test_outcomes_without_noise():
    data, truth = simulate_data(lambda x: x[0] * x[1], lambda x: x[2], n=300, noise=0)
    assert compute_rmse(fit_process(data).effect, truth) < 0.01
    assert not fit_process(Data(data.covariates, data.treatment, np.ones(data.n))).effect.any()


def test_invalid_input_raises_with_the_value():
    data, _ = simulate_data(lambda x: x[0], lambda x: x[1], n=40)
    with pytest.raises(NotApplicable, match="one arm has 0"):
        fit_process(data.take(data.treatment == 0))
    with pytest.raises(NotApplicable, match="2001"):
        fit_process(Data(np.zeros((data.n, 2001)), data.treatment, data.outcome))
    with pytest.raises(InputError, match=r"\(3, 5\)"):
        fit_process(data).predict(np.zeros((3, 5)))


@pytest.mark.parametrize("tuning_rows", [100, 400])
def test_arm_without_events_has_the_beta_posterior(tuning_rows):
    rng = np.random.default_rng(0)
    treatment = np.arange(400) % 2
    data = Data(rng.normal(size=(400, 4)), treatment, (treatment == 0) & (np.arange(400) < 16))
    average = fit_process(data, tuning_rows=tuning_rows).effect_draws.mean(axis=1)
    expected = rng.beta(0.5, 200.5, 10_000) - rng.beta(8.5, 192.5, 10_000)
    assert average.mean() == pytest.approx(expected.mean(), abs=0.01)
    assert average.std() == pytest.approx(expected.std(), rel=0.4)


def test_levels_are_pooled_whatever_their_order():
    rng = np.random.default_rng(0)
    level, treatment = np.repeat(np.arange(30), 20), np.arange(600) % 2
    truth = rng.normal(0, 0.5, 30)[level]
    outcome = treatment * truth + rng.normal(size=600)
    variables = [Variable("site", "categorical", tuple(range(30)), tuple(map(str, range(30))))]
    first, second = (
        fit_process(Data(np.eye(30)[level][:, order], treatment, outcome, variables=variables))
        for order in (np.arange(30), rng.permutation(30))
    )
    # Without pooling the error is 0.45, and with complete pooling 0.5.
    assert compute_rmse(first.effect, truth) < 0.37
    assert np.mean((first.lower < truth) & (truth < first.upper)) > 0.85
    assert compute_rmse(first.effect, second.effect) < 0.04


def test_intervals_cover_a_step():
    data, truth = simulate_data(lambda x: x[0], lambda x: 3.0 * (x[1] > 0))
    result = fit_process(data)
    assert np.mean((result.lower < truth) & (truth < result.upper)) > 0.85


@given(
    n=st.integers(4, 40),
    p=st.sampled_from([0, 1, 50]),
    level_count=st.sampled_from([1, 2, 1000]),
    outcome_level_count=st.sampled_from([1, 2, 1000]),
)
def test_degenerate_data_give_finite_results(n, p, level_count, outcome_level_count):
    rng = np.random.default_rng(n)
    covariates = rng.integers(level_count, size=(n, p))
    data = Data(covariates, np.arange(n) < 1 + n % 3, rng.integers(outcome_level_count, size=n))
    assert np.isfinite(fit_process(data, draws=10).predict(covariates)).all()
