"""One arm's error: a mixture of normals with mean 0 and a given s.d., from a free shape.

A shape has a row each of g, δ and u, with a column per component. With q = softmax(g),
d = δ − Σqδ, s = exp(u − ū), v = Σq(d² + s²), floor f and h = (1 − f²)/v, component c has weight
q, offset σ·√h·d and variance σ²·(f² + h·s²). Mean and s.d. are then parameters of their own, and
stay well determined when the components are not (as in Kamary, Lee and Robert, 2018).
"""

import math

from tehbench.core.arrays import Matrix, Vector
from tehbench.methods.latent.model import (
    COMPONENT_COUNT,
    COMPONENT_FLOOR,
    LOG_SD,
    LOG_SD_SD,
    LOG_WEIGHT,
    OFFSET,
    OFFSET_SD,
)
from tehbench.methods.numerics.compiled import helper_kernel

SHAPE_SIZE = 3 * COMPONENT_COUNT
_G, _DELTA, _U = range(0, SHAPE_SIZE, COMPONENT_COUNT)
_FLOOR_VARIANCE = COMPONENT_FLOOR**2
# The rows of an arm's intermediate values. The last holds v in its first column.
_EXP_G, _Q, _D, _SQUARE, _VARIANCE = range(5)
INTERMEDIATE_SHAPE = (2, 5, COMPONENT_COUNT)


@helper_kernel
def write_components(
    position: Vector, start: int, sd: float, arm: int, errors: Matrix, saved: Matrix
) -> None:
    """Write `arm`'s log weights, offsets and variances to `errors`, from the shape at `start`."""
    total = mean_delta = mean_u = variance = 0.0
    for c in range(COMPONENT_COUNT):
        exp_g = saved[arm, _EXP_G, c] = math.exp(position[start + _G + c])
        total += exp_g
        mean_delta += exp_g * position[start + _DELTA + c]
        mean_u += position[start + _U + c] / COMPONENT_COUNT
    for c in range(COMPONENT_COUNT):
        q = saved[arm, _Q, c] = saved[arm, _EXP_G, c] / total
        d = saved[arm, _D, c] = position[start + _DELTA + c] - mean_delta / total
        square = saved[arm, _SQUARE, c] = math.exp(2 * (position[start + _U + c] - mean_u))
        variance += q * (d * d + square)
    saved[arm, _VARIANCE, 0] = variance
    h, log_total = (1 - _FLOOR_VARIANCE) / variance, math.log(total)
    for c in range(COMPONENT_COUNT):
        errors[arm, LOG_WEIGHT, c] = position[start + _G + c] - log_total
        errors[arm, OFFSET, c] = sd * math.sqrt(h) * saved[arm, _D, c]
        errors[arm, LOG_SD, c] = sd * sd * (_FLOOR_VARIANCE + h * saved[arm, _SQUARE, c])


@helper_kernel
def backpropagate_components(
    start: int, sd: float, arm: int, error_gradient: Matrix, saved: Matrix, out: Vector
) -> float:
    """Write the gradient in the shape at `start` to `out`, and return the derivative in log σ."""
    variance = saved[arm, _VARIANCE, 0]
    h = (1 - _FLOOR_VARIANCE) / variance
    log_sd_gradient = variance_gradient = shift_gradient = 0.0
    for c in range(COMPONENT_COUNT):
        d, scaled_square = saved[arm, _D, c], h * saved[arm, _SQUARE, c]
        delta_gradient = error_gradient[arm, OFFSET, c] * sd * math.sqrt(h)
        u_gradient = (
            error_gradient[arm, LOG_SD, c] * scaled_square / (_FLOOR_VARIANCE + scaled_square)
        )
        out[start + _DELTA + c], out[start + _U + c] = delta_gradient, u_gradient
        shift_gradient += delta_gradient
        log_sd_gradient += delta_gradient * d + error_gradient[arm, LOG_SD, c]
        variance_gradient -= (delta_gradient * d + u_gradient) / (2 * variance)

    total_g = total_u = 0.0
    for c in range(COMPONENT_COUNT):
        q, d, square = saved[arm, _Q, c], saved[arm, _D, c], saved[arm, _SQUARE, c]
        weight_gradient = variance_gradient * (d * d + square) - shift_gradient * d
        out[start + _G + c] = error_gradient[arm, LOG_WEIGHT, c] + q * weight_gradient
        out[start + _DELTA + c] += q * (2 * variance_gradient * d - shift_gradient)
        out[start + _U + c] += 2 * variance_gradient * q * square
        total_g += out[start + _G + c]
        total_u += out[start + _U + c]
    for c in range(COMPONENT_COUNT):
        out[start + _G + c] -= saved[arm, _Q, c] * total_g
        out[start + _U + c] -= total_u / COMPONENT_COUNT
    return log_sd_gradient


@helper_kernel
def add_shape_prior(position: Vector, start: int, arm: int, saved: Matrix, out: Vector) -> float:
    """Return the log prior, and add its gradient: exp(g) ~ Exp(1), so q ~ Dirichlet(1)."""
    total = 0.0
    for c in range(COMPONENT_COUNT):
        delta, u = position[start + _DELTA + c] / OFFSET_SD, position[start + _U + c] / LOG_SD_SD
        total += position[start + _G + c] - saved[arm, _EXP_G, c] - 0.5 * (delta * delta + u * u)
        out[start + _G + c] += 1 - saved[arm, _EXP_G, c]
        out[start + _DELTA + c] -= delta / OFFSET_SD
        out[start + _U + c] -= u / LOG_SD_SD
    return total
