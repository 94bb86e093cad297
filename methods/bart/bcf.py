"""Bayesian causal forest (Hahn, Murray and Carvalho, 2020): f(x, t) = μ(x, e(x)) + b_t·τ(x)."""

from collections.abc import Callable

import numpy as np
from scipy.special import ndtri

from tehbench.core.arrays import Matrix, Vector
from tehbench.core.data import Data
from tehbench.core.options import configurable, option
from tehbench.methods.bart.base import MAX_TREES, TreeModel
from tehbench.methods.bart.chain import Chain, make_effect_term
from tehbench.methods.bart.cut_points import compute_cut_points
from tehbench.methods.bart.estimator import Bart
from tehbench.methods.bart.leaf_regions import NO_TREATMENT
from tehbench.methods.bart.posterior import TreePosterior
from tehbench.methods.bart.row_sets import build_cut_index, order_rows
from tehbench.methods.bart.trees import initialize_forest

_PROPENSITY_MODEL = Bart(trees=50, burn_in=200, draws=200)


@configurable
class Bcf(TreeModel):
    """Bayesian causal forest: one sum of trees for the baseline, a smaller one for the effect."""

    effect_trees: int = option(50, "Trees in the effect's sum", at_least=1, at_most=MAX_TREES)
    effect_split_base: float = option(0.25, "split_base of the effect's trees", above=0, below=1)
    effect_split_power: float = option(
        3.0, "split_power of the effect's trees", at_least=0, at_most=50
    )
    baseline_scale: float = option(
        2.0, "Prior median of the baseline's s.d., in outcome s.d.s", at_least=1e-3, at_most=1e3
    )
    effect_scale: float = option(
        1.0, "Prior median of the effect's s.d., in outcome s.d.s", at_least=1e-3, at_most=1e3
    )

    @property
    def total_tree_count(self) -> int:
        return self.trees + self.effect_trees

    def _sample_posterior(self, data: Data, rng: np.random.Generator) -> TreePosterior:
        return self.sample_given_propensity(data, _fit_propensity_model(data, rng), rng)

    def sample_given_propensity(
        self, data: Data, propensity: Callable[[Matrix], Vector] | None, rng: np.random.Generator
    ) -> TreePosterior:
        """Sample the posterior, with the function `propensity` for e(x), or None if constant."""
        n, p = data.covariates.shape
        columns, scores = [*data.covariates.T], None
        if propensity is not None:
            scores = propensity(data.covariates) if data.propensity is None else data.propensity
            columns.append(scores)
        cuts = [compute_cut_points(column, self.cuts) for column in columns]
        order, counts = order_rows(columns), [len(points) for points in cuts]
        index = build_cut_index((column[order] for column in columns), cuts, n)
        likelihood = self._make_likelihood(
            data.outcome,
            data.outcome_type,
            float(data.outcome.mean()),
            [*columns, data.treatment.astype(float)],
        )
        median_std = self.baseline_scale * likelihood.std / self.trees**0.5
        # b₁ − b₀ is standard normal, so the effect's s.d. is half-normal with this median.
        effect_variance = (
            self.effect_scale * likelihood.std / ndtri(0.75)
        ) ** 2 / self.effect_trees

        def make_chain() -> Chain:
            baseline = initialize_forest(
                self.trees, index, counts, n, self.split_base, self.split_power, data.variables
            )
            effect_prior = self.effect_split_base, self.effect_split_power
            effect = initialize_forest(
                self.effect_trees, index, counts[:p], n, *effect_prior, data.variables
            )
            term = make_effect_term(effect, effect_variance, data.treatment[order])
            # Large initial leaf values would lengthen the burn-in.
            variances = np.array([1.0, (median_std / 4) ** 2])
            state = likelihood.reorder_rows(order)
            return Chain(state, baseline, term, variances, median_std, NO_TREATMENT)

        regions, _ = self._run_chains(make_chain, n, rng)
        return TreePosterior(data.covariates, regions, cuts, likelihood.link, propensity, scores)


def _fit_propensity_model(
    data: Data, rng: np.random.Generator
) -> Callable[[Matrix], Vector] | None:
    """Return e(x), or None if it is constant. A known one is also fitted, for new units."""
    if data.propensity is not None and np.ptp(data.propensity) == 0:
        return None
    target = data.treatment.astype(float) if data.propensity is None else data.propensity
    outcome_type = "binary" if data.propensity is None else "continuous"
    return _PROPENSITY_MODEL.regress(data.covariates, target, outcome_type, rng).outcome
