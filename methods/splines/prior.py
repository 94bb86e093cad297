"""The hierarchical prior on terms, and proposals that leave it invariant.

The probabilities of inputs, shapes, sizes and codings have Dirichlet priors. So the model learns
which inputs matter, and whether the data are smooth or stepped, additive or interacting.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from tehbench.core.arrays import Labels, Vector
from tehbench.methods.numerics.compiled import helper_kernel, inner_kernel
from tehbench.methods.splines.terms import BASELINE, MAX_INPUTS, SUBSET, Terms

_TOTAL_INPUT_CONCENTRATION = 20
# Pairs are for the baseline and the effect. The expected number of terms is gamma.
_COUNT_SHAPE, _COUNT_RATE = np.array([1.5, 2.0]), np.array([0.1, 0.3])
# Coefficients are Student-t. Their scale is half-normal, in outcome standard deviations.
_DEGREES_OF_FREEDOM = 3.0
_COEFFICIENT_SCALE = np.array([1.0, 0.2])
_MIN_STEP = 0.01


class TermPrior(NamedTuple):
    """The current hyperparameters."""

    level_counts: Labels
    expected_counts: Vector
    """Poisson means of the numbers of baseline and effect terms."""
    squared_scales: Vector
    """Of the baseline's and the effect's coefficients."""
    inputs: Vector
    """Like the next four fields, cumulative probabilities."""
    shapes: Vector
    factor_counts: Vector
    input_counts: Vector
    codings: Vector


def make_concentrations(level_counts: Labels) -> TermPrior:
    """Return the Dirichlet parameters of the probabilities, and zeros for the other parameters."""
    input_count = len(level_counts)
    return TermPrior(
        level_counts,
        np.zeros(2),
        np.zeros(2),
        np.full(input_count, np.clip(_TOTAL_INPUT_CONCENTRATION / max(input_count, 1), 0.1, 1)),
        np.array([3.0, 1.0, 1.5, 1.0, 1.0]),
        np.array([4.0, 1.5, 0.5]),
        3 * 0.5 ** np.arange(MAX_INPUTS),
        np.ones(3),
    )


@inner_kernel
def draw_prior(
    terms: Terms,
    coefficients: Vector,
    concentrations: TermPrior,
    prior: TermPrior,
    rng: np.random.Generator,
) -> None:
    """Draw the hyperparameters in `prior` given `terms`, and then the terms' variances."""
    _count_terms(terms, prior)
    for k in range(2):
        count, precision = prior.expected_counts[k], prior.squared_scales[k]
        prior.expected_counts[k] = rng.standard_gamma(_COUNT_SHAPE[k] + count) / (
            _COUNT_RATE[k] + 1
        )
        rate = (1 / _COEFFICIENT_SCALE[k] ** 2 + _DEGREES_OF_FREEDOM * precision) / 2
        prior.squared_scales[k] = rng.standard_gamma((1 + _DEGREES_OF_FREEDOM * count) / 2) / rate
    for k in range(5):
        cumulative, concentration, total = prior[3:][k], concentrations[3:][k], 0.0
        for j in range(len(cumulative)):
            total += rng.standard_gamma(concentration[j] + cumulative[j])
            cumulative[j] = total
        for j in range(len(cumulative)):
            cumulative[j] = 1.0 if cumulative[j] == total else cumulative[j] / total
    # Student's t is a scale mixture of normal distributions.
    for j in range(len(terms)):
        squares = _DEGREES_OF_FREEDOM * prior.squared_scales[min(terms[j]["coding"], 1)]
        chi_square = 2 * rng.standard_gamma((_DEGREES_OF_FREEDOM + 1) / 2)
        terms[j]["variance"] = (squares + coefficients[j] ** 2) / chi_square


@helper_kernel
def _count_terms(terms: Terms, statistics: TermPrior) -> None:
    """Replace each hyperparameter by its sufficient statistic: a count, or a sum of precisions."""
    for values in statistics[1:]:
        values[:] = 0
    for index in range(len(terms)):
        term = terms[index]
        component = min(term["coding"], 1)
        statistics.expected_counts[component] += 1
        statistics.squared_scales[component] += 1 / term["variance"]
        statistics.factor_counts[term["factor_count"] - 1] += 1
        if component:
            statistics.codings[term["coding"] - 1] += 1
        for k in range(term["factor_count"]):
            factor = term["factors"][k]
            for j in range(factor["input_count"]):
                statistics.inputs[factor["inputs"][j]] += 1
            if factor["shape"] != SUBSET:
                statistics.shapes[factor["shape"]] += 1
                statistics.input_counts[factor["input_count"] - 1] += 1


@helper_kernel
def draw_index(count: int, rng: np.random.Generator) -> int:
    return int(rng.random() * count)


@helper_kernel
def _draw_category(cumulative: Vector, rng: np.random.Generator) -> int:
    threshold, index = rng.random(), 0
    while cumulative[index] <= threshold:
        index += 1
    return index


