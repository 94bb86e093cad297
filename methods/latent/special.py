"""Special functions. Those of packs are polynomials with single precision."""

import math
from collections.abc import Callable

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial
from scipy.special import erfcx

from tehbench.core.arrays import Vector
from tehbench.methods.latent.simd import (
    Pack,
    broadcast_scalar,
    extract_exponent,
    round_to_integer,
    scale_by_power_of_two,
    select_by_sign,
    take_absolute,
    take_maximum,
)
from tehbench.methods.numerics.compiled import helper_kernel


def _fit_polynomial(
    function: Callable[[Vector], Vector], degree: int, radius: float
) -> tuple[float, ...]:
    """Return the coefficients of the interpolant on ±`radius`, from the highest power down."""
    interpolant = Chebyshev.interpolate(function, degree, (-radius, radius))
    return tuple(interpolant.convert(kind=Polynomial).coef[::-1].tolist())


def _compute_tail_quotient(u: Vector) -> Vector:
    t = u + 0.5
    return erfcx(_TAIL_SCALE * (1 / t - 1) / math.sqrt(2)) / (2 * t)


_LOG_2 = math.log(2)
# Far below float32's precision, and far above the subnormal numbers, which are slow.
_MIN_EXPONENT = -50.0
_TAIL_SCALE = 4.0
_EXP2_SERIES = _fit_polynomial(np.exp2, 5, 0.5)
_ATANH_SERIES = tuple(2 / power for power in (7, 5, 3, 1))
_TAIL_SERIES = _fit_polynomial(_compute_tail_quotient, 9, 0.5)


@helper_kernel
def evaluate_polynomial(coefficients: tuple[float, ...], x: Pack) -> Pack:
    total = broadcast_scalar(coefficients[0])
    for index in range(1, len(coefficients)):
        total = total * x + coefficients[index]
    return total


@helper_kernel
def approximate_exp(x: Pack) -> Pack:
    """exp(x) = 2^k · 2^(x/log 2 − k), for x < 88. It is at least e⁻⁵⁰."""
    power = take_maximum(x, _MIN_EXPONENT) * (1 / _LOG_2)
    k = round_to_integer(power)
    return scale_by_power_of_two(evaluate_polynomial(_EXP2_SERIES, power - k), k)


@helper_kernel
def approximate_log(x: Pack) -> Pack:
    """log(2^k · m) = k·log 2 + 2·atanh((m − 1)/(m + 1)), with m between √½ and √2."""
    k = extract_exponent(x)
    mantissa = scale_by_power_of_two(x, 0.0 - k)
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    return k * _LOG_2 + ratio * evaluate_polynomial(_ATANH_SERIES, ratio * ratio)


@helper_kernel
def compute_normal_tail(z: Pack, density: Pack, factor: Pack) -> Pack:
    """Return s·P(Z > z), given `density` = s·exp(−z²/2), and `factor` = s where z ≤ 0.

    For z > 0, P(Z > z)·exp(z²/2) is t times a polynomial in t = 4/(4 + z).
    """
    t = _TAIL_SCALE / (_TAIL_SCALE + take_absolute(z))
    tail = density * t * evaluate_polynomial(_TAIL_SERIES, t - 0.5)
    return select_by_sign(z, tail, factor - tail)


@helper_kernel
def digamma(x: float) -> float:
    """Return ψ(x), by ψ(x) = ψ(x + 1) − 1/x and the asymptotic series."""
    shift = 0.0
    while x < 6:
        shift -= 1 / x
        x += 1
    square = 1 / (x * x)
    return shift + math.log(x) - 0.5 / x - square * (1 / 12 - square * (1 / 120 - square / 252))


@helper_kernel
def expit(x: float) -> float:
    return 1 / (1 + math.exp(-x))
