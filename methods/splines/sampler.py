"""Reversible-jump moves on the terms, with all coefficients integrated out.

With A = XᵀX + diag(σ²/variance), the coefficients are N(A⁻¹Xᵀy, σ²A⁻¹). A move changes one
column of X, so A⁻¹ has rank-one updates. A column with Schur complement d and partial inner product
q with y multiplies the marginal likelihood by √(σ² / (variance·d))·exp(q² / (2σ²·d)).
"""

import math
from typing import NamedTuple

import numpy as np

from tehbench.core.arrays import Matrix, Vector
from tehbench.methods.numerics.compiled import helper_kernel, inner_kernel
from tehbench.methods.splines.inputs import Inputs
from tehbench.methods.splines.prior import TermPrior, draw_index, draw_term, perturb_term
from tehbench.methods.splines.terms import Terms, multiply_by_term

# Relative, on the diagonal of A. It bounds the condition number if there is no noise.
JITTER = 1e-8
_BIRTH_PROBABILITY = 0.25  # And that of a death.
_NO_COLUMN = -1
BLOCK_SIZE = 2048  # Rows of a new column that stay in the cache while it is used.


class Regression(NamedTuple):
    """The linear model of the current terms. The first unused index holds a proposal."""

    inputs: Inputs
    codings: Matrix
    """Each coding of each row's treatment, times the square root of the row's weight."""
    response: Vector
    terms: Terms
    """One for each column of X. The first `fixed_count` are never moved."""
    fixed_count: int
    columns: Matrix
    """Xᵀ, as float32."""
    gram: Matrix
    inverse: Matrix
    """A⁻¹."""
    whitening: Matrix
    """L⁻¹, where LLᵀ = A. Moves do not update it."""
    mean: Vector
    """A⁻¹Xᵀy."""
    products: Vector
    """Xᵀb, for the proposed column b. It has three extra items."""
    projection: Vector
    """A⁻¹Xᵀb."""
    buffer: Vector


@helper_kernel
def compute_inner_product(left: Vector, right: Vector) -> float:
    total = 0.0
    for i in range(len(left)):
        total += np.float64(left[i]) * np.float64(right[i])
    return total


@helper_kernel
def _add_products(model: Regression, size: int, rows: slice) -> None:
    """Add `rows` to `products`. Four columns share the proposal's conversion to float64."""
    proposal, columns, products = model.columns[size][rows], model.columns, model.products
    for j in range(0, size + 1, 4):
        a, b = columns[j][rows], columns[min(j + 1, size)][rows]
        c, d = columns[min(j + 2, size)][rows], columns[min(j + 3, size)][rows]
        sum_a = sum_b = sum_c = sum_d = 0.0
        for i in range(len(proposal)):
            value = np.float64(proposal[i])
            sum_a += value * a[i]
            sum_b += value * b[i]
            sum_c += value * c[i]
            sum_d += value * d[i]
        for k, total in enumerate((sum_a, sum_b, sum_c, sum_d)):
            products[j + k] += total


@helper_kernel
def _evaluate_proposal(model: Regression, size: int) -> float:
    """Fill the column b of the term at the index `size`, and `products`. Return bᵀy."""
    term, moment = model.terms[size], 0.0
    model.products[: size + 4] = 0
    for start in range(0, len(model.response), BLOCK_SIZE):
        rows = slice(start, start + BLOCK_SIZE)
        column, coding = model.columns[size][rows], model.codings[term["coding"]][rows]
        for i in range(len(column)):
            column[i] = coding[i]
        multiply_by_term(term, model.inputs, start, model.buffer, column)
        _add_products(model, size, rows)
        moment += compute_inner_product(column, model.response[rows])
    return moment


@helper_kernel
def _compute_log_bayes_factor(schur: float, product: float, ridge: float, noise: float) -> float:
    return (math.log(ridge / schur) + product**2 / (noise * schur)) / 2


@helper_kernel
def _project_proposal(model: Regression, size: int, excluded: int) -> tuple[float, float]:
    """Return bᵀXA⁻¹Xᵀb and bᵀXA⁻¹Xᵀy, for X without the column `excluded`."""
    products, projection = model.products[:size], model.projection
    for j in range(size):
        projection[j] = compute_inner_product(products, model.inverse[j])
    fitted = compute_inner_product(products, model.mean)
    if excluded != _NO_COLUMN:
        row = model.inverse[excluded]
        weight = projection[excluded] / row[excluded]
        fitted -= weight * model.mean[excluded]
        for j in range(size):
            projection[j] -= weight * row[j]
    return compute_inner_product(products, projection), fitted


