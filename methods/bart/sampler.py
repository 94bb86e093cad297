"""Bayesian backfitting (Chipman, George and McCulloch, 2010, section 3.1).

Each tree in turn gets Metropolis–Hastings moves, with its leaf values integrated out, and then
new leaf values. Rules are proposed from their prior, so they cancel from the acceptance ratios.
As in the authors' program, the prior is restricted to trees without empty leaves.
"""

import math
from typing import NamedTuple

import numpy as np

from tehbench.core.arrays import Vector
from tehbench.methods.bart.kernels import inline_kernel, shared_entry_kernel
from tehbench.methods.bart.row_sets import (
    RowSet,
    add_to_rows,
    count_rows,
    split_rows,
    sum_rows,
)
from tehbench.methods.bart.trees import (
    LEAF,
    ROOT,
    Forest,
    NodeList,
    Nodes,
    assign_rows,
    compute_split_probability,
    draw_rule,
    list_leaves,
    list_twigs,
    split_node,
)

# The remaining proposals change a twig's rule. A tree of one leaf can only grow.
_GROW_PROBABILITY = 0.3
_PRUNE_PROBABILITY = 0.3
# A second move reuses the tree's sums, and compensates for not changing the rules above the twigs.
_MOVES_PER_TREE = 2


class Rows(NamedTuple):
    """Row i has the variance σ²/weight[i]. The vectors are from `allocate_rows`."""

    residual: Vector
    """Weight × (response − all trees). A tree's own fit is added to its sums, not to the rows."""
    weight: Vector
    is_weighted: bool = False
    """If False, all weights are 1 and `weight` is not read."""


class TreeState(NamedTuple):
    """The state of one tree's update."""

    forest: Forest
    tree: Nodes
    rows: Rows
    noise_variance: float
    shrinkage: float
    """Noise variance / leaf variance: the prior precision in units of row weight."""


@inline_kernel
def compute_log_split_odds(state: TreeState, node: int) -> float:
    """Return the log posterior odds of two leaves under `node`, without the rule's prior.

    A leaf of weight W and total S has a marginal likelihood proportional to
    √(λ / (W + λ))·exp(S² / (2σ²·(W + λ))), where λ is the shrinkage.
    """
    forest, tree, shrinkage = state.forest, state.tree, state.shrinkage
    left, right = tree[2 * node], tree[2 * node + 1]
    left_precision, right_precision = left["weight"] + shrinkage, right["weight"] + shrinkage
    joint_precision = left_precision + right["weight"]
    gain = left["total"] ** 2 / left_precision + right["total"] ** 2 / right_precision
    gain -= (left["total"] + right["total"]) ** 2 / joint_precision
    determinant_ratio = math.sqrt(shrinkage * joint_precision / (left_precision * right_precision))
    probability = compute_split_probability(forest, tree, node)
    prior = probability / (1 - probability)
    for child in range(2 * node, 2 * node + 2):
        prior *= 1 - compute_split_probability(forest, tree, child)
    return math.log(prior * determinant_ratio) + gain / (2 * state.noise_variance)


@inline_kernel
def compute_proposal_ratio(leaves: int, twigs: int) -> float:
    """Return P(propose prune) / P(propose the reverse grow), from the larger tree's counts."""
    return (_PRUNE_PROBABILITY / twigs) / (
        (1.0 if leaves == 2 else _GROW_PROBABILITY) / (leaves - 1)
    )


@inline_kernel
def get_sums(node: np.void) -> tuple[int, float, float]:
    return node["size"], node["weight"], node["total"]


@inline_kernel
def set_sums(node: np.void, sums: tuple[int, float, float]) -> None:
    node["size"], node["weight"], node["total"] = sums


@inline_kernel
def sum_weights(rows: Rows, members: RowSet) -> float:
    return sum_rows(members, rows.weight) if rows.is_weighted else count_rows(members)


@inline_kernel
def shift_residuals(rows: Rows, members: RowSet, inside: float, outside: float) -> None:
    """Add weight × `inside` to the residuals of `members`, and weight × `outside` to the others."""
    if rows.is_weighted:
        add_to_rows(members, rows.residual, inside, outside, rows.weight)
    else:
        add_to_rows(members, rows.residual, inside, outside, None)


