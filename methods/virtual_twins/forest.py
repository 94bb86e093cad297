"""A random forest of the outcome on T, x, x·T and x·(1 − T)."""

import numpy as np

from tehbench.core.arrays import Labels, Mask, Matrix, Vector
from tehbench.core.data import Data
from tehbench.methods.numerics.design import select_columns
from tehbench.methods.numerics.scaling import Scale
from tehbench.methods.numerics.threads import map_in_threads

# Breiman's defaults for regression.
_FEATURE_PROPORTION, _MIN_LEAF = 1 / 3, 5
_MAX_BOOTSTRAP_SIZE = 5000


class TwinForest:
    """Bagged scikit-learn trees, and `twin_differences`, the training units' effects.

    Each tree receives only its own sample, so that its cost does not grow with the data.
    """

    def __init__(self, data: Data, tree_count: int, rng: np.random.Generator) -> None:
        from sklearn.tree import DecisionTreeRegressor

        self._columns = select_columns(data)[0]
        self._sorted = np.sort(data.covariates[:, self._columns].T)
        self._scale = Scale.from_values(data.outcome)
        ranks, outcome = (
            self._rank_covariates(data.covariates),
            self._scale.standardize(data.outcome),
        )
        own = _make_features(ranks, data.treatment)

        def fit_tree(stream: np.random.Generator) -> tuple[DecisionTreeRegressor, Labels]:
            drawn = stream.integers(data.n, size=min(data.n, _MAX_BOOTSTRAP_SIZE))
            rows, counts = np.unique(drawn, return_counts=True)
            tree = DecisionTreeRegressor(
                max_features=_FEATURE_PROPORTION,
                min_samples_leaf=_MIN_LEAF,
                random_state=int(stream.integers(2**32)),
            )
            return tree.fit(own[rows], outcome[rows], 1.0 * counts, check_input=False), rows

        self._trees, samples = zip(*map_in_threads(fit_tree, rng.spawn(tree_count)), strict=True)
        totals, counts = np.zeros((2, data.n))
        for tree, rows in zip(self._trees, samples, strict=True):
            is_out_of_bag: Mask = np.bincount(rows, minlength=data.n) == 0
            totals += is_out_of_bag * tree.predict(own, check_input=False)
            counts += is_out_of_bag
        observed = totals / counts.clip(1)
        if not counts.all():
            observed[counts == 0] = self._predict_outcome(own[counts == 0])
        twin = self._predict_outcome(_make_features(ranks, 1 - data.treatment))
        self.twin_differences = self._scale.std * (2 * data.treatment - 1) * (observed - twin)

    def predict_effects(self, covariates: Matrix) -> Vector:
        """Return the differences of the two arms' predictions for new units."""
        ranks = self._rank_covariates(covariates)
        control, treated = (
            self._predict_outcome(_make_features(ranks, np.full(len(ranks), arm))) for arm in (0, 1)
        )
        return self._scale.std * (treated - control)

    def _rank_covariates(self, covariates: Matrix) -> Matrix:
        """Return ranks from 1, so that the 0 of x·T is no value of x, whatever the unit of x."""
        ranks = np.ones((len(covariates), len(self._columns)), np.float32)
        for index, column in enumerate(self._columns):
            ranks[:, index] += np.searchsorted(self._sorted[index], covariates[:, column])
        return ranks

    def _predict_outcome(self, features: Matrix) -> Vector:
        predictions = (tree.predict(features, check_input=False) for tree in self._trees)
        return sum(predictions, np.zeros(len(features))) / len(self._trees)


def _make_features(ranks: Matrix, treatment: Labels) -> Matrix:
    arm = treatment[:, None].astype(np.float32)
    return np.hstack([arm, ranks, ranks * arm, ranks * (1 - arm)])
