"""A few rules that summarise estimated unit effects, from a shallow regression tree."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tehbench.core.arrays import Mask, Matrix, Vector
from tehbench.core.data import Data
from tehbench.core.rules import Condition, Rule
from tehbench.core.variables import Variable
from tehbench.methods.numerics.scaling import standardize_columns
from tehbench.methods.splitting.bins import find_shortest_number

_MAX_RULE_COUNT = 5
_MAX_DEPTH = 3
_MIN_RULE_PROPORTION = 0.05
_MIN_EXPLAINED_VARIANCE = 0.02


def fit_rules(data: Data, effects: Vector) -> list[Rule]:
    """Return rules that partition the units, in ascending order of the mean of `effects`."""
    target = standardize_columns(effects)
    decoded = [variable.decode(data.covariates) for variable in data.variables]
    ranks = [_rank_values(*pair, target) for pair in zip(data.variables, decoded, strict=True)]
    nodes = (
        _make_tree(_MAX_RULE_COUNT, _MIN_EXPLAINED_VARIANCE)
        .fit(np.column_stack(ranks), target)
        .tree_
    )

    def iter_leaves(node: int, rule: Rule) -> Iterator[Rule]:
        if nodes.children_left[node] < 0:
            yield rule.simplify()
            return
        index, missing_left = nodes.feature[node], bool(nodes.missing_go_to_left[node])
        is_left = ranks[index] <= nodes.threshold[node]
        left, right = _make_split(
            data.variables[index],
            decoded[index],
            is_left,
            rule.apply(data.covariates),
            missing_left,
        )
        yield from iter_leaves(nodes.children_left[node], Rule((*rule.conditions, left)))
        yield from iter_leaves(nodes.children_right[node], Rule((*rule.conditions, right)))

    return sorted(iter_leaves(0, Rule()), key=lambda x: effects[x.apply(data.covariates)].mean())


def select_beneficial_rules(data: Data, rules: Sequence[Rule], effects: Vector) -> Mask:
    """Return the units of those `rules`, a partition, whose mean of `effects` is above average."""
    labels = np.argmax([rule.apply(data.covariates) for rule in rules], axis=0)
    means = (np.bincount(labels, effects) / np.bincount(labels))[labels]
    return data.select_above_average(means, means)


def iter_node_members(
    variables: Sequence[Variable], covariates: Matrix, targets: Matrix, leaf_count: int
) -> Iterator[tuple[NDArray[np.bool_], NDArray[np.bool_]]]:
    """Run the search of `fit_rules` up to `leaf_count` leaves, on each row of `targets`.

    Yield the nodes' members, with shape (n_nodes, n_rows), and which nodes are leaves.
    """
    decoded = [variable.decode(covariates) for variable in variables]
    pairs = list(zip(variables, decoded, strict=True))
    ranks = np.array([_rank_values(*pair, targets[0]) for pair in pairs], np.float32).T
    for target in targets:
        for index, (variable, values) in enumerate(pairs):
            if variable.kind == "categorical":
                ranks[:, index] = _rank_values(variable, values, target)
        tree = _make_tree(leaf_count, 0).fit(ranks, target).tree_
        yield tree.decision_path(ranks).toarray().T > 0, tree.children_left < 0


def _make_tree(max_leaf_count: int, min_explained_variance: float) -> Any:
    from sklearn.tree import DecisionTreeRegressor

    return DecisionTreeRegressor(
        max_leaf_nodes=max_leaf_count,
        max_depth=_MAX_DEPTH,
        min_samples_leaf=_MIN_RULE_PROPORTION,
        min_impurity_decrease=min_explained_variance,
        random_state=0,
    )


def _rank_values(variable: Variable, values: Vector, target: Vector) -> Vector:
    """Return ranks, which the tree's float32 keeps apart, with NaN for missing values.

    Levels are ranked by their mean `target`, so that one threshold can select any number of them.
    """
    from scipy.stats import rankdata

    if variable.kind == "categorical":
        is_present = ~np.isnan(values)
        codes = values[is_present].astype(int)
        means = np.bincount(codes, target[is_present]) / np.maximum(np.bincount(codes), 1)
        values = np.full(len(values), np.nan)
        values[is_present] = np.argsort(np.argsort(means, kind="stable"))[codes]
        return values
    return rankdata(values, "dense", nan_policy="omit")


def _make_split(
    variable: Variable,
    values: Vector,
    is_left: NDArray[np.bool_],
    in_node: NDArray[np.bool_],
    missing_left: bool,
) -> tuple[Condition, Condition]:
    """Return the conditions of a node's two children."""
    is_right = ~is_left & ~np.isnan(values)
    left = Condition(variable, includes_missing=missing_left)
    right = Condition(variable, includes_missing=not missing_left)
    if not (is_right & in_node).any():
        return left, replace(right, values=frozenset())
    if variable.kind == "categorical" or np.isin(values[is_left | is_right], (0, 1)).all():
        left_values, right_values = (frozenset(values[x].tolist()) for x in (is_left, is_right))
        return replace(left, values=left_values), replace(right, values=right_values)
    below, above = values[is_left & in_node].max(), values[is_right & in_node].min()
    cut = find_shortest_number(float(below), float(above))
    return replace(left, upper=cut), replace(right, lower=cut)