@inline_kernel
def sum_proposed_left(state: TreeState, node: int, is_twig: bool) -> tuple[int, float, float]:
    """Return the size, weight and total of the left child by the proposed rule of `node`."""
    forest, tree, rows = state.forest, state.tree, state.rows
    selected, others = forest.proposal_rows[0], forest.proposal_rows[1]
    sets, cut = forest.cut_index[tree[node]["variable"]], tree[node]["cut"]
    split_rows(forest.node_rows[node], sets, cut, selected, others)
    size = count_rows(selected)
    weight = sum_rows(selected, rows.weight) if rows.is_weighted else size
    value = tree[2 * node if is_twig else node]["value"]
    total = sum_rows(selected, rows.residual) + weight * value
    if is_twig:
        # The rows that come from the right child have its value.
        split_rows(forest.node_rows[2 * node + 1], sets, cut, selected, others)
        total += sum_weights(rows, selected) * (tree[2 * node + 1]["value"] - value)
    return size, weight, total


@inline_kernel
def merge_children(state: TreeState, twig: int) -> None:
    """Give all rows of `twig` the value of its left child."""
    tree = state.tree
    tree[twig]["value"] = tree[2 * twig]["value"]
    difference = np.float64(tree[2 * twig + 1]["value"] - tree[twig]["value"])
    shift_residuals(state.rows, state.forest.node_rows[2 * twig + 1], difference, 0.0)


@inline_kernel
def try_rule(state: TreeState, node: int, log_threshold: float, rng: np.random.Generator) -> bool:
    """Draw a rule for `node`, and accept it if the split's log odds exceed `log_threshold`."""
    parent, left, right = state.tree[node], state.tree[2 * node], state.tree[2 * node + 1]
    is_twig = parent["variable"] != LEAF
    parent["variable"], parent["cut"] = draw_rule(state.forest, state.tree, node, rng)
    set_sums(left, sum_proposed_left(state, node, is_twig))
    right["size"] = parent["size"] - left["size"]
    right["weight"] = max(parent["weight"] - left["weight"], 0.0)
    right["total"] = parent["total"] - left["total"]
    accepted = (
        left["size"] > 0
        and right["size"] > 0
        and compute_log_split_odds(state, node) > log_threshold
    )
    if accepted:
        if is_twig:
            merge_children(state, node)
        left["value"] = right["value"] = parent["value"]
        split_node(state.forest, state.tree, node)
    return accepted


@inline_kernel
def pool_children(tree: Nodes, twig: int) -> None:
    tree[twig]["size"] = tree[2 * twig]["size"] + tree[2 * twig + 1]["size"]
    tree[twig]["weight"] = tree[2 * twig]["weight"] + tree[2 * twig + 1]["weight"]
    tree[twig]["total"] = tree[2 * twig]["total"] + tree[2 * twig + 1]["total"]


@inline_kernel
def propose_grow(
    state: TreeState, leaf: int, leaves: int, twigs: int, rng: np.random.Generator
) -> None:
    tree = state.tree
    if compute_split_probability(state.forest, tree, leaf) == 0:
        return
    parent_was_twig = leaf != ROOT and tree[leaf ^ 1]["variable"] == LEAF
    ratio = compute_proposal_ratio(leaves + 1, twigs + 1 - parent_was_twig)
    if not try_rule(state, leaf, math.log(rng.random() / ratio), rng):
        tree[leaf]["variable"] = LEAF


@inline_kernel
def propose_prune(
    state: TreeState, twig: int, leaves: int, twigs: int, rng: np.random.Generator
) -> None:
    tree = state.tree
    log_threshold = math.log(rng.random() * compute_proposal_ratio(leaves, twigs))
    if log_threshold < -compute_log_split_odds(state, twig):
        merge_children(state, twig)
        pool_children(tree, twig)
        tree[twig]["variable"] = LEAF


@inline_kernel
def propose_change(state: TreeState, twig: int, rng: np.random.Generator) -> None:
    tree = state.tree
    parent, left, right = tree[twig], tree[2 * twig], tree[2 * twig + 1]
    rule = parent["variable"], parent["cut"]
    left_sums, right_sums = get_sums(left), get_sums(right)
    log_threshold = compute_log_split_odds(state, twig) - rng.standard_exponential()
    pool_children(tree, twig)
    if not try_rule(state, twig, log_threshold, rng):
        parent["variable"], parent["cut"] = rule
        set_sums(left, left_sums)
        set_sums(right, right_sums)


