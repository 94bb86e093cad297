"""`bart` and `bcf` as users call them."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import ndtr

from tehbench.core.data import Data
from tehbench.core.errors import InputError, NotApplicable
from tehbench.methods.bart import Bart, Bcf
from tehbench.scenarios.subgroups import SCENARIOS

for_both_models = pytest.mark.parametrize("method", [Bart(), Bcf()], ids=["bart", "bcf"])


def make_short_chain(method):
    return replace(method, trees=20, burn_in=20, draws=40)


def compute_rmse(a, b):
    return np.sqrt(np.mean((a - b) ** 2))


def make_small_data(seed=0, n=200, p=3):
    rng = np.random.default_rng(seed)
    covariates, treatment = rng.standard_normal((n, p)), np.arange(n) % 2
    return Data(covariates, treatment, treatment * covariates[:, 0] + rng.standard_normal(n))


@for_both_models
def test_recovers_confounded_effects_of_fitted_and_new_units(method):
    rng = np.random.default_rng(1)
    sample, new = SCENARIOS["C"].sample(rng), SCENARIOS["C"].sample(rng)
    fit, truth = method.fit(sample.data, rng), sample.truth.effect
    # Arm means within the true groups would be off by 0.15, were there no confounding.
    assert compute_rmse(fit.effect, truth) < 0.3
    assert compute_rmse(fit.predict(new.data.covariates), new.truth.effect) < 0.3
    assert np.mean((fit.lower < truth) & (truth < fit.upper)) > 0.85
    np.testing.assert_allclose(fit.predict(sample.data.covariates), fit.effect)
    np.testing.assert_allclose(fit.effect_draws.mean(axis=0), fit.effect, rtol=1e-4)


@for_both_models
def test_predicts_outcomes_in_either_arm(method):
    rng = np.random.default_rng(2)
    data, new = SCENARIOS["B"].sample(rng).data, SCENARIOS["B"].sample(rng).data
    posterior, x = method.posterior(data, rng), new.covariates
    assert compute_rmse(posterior.outcome(x, new.treatment), new.outcome) < 1.1  # The noise is 1.
    difference = posterior.outcome(x, 1) - posterior.outcome(x, 0)
    np.testing.assert_allclose(difference, posterior.effect(x), atol=1e-4)


@for_both_models
def test_binary_outcome_gives_risk_differences(method):
    rng = np.random.default_rng(3)
    x = rng.standard_normal((4000, 3))
    treatment = rng.random(4000) < ndtr(0.5 * x[:, 0])
    control, treated = ndtr(x[:, 0] - 0.7), ndtr(x[:, 0] - 0.7 + (x[:, 1] > 0))
    data = Data(x, treatment, rng.random(4000) < np.where(treatment, treated, control))
    posterior = replace(method, draws=300).posterior(data, rng)
    fit = posterior.to_fit()
    assert compute_rmse(fit.effect, treated - control) < np.std(treated - control) / 2
    assert abs(fit.effect.mean() - np.mean(treated - control)) < 0.04
    assert compute_rmse(posterior.outcome(x, 0), control) < 0.07
    assert np.abs(fit.effect_draws).max() <= 1


@for_both_models
@pytest.mark.parametrize(("scale", "offset"), [(2.0**-200, 0), (2.0**200, 0), (1, 2.0**30)])
def test_outcome_unit_and_origin_do_not_matter(method, scale, offset):
    data = make_small_data()
    data = replace(data, outcome=np.round(data.outcome * 64) / 64)
    moved = replace(data, outcome=data.outcome * scale + offset)
    plain, other = (
        make_short_chain(method).fit(d, np.random.default_rng(4)) for d in (data, moved)
    )
    np.testing.assert_allclose(other.effect_draws / scale, plain.effect_draws, atol=1e-3)


@for_both_models
@pytest.mark.parametrize("n", [3000, 20_000], ids=["one chain", "two chains"])
def test_threads_change_no_result(method, n, monkeypatch):
    method, fits = replace(method, trees=20, burn_in=8, draws=41), []
    for threads in "13":
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        fits.append(method.fit(make_small_data(n=n), np.random.default_rng(5)))
    np.testing.assert_array_equal(fits[0].effect_draws, fits[1].effect_draws)
    assert len(np.unique(fits[0].effect_draws[:, 0])) == 41


def test_thinning_keeps_the_summaries_of_all_draws(monkeypatch):
    full = make_short_chain(Bart()).fit(make_small_data(), np.random.default_rng(6))
    monkeypatch.setattr("tehbench.core.draws.count_retained_draws", lambda draws, n: 4)
    thinned = make_short_chain(Bart()).fit(make_small_data(), np.random.default_rng(6))
    np.testing.assert_array_equal(thinned.effect_draws, full.effect_draws[::13])
    np.testing.assert_array_equal(thinned.upper, full.upper)


def test_bcf_adjusts_for_a_known_propensity():
    rng = np.random.default_rng(7)
    propensity = rng.choice([0.1, 0.9], 1000)
    treatment = rng.random(1000) < propensity
    outcome = 5 * propensity + treatment + rng.normal(0, 0.5, 1000)
    data = Data(rng.random((1000, 2)), treatment, outcome, propensity=propensity)
    assert Bcf().fit(data, rng).effect.mean() == pytest.approx(1, abs=0.2)  # Unadjusted: 4.2.


@for_both_models
@given(
    n=st.integers(20, 70),
    p=st.sampled_from([1, 2, 200]),
    levels=st.sampled_from([1, 2, 1000]),
    treated=st.sampled_from([1, 10]),
    outcome_levels=st.sampled_from([1, 2, 1000]),
)
def test_degenerate_data_give_finite_ordered_results(method, n, p, levels, treated, outcome_levels):
    rng = np.random.default_rng(n)
    covariates = rng.integers(levels, size=(n, p))
    data = Data(covariates, np.arange(n) < treated, rng.integers(outcome_levels, size=n))
    fit = make_short_chain(method).fit(data, rng)
    assert np.isfinite([fit.effect, fit.lower, fit.upper]).all()
    assert (fit.lower <= fit.upper).all()
    assert len(np.unique(fit.effect)) <= len(np.unique(covariates, axis=0))


@for_both_models
def test_constant_and_noiseless_outcomes(method):
    data, rng = make_small_data(), np.random.default_rng(8)
    assert not method.fit(replace(data, outcome=np.full(200, 7.0)), rng).effect.any()
    effect = method.fit(replace(data, outcome=3.0 * data.treatment), rng).effect
    assert compute_rmse(effect, 3) < 0.03


@for_both_models
def test_invalid_input_raises_with_the_value(method):
    data, rng = make_small_data(), np.random.default_rng(9)
    with pytest.raises(NotApplicable, match="one arm has 0"):
        method.fit(replace(data, treatment=np.ones(200)), rng)
    with pytest.raises(InputError, match="× 50000"):
        replace(method, trees=5000, draws=50_000)
    predict = make_short_chain(method).fit(data, rng).predict
    with pytest.raises(InputError, match=r"\(5, 4\)"):
        predict(np.zeros((5, 4)))
    with pytest.raises(InputError, match="nan"):
        predict(np.full((5, 3), np.nan))
    assert predict(np.zeros((0, 3))).shape == (0,)


@pytest.mark.parametrize(("scenario", "dbarts_distance"), [("A", 0.08), ("D", 0.15)])
def test_is_as_close_to_bayestree_as_dbarts_is(public_data, scenario, dbarts_distance):
    table = pd.read_csv(public_data / "reference" / f"bayestree_{scenario}.csv")
    data = Data(table.filter(regex="^[XE]"), table["trt"], table["Y"])
    effects = [Bart().fit(data, rng).effect for rng in np.random.default_rng(10).spawn(5)]
    # Either program's compute_rmse varies by about 0.015 from chain to chain.
    assert np.mean([compute_rmse(e, table["mmt"]) for e in effects]) < dbarts_distance + 0.025


def test_ihdp_error_is_within_a_tenth_of_dbarts(public_data):
    rng, errors = np.random.default_rng(11), []
    for path in sorted((public_data / "ihdp").glob("*.csv")):
        table = pd.read_csv(path)
        data = Data(table.filter(regex="^x"), table["treatment"], table["y_factual"])
        errors.append(compute_rmse(Bart().fit(data, rng).effect, table["mu1"] - table["mu0"]))
    assert np.mean(errors) < 1.1 * 1.58


@for_both_models
def test_declared_outcome_type_selects_the_likelihood(method):
    data = make_small_data()
    indicator = 1.0 * (data.outcome > 0)
    count, shifted, binary = (
        make_short_chain(method)
        .fit(replace(data, outcome=outcome, outcome_type=outcome_type), np.random.default_rng(12))
        .effect
        for outcome, outcome_type in [
            (indicator, "count"),
            (indicator + 4, "continuous"),
            (indicator, "binary"),
        ]
    )
    np.testing.assert_allclose(count, shifted, atol=1e-4)
    assert compute_rmse(count, binary) > 0.01


@for_both_models
@pytest.mark.parametrize("is_binary", [False, True])
def test_reordered_rows_of_large_data_keep_their_outcomes(method, is_binary):
    rng = np.random.default_rng(11)
    covariates, treatment = rng.standard_normal((20_000, 2)), rng.integers(2, size=20_000)
    effect = 0.4 * (covariates[:, 0] > 0)
    risk = 0.2 + 0.2 * (covariates[:, 1] > 0) + treatment * effect
    outcome = rng.binomial(1, risk) if is_binary else rng.normal(risk, 0.5)
    data = Data(covariates, treatment, outcome, propensity=np.full(20_000, 0.5))
    # The true effects have a standard deviation of 0.2.
    assert compute_rmse(make_short_chain(method).fit(data, rng).effect, effect) < 0.08
