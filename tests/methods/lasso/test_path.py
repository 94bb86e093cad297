import itertools

import numpy as np
import pytest
from scipy.special import expit
from sklearn.linear_model import Lasso as PeerLasso

from tehbench.core.data import Data
from tehbench.methods.lasso import Lasso
from tehbench.methods.lasso.path import Problem, iter_path
from tehbench.methods.numerics.families import BERNOULLI, GAUSSIAN, POISSON

FOLDS = np.arange(200) % 4


def draw_features(rng):
    features = rng.normal(size=(200, 8)) + rng.normal(size=(200, 1)) / 2
    return features, features[:, 0] / 2 - features[:, 1] / 3


@pytest.mark.parametrize("fold_count", [3, 7], ids=["compressed", "uncompressed"])
def test_path_and_held_out_loss_match_scikit_learn(fold_count):
    rng, folds = np.random.default_rng(0), np.arange(200) % fold_count
    x, mean = draw_features(rng)
    y = mean + rng.normal(size=200)
    path = iter_path(Problem(np.vstack([np.ones(200), x.T]).copy("C"), y, GAUSSIAN, 1), folds)
    for solution in itertools.islice(path, 1, 20, 6):
        peer = PeerLasso(solution.penalty, tol=1e-10)
        assert solution.coefficients[1:] == pytest.approx(peer.fit(x, y).coef_, abs=2e-3)
        for fold, loss in enumerate(solution.fold_losses):
            errors = peer.fit(x[fold != folds], y[fold != folds]).predict(x) - y
            assert 2 * loss == pytest.approx(np.mean(errors[fold == folds] ** 2), rel=2e-3)


@pytest.mark.parametrize("family", [BERNOULLI, POISSON])
def test_path_meets_the_optimality_conditions(family):
    rng = np.random.default_rng(1)
    (x, predictor), offset = draw_features(rng), rng.normal(size=200) / 2
    mean = family.mean(predictor + offset)
    y = 1.0 * (rng.poisson(mean) if family is POISSON else rng.random(200) < mean)
    columns = np.vstack([np.ones(200), x.T]).copy("C")
    path = iter_path(Problem(columns, y, family, 2, offset), FOLDS)
    for penalty, beta, *_ in itertools.islice(path, 15):
        gradient = columns @ (y - family.mean(beta @ columns + offset)) / 200
        expected = np.where(beta != 0, penalty * np.sign(beta), gradient.clip(-penalty, penalty))
        expected[:2] = 0
        assert gradient == pytest.approx(expected, abs=2e-3)
    assert np.count_nonzero(beta) > 4


@pytest.mark.parametrize("outcome_type", ["continuous", "binary", "count"])
def test_effects_are_consistent_under_the_model(outcome_type):
    rng = np.random.default_rng(2)
    x, treatment = rng.normal(size=(20_000, 3)), rng.random(20_000) < 0.3
    inverse_link = {"continuous": lambda eta: 10 * eta, "binary": expit, "count": np.exp}
    control, treated = (
        inverse_link[outcome_type](x[:, 0] / 3 + t * (1 + x[:, 1]) / 2) for t in (0, 1)
    )
    mean = np.where(treatment, treated, control)
    outcome = mean + 10 * rng.normal(size=20_000)
    if outcome_type != "continuous":
        outcome = rng.poisson(mean) if outcome_type == "count" else rng.random(20_000) < mean
    fit = Lasso().fit(Data(x, treatment, outcome), rng)
    assert np.mean((fit.effect - treated + control) ** 2) < 0.05 * np.var(treated - control)
    assert "x2" in fit.extras["modifiers"]
