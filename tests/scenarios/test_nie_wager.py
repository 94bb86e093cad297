import numpy as np
import pytest
from scipy import integrate, stats

from tehbench.scenarios.nie_wager import NieWager

UNIT_COUNT = 200_000
# E[max(0, Z)] for a standard normal Z.
HALF_NORMAL_MEAN = 1 / np.sqrt(2 * np.pi)


def draw_sample(setup, noise=1.0):
    return NieWager(setup, UNIT_COUNT, 7, noise).sample(np.random.default_rng(0))


def assert_mean(values, expected):
    assert np.mean(values) == pytest.approx(expected, abs=4 * stats.sem(values) + 1e-12)


def get_noisy_baseline(sample):
    return sample.data.outcome - (sample.data.treatment - 0.5) * sample.truth.effect


def integrate_square(function):
    return integrate.dblquad(function, 0, 1, 0, 1, epsabs=1e-4)[0]


def compute_softplus_mean(std):
    return stats.norm(0, std).expect(lambda z: np.logaddexp(0, z))


def test_setup_a_has_the_expected_moments():
    sample = draw_sample("A")
    assert_mean(sample.truth.effect, 1 / 2)
    assert_mean((sample.truth.effect - 1 / 2) ** 2, 1 / 24)
    sine_mean = integrate_square(lambda a, b: np.sin(np.pi * a * b))
    assert_mean(get_noisy_baseline(sample), sine_mean + 1 / 6 + 1 / 2 + 1 / 4)
    treated = integrate_square(lambda a, b: min(0.9, max(0.1, np.sin(np.pi * a * b))))
    assert_mean(sample.data.treatment, treated)
    assert_mean(sample.data.treatment[sample.data.covariates[:, 0] < 0.03], 0.1)


def test_setup_b_has_the_expected_moments_and_hides_the_propensity():
    sample = draw_sample("B")
    assert_mean(sample.truth.effect, compute_softplus_mean(1))
    # By Stein's lemma, E[x·f(x)] = E[f′(x)].
    assert_mean(sample.truth.effect * sample.data.covariates[:, 0], 1)
    assert_mean(sample.truth.effect * sample.data.covariates[:, 1], 1 / 2)
    cdf = stats.norm.cdf
    maximum_mean = integrate.quad(lambda t: 1 - cdf(t) * cdf(t / np.sqrt(2)), 0, np.inf)[0]
    assert_mean(get_noisy_baseline(sample), maximum_mean + np.sqrt(2) * HALF_NORMAL_MEAN)
    assert_mean(sample.data.treatment, 1 / 2)
    assert sample.data.propensity is None


def test_setup_c_has_the_expected_moments():
    sample = draw_sample("C")
    assert (sample.truth.effect == 1).all()
    assert_mean(get_noisy_baseline(sample), 2 * compute_softplus_mean(np.sqrt(3)))
    slope = -stats.norm(0, np.sqrt(2)).expect(stats.logistic.pdf)
    for column, expected in enumerate([0, slope, slope, 0]):
        assert_mean(sample.data.treatment * sample.data.covariates[:, column], expected)


def test_setup_d_has_unrelated_arms():
    sample = draw_sample("D", noise=3)
    x, treatment = sample.data.covariates, sample.data.treatment
    assert_mean(sample.truth.effect, (np.sqrt(3) - np.sqrt(2)) * HALF_NORMAL_MEAN)
    errors = sample.data.outcome - np.where(treatment, x[:, :3].sum(1), x[:, 3:5].sum(1)).clip(0)
    assert stats.kstest(errors / 3, "norm").pvalue > 0.001
    # The odds of control are exp(−x₁) + exp(−x₂), whose product with T has the mean of 1 − T.
    assert_mean(treatment * np.exp(-x[:, :2]).sum(axis=1) - (1 - treatment), 0)
