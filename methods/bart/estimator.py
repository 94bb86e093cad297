"""Bayesian additive regression trees (Chipman, George and McCulloch, 2010)."""

from collections.abc import Sequence
from typing import ClassVar, Literal

import numpy as np

from tehbench.core.arrays import Labels, Matrix, Vector
from tehbench.core.capabilities import Capabilities
from tehbench.core.data import Data
from tehbench.core.options import configurable, option
from tehbench.core.variables import Variable
from tehbench.methods.bart.base import TreeModel
from tehbench.methods.bart.chain import Chain, make_baseline_chain
from tehbench.methods.bart.cut_points import compute_cut_points
from tehbench.methods.bart.failure_time import (
    FailureTimePosterior,
    LogTimeDraws,
    prepare_interpolation,
)
from tehbench.methods.bart.likelihood import Likelihood, make_censored_likelihood
from tehbench.methods.bart.posterior import TreePosterior
from tehbench.methods.bart.row_sets import build_cut_index, order_rows
from tehbench.methods.bart.time_intervals import Bounds, TimeIntervals
from tehbench.methods.bart.trees import initialize_forest
from tehbench.methods.numerics.effect_model import TIME_TO_EVENT_CAPABILITIES
from tehbench.methods.numerics.posterior import SampledPosterior


@configurable
class Bart(TreeModel):
    """Bayesian additive regression trees, with the treatment as one more covariate."""

    capabilities: ClassVar[Capabilities] = TIME_TO_EVENT_CAPABILITIES

    k: float = option(
        2.0, "Prior s.d.s of the sum in half the outcome's range", at_least=0.01, at_most=1000
    )
    censoring: Literal["pseudo-outcome", "aft"] = option(
        "pseudo-outcome", "For censored times: their pseudo-outcome, or a log-normal model"
    )

    def prepare(self) -> None:
        """Compile the kernels, or load them from the cache."""
        super().prepare()
        if self.censoring == "aft":
            prepare_interpolation()

    def _sample_posterior(self, data: Data, rng: np.random.Generator) -> SampledPosterior:
        if self.censoring == "aft" and data.is_censored:
            intervals = TimeIntervals.from_data(data)
            draws = self.sample_log_times(data, intervals.bounds, rng)
            posterior = FailureTimePosterior.from_draws(draws, intervals)
            return posterior.calibrate_arms(data.uncensored, rng)
        data = data.uncensored
        return self.regress(
            data.covariates, data.outcome, data.outcome_type, rng, data.treatment, data.variables
        )

    def sample_log_times(
        self, data: Data, bounds: Bounds, rng: np.random.Generator
    ) -> LogTimeDraws:
        """Sample the regression on `data` of standardised log times that are known by `bounds`."""
        likelihood = make_censored_likelihood(bounds, self.noise_freedom, self.noise_quantile)
        columns = [*data.covariates.T, data.treatment.astype(float)]
        return LogTimeDraws(
            *self._sample_forest(data.covariates, columns, data.variables, likelihood, rng)
        )

    def regress(
        self,
        covariates: Matrix,
        outcome: Vector,
        outcome_type: str,
        rng: np.random.Generator,
        treatment: Labels | None = None,
        variables: Sequence[Variable] = (),
    ) -> TreePosterior:
        """Sample the posterior of E[outcome | covariates], or of that given `treatment` too.

        Parameters
        ----------
        covariates : ndarray of shape (n_units, n_covariates)
        outcome : ndarray of shape (n_units,)
        outcome_type : {"continuous", "binary", "count"}
            A binary outcome has a probit likelihood, and the others a Gaussian one.
        rng : numpy.random.Generator
        treatment : ndarray of shape (n_units,), optional
            0 or 1. Without it, the result's `outcome(covariates)` is the regression function.
        variables : sequence of Variable, optional
            Which columns encode which variable. By default each column is one.

        Returns
        -------
        Posterior
        """
        columns = [*covariates.T, *([] if treatment is None else [treatment.astype(float)])]
        likelihood = self._make_likelihood(
            outcome, outcome_type, float(outcome.min() / 2 + outcome.max() / 2), columns
        )
        return self._sample_forest(covariates, columns, variables, likelihood, rng)[0]

    def _sample_forest(
        self,
        covariates: Matrix,
        columns: list[Vector],
        variables: Sequence[Variable],
        likelihood: Likelihood,
        rng: np.random.Generator,
    ) -> tuple[TreePosterior, Vector]:
        """Return the draws of the forest on `columns`, and those of the noise s.d."""
        n, p = covariates.shape
        cuts = [compute_cut_points(column, self.cuts) for column in columns]
        order, counts = order_rows(columns), [len(points) for points in cuts]
        index = build_cut_index((column[order] for column in columns), cuts, n)
        leaf_variance = (likelihood.half_range / self.k) ** 2 / self.trees

        def make_chain() -> Chain:
            forest = initialize_forest(
                self.trees, index, counts, n, self.split_base, self.split_power, variables
            )
            return make_baseline_chain(likelihood.reorder_rows(order), forest, leaf_variance, p)

        regions, noise_stds = self._run_chains(make_chain, n, rng)
        return TreePosterior(covariates, regions, cuts[:p], likelihood.link), noise_stds