@helper_kernel
def _remove_column(model: Regression, size: int, index: int) -> None:
    """Update `inverse` and `mean` to those without column `index`."""
    pivot_row = model.inverse[index]
    for j in range(size):
        if j != index:
            weight, row = pivot_row[j] / pivot_row[index], model.inverse[j]
            model.mean[j] -= weight * model.mean[index]
            for k in range(size):
                row[k] -= weight * pivot_row[k]


@helper_kernel
def _append_column(model: Regression, size: int, schur: float, product: float) -> None:
    projection = model.projection
    for j in range(size):
        weight, row = projection[j] / schur, model.inverse[j]
        for k in range(size):
            row[k] += weight * projection[k]
        row[size] = model.inverse[size, j] = -weight
        model.mean[j] -= weight * product
    model.inverse[size, size], model.mean[size] = 1 / schur, product / schur
    for j in range(size + 1):
        model.gram[size, j] = model.gram[j, size] = model.products[j]


@helper_kernel
def _move_column(model: Regression, source: int, target: int) -> None:
    """Move the last column, `source`, to the index `target`."""
    model.terms[target], model.mean[target] = model.terms[source], model.mean[source]
    source_column, target_column = model.columns[source], model.columns[target]
    for i in range(len(source_column)):
        target_column[i] = source_column[i]
    for matrix in (model.gram, model.inverse):
        for j in range(source):
            matrix[target, j] = matrix[j, target] = matrix[source, j]
        matrix[target, target] = matrix[source, source]


@helper_kernel
def _select_term(
    model: Regression, size: int, component: int, rng: np.random.Generator
) -> tuple[int, int]:
    """Return a uniformly drawn term of `component`, and the number of its terms."""
    count = 0
    for j in range(model.fixed_count, size):
        count += min(model.terms[j]["coding"], 1) == component
    remaining = draw_index(count, rng)
    for j in range(model.fixed_count, size):
        remaining -= min(model.terms[j]["coding"], 1) == component
        if remaining < 0:
            return j, count
    return _NO_COLUMN, count


@inner_kernel
def update_terms(
    model: Regression,
    size: int,
    prior: TermPrior,
    component_count: int,
    noise_variance: float,
    move_count: int,
    rng: np.random.Generator,
) -> int:
    """Propose `move_count` births, deaths and changes. Return the new number of columns."""
    for _ in range(move_count):
        move, component = rng.random(), draw_index(component_count, rng)
        removed, count = _select_term(model, size, component, rng)
        is_birth, is_death = move < _BIRTH_PROBABILITY, move > 1 - _BIRTH_PROBABILITY
        term = model.terms[size]
        if is_birth and size + 1 < len(model.terms):
            draw_term(term, component, prior, rng)
            removed, ratio = _NO_COLUMN, prior.expected_counts[component] / (count + 1)
        elif is_birth or count == 0:
            continue
        elif is_death:
            ratio = count / prior.expected_counts[component]
        else:
            model.terms[size] = model.terms[removed]
            ratio = perturb_term(term, prior, rng)
        if ratio == 0:
            continue

        log_ratio = math.log(ratio)
        schur = product = 0.0
        if not is_birth:
            schur = 1 / model.inverse[removed, removed]
            ridge = noise_variance / model.terms[removed]["variance"]
            ridge += JITTER * model.gram[removed, removed]
            product = schur * model.mean[removed]
            log_ratio -= _compute_log_bayes_factor(schur, product, ridge, noise_variance)
        if not is_death:
            moment = _evaluate_proposal(model, size)
            explained, fitted = _project_proposal(model, size, removed)
            ridge = noise_variance / term["variance"] + JITTER * model.products[size]
            schur = max(model.products[size] - explained, 0.0) + ridge
            product = moment - fitted
            log_ratio += _compute_log_bayes_factor(schur, product, ridge, noise_variance)

        if log_ratio > -rng.standard_exponential():
            if not is_birth:
                _remove_column(model, size, removed)
            if not is_death:
                _append_column(model, size, schur, product)
                size += 1
            if not is_birth:
                size -= 1
                _move_column(model, size, removed)
    return size
