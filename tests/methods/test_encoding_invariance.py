"""Neither a covariate's units nor the names of a category's levels may change a method's answer."""

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from tehbench.core.data import Data
from tehbench.core.variables import Variable
from tehbench.methods.adapters import BartPy, CausalForest, DrLearner, SLearner, TLearner
from tehbench.methods.fs import FacilitatingScore
from tehbench.methods.gbm import Gbm
from tehbench.methods.latent import LatentClass, LatentIV

METHODS = {
    "gbm": Gbm(trees=100),
    "fs": FacilitatingScore(groups=4, trees=20, penalty=1),
    "latent": LatentClass(classes=1, errors="normal"),
    "latent-iv": LatentIV(classes=1),
    "s-learner": SLearner(),
    "t-learner": TLearner(),
    "causal-forest": CausalForest(trees=48),
    "dr-learner": DrLearner(trees=48),
    "bartpy": BartPy(trees=5, burn_in=20, draws=40),
}
EXTRAS = {"causal-forest": "econml", "dr-learner": "econml", "bartpy": "bartpy2"}
UNIT_COUNT = 400


def fit_method(name, scale=1.0, level_order=(0, 1, 2, 3), seed=0):
    """Fit to a dose and four sites of equal size. Renaming the sites reorders their columns."""
    if name in EXTRAS:
        pytest.importorskip(EXTRAS[name])
    rng = np.random.default_rng(0)
    dose, site = rng.normal(5, 1, UNIT_COUNT), rng.permutation(UNIT_COUNT) % 4
    treatment = rng.random(UNIT_COUNT) < 0.3 + 0.2 * (dose > 5) + 0.2 * (site == 0)
    outcome = rng.poisson(2 + treatment * (8 * (dose > 5) + 8 * (site == 0)))
    data = Data(
        np.column_stack([scale * dose, np.eye(4)[site][:, level_order]]),
        treatment,
        outcome,
        instrument=treatment if name == "latent-iv" else None,
        variables=[
            Variable("dose", "numeric", (0,)),
            Variable("site", "categorical", (1, 2, 3, 4), tuple("abcd")),
        ],
    )
    return METHODS[name].fit(data, np.random.default_rng(seed))


def compute_distance(first, second):
    if first.partition is not None:
        return 1 - adjusted_rand_score(first.partition, second.partition)
    values, others = (fit.score if fit.effect is None else fit.effect for fit in (first, second))
    return np.sqrt(np.mean((values - others) ** 2)) / np.std(values)


@pytest.mark.parametrize("name", METHODS)
def test_rescaling_a_covariate_changes_nothing(name):
    expected = fit_method(name)
    for scale in (1e-12, 1e12):
        assert compute_distance(expected, fit_method(name, scale)) < 1e-6


@pytest.mark.parametrize("name", METHODS)
def test_renaming_levels_changes_no_more_than_another_seed(name):
    expected = fit_method(name)
    monte_carlo_error = max(compute_distance(expected, fit_method(name, seed=s)) for s in (1, 2))
    renamed = fit_method(name, level_order=(2, 3, 1, 0))
    assert compute_distance(expected, renamed) <= 2 * monte_carlo_error + 1e-6
