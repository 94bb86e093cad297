"""A draw of a forest as a sum over leaves: rectangular regions with a value in each arm.

BART and BCF both predict outcomes and effects from this form. A region with the same value in
both arms does not contribute to an effect, and is skipped.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tehbench.core.arrays import Labels, Matrix
from tehbench.methods.bart.kernels import inline_kernel
from tehbench.methods.bart.row_sets import CutIndex, RowSet, add_to_rows, split_rows
from tehbench.methods.bart.trees import (
    LEAF,
    MAX_DEPTH,
    MAX_LEAF_COUNT,
    ROOT,
    Forest,
    list_leaves,
)
from tehbench.methods.numerics.compiled import inner_kernel

NO_TREATMENT = -1
_REGION = np.dtype(
    [("control", np.float32), ("treated", np.float32), ("condition_count", np.int32)]
)
_CONDITION = np.dtype([("variable", np.int32), ("cut", np.uint16), ("is_right", np.uint16)])


class LeafRegions(NamedTuple):
    regions: NDArray[Any]
    conditions: NDArray[Any]
    """The sides of cuts that define the regions, concatenated."""
    starts: Labels
    """For each draw and for the end: the indices of its first region and first condition."""


def allocate_regions(tree_count: int, draw_count: int) -> tuple[LeafRegions, int]:
    """Return a buffer, and the number of regions up to which it can take one more draw."""
    limit = tree_count * MAX_LEAF_COUNT
    regions, conditions = np.empty(2 * limit, _REGION), np.empty(2 * limit * MAX_DEPTH, _CONDITION)
    return LeafRegions(regions, conditions, np.zeros((draw_count + 1, 2), np.int64)), limit


def copy_regions(draws: LeafRegions, draw_count: int) -> LeafRegions:
    """Return the first `draw_count` draws."""
    region_count, condition_count = draws.starts[draw_count]
    return LeafRegions(
        draws.regions[:region_count].copy(),
        draws.conditions[:condition_count].copy(),
        draws.starts[: draw_count + 1].copy(),
    )


def concatenate_regions(batches: Sequence[LeafRegions]) -> LeafRegions:
    """Return the draws of all `batches`."""
    regions, conditions, starts = zip(*batches, strict=True)
    sizes = np.vstack([[0, 0], *(np.diff(indices, axis=0) for indices in starts)])
    return LeafRegions(np.concatenate(regions), np.concatenate(conditions), sizes.cumsum(axis=0))


@inline_kernel
def write_regions(
    forest: Forest,
    treatment: int,
    control_factor: float,
    treated_factor: float,
    draws: LeafRegions,
    end: Labels,
) -> None:
    """Write a region for each leaf at the indices `end`, and advance those.

    The factors multiply the values. A split on the variable `treatment` zeroes one arm's value.
    """
    nodes, leaves, regions, conditions = (
        forest.nodes,
        forest.leaves,
        draws.regions,
        draws.conditions,
    )
    region, condition = end[0], end[1]
    for t in range(len(nodes)):
        for k in range(list_leaves(nodes[t], leaves)):
            node, first_condition = np.int64(leaves[k]), condition
            value = nodes[t, node]["value"]
            control, treated = control_factor * value, treated_factor * value
            is_arm = node > ROOT and nodes[t, node >> 1]["variable"] == treatment
            if is_arm and nodes[t, node ^ 1]["variable"] == LEAF:
                # Two sibling leaves are the arms of one region.
                if node & 1:
                    continue
                treated, node = treated_factor * nodes[t, node + 1]["value"], node >> 1
            while node > ROOT:
                parent, right = nodes[t, node >> 1], node & 1
                if parent["variable"] == treatment:
                    control, treated = control * (1 - right), treated * right
                else:
                    conditions[condition]["variable"] = parent["variable"]
                    conditions[condition]["cut"] = parent["cut"]
                    conditions[condition]["is_right"] = right
                    condition += 1
                node >>= 1
            regions[region]["control"], regions[region]["treated"] = control, treated
            regions[region]["condition_count"] = condition - first_condition
            region += 1
    end[0], end[1] = region, condition


@inner_kernel
def sum_regions(
    draws: LeafRegions,
    cut_index: CutIndex,
    contrast: tuple[float, float],
    buffers: RowSet,
    sums: Matrix,
) -> None:
    """Add to draws × rows contrast[0]·f(x, control) + contrast[1]·f(x, treated).

    `buffers` has three sets, of which the first has all rows.
    """
    for draw in range(len(sums)):
        end, constant = draws.starts[draw, 1], 0.0
        for region in draws.regions[draws.starts[draw, 0] : draws.starts[draw + 1, 0]]:
            value = contrast[0] * region["control"] + contrast[1] * region["treated"]
            start, end = end, end + region["condition_count"]
            if start == end:
                constant += value
            elif value != 0:
                source = 0
                for condition in draws.conditions[start:end]:
                    sets, cut = cut_index[condition["variable"]], condition["cut"]
                    split_rows(buffers[source], sets, cut, buffers[1], buffers[2])
                    source = 1 + condition["is_right"]
                add_to_rows(buffers[source], sums[draw], value, 0.0, None)
        add_to_rows(buffers[0], sums[draw], constant, 0.0, None)
