"""Partitioning around medoids (Kaufman and Rousseeuw), on integer dissimilarities."""

from typing import NamedTuple

import numpy as np

from tehbench.core.arrays import Labels
from tehbench.methods.numerics.compiled import helper_kernel, inner_kernel

_MAX_DISTANCE = 2**16


class Neighbours(NamedTuple):
    """For each unit, the indices of its two nearest medoids, and its distances to them."""

    first: Labels
    second: Labels
    to_first: Labels
    to_second: Labels


@helper_kernel
def _compute_gain(distances: Labels, to_first: Labels, weights: Labels) -> int:
    """Return the decrease in cost from adding a medoid at `distances` from the units."""
    gain = 0
    for unit in range(len(distances)):
        reduction = to_first[unit] - distances[unit]
        gain += weights[unit] * (reduction if reduction > 0 else 0)
    return gain


@inner_kernel
def _find_best_addition(
    dissimilarity: Labels, weights: Labels, to_first: Labels, gain_bounds: Labels
) -> int:
    """Return the unit that lowers the cost most as a further medoid, or −1 if none lowers it."""
    best, best_gain = -1, 0
    for unit in range(len(dissimilarity)):
        if gain_bounds[unit] > best_gain:
            gain_bounds[unit] = _compute_gain(dissimilarity[unit], to_first, weights)
            if gain_bounds[unit] > best_gain:
                best, best_gain = unit, gain_bounds[unit]
    return best


def _build_medoids(dissimilarity: Labels, weights: Labels, count: int) -> Labels:
    """Add the medoid that lowers the cost most, until there are `count` or none lowers it."""
    to_first = np.full(len(weights), _MAX_DISTANCE, dtype=np.int32)
    # Gains only fall as medoids are added, so an old one is an upper bound (Minoux, 1978).
    gain_bounds = np.full(len(weights), weights.sum() * _MAX_DISTANCE)
    medoids = []
    for _ in range(count):
        best = _find_best_addition(dissimilarity, weights, to_first, gain_bounds)
        if best < 0:
            break
        medoids.append(best)
        np.minimum(to_first, dissimilarity[best], out=to_first)
    return np.array(medoids)


@inner_kernel
def _update_neighbours(
    neighbours: Neighbours, dissimilarity: Labels, medoids: Labels, replaced: int
) -> None:
    """Update `neighbours` for a new medoids[replaced]."""
    first, second, to_first, to_second = neighbours
    for unit in range(len(dissimilarity)):
        start, stop = replaced, replaced + 1
        if first[unit] == replaced or second[unit] == replaced:
            to_first[unit] = to_second[unit] = _MAX_DISTANCE
            start, stop = 0, len(medoids)
        for index in range(start, stop):
            distance = dissimilarity[medoids[index], unit]
            if distance < to_first[unit]:
                second[unit], to_second[unit] = first[unit], to_first[unit]
                first[unit], to_first[unit] = index, distance
            elif distance < to_second[unit]:
                second[unit], to_second[unit] = index, distance


@inner_kernel
def _find_next_swap(
    neighbours: Neighbours, dissimilarity: Labels, weights: Labels, losses: Labels, start: int
) -> tuple[int, int]:
    """Return the first unit from `start` on, cyclically, whose best swap lowers the cost.

    Also return the index of the medoid that it replaces, or −1 if there is no such unit. The rows
    of `losses` are the cost of removing each medoid, and a buffer.
    """
    first, _, to_first, to_second = neighbours
    for offset in range(len(weights)):
        candidate = (start + offset) % len(weights)
        distances = dissimilarity[candidate]
        for unit in range(len(weights)):
            if distances[unit] < to_second[unit]:
                nearest = distances[unit] if distances[unit] > to_first[unit] else to_first[unit]
                losses[1, first[unit]] += weights[unit] * (to_second[unit] - nearest)
        replaced, min_loss = -1, _compute_gain(distances, to_first, weights)
        for index in range(losses.shape[1]):
            if losses[0, index] - losses[1, index] < min_loss:
                replaced, min_loss = index, losses[0, index] - losses[1, index]
            losses[1, index] = 0
        if replaced >= 0:
            return candidate, replaced
    return start, -1


def find_medoids(dissimilarity: Labels, weights: Labels, count: int) -> Labels:
    """Return at most `count` medoids, such that no swap lowers Σ weight · distance to the nearest.

    BUILD is followed by the eager swaps of FasterPAM (Schubert and Rousseeuw, 2021). There are
    fewer medoids only if every unit already coincides with one.
    """
    medoids = _build_medoids(dissimilarity, weights, count)
    neighbours = Neighbours(*np.zeros((4, len(weights)), dtype=np.int32))
    losses = np.zeros((2, len(medoids)), dtype=np.int64)
    # Every unit's neighbour is medoid 0 at first, so replacing that one initialises them all.
    candidate, replaced = -1, 0
    while True:
        _update_neighbours(neighbours, dissimilarity, medoids, replaced)
        unit_losses = weights * (neighbours.to_second - neighbours.to_first)
        losses[0] = np.bincount(neighbours.first, unit_losses, len(medoids))
        candidate, replaced = _find_next_swap(
            neighbours, dissimilarity, weights, losses, candidate + 1
        )
        if replaced < 0:
            return medoids
        medoids[replaced] = candidate