@inline_kernel
def compute_leaf_totals(state: TreeState, residual_sum: float) -> None:
    """Set each leaf's rows and sums. The first has what the others leave of `residual_sum`."""
    forest, rows = state.forest, state.rows
    for k in range(assign_rows(forest, state.tree) - 1, -1, -1):
        leaf, members = state.tree[forest.leaves[k]], forest.node_rows[forest.leaves[k]]
        total = sum_rows(members, rows.residual) if k else residual_sum
        if rows.is_weighted:
            leaf["weight"] = sum_rows(members, rows.weight)
        leaf["total"] = total + leaf["weight"] * leaf["value"]
        residual_sum -= total


@inline_kernel
def draw_node(nodes: NodeList, count: int, rng: np.random.Generator) -> int:
    return np.int64(nodes[int(rng.random() * count)])  # type: ignore[return-value]


@inline_kernel
def propose_move(state: TreeState, rng: np.random.Generator) -> None:
    leaves, twigs = state.forest.leaves, state.forest.twigs
    leaf_count = list_leaves(state.tree, leaves)
    twig_count = list_twigs(leaves, leaf_count, twigs)
    move = rng.random()
    if leaf_count == 1 or move < _GROW_PROBABILITY:
        propose_grow(state, draw_node(leaves, leaf_count, rng), leaf_count, twig_count, rng)
    elif move < _GROW_PROBABILITY + _PRUNE_PROBABILITY:
        propose_prune(state, draw_node(twigs, twig_count, rng), leaf_count, twig_count, rng)
    else:
        propose_change(state, draw_node(twigs, twig_count, rng), rng)


@inline_kernel
def draw_leaf_values(state: TreeState, rng: np.random.Generator) -> tuple[int, float, float]:
    """Draw each from N(S / (W + λ), σ² / (W + λ)).

    Return their count, their sum of squares, and the new sum of the residuals.
    """
    leaves, node_rows = state.forest.leaves, state.forest.node_rows
    count, squares, residual_sum = list_leaves(state.tree, leaves), 0.0, 0.0
    first_change = 0.0
    for k in range(count):
        leaf = state.tree[leaves[k]]
        inverse_precision = 1 / (leaf["weight"] + state.shrinkage)
        std = math.sqrt(state.noise_variance * inverse_precision)
        value = np.float32(leaf["total"] * inverse_precision + std * rng.standard_normal())
        change, members = np.float64(leaf["value"] - value), node_rows[leaves[k]]
        # The first leaf needs no pass of its own: the next pass shifts all rows by its change.
        if k == 0:
            first_change = change
        if k > 1:
            shift_residuals(state.rows, members, change - first_change, 0.0)
        elif k == min(count - 1, 1):
            shift_residuals(state.rows, members, change, first_change)
        leaf["value"] = value
        squares += float(value) ** 2
        residual_sum += leaf["total"] - leaf["weight"] * value
    return count, squares, residual_sum


@shared_entry_kernel
def update_forest(
    forest: Forest,
    rows: Rows,
    noise_variance: float,
    leaf_variance: float,
    rng: np.random.Generator,
) -> tuple[int, float]:
    """Update every tree once. Return the number of leaves and the sum of their squared values."""
    leaf_count, squares = 0, 0.0
    residual_sum = sum_rows(forest.node_rows[ROOT], rows.residual)
    shrinkage = noise_variance / leaf_variance
    for t in range(len(forest.nodes)):
        state = TreeState(forest, forest.nodes[t], rows, noise_variance, shrinkage)
        compute_leaf_totals(state, residual_sum)
        for _ in range(_MOVES_PER_TREE):
            propose_move(state, rng)
        count, tree_squares, residual_sum = draw_leaf_values(state, rng)
        leaf_count += count
        squares += tree_squares
    # `shift_residuals` also changed the rows that pad the last block.
    for i in range(forest.row_count, len(rows.residual)):
        rows.residual[i] = 0
    return leaf_count, squares
