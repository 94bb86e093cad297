"""Weakest-link pruning, and the choice of a tree from its sequence."""

import numpy as np

from tehbench.core.arrays import Labels, Mask, Matrix, Vector
from tehbench.methods.fs.growing import Tree
from tehbench.methods.numerics.compiled import inner_kernel


@inner_kernel
def _write_pruning_steps(is_split: Mask, statistic: Vector, totals: Matrix, steps: Labels) -> None:
    """Prune `is_split` to the root, and write the number of subtrees in which each node is split.

    The weakest link is the node whose branch has the smallest mean statistic. `totals` is a buffer
    for each branch's sum of statistics and its number of splits.
    """
    while is_split[1]:
        weakest, min_mean = 1, np.inf
        for node in range(len(is_split) // 2 - 1, 0, -1):
            totals[node, 0] = totals[node, 1] = 0.0
            if is_split[node]:
                steps[node] += 1
                totals[node, 0] = statistic[node] + totals[2 * node, 0] + totals[2 * node + 1, 0]
                totals[node, 1] = 1 + totals[2 * node, 1] + totals[2 * node + 1, 1]
                if totals[node, 0] / totals[node, 1] <= min_mean:
                    weakest, min_mean = node, totals[node, 0] / totals[node, 1]
        is_split[weakest] = False
        for node in range(2 * weakest, len(is_split) // 2):
            is_split[node] &= is_split[node // 2]


def prune_tree(tree: Tree, penalty: float) -> Mask:
    """Return `is_split` of the subtree with the largest Σ (full-data statistic − `penalty`)."""
    steps, totals = np.zeros(len(tree.is_split), np.int64), np.zeros((len(tree.is_split), 2))
    _write_pruning_steps(tree.is_split.copy(), tree.statistic, totals, steps)
    # The cumulative sums are the values of the subtrees, from the root upwards in size.
    gains = np.bincount(steps, tree.full_statistic - penalty)[:0:-1]
    return steps > len(gains) - np.append(0, gains.cumsum()).argmax()


def label_leaves(tree: Tree, is_split: Mask) -> Labels:
    """Return each unit's leaf in the subtree that `is_split` describes, numbered from 0."""
    labels = np.zeros(len(tree.rows), dtype=np.uint8)
    has_split_parent = is_split[: len(is_split) // 2].repeat(2)
    for label, node in enumerate(np.flatnonzero(has_split_parent & ~is_split)):
        labels[tree.rows[tree.start[node] : tree.stop[node]]] = label
    return labels
