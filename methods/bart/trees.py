"""Tree storage and the tree prior.

A tree is a heap of nodes: the root is 1, and node i has the children 2i and 2i + 1. A row goes
left if its bin is at most the node's cut.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tehbench.core.arrays import Labels, Vector
from tehbench.core.variables import Variable
from tehbench.methods.bart.kernels import inline_kernel
from tehbench.methods.bart.row_sets import (
    CutIndex,
    RowSet,
    allocate_row_sets,
    make_full_set,
    split_rows,
)
from tehbench.methods.numerics.encoding import find_categories

ROOT = 1
LEAF = -1
MAX_DEPTH = 7
MAX_LEAF_COUNT = 2**MAX_DEPTH

NodeList = NDArray[np.int32]
Nodes = NDArray[Any]
NODE = np.dtype(
    [
        ("variable", np.int32),  # LEAF in a leaf
        ("cut", np.int32),
        ("depth", np.uint8),
        ("value", np.float32),
        ("size", np.int32),  # Number of rows
        ("weight", np.float64),  # Σ w over the leaf's rows
        ("total", np.float64),  # Σ w·(partial residual of the other trees)
    ],
    align=True,
)


class Forest(NamedTuple):
    """The sampler's state for one sum of trees."""

    nodes: Nodes
    """Trees × nodes."""
    row_count: int
    cut_index: CutIndex
    cut_counts: Labels
    split_variables: Labels
    """The variables that have a cut point."""
    split_weights: Vector
    """By variable, at most 1: its relative prior probability of being split."""
    split_probabilities: Vector
    """By depth."""
    node_rows: RowSet
    """Nodes × words. Like the remaining fields, it is a buffer for the update of one tree."""
    proposal_rows: RowSet
    """2 × words."""
    leaves: NodeList
    twigs: NodeList


def initialize_forest(
    trees: int,
    cut_index: CutIndex,
    cut_counts: list[int],
    n: int,
    base: float,
    power: float,
    variables: Sequence[Variable] = (),
) -> Forest:
    """Return single leaves of value 0, with P(split) = base·(1 + depth)^−power.

    A category among `variables` has a column per level. Their probabilities of being split are
    reduced, so that its term has the prior variance of one balanced binary column's.
    """
    split_weights = np.ones(len(cut_counts))
    for columns in find_categories(variables):
        # Each of k equally frequent levels has the variance (k − 1)/k².
        split_weights[list(columns)] = len(columns) / (4 * max(len(columns) - 1, 1))
    # One node of padding maps the trees' roots to different cache sets.
    nodes = np.zeros((trees, 2 ** (MAX_DEPTH + 1) + 1), NODE)
    nodes["variable"] = LEAF
    nodes["depth"][:, ROOT:] = np.log2(np.arange(ROOT, nodes.shape[1]))
    nodes["size"][:, ROOT] = nodes["weight"][:, ROOT] = n
    node_rows = allocate_row_sets(nodes.shape[1], n)
    node_rows[ROOT] = make_full_set(n)
    split_probabilities = np.append(base * (1.0 + np.arange(MAX_DEPTH)) ** -power, 0.0)
    counts = np.array(cut_counts, dtype=np.int64)
    leaves, twigs = np.zeros((2, MAX_LEAF_COUNT), np.int32)
    return Forest(
        nodes,
        n,
        cut_index,
        counts,
        np.flatnonzero(counts),
        split_weights,
        split_probabilities,
        node_rows,
        allocate_row_sets(2, n),
        leaves,
        twigs,
    )


@inline_kernel
def list_leaves(tree: Nodes, leaves: NodeList) -> int:
    """Write the leaves from left to right. Return their number."""
    count, node = 0, ROOT
    while True:
        while tree[node]["variable"] != LEAF:
            node *= 2
        leaves[count] = node
        count += 1
        while node & 1:
            node >>= 1
        if node == 0:
            return count
        node += 1


@inline_kernel
def split_node(forest: Forest, tree: Nodes, node: int) -> None:
    """Divide the rows of `node` between its children, by its rule."""
    rows, sets = forest.node_rows, forest.cut_index[tree[node]["variable"]]
    split_rows(rows[node], sets, tree[node]["cut"], rows[2 * node], rows[2 * node + 1])


@inline_kernel
def assign_rows(forest: Forest, tree: Nodes) -> int:
    """Fill `forest.node_rows` and `forest.leaves` for `tree`. Return the number of leaves."""
    leaves = forest.leaves
    leaves[0], count, index = ROOT, 1, 0
    while index < count:
        node = leaves[index]
        if tree[node]["variable"] == LEAF:
            index += 1
            continue
        split_node(forest, tree, node)
        leaves[index], leaves[count] = 2 * node, 2 * node + 1
        count += 1
    return count


@inline_kernel
def list_twigs(leaves: NodeList, leaf_count: int, twigs: NodeList) -> int:
    """Write the nodes whose children are both leaves. Return their number."""
    count = 0
    for k in range(leaf_count - 1):
        twigs[count] = leaves[k] >> 1
        count += leaves[k] ^ 1 == leaves[k + 1]
    return count


@inline_kernel
def find_available_cuts(forest: Forest, tree: Nodes, node: int, variable: int) -> tuple[int, int]:
    """Return the range [low, high) of the cuts of `variable` that are possible in `node`."""
    low, high = 0, forest.cut_counts[variable]
    while node > ROOT:
        parent = tree[node >> 1]
        if parent["variable"] == variable:
            if node & 1:
                low = max(low, parent["cut"] + 1)
            else:
                high = min(high, parent["cut"])
        node >>= 1
    return low, high


@inline_kernel
def compute_split_probability(forest: Forest, tree: Nodes, node: int) -> float:
    """Return the prior probability that `node` splits, which is 0 if no cut is available."""
    depth = tree[node]["depth"]
    if depth < len(forest.split_variables):  # An ancestor exhausts at most one variable.
        return forest.split_probabilities[depth]
    for variable in forest.split_variables:
        low, high = find_available_cuts(forest, tree, node, variable)
        if low < high:
            return forest.split_probabilities[depth]
    return 0.0


@inline_kernel
def draw_rule(forest: Forest, tree: Nodes, node: int, rng: np.random.Generator) -> tuple[int, int]:
    """Draw from the prior: a variable with available cuts by its weight, then one of those cuts."""
    while True:
        variable = forest.split_variables[int(rng.random() * len(forest.split_variables))]
        if forest.split_weights[variable] < 1 and rng.random() >= forest.split_weights[variable]:
            continue
        low, high = find_available_cuts(forest, tree, node, variable)
        if low < high:
            return variable, low + int(rng.random() * (high - low))
