import numpy as np
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from tehbench.core.data import Data
from tehbench.core.errors import InputError, NotApplicable
from tehbench.methods.adapters import SLearner, TLearner
from tehbench.scenarios.subgroups import Subgroups


def make_binary_data(event_counts):
    """Return 100 units in each of the cells (x, t) = (0, 0), (0, 1), (1, 0) and (1, 1)."""
    cell = np.repeat(np.arange(4), 100)
    outcome = np.tile(np.arange(100), 4) < np.array(event_counts)[cell]
    return Data(cell[:, None] // 2, cell % 2, outcome)


@pytest.mark.parametrize(("learner", "modification"), [(SLearner, False), (TLearner, True)])
def test_linear_learners_recover_linear_effects_exactly(learner, modification):
    rng = np.random.default_rng(4)
    sample = Subgroups(noise=1e-9, modification=modification).sample(rng)
    fit = learner(LinearRegression()).fit(sample.data, rng)
    assert fit.effect == pytest.approx(sample.truth.effect, abs=1e-6)
    test = sample.test
    assert fit.predict(test.data.covariates) == pytest.approx(test.truth.effect, abs=1e-6)


@pytest.mark.parametrize(
    ("learner", "event_counts", "expected"),
    [
        (TLearner, [20, 50, 40, 30], [0.3, -0.1]),
        (TLearner, [4, 0, 12, 0], [-0.04, -0.12]),
        # The log odds are additive in x and t, so the S-learner's model is exact.
        (SLearner, [10, 25, 25, 50], [0.15, 0.25]),
    ],
)
def test_classifier_gives_differences_of_proportions(learner, event_counts, expected):
    classifier = make_pipeline(StandardScaler(), LogisticRegression(C=1e9, tol=1e-8))
    fit = learner(classifier).fit(make_binary_data(event_counts), np.random.default_rng(0))
    assert fit.effect == pytest.approx(np.repeat(expected, 200), abs=1e-4)


def test_risk_differences_are_within_bounds():
    data = make_binary_data([50, 50, 10, 90])
    fit = TLearner(LinearRegression()).fit(data, np.random.default_rng(0))
    assert fit.predict(np.array([[-5.0], [1], [5]])) == pytest.approx([-1, 0.8, 1])


def test_classifier_is_not_applicable_to_a_continuous_outcome():
    rng = np.random.default_rng(0)
    with pytest.raises(NotApplicable, match="continuous"):
        TLearner(LogisticRegression()).fit(Subgroups(n=50).sample(rng).data, rng)


@pytest.mark.parametrize(("regressor", "name"), [(SVC(), "SVC"), ("sklearn.Forest", "Forest")])
def test_unusable_estimator_is_rejected(regressor, name):
    with pytest.raises(InputError, match=name):
        SLearner(regressor).prepare()
