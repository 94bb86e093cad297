"""The log-likelihood and its gradient, with each unit's class and component summed out.

A term is the joint density of a unit's outcome, one class and one component.
"""

import math

import numpy as np

from tehbench.core.arrays import Matrix, Vector
from tehbench.methods.latent.blocks import (
    COUNT,
    EXACT,
    INTERVAL_CENSORED,
    LEVEL,
    OUTCOME,
    UPPER_LIMIT,
    WEIGHT,
    Blocks,
)
from tehbench.methods.latent.closures import Closure, Pointer, call_closure, make_closure
from tehbench.methods.latent.families import evaluate_censored_normal, evaluate_negative_binomial
from tehbench.methods.latent.model import LOG_SD, LOG_WEIGHT, OFFSET, PART_COUNT
from tehbench.methods.latent.simd import (
    BLOCK_SIZE,
    SUM_SIZE,
    Pack,
    accumulate_product,
    allocate_packs,
    broadcast_scalar,
    load_pack,
    pop_sum,
    select_by_sign,
    store_pack,
    take_absolute,
    take_maximum,
)
from tehbench.methods.latent.special import approximate_exp, approximate_log
from tehbench.methods.latent.vectors import copy_array, multiply_block
from tehbench.methods.latent.workspace import (
    DISPERSION,
    INVERSE_SD,
    LOG_CONSTANT,
    LOG_DISPERSION,
    Parameters,
    Workspace,
    collect_gradient,
    load_errors,
    load_predictors,
)
from tehbench.methods.numerics.compiled import helper_kernel, inner_kernel

# The flags of a request. `POINTWISE` needs `VALUE`.
VALUE, GRADIENT, POINTWISE = 1, 2, 4

_LOG_ZERO = -1e30


def allocate_workspace(blocks: Blocks, error_shape: tuple[int, ...]) -> tuple[Workspace, Vector]:
    """Return a workspace, and the vector of which its `parameters` are views."""
    class_count, term_count = blocks.possible.shape[1], blocks.design.shape[1]
    shape = (PART_COUNT, class_count, term_count)
    flat = np.zeros(math.prod(shape) + math.prod(error_shape))
    coefficients, errors = np.split(flat, [math.prod(shape)])
    row_count = class_count * (1 if len(blocks.levels) else error_shape[2])
    workspace = Workspace(
        Parameters(coefficients.reshape(shape), errors.reshape(error_shape)),
        Parameters(np.zeros(shape), np.zeros(error_shape)),
        allocate_packs(1 + class_count, len(blocks.arm), BLOCK_SIZE),
        allocate_packs(PART_COUNT * class_count, term_count),
        allocate_packs(PART_COUNT * class_count, term_count, SUM_SIZE),
        allocate_packs(2, 4, error_shape[2]),
        allocate_packs(2, 3, error_shape[2], SUM_SIZE),
        allocate_packs(row_count, BLOCK_SIZE),
        allocate_packs(row_count, 2, BLOCK_SIZE),
        allocate_packs(class_count, BLOCK_SIZE),
        allocate_packs(class_count, len(blocks.levels), 2),
    )
    return workspace, flat


@helper_kernel
def store_term(
    log_terms: Matrix, scores: Matrix, row: int, log_term: Pack, mean_score: Pack, scale_score: Pack
) -> None:
    store_pack(log_terms, row, log_term)
    store_pack(scores, (row, 0), mean_score)
    store_pack(scores, (row, 1), scale_score)


@helper_kernel
def exponentiate_rows(rows: Matrix) -> tuple[Pack, Pack]:
    """Replace each row by exp(row − maximum), and return their sum and that maximum."""
    total, largest = broadcast_scalar(0.0), load_pack(rows, 0)
    if len(rows) == 2:
        other = load_pack(rows, 1)
        difference = other - largest
        smaller = approximate_exp(0.0 - take_absolute(difference))
        store_pack(rows, 0, select_by_sign(difference, smaller, 1.0))
        store_pack(rows, 1, select_by_sign(difference, 1.0, smaller))
        return 1.0 + smaller, take_maximum(largest, other)
    for row in range(1, len(rows)):
        largest = take_maximum(largest, load_pack(rows, row))
    for row in range(len(rows)):
        exponential = approximate_exp(load_pack(rows, row) - largest)
        store_pack(rows, row, exponential)
        total += exponential
    return total, largest


@helper_kernel
def accumulate_score(sums: Matrix, row: int, design: Matrix, block: int, score: Pack) -> None:
    """Apply the chain rule for `multiply_block`."""
    for j in range(design.shape[1]):
        accumulate_product(sums, (row, j), score, load_pack(design, (block, j)))


