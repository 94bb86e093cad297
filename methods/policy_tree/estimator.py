"""The method `policy-tree`."""

from typing import ClassVar

import numpy as np

from tehbench.core.capabilities import Capabilities, adapt_data
from tehbench.core.data import Data
from tehbench.core.errors import NotApplicable
from tehbench.core.fit import Fit
from tehbench.core.options import configurable, option
from tehbench.methods.auto.pseudo_outcomes import FOLD_COUNT, compute_effect_pseudo_outcomes
from tehbench.methods.numerics.randomization import is_randomized
from tehbench.methods.policy_tree.search import find_policy_tree
from tehbench.methods.splitting.search import Splits
from tehbench.methods.splitting.trees import assign_leaves, check_has_variables, select_leaves

# Some minutes of the search of depth 2.
_MAX_WORK = 5e10
_WORK_PER_SPLIT_PAIR = 10


@configurable
class PolicyTree:
    """The shallow tree that says whom to treat, by exact search on doubly robust rewards."""

    depth: int = option(2, "Maximum number of splits above a leaf", at_least=1, at_most=2)
    cost: float = option(0.0, "Benefit that a treatment must exceed, in the effect's unit")
    cuts: int = option(32, "Maximum number of cuts of a number", at_least=1, at_most=255)
    min_leaf: int = option(1, "Minimum number of units in a leaf", at_least=1)

    capabilities: ClassVar[Capabilities] = Capabilities(
        prediction=True, draws=False, min_arm_size=FOLD_COUNT
    )

    def prepare(self) -> None:
        """Compile the kernels."""
        rows = np.arange(40)
        PolicyTree().fit(Data(rows[:, None], rows % 2, rows % 3 // 2), np.random.default_rng(0))

    def fit(self, data: Data, rng: np.random.Generator) -> Fit:
        """Return the leaves as rules and groups, best first. The treated leaves are `selected`."""
        data = adapt_data(self, data)
        check_has_variables(data)
        self._check_size(data)
        pseudo_outcomes = compute_effect_pseudo_outcomes(data, is_randomized(data), rng)
        rewards = data.benefit_sign * pseudo_outcomes - self.cost
        splits = Splits(data.variables, data.covariates, self.cuts, rewards)
        leaves, gains = find_policy_tree(splits, rewards, self.depth, self.min_leaf)
        leaves.sort(key=lambda leaf: -rewards[leaf.rows].mean())
        rules = [leaf.rule for leaf in leaves]
        effects = np.array([pseudo_outcomes[leaf.rows].mean() for leaf in leaves])
        is_treated = data.benefit_sign * effects > self.cost
        if data.binary_outcome:
            effects = effects.clip(-1, 1)
        partition = assign_leaves(rules, data.covariates)
        return Fit(
            effect=effects[partition],
            predict=lambda covariates: effects[assign_leaves(rules, covariates)],
            partition=partition,
            rules=rules,
            selected=select_leaves(rules, is_treated, partition),
            importance={x.name: float(gain) for x, gain in zip(data.variables, gains, strict=True)},
            extras={"pseudo_outcomes": pseudo_outcomes, "is_treated": is_treated.tolist()},
        )

    def _check_size(self, data: Data) -> None:
        count = len(data.variables)
        work = count**2 * (data.n + _WORK_PER_SPLIT_PAIR * self.cuts**2)
        if self.depth == 2 and work > _MAX_WORK:
            raise NotApplicable(
                f"A search of depth 2 on {data.n:,} units and {count:,} variables has {work:.2g} "
                f"steps; the limit is {_MAX_WORK:.0g}. Lower the option 'cuts' or 'depth'."
            )
