import sys

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression

from tehbench.core.data import Data
from tehbench.core.errors import InputError
from tehbench.methods.adapters import CausalForest, DrLearner, EconML
from tehbench.scenarios.subgroups import Subgroups

pytest.importorskip("econml")

from econml import dml, metalearners, orf

each_forest = pytest.mark.parametrize("forest", [CausalForest(trees=40), DrLearner(trees=40)])


def fit_trial(method, seed=0, **options):
    sample = Subgroups(confounding=False, **options).sample(np.random.default_rng(4))
    return method.fit(sample.data, np.random.default_rng(seed)), sample


def test_estimator_without_inference_gives_exact_effects_and_no_intervals():
    fit, sample = fit_trial(EconML(metalearners.TLearner(models=LinearRegression())), noise=1e-9)
    assert fit.effect == pytest.approx(sample.truth.effect, abs=1e-6)
    assert fit.lower is None


def test_intervals_scale_with_the_error():
    fit, sample = fit_trial(EconML(dml.LinearDML(model_y=LinearRegression(), model_t="linear")))
    z_scores = (fit.effect - sample.truth.effect) / (fit.upper - fit.lower) * 3.92
    assert 0.3 < np.sqrt(np.mean(z_scores**2)) < 2


@pytest.mark.parametrize("random_state", [None, 3])
def test_orthogonal_forest_is_seeded_by_the_fit(random_state):
    models = {"propensity_model": LogisticRegression(), "model_Y": LinearRegression()}
    forest = orf.DROrthoForest(
        n_trees=4, max_depth=1, n_jobs=1, verbose=0, random_state=random_state, **models
    )
    rng = np.random.default_rng(0)
    x, treatment = rng.integers(2, size=(100, 1)), np.arange(100) % 2
    data = Data(x, treatment, 3 * treatment + 0.1 * rng.standard_normal(100))
    first, repeated, other = (
        EconML(forest).fit(data, np.random.default_rng(seed)).effect for seed in (0, 0, 1)
    )
    assert first == pytest.approx(np.full(100, 3), abs=0.2)
    assert (first == repeated).all()
    assert (first != other).any()


@each_forest
def test_forest_explains_most_of_a_strong_heterogeneity(forest):
    fit, sample = fit_trial(forest)
    errors = fit.predict(sample.test.data.covariates) - sample.test.truth.effect
    assert np.sqrt(np.mean(errors**2)) < np.std(sample.truth.effect) / 3


@pytest.mark.parametrize(
    "method",
    [
        CausalForest(trees=40),
        DrLearner(trees=40),
        EconML(dml.LinearDML(model_y=LinearRegression(), model_t=LinearRegression())),
    ],
)
def test_risk_differences_and_intervals_are_within_bounds(method):
    rng = np.random.default_rng(0)
    x, treatment = rng.standard_normal((300, 2)), rng.integers(2, size=300)
    fit = method.fit(Data(x, treatment, treatment == (x[:, 0] > 0)), rng)
    assert (fit.lower.min(), fit.upper.max()) == (-1, 1)
    assert np.abs(fit.predict(10 * x)).max() <= 1
    assert np.mean(np.sign(fit.effect) == np.sign(x[:, 0])) > 0.9


def test_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "econml.dml", None)
    with pytest.raises(InputError, match=r"\[econml\]"):
        CausalForest().prepare()
