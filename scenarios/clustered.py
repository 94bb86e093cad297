"""A trial whose units are dependent within clusters, as pupils are in classrooms."""

from typing import Literal

import numpy as np

from tehbench.core.data import Data
from tehbench.core.errors import InputError
from tehbench.core.options import MAX_ROWS, configurable, make_size_option, option
from tehbench.core.sample import Sample, Truth
from tehbench.scenarios.held_out import FixedPopulationScenario


@configurable
class Clustered(FixedPopulationScenario):
    """A trial with a random intercept for each cluster, and covariates of units and of clusters."""

    n: int = make_size_option(900)
    clusters: int = option(30, "Number of clusters", at_least=2, at_most=MAX_ROWS)
    icc: float = option(0.3, "The clusters' proportion of the error variance", at_least=0, below=1)
    assignment: Literal["cluster", "unit"] = option("cluster", "What is randomised")
    strength: float = option(1.0, "The additional effect where x1 > 0")

    def __post_init__(self) -> None:
        if self.clusters > self.n:
            raise InputError(f"Option 'clusters' must be at most n={self.n}; got {self.clusters}.")

    def draw_units(self, rng: np.random.Generator) -> Sample:
        cluster = np.arange(self.n) * self.clusters // self.n
        # x1 to x3 describe the unit, and x4 and x5 its cluster.
        x = np.hstack([rng.normal(size=(self.n, 3)), rng.normal(size=(self.clusters, 2))[cluster]])
        if self.assignment == "cluster":
            treatment = rng.permutation(self.clusters)[cluster] % 2
        else:
            treatment = rng.integers(2, size=self.n)
        errors = np.sqrt(self.icc) * rng.normal(size=self.clusters)[cluster]
        errors += np.sqrt(1 - self.icc) * rng.normal(size=self.n)
        group = (x[:, 0] > 0).astype(np.int64)
        effect = 0.5 + self.strength * group
        outcome = x[:, 1] + x[:, 3] / 2 + treatment * effect + errors
        propensity = np.full(self.n, 0.5)
        data = Data(
            x, treatment, outcome, propensity=propensity, outcome_type="continuous", cluster=cluster
        )
        modifiers = ("x1",) if self.strength else ()
        return Sample(data, Truth(effect, group, ("x1 ≤ 0", "x1 > 0"), modifiers=modifiers))


SCENARIOS = {"clustered": Clustered()}
