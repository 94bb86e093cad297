"""The Markov chain of f(x, t) = μ(x) + b_t·τ(x), with sums of trees μ and τ. BART has only μ."""

import math
from typing import NamedTuple

import numpy as np

from tehbench.core.arrays import Labels, Vector
from tehbench.methods.bart.leaf_regions import (
    NO_TREATMENT,
    LeafRegions,
    allocate_regions,
    copy_regions,
    write_regions,
)
from tehbench.methods.bart.likelihood import Likelihood, draw_noise_variance
from tehbench.methods.bart.row_sets import add_to_rows, allocate_rows
from tehbench.methods.bart.sampler import Rows, update_forest
from tehbench.methods.bart.trees import Forest, assign_rows
from tehbench.methods.numerics.compiled import helper_kernel, inner_kernel

NOISE, LEAF = 0, 1
_CODING_VARIANCE = 0.5
_BATCH_SIZE = 40  # Iterations in one call of the kernel, which cannot be interrupted.


class EffectTerm(NamedTuple):
    """The term b_t·τ(x). With b₀, b₁ ~ N(0, ½), the prior is symmetric in the arms."""

    forest: Forest
    leaf_variance: float
    treatment: Vector
    coding: Vector
    """b₀ and b₁."""
    values: Vector
    """Each row's τ."""
    rows: Rows
    """For τ, a row is an observation (its partial residual)/b with the weight b²."""


def make_effect_term(forest: Forest, leaf_variance: float, treatment: Labels) -> EffectTerm:
    residual, weight, values = allocate_rows(3, len(treatment))
    rows, coding = Rows(residual, weight, is_weighted=True), np.array([-0.5, 0.5])
    return EffectTerm(forest, leaf_variance, treatment.astype(np.float32), coding, values, rows)


class Chain(NamedTuple):
    """The state of a chain, which `advance_chain` updates in place."""

    likelihood: Likelihood
    baseline: Forest
    effect: EffectTerm
    variances: Vector
    """That of the noise at the index `NOISE`, and that of a leaf of μ at `LEAF`."""
    median_leaf_std: float
    """Of a half-Cauchy prior on the s.d. of a leaf of μ, or 0 if that is fixed."""
    treatment_variable: int
    """The variable of μ that is the treatment, or `NO_TREATMENT`."""


def make_baseline_chain(
    likelihood: Likelihood, forest: Forest, leaf_variance: float, treatment_variable: int
) -> Chain:
    """Return a chain without τ, and with a fixed `leaf_variance`."""
    effect = make_effect_term(forest._replace(nodes=forest.nodes[:0]), 1.0, np.zeros(0, np.int64))
    variances = np.array([1.0, leaf_variance])
    return Chain(likelihood, forest, effect, variances, 0.0, treatment_variable)


def run_chain(
    chain: Chain, burn_in: int, draw_count: int, rng: np.random.Generator
) -> tuple[list[LeafRegions], Vector]:
    """Return the retained draws of f, in batches, and those of the noise variance."""
    tree_count = len(chain.baseline.nodes) + len(chain.effect.forest.nodes)
    buffer, limit = allocate_regions(tree_count, _BATCH_SIZE)
    batches, variances, start = [], np.empty(draw_count), -burn_in
    while start < draw_count:
        # Iterations with a negative index are not recorded.
        stop = min(start + _BATCH_SIZE, draw_count if start >= 0 else 0)
        count = advance_chain(
            chain, stop - start, variances[max(start, 0) : max(stop, 0)], buffer, limit, rng
        )
        if start >= 0:
            batches.append(copy_regions(buffer, count))
        start += count
    return batches, variances


@inner_kernel
def advance_chain(
    chain: Chain,
    iteration_count: int,
    noise_variances: Vector,
    draws: LeafRegions,
    region_limit: int,
    rng: np.random.Generator,
) -> int:
    """Run iterations, and record them unless `noise_variances` is empty. Return their number.

    That is `iteration_count`, or less if `draws` comes to hold over `region_limit` regions.
    """
    effect, rows, variances = chain.effect, chain.likelihood.rows, chain.variances
    for draw in range(iteration_count):
        noise = variances[NOISE] = draw_noise_variance(chain.likelihood, variances[NOISE], rng)
        if len(effect.forest.nodes):
            _remove_effect(effect, rows.residual)
            update_forest(effect.forest, effect.rows, noise, effect.leaf_variance, rng)
            _draw_coding(effect, rows.residual, noise, rng)
        leaf_count, squares = update_forest(chain.baseline, rows, noise, variances[LEAF], rng)
        if chain.median_leaf_std:
            variances[LEAF] = draw_half_cauchy_variance(
                variances[LEAF], chain.median_leaf_std, leaf_count, squares, rng
            )
        if len(noise_variances):
            noise_variances[draw], end = noise, draws.starts[draw + 1]
            end[0], end[1] = draws.starts[draw, 0], draws.starts[draw, 1]
            write_regions(chain.baseline, chain.treatment_variable, 1.0, 1.0, draws, end)
            write_regions(
                effect.forest, NO_TREATMENT, effect.coding[0], effect.coding[1], draws, end
            )
            if end[0] > region_limit:
                return draw + 1
    return iteration_count


@inner_kernel
def draw_half_cauchy_variance(
    variance: float, median: float, count: int, sum_of_squares: float, rng: np.random.Generator
) -> float:
    """Redraw the `variance` of `count` normal values, as by Makalic and Schmidt (2016)."""
    rate = rng.standard_exponential() / (1 / median**2 + 1 / variance)
    return (sum_of_squares + 2 * rate) / rng.chisquare(count + 1.0)


@helper_kernel
def _remove_effect(effect: EffectTerm, residual: Vector) -> None:
    """Fill `effect.rows`, and add b·τ to `residual`."""
    control, treated = np.float32(effect.coding[0]), np.float32(effect.coding[1])
    for i in range(len(effect.treatment)):
        coding = treated if effect.treatment[i] else control
        effect.rows.residual[i], effect.rows.weight[i] = coding * residual[i], coding * coding
        residual[i] += coding * effect.values[i]


@helper_kernel
def _draw_coding(
    effect: EffectTerm, residual: Vector, noise_variance: float, rng: np.random.Generator
) -> None:
    """Sum the trees of τ, draw b, and subtract b·τ from `residual`."""
    forest, values = effect.forest, effect.values
    values[:] = 0
    for t in range(len(forest.nodes)):
        tree = forest.nodes[t]
        for leaf in forest.leaves[: assign_rows(forest, tree)]:
            add_to_rows(forest.node_rows[leaf], values, np.float64(tree[leaf]["value"]), 0.0, None)
    for arm in range(2):
        precision, moment = noise_variance / _CODING_VARIANCE, 0.0
        for i in range(len(effect.treatment)):
            value = values[i] * np.float32(effect.treatment[i] == np.float32(arm))
            precision += value * value
            moment += value * residual[i]
        std = math.sqrt(noise_variance / precision)
        effect.coding[arm] = moment / precision + std * rng.standard_normal()
    control, treated = np.float32(effect.coding[0]), np.float32(effect.coding[1])
    for i in range(len(effect.treatment)):
        residual[i] -= (treated if effect.treatment[i] else control) * values[i]