@helper_kernel
def _compute_size_ratio(cumulative: Vector, size: int, new_size: int) -> float:
    """Return P(new_size) / P(size), for sizes from 1."""
    if not 1 <= new_size <= len(cumulative):
        return 0.0
    new = cumulative[new_size - 1] - (cumulative[new_size - 2] if new_size > 1 else 0.0)
    return new / (cumulative[size - 1] - (cumulative[size - 2] if size > 1 else 0.0))


@helper_kernel
def _draw_levels(level_count: int, rng: np.random.Generator) -> int:
    """Draw a proper subset: its size k with probability ∝ 1/k, then its members uniformly."""
    size = 1 + draw_index(level_count - 1, rng)
    while rng.random() * size > 1:
        size = 1 + draw_index(level_count - 1, rng)
    levels = 0
    for level in range(level_count):
        if rng.random() * (level_count - level) < size:
            levels |= 1 << level
            size -= 1
    return levels


@helper_kernel
def _draw_factor(factor: Any, prior: TermPrior, rng: np.random.Generator) -> None:
    first = _draw_category(prior.inputs, rng)
    if prior.level_counts[first]:
        factor["shape"], factor["input_count"] = SUBSET, 1
        factor["levels"] = _draw_levels(prior.level_counts[first], rng)
    else:
        factor["shape"] = _draw_category(prior.shapes, rng)
        factor["input_count"] = 1 + _draw_category(prior.input_counts, rng)
    factor["knot"] = rng.standard_normal()
    for k in range(factor["input_count"]):
        factor["inputs"][k] = _draw_category(prior.inputs, rng) if k else first
        factor["weights"][k] = rng.standard_normal()


@inner_kernel
def draw_term(term: Any, component: int, prior: TermPrior, rng: np.random.Generator) -> None:
    """Draw `term` from the prior of the baseline (`component` 0) or of the effect (1)."""
    term["coding"] = 1 + _draw_category(prior.codings, rng) if component else BASELINE
    chi_square = 0.0
    for _ in range(int(_DEGREES_OF_FREEDOM)):
        chi_square += rng.standard_normal() ** 2
    term["variance"] = _DEGREES_OF_FREEDOM * prior.squared_scales[component] / chi_square
    term["factor_count"] = 1 + _draw_category(prior.factor_counts, rng)
    for k in range(term["factor_count"]):
        _draw_factor(term["factors"][k], prior, rng)


@helper_kernel
def _toggle_level(factor: Any, level_count: int, rng: np.random.Generator) -> float:
    size = 0
    for level in range(level_count):
        size += (factor["levels"] >> level) & 1
    bit = 1 << draw_index(level_count, rng)
    factor["levels"] ^= bit
    if factor["levels"] & bit:
        return size / (level_count - size) if size + 1 < level_count else 0.0
    return (level_count - size + 1) / (size - 1) if size > 1 else 0.0


@helper_kernel
def _perturb_factor(factor: Any, prior: TermPrior, rng: np.random.Generator) -> float:
    if factor["shape"] == SUBSET:
        return _toggle_level(factor, prior.level_counts[factor["inputs"][0]], rng)
    move, count = rng.random(), factor["input_count"]
    if move < 0.5:
        # An autoregressive step preserves N(0, 1). Its size is log-uniform.
        step = _MIN_STEP ** rng.random() ** 2
        decay = math.sqrt(1 - step**2)
        factor["knot"] = decay * factor["knot"] + step * rng.standard_normal()
        for k in range(count):
            factor["weights"][k] = decay * factor["weights"][k] + step * rng.standard_normal()
        return 1.0
    if move < 0.65:
        factor["shape"] = _draw_category(prior.shapes, rng)
        return 1.0
    new_count = count + 1 if move < 0.825 else count - 1
    ratio = _compute_size_ratio(prior.input_counts, count, new_count)
    if ratio > 0 and new_count > count:
        factor["inputs"][count] = _draw_category(prior.inputs, rng)
        factor["weights"][count] = rng.standard_normal()
    elif ratio > 0:
        removed = 1 + draw_index(new_count, rng)
        factor["inputs"][removed] = factor["inputs"][new_count]
        factor["weights"][removed] = factor["weights"][new_count]
    factor["input_count"] = new_count
    return ratio


@inner_kernel
def perturb_term(term: Any, prior: TermPrior, rng: np.random.Generator) -> float:
    """Change `term` in place. Return the prior ratio times the proposal ratio, or 0 if invalid."""
    factors, count = term["factors"], term["factor_count"]
    move, index, ratio = rng.random(), draw_index(count, rng), 1.0
    if move < 0.65:
        return _perturb_factor(factors[index], prior, rng)
    if move < 0.7:
        if term["coding"] == BASELINE:
            return 0.0
        term["coding"] = 1 + _draw_category(prior.codings, rng)
        return 1.0
    if move < 0.8:
        factors[index] = factors[count - 1]
        term["factor_count"] = count - 1
        return _compute_size_ratio(prior.factor_counts, count, count - 1)
    if move < 0.9:
        term["factor_count"], index = count + 1, count
        ratio = _compute_size_ratio(prior.factor_counts, count, count + 1)
    if ratio > 0:
        _draw_factor(factors[index], prior, rng)
    return ratio
