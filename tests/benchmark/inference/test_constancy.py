from dataclasses import replace

import numpy as np
import pytest

from tehbench import Data
from tehbench.inference.constancy import compute_interaction_p_value, compute_shift_p_value


def simulate_trial(compute_effects, seed=0, n=300):
    """Return a trial with a curved baseline and skewed errors."""
    rng = np.random.default_rng(seed)
    x, treatment = rng.normal(size=(n, 2)), rng.random(n) < 0.4
    baseline = 3 * np.abs(x[:, 0]) + np.exp(x[:, 1])
    return Data(x, treatment, baseline + treatment * compute_effects(x, rng) + rng.gamma(2, size=n))


@pytest.mark.parametrize(
    ("compute_p_value", "count"),
    [(compute_shift_p_value, 200), (compute_interaction_p_value, 1000)],
)
def test_level_holds_on_a_curved_baseline(compute_p_value, count):
    p_values = [compute_p_value(simulate_trial(lambda x, rng: 3, seed)) for seed in range(count)]
    assert np.mean(np.array(p_values) < 0.05) <= 0.05 + 2 * np.sqrt(0.05 * 0.95 / count)


def test_each_test_detects_its_alternative():
    assert compute_interaction_p_value(simulate_trial(lambda x, rng: 3 * x[:, 1])) < 0.001
    unrelated = simulate_trial(lambda x, rng: 16 * rng.integers(2, size=len(x)))
    assert 0.001 <= compute_shift_p_value(unrelated) < 0.01
    assert compute_interaction_p_value(unrelated) > 0.01


@pytest.mark.parametrize("compute_p_value", [compute_shift_p_value, compute_interaction_p_value])
def test_redundant_indicator_changes_nothing(compute_p_value):
    data = simulate_trial(lambda x, rng: x[:, 1])
    indicators = np.eye(3)[np.arange(data.n) % 3]
    full, reduced = (
        replace(data, covariates=np.hstack([data.covariates, block]), names=(), variables=())
        for block in (indicators, indicators[:, 1:])
    )
    assert compute_p_value(full) == pytest.approx(compute_p_value(reduced))
