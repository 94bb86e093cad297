import itertools
import sys
from dataclasses import dataclass, replace
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import adjusted_rand_score

from tehbench.core.data import Data
from tehbench.core.errors import ContractViolationError, ExecutionError, InputError, NotApplicable
from tehbench.core.fit import Fit
from tehbench.methods.honest import Honest, assess
from tehbench.methods.honest.effects import estimate_average_effect, estimate_group_effects
from tehbench.methods.honest.heterogeneity import run_heterogeneity_test
from tehbench.methods.honest.nuisance import Nuisance
from tehbench.methods.honest.partition import iter_clusterings
from tehbench.scenarios.subgroups import SCENARIOS


@dataclass(frozen=True)
class LinearMethod:
    """A quick base method: a least-squares line in each arm."""

    def fit(self, data, rng):
        design = np.column_stack([np.ones(data.n), data.covariates])
        control, treated = (
            np.linalg.lstsq(design[data.treatment == arm], data.outcome[data.treatment == arm])[0]
            for arm in (0, 1)
        )
        slopes = treated - control
        return Fit(design @ slopes, predict=lambda x: slopes[0] + x @ slopes[1:])


@dataclass(frozen=True)
class FixedMethod:
    predict: object

    def fit(self, data, rng):
        return Fit(np.zeros(data.n), predict=self.predict)


def simulate_confounded(rng, n=400, slope=1.0):
    """Return data, their true nuisance functions and their true effects."""
    x = rng.standard_normal((n, 3))
    propensity, control, effect = stats.norm.cdf(0.5 * x[:, 0]), x[:, 0], 1 + slope * x[:, 1]
    treatment = rng.random(n) < propensity
    data = Data(x, treatment, control + treatment * effect + rng.standard_normal(n))
    return data, Nuisance(propensity, control, control + effect), effect


def test_intervals_cover_the_mean_effect_of_the_members():
    rng, covered = np.random.default_rng(1), []
    for _ in range(500):
        data, nuisance, effect = simulate_confounded(rng)
        labels = np.arange(data.n) % 8
        _, lower, upper = np.array(estimate_group_effects(data, nuisance, labels))[:, :3].T
        target = np.bincount(labels, effect) / 50
        covered += list((lower < target) & (target < upper))
    assert np.mean(covered) == pytest.approx(0.95, abs=0.012)


@pytest.mark.parametrize("misspecified", [{"propensity": 0.5}, {"control": 0.0, "treated": 0.0}])
def test_one_wrong_model_does_not_bias_the_average_effect(misspecified):
    data, nuisance, _ = simulate_confounded(np.random.default_rng(2), n=200_000)
    nuisance = nuisance._replace(
        **{name: np.full(data.n, value) for name, value in misspecified.items()}
    )
    assert estimate_average_effect(data, nuisance).mean == pytest.approx(
        1, abs=0.03
    )  # Unadjusted: 1.7.


def test_without_models_the_interval_is_welchs():
    data, _, _ = simulate_confounded(np.random.default_rng(3), n=30)
    constant = Nuisance(np.full(30, 0.5), np.zeros(30), np.zeros(30))
    arms = (data.outcome[data.treatment == arm] for arm in (1, 0))
    welch = stats.ttest_ind(*arms, equal_var=False).confidence_interval()
    np.testing.assert_allclose(estimate_average_effect(data, constant)[1:3], welch)


def test_p_values_are_uniform_under_a_constant_effect(few_flips):
    rng = np.random.default_rng(4)
    tests = [run_heterogeneity_test(*simulate_confounded(rng, 150, 0)[:2], rng) for _ in range(300)]
    assert stats.kstest([test.p_value for test in tests], "uniform").pvalue > 0.001
    assert (
        stats.kstest([min(x.adjusted_p_values.values()) for x in tests], "uniform").pvalue > 0.001
    )


@pytest.mark.parametrize(
    ("compute_effect", "modifiers"),
    [
        (lambda x: x[:, 1], {"x2"}),
        (lambda x: x[:, 2] ** 2, {"x3"}),
        (lambda x: 3.0 * (x[:, 0] > 1.3), {"x1"}),
        (lambda x: x[:, 1] * x[:, 2], {"x2", "x3"}),
    ],
)
def test_adjusted_p_values_name_the_modifiers(compute_effect, modifiers):
    rng = np.random.default_rng(14)
    data, nuisance, _ = simulate_confounded(rng, 1500, slope=0)
    effect = compute_effect(data.covariates)
    data = replace(data, outcome=data.outcome + data.treatment * effect)
    test = run_heterogeneity_test(data, nuisance._replace(treated=nuisance.treated + effect), rng)
    assert test.p_value < 0.001
    assert {name for name, p in test.adjusted_p_values.items() if p < 0.001} == modifiers


