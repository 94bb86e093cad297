import numpy as np
import pytest

from tehbench import Data, Estimate, Fit
from tehbench.core.validation import fit_method
from tehbench.inference.groups import GroupBasis, estimate_groups, fit_surrogate
from tehbench.methods.honest import Assessment
from tehbench.methods.honest.nuisance import FOLD_COUNT, CrossFit, Nuisance


def simulate_constant_effect(rng, n=500):
    """Return confounded data with an effect of 1, and their true nuisance functions."""
    x = rng.normal(size=(n, 2))
    propensity, control = 1 / (1 + np.exp(-x[:, 0] / 2)), 3 * x[:, 0]
    treatment = rng.random(n) < propensity
    data = Data(x, treatment, control + treatment + rng.normal(size=n))
    return data, Nuisance(propensity, control, control + 1)


class NearestNeighborMethod:
    """Overfits: a unit's effect is the transformed outcome of the training unit nearest in x2."""

    def fit(self, data, rng):
        order = np.argsort(data.covariates[:, 1])
        effects = (2 * data.treatment - 1) * (data.outcome - 3 * data.covariates[:, 0])

        def predict(covariates):
            return np.interp(covariates[:, 1], data.covariates[order, 1], effects[order])

        return Fit(effects, predict=predict)


class MethodWithoutPredict(NearestNeighborMethod):
    def fit(self, data, rng):
        return super().fit(data, rng).effect


class ScoreMethod:
    """Groups by x2, which leaves all of the confounding by x1 in a difference of arm means."""

    def fit(self, data, rng):
        return Fit(score=data.covariates[:, 1])


class LinearNoiseMethod:
    """A linear fit to noise, for which cross-fitted groups depend most on each other."""

    def fit(self, data, rng):
        slopes = NearestNeighborMethod().fit(data, rng).effect - 0.5
        slopes = slopes @ data.covariates
        return Fit(data.covariates @ slopes, predict=lambda x: x @ slopes)


@pytest.mark.parametrize(
    ("method", "count", "expected_basis"),
    [
        (NearestNeighborMethod(), 200, GroupBasis.CROSS_FITTED),
        (LinearNoiseMethod(), 500, GroupBasis.CROSS_FITTED),
        (MethodWithoutPredict(), 25, GroupBasis.CROSS_FITTED),
        (ScoreMethod(), 200, GroupBasis.OUTCOME_FREE),
    ],
)
def test_intervals_of_the_extreme_groups_cover(method, count, expected_basis):
    rng, is_covered = np.random.default_rng(0), []
    for _ in range(count):
        data, nuisance = simulate_constant_effect(rng)
        folds = np.arange(data.n)[None] % FOLD_COUNT
        assessment = Assessment(0.5, {}, Estimate(1), CrossFit(folds, nuisance, None))
        fit = fit_method(method, data, rng)
        groups, basis = estimate_groups(data, method, fit, 10, assessment, rng)
        assert basis is expected_basis
        is_covered += [groups.lower[i] < 1 < groups.upper[i] for i in (0, groups.defined_count - 1)]
    assert np.mean(is_covered) > 0.95 - 3 * np.sqrt(0.95 * 0.05 / len(is_covered))


def test_surrogate_of_a_large_table_predicts_from_a_sample_per_tree(monkeypatch):
    monkeypatch.setattr("tehbench.inference.groups._MAX_ROWS_PER_TREE", 500)
    rng = np.random.default_rng(0)
    # The rows are sorted, so that the first 500 would miss most of the range.
    covariates = np.sort(rng.random((3000, 1)), axis=0)
    data = Data(covariates, np.arange(3000) % 2, rng.normal(size=3000))
    predict = fit_surrogate(data, 2 * covariates[:, 0], rng)
    assert predict(np.array([[0.1], [0.9]])) == pytest.approx([0.2, 1.8], abs=0.05)
