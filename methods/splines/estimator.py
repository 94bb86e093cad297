"""Bayesian adaptive regression splines for y = μ(x) + t·τ(x) + noise."""

from collections.abc import Callable

import numpy as np

from tehbench.core.arrays import Labels, Matrix, Vector
from tehbench.core.data import Data
from tehbench.core.options import configurable, option
from tehbench.methods.bart.failure_time import LogTimeDraws
from tehbench.methods.bart.time_intervals import Bounds
from tehbench.methods.numerics.effect_model import EffectModel
from tehbench.methods.numerics.scaling import Scale
from tehbench.methods.numerics.threads import map_in_threads
from tehbench.methods.splines.chain import Draw, Problem, run_burn_in
from tehbench.methods.splines.inputs import InputEncoder
from tehbench.methods.splines.posterior import SplinePosterior, TermDraws

# Prior standard deviations of the intercept and of the coefficients of t and the propensity.
_FIXED_STD = np.array([3.0, 1.0, 1.0])


@configurable
class AdaptiveSplines(EffectModel):
    """Sums of products of hinges, steps and indicators, selected by reversible-jump MCMC."""

    chains: int = option(4, "Independent chains", at_least=1)
    burn_in: int = option(30, "Iterations to discard from each chain", at_least=0)
    draws: int = option(60, "Iterations to keep from each chain", at_least=1)
    moves: int = option(250, "Proposals in each iteration", at_least=1)

    def prepare(self) -> None:
        """Compile the kernels, or load them from the cache."""
        data = Data(np.arange(24.0)[:, None], np.arange(24) % 2, np.arange(24) % 3 // 2)
        AdaptiveSplines(chains=1, burn_in=0, draws=2).fit(data, np.random.default_rng(0))

    def sample_given_nuisance(
        self,
        data: Data,
        propensity: Callable[[Matrix], Vector] | None,
        precision: Vector | None,
        rng: np.random.Generator,
    ) -> SplinePosterior:
        """Sample the posterior.

        Parameters
        ----------
        data : Data
            The training units.
        propensity : callable or None
            e(x), which becomes a linear term of the baseline. That limits the confounding that
            shrinkage of the baseline would leave.
        precision : ndarray of shape (n_units,) or None
            Each unit's inverse noise variance, up to a common factor. None for a binary outcome.
        rng : numpy.random.Generator
            The source of all randomness.

        Returns
        -------
        Posterior
        """
        return self._run_chains(data, data.treatment, propensity, precision, rng)[0]

    def sample_log_times(
        self,
        data: Data,
        propensity: Callable[[Matrix], Vector] | None,
        bounds: Bounds,
        rng: np.random.Generator,
    ) -> LogTimeDraws:
        """Sample the regression on `data` of standardised log times that are known by `bounds`."""
        return LogTimeDraws(*self._run_chains(data, data.treatment, propensity, None, rng, bounds))

    def regress_outcome(self, data: Data, rng: np.random.Generator) -> Callable[[Matrix], Vector]:
        """Return the posterior mean of E[Y | x], ignoring the treatment."""
        posterior, _ = self._run_chains(data, None, None, None, rng)
        return lambda covariates: posterior.outcome(covariates, 0)

    def _sample_posterior(self, data: Data, rng: np.random.Generator) -> SplinePosterior:
        return self.sample_given_nuisance(data, None, None, rng)

    def _run_chains(
        self,
        data: Data,
        treatment: Labels | None,
        propensity: Callable[[Matrix], Vector] | None,
        precision: Vector | None,
        rng: np.random.Generator,
        bounds: Bounds | None = None,
    ) -> tuple[SplinePosterior, Vector]:
        """Return the draws of the terms, and those of the standardised noise s.d."""
        encoder = InputEncoder(data.covariates, data.variables)
        if bounds is None:
            scale = Scale.from_values(data.outcome)
            outcome = data.outcome if data.binary_outcome else scale.standardize(data.outcome)
            center, std = map(float, scale)
        else:
            outcome, center, std = np.zeros(data.n), 0.0, 1.0
        columns = np.zeros((3, data.n))
        columns[0] = 1
        if treatment is not None:
            columns[1] = treatment - 0.5
        if propensity is not None:
            columns[2] = propensity(data.covariates) if data.propensity is None else data.propensity
        problem = Problem(
            encoder.encode_covariates(data.covariates),
            encoder.level_counts,
            treatment,
            outcome,
            data.binary_outcome,
            _FIXED_STD[:, None] * columns,
            np.ones(data.n) if precision is None else precision,
            bounds,
        )
        chains = map_in_threads(lambda rng: self._run_chain(problem, rng), rng.spawn(self.chains))
        terms, coefficients, variances = zip(
            *(draw for chain in chains for draw in chain), strict=True
        )
        draws = TermDraws(
            np.concatenate(terms),
            np.concatenate([values[3:] for values in coefficients]),
            np.cumsum([0, *map(len, terms)]),
            np.array([values[:3] for values in coefficients]) * _FIXED_STD * columns.any(axis=1),
        )
        posterior = SplinePosterior(
            data.covariates, draws, encoder, center, std, data.binary_outcome, propensity
        )
        return posterior, np.sqrt(variances)

    def _run_chain(self, problem: Problem, rng: np.random.Generator) -> list[Draw]:
        chain = run_burn_in(problem, self.burn_in, self.moves, rng)
        return [chain.advance_chain(self.moves) for _ in range(self.draws)]