def test_group_without_the_rare_large_outcomes_gets_a_wide_interval():
    n = 1000
    outcome = np.where(np.arange(n) < 20, 100.0, 0.0)
    data = Data(np.zeros((n, 1)), np.arange(n) % 2, outcome, outcome_type="continuous")
    nuisance = Nuisance(np.full(n, 0.5), np.zeros(n), np.zeros(n))
    estimate = estimate_group_effects(data, nuisance, np.arange(n) // 100)[-1]
    # The standard error of a difference of two means of 50 is 2.8.
    assert estimate.upper == pytest.approx(2 * outcome.std() * np.sqrt(2 / 50), rel=0.05)


def test_clusterings_are_the_best_by_brute_force():
    rng = np.random.default_rng(5)
    levels = np.sort(rng.random(8))
    score = np.repeat(levels, rng.integers(20, 60, 8))

    def compute_error(labels):
        return np.sum((score - (np.bincount(labels, score) / np.bincount(labels))[labels]) ** 2)

    clusterings = list(iter_clusterings(score))
    assert len(clusterings) == 7
    for count, labels in enumerate(clusterings, start=1):
        cuts = itertools.combinations(levels[:-1], count)
        assert compute_error(labels) == pytest.approx(
            min(compute_error(np.searchsorted(c, score)) for c in cuts)
        )


def test_auto_finds_the_distinct_effects():
    rng = np.random.default_rng(6)
    sample = SCENARIOS["C"].sample(rng)
    fit, truth = Honest(groups="auto").fit(sample.data, rng), sample.truth.effect
    assert fit.chose_group_count
    assert fit.heterogeneity_p < 1e-6
    assert adjusted_rand_score(truth.astype(int), fit.partition) > 0.75
    average = fit.parameters["average_effect"]
    assert average.lower < truth.mean() < average.upper


def test_constant_score_gives_one_group():
    rng = np.random.default_rng(7)
    data = simulate_confounded(rng, 100, slope=3)[0]
    assessment = assess(data, Honest().base, rng)
    for groups in (10, "auto"):
        method = Honest(FixedMethod(lambda x: np.ones(len(x))), groups)
        assert method.fit_assessed(data, assessment, rng).partition.max() == 0


@pytest.mark.parametrize("groups", [10, "auto"])
def test_equal_units_of_different_folds_stay_together(groups):
    rng = np.random.default_rng(8)
    level, treatment = rng.integers(2, size=300), rng.integers(2, size=300)
    data = Data(level[:, None], treatment, 3 * level * treatment + rng.standard_normal(300))
    np.testing.assert_array_equal(Honest(LinearMethod(), groups).fit(data, rng).partition, level)


def test_a_known_propensity_removes_confounding_that_the_covariates_hide():
    rng = np.random.default_rng(9)
    propensity = rng.choice([0.2, 0.8], 2000)
    treatment = rng.random(2000) < propensity
    data = Data(rng.random((2000, 1)), treatment, 5 * propensity + treatment, propensity=propensity)
    assert assess(data, LinearMethod(), rng).average_effect.mean == pytest.approx(1, abs=0.3)


@settings(max_examples=5)
@given(
    n=st.integers(20, 120),
    levels=st.sampled_from([1, 3, 1000]),
    outcome_levels=st.sampled_from([1, 2, 1000]),
    groups=st.sampled_from([1, 7, 500, "auto"]),
)
def test_degenerate_data_give_a_complete_fit(n, levels, outcome_levels, groups):
    rng = np.random.default_rng(n)
    covariates, outcome = rng.integers(levels, size=(n, 2)), rng.integers(outcome_levels, size=n)
    data = Data(covariates, np.arange(n) < 5, outcome)
    fit = Honest(LinearMethod(), groups).fit(data, rng)
    assert 0 <= fit.heterogeneity_p <= 1
    assert np.isfinite(fit.parameters["average_effect"][:3]).all()
    treated, sizes = np.bincount(fit.partition, data.treatment), np.bincount(fit.partition)
    defined = np.isfinite(np.array(fit.group_effects)[:, :3]).all(axis=1)
    np.testing.assert_array_equal(defined, np.minimum(treated, sizes - treated) >= 2)


def test_invalid_input_is_rejected():
    rng = np.random.default_rng(10)
    data = simulate_confounded(rng, 50)[0]
    with pytest.raises(NotApplicable, match="predict is None"):
        Honest(FixedMethod(None)).fit(data, rng)
    with pytest.raises(ContractViolationError, match="must have shape"):
        Honest(FixedMethod(lambda x: np.zeros(1))).fit(data, rng)
    with pytest.raises(NotApplicable, match="one arm has 3"):
        Honest().fit(replace(data, treatment=np.arange(50) < 3), rng)
    with pytest.raises(InputError, match="strictly between"):
        Honest(LinearMethod()).fit(replace(data, propensity=np.ones(50)), rng)
    for groups in (0, "many"):
        with pytest.raises(InputError, match="groups"):
            Honest(groups=groups)


@pytest.mark.parametrize(
    ("fit", "error_type"),
    [
        (lambda data, rng: np.zeros(data.n), NotApplicable),
        (lambda data, rng: sys.exit(0), ExecutionError),
    ],
)
def test_base_method_is_called_under_its_contract(fit, error_type):
    rng = np.random.default_rng(12)
    with pytest.raises(error_type):
        Honest(SimpleNamespace(fit=fit)).fit(simulate_confounded(rng, 50)[0], rng)


def test_undeclared_attribute_named_posterior_is_not_called():
    rng = np.random.default_rng(13)
    base = SimpleNamespace(fit=LinearMethod().fit, posterior=lambda: None)
    assert Honest(base).fit(simulate_confounded(rng, 100)[0], rng).partition.max() == 9


@pytest.mark.slow
@pytest.mark.parametrize("squared", [False, True])
def test_level_holds_under_confounding_and_a_curved_baseline(squared):
    rng, scenario = np.random.default_rng(11), replace(SCENARIOS["A"], squared=squared)
    values = [assess(scenario.sample(rng).data, Honest().base, rng) for _ in range(100)]
    assert sum(value.heterogeneity_p < 0.05 for value in values) <= stats.binom.ppf(
        0.999, 100, 0.05
    )
