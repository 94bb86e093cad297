import numpy as np
import pytest
from scipy.stats import skew

from tehbench.scenarios.hiv_trial import HivTrial


def test_default_size_is_the_papers():
    assert HivTrial().sample(np.random.default_rng(0)).data.covariates.shape == (800, 12)


def test_true_effects_are_the_differences_between_the_arms():
    sample = HivTrial(n=100_000).sample(np.random.default_rng(0))
    frame = sample.data.to_frame()
    high = sample.truth.effect > np.median(sample.truth.effect)
    for half in (high, ~high):
        arms = frame[half].groupby("treatment")["outcome"]
        error = np.hypot(*arms.sem())
        assert arms.mean().diff()[1] == pytest.approx(
            sample.truth.effect[half].mean(), abs=4 * error
        )


def test_errors_are_skewed():
    sample = HivTrial(n=20_000).sample(np.random.default_rng(0))
    assert skew(sample.data.outcome[(sample.truth.group == 0) & (sample.data.treatment == 0)]) > 0.8
