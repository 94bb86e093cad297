from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit

from tehbench.core.data import Data
from tehbench.core.errors import InputError
from tehbench.core.variables import Variable
from tehbench.scenarios.planted import Planted


def make_scenario(binary=False, n=20_000, **options):
    rng = np.random.default_rng(0)
    x = np.column_stack([rng.normal(size=n), rng.random(n) < 0.1])
    propensity = expit(x[:, 0])
    treatment = rng.random(n) < propensity
    baseline = expit(2 * x[:, 0]) if binary else 3 * x[:, 0]
    noise = (1 + treatment) * rng.normal(size=n)
    outcome = rng.random(n) < baseline if binary else baseline + 7 * treatment + noise
    return Planted(Data(x, treatment, outcome, ("score", "rare")), propensity, baseline, **options)


def test_sample_keeps_the_covariates_and_adds_the_subgroup_effect():
    scenario = make_scenario(effect=2, size=5, share=0.3)
    sample = scenario.sample(np.random.default_rng(1))
    data, truth = sample.data, sample.truth
    assert (data.covariates == scenario.data.covariates).all()
    assert truth.group.mean() == pytest.approx(0.3, abs=0.001)
    assert (truth.effect == 2 + 5 * truth.group).all()
    high = data.covariates[:, 0] > 1
    assert data.treatment[high].mean() == pytest.approx(scenario.propensity[high].mean(), abs=0.03)
    noise = data.outcome - scenario.baseline - data.treatment * truth.effect
    for arm, std in enumerate((1, 2)):
        assert noise[data.treatment == arm].mean() == pytest.approx(0, abs=0.08)
        assert noise[data.treatment == arm].std() == pytest.approx(std, rel=0.04)


def test_binary_effects_are_possible_risks_and_constant_without_a_subgroup():
    scenario = make_scenario(binary=True, effect=-0.1, size=0.6, modifier="rare", share=0.1)
    sample = scenario.sample(np.random.default_rng(1))
    assert sample.data.binary_outcome
    assert (sample.truth.group == scenario.data.covariates[:, 1]).all()
    assert (scenario.baseline + sample.truth.effect <= 1 + 1e-12).all()
    null = replace(scenario, size=0).sample(np.random.default_rng(1))
    assert np.ptp(null.truth.effect) < 1e-12


def test_resamples_to_another_size():
    assert make_scenario(n=100).sample(np.random.default_rng(1)).data.n == 100
    assert replace(make_scenario(n=100), n=300).sample(np.random.default_rng(1)).data.n == 300


def test_unattainable_share_is_rejected():
    with pytest.raises(InputError, match=r"nearest is 0\.\d+"):
        make_scenario(modifier="rare", share=0.3)


@pytest.mark.parametrize("seed", range(6))
def test_test_sample_has_the_same_subgroup(seed):
    scenario = replace(make_scenario(n=200, size=1), n=3000)
    sample = scenario.sample(np.random.default_rng(seed))
    group_by_score = dict(zip(sample.data.covariates[:, 0], sample.truth.group, strict=True))
    expected = [group_by_score[score] for score in sample.test.data.covariates[:, 0]]
    np.testing.assert_array_equal(sample.test.truth.effect, expected)


def test_modifier_can_name_a_categorical_variable():
    site = np.arange(100) % 4
    variables = [Variable("site", "categorical", (0, 1, 2, 3), tuple("abcd"))]
    data = Data(np.eye(4)[site], np.arange(100) < 50, np.arange(100), variables=variables)
    scenario = Planted(data, np.full(100, 0.5), np.zeros(100), modifier="site")
    sample = scenario.sample(np.random.default_rng(0))
    assert len(set(site[sample.truth.group == 1])) == 1
    assert sample.data.variables == data.variables
    assert sample.data.outcome_type == "continuous"
