"""The package bartpy2 as a method."""

import contextlib
import io
from typing import Any, ClassVar

import numpy as np

from tehbench.core.capabilities import Capabilities
from tehbench.core.data import Data
from tehbench.core.errors import import_extra
from tehbench.core.fit import Fit
from tehbench.core.options import configurable, option
from tehbench.core.seeding import restore_global_generators
from tehbench.methods.adapters.learners import SLearner


@configurable
class BartPy:
    """The pure-Python BART of the package bartpy2, as an S-learner (slow; extra: bartpy)."""

    trees: int = option(200, "Number of trees", at_least=1)
    burn_in: int = option(100, "Iterations discarded", at_least=0)
    draws: int = option(1000, "Iterations after those, of which every tenth is used", at_least=10)

    capabilities: ClassVar[Capabilities] = Capabilities(
        prediction=True, draws=False, min_arm_size=1
    )

    def prepare(self) -> Any:
        """Import and return bartpy2's scikit-learn interface."""
        return import_extra("bartpy2.sklearnmodel", "bartpy")

    def fit(self, data: Data, rng: np.random.Generator) -> Fit:
        """Return the units' effects and a predictor."""
        model = self.prepare().SklearnModel(
            n_trees=self.trees, n_chains=1, n_samples=self.draws, n_burn=self.burn_in, n_jobs=1
        )
        # bartpy2 draws from NumPy's global generator, and prints its progress.
        with (
            restore_global_generators(),
            contextlib.redirect_stdout(io.StringIO()),
            contextlib.redirect_stderr(io.StringIO()),
        ):
            np.random.seed(rng.integers(2**31))  # noqa: NPY002
            return SLearner(model).fit(data, rng)
