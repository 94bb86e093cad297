"""The method `gbm`: XGBoost for the treatment, stopped on covariate balance."""

from typing import ClassVar

import numpy as np
from scipy.special import expit

from tehbench.core.arrays import Vector
from tehbench.core.capabilities import Capabilities, adapt_data
from tehbench.core.data import Data
from tehbench.core.fit import Fit
from tehbench.core.options import configurable, option
from tehbench.methods.gbm.balance import compute_imbalance
from tehbench.methods.numerics.ranks import sort_covariates
from tehbench.methods.numerics.threads import get_thread_count

# The interval between balance checks, as trees × rate. Balance changes little within it.
_CHECK_SPACING = 0.04


@configurable
class Gbm:
    """Boosted propensity score, stopped on covariate balance (McCaffrey et al.).

    Parameters
    ----------
    trees : int, default 500
        The maximum number of trees.
    rate : float, default 0.02
        The learning rate.
    depth : int, default 2
        The number of splits in each tree.
    subsample : float, default 0.5
        The proportion of the rows that each tree is fitted to.
    min_leaf : int, default 10
        The minimum size of a leaf, in rows of average propensity.
    """

    trees: int = option(
        500, "Maximum number of trees (the paper: 20000)", at_least=1, at_most=1_000_000
    )
    rate: float = option(0.02, "Learning rate (the paper: 0.0005)", at_least=1e-6, at_most=1)
    depth: int = option(2, "Splits per tree, as R's gbm counts depth", at_least=1, at_most=50)
    subsample: float = option(0.5, "Proportion of the rows for each tree", at_least=0.01, at_most=1)
    min_leaf: int = option(
        10, "Minimum leaf size, in rows of average weight", at_least=1, at_most=10**6
    )

    capabilities: ClassVar[Capabilities] = Capabilities(
        prediction=False, draws=False, min_arm_size=1
    )

    def prepare(self) -> None:
        """Import XGBoost and compile the kernels."""
        rows = np.arange(20)
        Gbm(trees=1).fit(Data(rows[:, None] * 1.0, rows % 2, rows * 1.0), np.random.default_rng(0))

    def fit(self, data: Data, rng: np.random.Generator) -> Fit:
        """Return the propensities as `Fit.score`."""
        return Fit(score=self.propensity(data, rng))

    def propensity(self, data: Data, rng: np.random.Generator) -> Vector:
        """Return P(treatment = 1 | covariates) at the iteration that balances the arms best.

        Parameters
        ----------
        data : Data
            The observations. The outcome is not used.
        rng : numpy.random.Generator
            Seeds the subsampling.

        Returns
        -------
        ndarray of shape (n_units,)
        """
        import xgboost

        data = adapt_data(self, data)
        treated_proportion = data.treatment.mean()
        covariates = sort_covariates(data.covariates)
        # Ranks split as the values do, and are exact in XGBoost's float32 at any scale or offset.
        rows = xgboost.QuantileDMatrix(
            covariates.rank.T, data.treatment, nthread=get_thread_count()
        )
        settings = {
            "objective": "binary:logistic",
            "base_score": treated_proportion,
            "learning_rate": self.rate,
            "grow_policy": "lossguide",
            "max_depth": 0,
            "max_leaves": self.depth + 1,
            "subsample": self.subsample,
            "reg_lambda": 0,
            # XGBoost sums the Hessian, which is e·(1 − e) per row.
            "min_child_weight": self.min_leaf * treated_proportion * (1 - treated_proportion),
            "seed": rng.integers(2**31),
            "nthread": get_thread_count(),
        }
        booster = xgboost.Booster(settings, [rows])
        spacing = max(1, int(_CHECK_SPACING / self.rate))
        min_distance = np.inf
        for tree in range(self.trees):
            booster.update(rows, tree)
            if (self.trees - 1 - tree) % spacing == 0:
                logit = booster.predict(rows, output_margin=True, validate_features=False)
                distance = compute_imbalance(covariates, data.treatment, logit)
                if distance < min_distance:
                    min_distance, best_logit = distance, logit
        return expit(best_logit.astype(np.float64))
