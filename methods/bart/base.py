"""The base class of BART and BCF: common options and entry points."""

from collections.abc import Callable
from dataclasses import replace
from typing import ClassVar

import numpy as np

from tehbench.core.arrays import Vector
from tehbench.core.data import Data
from tehbench.core.errors import InputError
from tehbench.core.options import configurable, option
from tehbench.core.outcomes import OutcomeType
from tehbench.methods.bart.chain import Chain, run_chain
from tehbench.methods.bart.cut_points import MAX_CUTS
from tehbench.methods.bart.leaf_regions import LeafRegions, concatenate_regions
from tehbench.methods.bart.likelihood import (
    Likelihood,
    make_gaussian_likelihood,
    make_probit_likelihood,
)
from tehbench.methods.numerics.effect_model import EffectModel
from tehbench.methods.numerics.threads import map_in_threads

MAX_TREES = 5000
_MAX_RETAINED_TREES = 20_000_000  # About 1 GB.
_MIN_TWO_CHAIN_ROWS = 20_000


@configurable
class TreeModel(EffectModel):
    """A sum of Bayesian regression trees."""

    _min_covariate_count: ClassVar[int] = 1

    trees: int = option(200, "Trees in the sum", at_least=1, at_most=MAX_TREES)
    burn_in: int = option(100, "Iterations to discard", at_least=0, at_most=1_000_000)
    draws: int = option(1000, "Iterations to keep", at_least=1, at_most=50_000)
    split_base: float = option(0.95, "Prior probability that a root splits", above=0, below=1)
    split_power: float = option(2.0, "Its decay: (1 + depth)^-power", at_least=0, at_most=50)
    noise_freedom: float = option(
        3.0, "Degrees of freedom of the noise prior", at_least=0.1, at_most=1e9
    )
    noise_quantile: float = option(
        0.9,
        "Prior probability that the noise is below a linear fit's",
        at_least=0.01,
        at_most=0.999,
    )
    cuts: int = option(100, "Maximum cut points for a covariate", at_least=1, at_most=MAX_CUTS)

    def __post_init__(self) -> None:
        if self.total_tree_count * self.draws > _MAX_RETAINED_TREES:
            raise InputError(
                f"trees × draws must be at most {_MAX_RETAINED_TREES:,}; "
                f"got {self.total_tree_count} × {self.draws}."
            )

    @property
    def total_tree_count(self) -> int:
        return self.trees

    def prepare(self) -> None:
        """Compile the kernels, or load them from the cache."""
        covariates = np.arange(24.0)[:, None]
        treatment = np.arange(24) % 2
        data = Data(covariates, treatment, np.arange(24.0) % 3 // 2)
        replace(self, trees=2, burn_in=0, draws=2).fit(data, np.random.default_rng(0))

    def _make_likelihood(
        self, outcome: Vector, outcome_type: str, center: float, columns: list[Vector]
    ) -> Likelihood:
        if outcome_type == OutcomeType.BINARY:
            return make_probit_likelihood(outcome)
        return make_gaussian_likelihood(
            outcome, center, columns, self.noise_freedom, self.noise_quantile
        )

    def _run_chains(
        self, make_chain: Callable[[], Chain], row_count: int, rng: np.random.Generator
    ) -> tuple[LeafRegions, Vector]:
        """Return the draws of f, and those of the noise s.d.

        On many rows two concurrent chains share the draws, unless their burn-in would dominate.
        """
        tasks = [(self.draws, rng)]
        if row_count >= _MIN_TWO_CHAIN_ROWS and self.draws >= max(5 * self.burn_in, 2):
            tasks = [*zip((self.draws // 2, -(-self.draws // 2)), rng.spawn(2), strict=True)]
        chains = map_in_threads(lambda task: run_chain(make_chain(), self.burn_in, *task), tasks)
        regions = concatenate_regions([batch for batches, _ in chains for batch in batches])
        return regions, np.sqrt(np.concatenate([variances for _, variances in chains]))
