"""The method `watch`."""

from typing import ClassVar

import numpy as np

from tehbench.core.capabilities import Capabilities, adapt_data
from tehbench.core.data import Data
from tehbench.core.fit import Fit
from tehbench.core.options import configurable, option
from tehbench.methods.auto.pseudo_outcomes import FOLD_COUNT, compute_effect_pseudo_outcomes
from tehbench.methods.numerics.randomization import (
    NOT_RANDOMIZED,
    can_test_as_trial,
    compute_independence_p,
    is_randomized,
    make_known_propensity_option,
)
from tehbench.methods.numerics.rules import fit_rules
from tehbench.methods.splitting.trees import check_has_variables
from tehbench.methods.watch.forest import InferenceForest


@configurable
class Watch:
    """WATCH: a global test on doubly robust pseudo-outcomes, and a forest's importance."""

    trees: int = option(500, "Number of trees", at_least=1, at_most=10_000)
    mtry: int = option(5, "Number of candidate variables in a node", at_least=1)
    requires_propensity: bool = make_known_propensity_option()

    capabilities: ClassVar[Capabilities] = Capabilities(
        prediction=True, draws=False, min_arm_size=FOLD_COUNT
    )

    def prepare(self) -> None:
        """Compile the kernels."""
        rows = np.arange(40)
        data = Data(rows[:, None], rows % 2, rows % 3 // 2)
        fit = Watch(trees=2).fit(data, np.random.default_rng(0))
        assert fit.predict is not None
        fit.predict(data.covariates)

    def fit(self, data: Data, rng: np.random.Generator) -> Fit:
        """Return the test, the importance, the forest's effects and rules that summarise them."""
        data = adapt_data(self, data)
        check_has_variables(data)
        is_trial = is_randomized(data)
        pseudo_outcomes = compute_effect_pseudo_outcomes(data, is_trial, rng)
        p_value = compute_independence_p(data.covariates, pseudo_outcomes)
        forest = InferenceForest(data, pseudo_outcomes, self.trees, self.mtry, rng)
        limit = 1 if data.binary_outcome else np.inf
        effect = forest.out_of_bag.clip(-limit, limit)
        names = [variable.name for variable in data.variables]
        has_test = is_trial and can_test_as_trial(data, self.requires_propensity)
        return Fit(
            effect=effect,
            predict=lambda covariates: forest.predict_response(covariates).clip(-limit, limit),
            rules=fit_rules(data, effect)[:: -data.benefit_sign],
            importance=dict(zip(names, forest.importance.tolist(), strict=True)),
            heterogeneity_p=p_value if has_test else None,
            extras={"pseudo_outcomes": pseudo_outcomes, "independence_p": p_value},
            warnings=() if is_trial else (NOT_RANDOMIZED,),
        )