@helper_kernel
def compute_log_likelihood(arguments: Pointer, request: int) -> float:
    """Compute what `request` names at `workspace.parameters`. Without `VALUE`, return 0.

    `arguments` are `Blocks` and a `Workspace`. The loop is one function, since Numba would compile
    a copy for each level of helpers.
    """
    blocks, workspace = arguments[0]
    design, values, arms, kinds, possible, levels = blocks
    parameters, gradient, pointwise, predictors, predictor_sums = workspace[:5]
    constants, error_sums, log_terms, scores, odds, count_table = workspace[5:]
    class_count, component_count = len(odds), len(log_terms) // len(odds)
    load_predictors(parameters.coefficients, predictors)
    load_errors(parameters.errors, levels, constants, count_table)
    log_likelihood = 0.0
    for block in range(len(arms)):
        arm, kind = arms[block], kinds[block]
        first_mean = (1 + arm) * class_count

        # The log terms, with logits in place of log class probabilities.
        for k in range(class_count):
            logit = multiply_block(design, block, predictors, k) if k else broadcast_scalar(0.0)
            store_pack(odds, k, logit)
            if not possible[block, k]:
                store_pack(log_terms, k, _LOG_ZERO)
                continue
            mean = multiply_block(design, block, predictors, first_mean + k)
            if kind == EXACT:
                residual = load_pack(values, (block, OUTCOME)) - mean
                for c in range(component_count):
                    z = (residual - constants[arm, OFFSET, c]) * constants[arm, INVERSE_SD, c]
                    log_constant = logit + constants[arm, LOG_CONSTANT, c]
                    store_pack(log_terms, k * component_count + c, log_constant - 0.5 * z * z)
                    store_pack(scores, (k * component_count + c, 0), z)
            elif kind == COUNT:
                for i in range(BLOCK_SIZE):
                    level = np.uint32(values[block, LEVEL, i])
                    scores[k, 0, i] = count_table[k, level, 0]
                    scores[k, 1, i] = count_table[k, level, 1]
                log_term, mean_score, scale_score = evaluate_negative_binomial(
                    load_pack(values, (block, OUTCOME)),
                    mean - constants[0, LOG_DISPERSION, k],
                    constants[0, DISPERSION, k],
                    load_pack(scores, (k, 0)),
                    load_pack(scores, (k, 1)),
                )
                store_term(log_terms, scores, k, logit + log_term, mean_score, scale_score)
            else:
                for c in range(component_count):
                    centre, scale = mean + constants[arm, OFFSET, c], constants[arm, INVERSE_SD, c]
                    log_term, mean_score, scale_score = evaluate_censored_normal(
                        (load_pack(values, (block, OUTCOME)) - centre) * scale,
                        (load_pack(values, (block, UPPER_LIMIT)) - centre) * scale,
                        kind == INTERVAL_CENSORED,
                    )
                    log_term += logit + constants[arm, LOG_WEIGHT, c]
                    row = k * component_count + c
                    store_term(log_terms, scores, row, log_term, mean_score, scale_score)

        # The softmax of the logits, and that of the log terms.
        total_odds, max_logit = broadcast_scalar(1.0), broadcast_scalar(0.0)
        if class_count > 1:
            total_odds, max_logit = exponentiate_rows(odds)
        total, max_term = exponentiate_rows(log_terms)
        weight = load_pack(values, (block, WEIGHT))
        if request & VALUE:
            log_density = approximate_log(total / total_odds) + (max_term - max_logit)
            store_pack(pointwise, (0, block), log_density)
            # Row 0 of the sums is free, since class 0 has no logit.
            accumulate_product(predictor_sums, (0, 0), weight, log_density)
            log_likelihood += pop_sum(predictor_sums, (0, 0))

        # The scores, weighted by each term's posterior probability.
        normalizer = weight / total
        for k in range(class_count):
            posterior, mean_score = broadcast_scalar(0.0), broadcast_scalar(0.0)
            for c in range(component_count if possible[block, k] else 0):
                row, column = k * component_count + c, k if kind == COUNT else c
                responsibility = load_pack(log_terms, row) * normalizer
                z = load_pack(scores, (row, 0))
                score = responsibility * z
                posterior += responsibility
                mean_score += score * constants[arm, INVERSE_SD, column]
                accumulate_product(error_sums, (arm, LOG_WEIGHT, column), responsibility, 1.0)
                accumulate_product(error_sums, (arm, OFFSET, column), score, 1.0)
                if kind == EXACT:
                    accumulate_product(error_sums, (arm, LOG_SD, column), score, z)
                else:
                    shifted = load_pack(scores, (row, 1)) + 1.0
                    accumulate_product(error_sums, (arm, LOG_SD, column), responsibility, shifted)
            if request & POINTWISE:
                previous = load_pack(pointwise, (1 + k, block))
                store_pack(pointwise, (1 + k, block), previous + posterior)
            if request & GRADIENT and possible[block, k]:
                accumulate_score(predictor_sums, first_mean + k, design, block, mean_score)
            if request & GRADIENT and k:
                logit_score = posterior - weight * load_pack(odds, k) / total_odds
                accumulate_score(predictor_sums, k, design, block, logit_score)
    collect_gradient(predictor_sums, error_sums, constants, gradient)
    return log_likelihood


@inner_kernel
def write_pointwise_densities(
    likelihood: Closure, flat: Vector, log_density: Matrix, draws: Matrix, out: Matrix
) -> None:
    for draw in range(len(draws)):
        copy_array(flat, draws[draw])
        call_closure(likelihood, VALUE | POINTWISE)
        copy_array(out[draw], log_density)


def compute_pointwise_densities(
    blocks: Blocks, coefficients: Matrix, errors: Matrix
) -> tuple[Matrix, Matrix]:
    """Return log densities (draws × units), and class probabilities summed over the draws."""
    count = len(errors)
    workspace, flat = allocate_workspace(blocks, errors.shape[1:])
    draws = np.hstack([coefficients.reshape(count, -1), errors.reshape(count, -1)])
    likelihood = make_closure(compute_log_likelihood, blocks, workspace)
    pointwise = workspace.pointwise.reshape(-1, blocks.weight.size)
    log_density = np.empty((count, blocks.weight.size), np.float32)
    write_pointwise_densities(
        likelihood, flat, pointwise[0], np.ascontiguousarray(draws), log_density
    )
    return log_density, pointwise[1:]
