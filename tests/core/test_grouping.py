import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from tehbench import Data, Fit
from tehbench.core.draws import compute_credible_interval
from tehbench.core.grouping import assign_quantile_groups, compute_arm_differences, form_groups

scores = st.lists(st.integers(0, 8), min_size=1, max_size=60).map(np.array)


@given(scores, st.integers(2, 12))
def test_random_ties_give_equal_groups_in_order(score, count):
    labels = assign_quantile_groups(score, count, np.random.default_rng(0))
    sizes = np.bincount(labels)
    assert len(sizes) == min(count, len(score))
    assert np.ptp(sizes) <= 1
    assert (np.diff(score[np.lexsort((score, labels))]) >= 0).all()


@given(scores, st.integers(2, 12))
def test_kept_ties_stay_together(score, count):
    labels = assign_quantile_groups(score, count)
    assert all(len(set(labels[score == value])) == 1 for value in score)
    assert np.bincount(labels).all()
    assert (np.diff(labels[np.argsort(score)]) >= 0).all()


def test_arm_differences_match_welch():
    rng = np.random.default_rng(1)
    data = Data(np.zeros((60, 1)), rng.integers(2, size=60), rng.normal(size=60))
    labels = np.arange(60) % 2
    arms = [data.outcome[(labels == 1) & (data.treatment == arm)] for arm in (1, 0)]
    interval = stats.ttest_ind(*arms, equal_var=False).confidence_interval()
    np.testing.assert_allclose(compute_arm_differences(data, labels)[1:, 1], interval)


def test_a_risk_difference_stays_within_one():
    data = Data(np.zeros((4, 1)), [0, 0, 1, 1], [0, 0, 1, 1])
    lower = 1 - stats.t.ppf(0.975, 2) * np.sqrt(2 * 0.25 * 0.75 / 4)
    np.testing.assert_allclose(
        compute_arm_differences(data, np.zeros(4, dtype=int))[:, 0], [1, lower, 1]
    )


def test_group_intervals_come_from_the_draws_of_the_group_mean():
    draws = np.random.default_rng(2).normal([9, 9, 1, 1], size=(999, 4))
    data = Data(np.zeros((4, 1)), [0, 1, 0, 1], np.arange(4))
    groups = form_groups(Fit(effect=draws.mean(axis=0), effect_draws=draws), data, 2)
    assert groups.labels.tolist() == [1, 1, 0, 0]
    assert groups.upper[0] == pytest.approx(np.sort(draws[:, 2:].mean(axis=1))[974])


def test_credible_interval_matches_numpy():
    draws = np.random.default_rng(3).normal(size=(137, 300))
    expected = np.quantile(draws, [0.025, 0.975], axis=0, method="weibull")
    np.testing.assert_allclose(compute_credible_interval(draws), expected)
