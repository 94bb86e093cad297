"""The buffers of the likelihood, and the transfer of parameters and gradients to and from them."""

import math
from typing import NamedTuple

from tehbench.core.arrays import Matrix, Vector
from tehbench.methods.latent.families import LOG_ROOT_TWO_PI, tabulate_counts
from tehbench.methods.latent.model import (
    BASELINE,
    EFFECT,
    LOG_SD,
    LOG_WEIGHT,
    MEMBERSHIP,
    OFFSET,
)
from tehbench.methods.latent.simd import pop_sum
from tehbench.methods.numerics.compiled import helper_kernel

# The rows of `Workspace.constants` other than `LOG_WEIGHT` and `OFFSET`, and those for counts.
LOG_CONSTANT, INVERSE_SD = 2, 3
LOG_DISPERSION, DISPERSION = 0, 1


class Parameters(NamedTuple):
    """One draw, or a gradient, with the shapes of `Draws` less the first axis."""

    coefficients: Matrix
    errors: Matrix


class Workspace(NamedTuple):
    """The input, the output and the buffers of `compute_log_likelihood`."""

    parameters: Parameters
    gradient: Parameters
    pointwise: Matrix
    """(Log density, then each class's posterior probability) × block × unit."""
    predictors: Matrix
    """A row of coefficients for each class's logit, then its mean in arm 0, then in arm 1."""
    predictor_sums: Matrix
    """The gradient in `predictors`, as partial sums."""
    constants: Matrix
    """Arm × (log weight, offset, log constant, 1/s.d.) × component."""
    error_sums: Matrix
    """Partial sums of the responsibility times 1, the mean score, and the scale score + 1."""
    log_terms: Matrix
    """A row for each class and component: the log terms, then the terms relative to the largest."""
    scores: Matrix
    """Term × (mean score, scale score) × unit. They are z and z² − 1 for an exact outcome."""
    odds: Matrix
    """Class × unit: the logits, then the odds against the most probable class."""
    count_table: Matrix
    """Class × level × (value, derivative)."""


@helper_kernel
def load_predictors(coefficients: Matrix, predictors: Matrix) -> None:
    class_count = coefficients.shape[1]
    for k in range(class_count):
        for j in range(coefficients.shape[2]):
            baseline = coefficients[BASELINE, k, j]
            predictors[k, j] = coefficients[MEMBERSHIP, k, j]
            predictors[class_count + k, j] = baseline
            predictors[2 * class_count + k, j] = baseline + coefficients[EFFECT, k, j]


@helper_kernel
def load_errors(errors: Matrix, levels: Vector, constants: Matrix, count_table: Matrix) -> None:
    for c in range(errors.shape[2]):
        if len(levels):
            r = math.exp(errors[0, 0, c])
            constants[0, LOG_DISPERSION, c], constants[0, DISPERSION, c] = errors[0, 0, c], r
            constants[0, INVERSE_SD, c] = constants[1, INVERSE_SD, c] = 1.0
            tabulate_counts(levels, c, r, count_table)
            continue
        for arm in range(2):
            log_weight, log_sd = errors[arm, LOG_WEIGHT, c], errors[arm, LOG_SD, c]
            constants[arm, LOG_WEIGHT, c] = log_weight
            constants[arm, OFFSET, c] = errors[arm, OFFSET, c]
            constants[arm, LOG_CONSTANT, c] = log_weight - log_sd - LOG_ROOT_TWO_PI
            constants[arm, INVERSE_SD, c] = math.exp(-log_sd)


@helper_kernel
def collect_gradient(
    predictor_sums: Matrix, error_sums: Matrix, constants: Matrix, gradient: Parameters
) -> None:
    """Move the partial sums to `gradient`."""
    coefficients, errors = gradient
    class_count = coefficients.shape[1]
    for k in range(class_count):
        for j in range(coefficients.shape[2]):
            treated = pop_sum(predictor_sums, (2 * class_count + k, j))
            coefficients[MEMBERSHIP, k, j] = pop_sum(predictor_sums, (k, j))
            coefficients[BASELINE, k, j] = pop_sum(predictor_sums, (class_count + k, j)) + treated
            coefficients[EFFECT, k, j] = treated
    for c in range(errors.shape[2]):
        log_dispersion_gradient = 0.0
        for arm in range(2):
            weight_sum = pop_sum(error_sums, (arm, LOG_WEIGHT, c))
            score_sum = pop_sum(error_sums, (arm, OFFSET, c))
            scale_gradient = pop_sum(error_sums, (arm, LOG_SD, c)) - weight_sum
            if len(errors) == 1:
                log_dispersion_gradient += scale_gradient
                errors[0, 0, c] = log_dispersion_gradient
            else:
                errors[arm, LOG_WEIGHT, c], errors[arm, LOG_SD, c] = weight_sum, scale_gradient
                errors[arm, OFFSET, c] = score_sum * constants[arm, INVERSE_SD, c]
