"""The basis functions. A term is a product of factors, times a coding of the treatment.

A numeric factor is a function of u = w·x/|w| − knot, for a few standardised inputs x. A
categorical factor is the indicator of a subset of one input's levels.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tehbench.core.arrays import Labels, Matrix, Vector
from tehbench.methods.numerics.compiled import helper_kernel, inner_kernel
from tehbench.methods.splines.inputs import Inputs

MAX_FACTORS = 3
MAX_INPUTS = 6
LINEAR, HINGE, SMOOTH_HINGE, STEP, SMOOTH_STEP, SUBSET = range(6)
BASELINE = 0
# A term's value is multiplied by CODINGS[coding, t]: 1, t, t − 1 or t − ½.
CODINGS = np.array([[1, 1], [0, 1], [-1, 0], [-0.5, 0.5]], np.float32)

Terms = NDArray[Any]
FACTOR = np.dtype(
    [
        ("shape", np.int32),
        ("input_count", np.int32),
        ("inputs", np.int32, MAX_INPUTS),
        ("weights", np.float32, MAX_INPUTS),
        ("knot", np.float32),
        ("levels", np.int64),  # Bit mask
    ],
    align=True,
)
TERM = np.dtype(
    [
        ("coding", np.int32),
        ("factor_count", np.int32),
        ("variance", np.float64),  # Of the coefficient's prior
        ("factors", FACTOR, MAX_FACTORS),
    ],
    align=True,
)
_ZERO, _HALF, _ONE = np.float32(0), np.float32(0.5), np.float32(1)
_SQUARED_BANDWIDTH = np.float32(0.5)


@helper_kernel
def _multiply_by_factor(
    factor: Any, inputs: Inputs, start: int, buffer: Vector, product: Vector
) -> None:
    shape, row_count = factor["shape"], len(product)
    if shape == SUBSET:
        codes, levels = inputs.codes[factor["inputs"][0]][start:], factor["levels"]
        for i in range(row_count):
            product[i] *= np.float32(np.int32((levels >> codes[i]) & 1))
        return
    squared_norm = 1e-30
    for k in range(factor["input_count"]):
        squared_norm += factor["weights"][k] ** 2
    offset = _ZERO if shape == LINEAR else -factor["knot"]
    for i in range(row_count):
        buffer[i] = offset
    for k in range(factor["input_count"]):
        values = inputs.values[factor["inputs"][k]][start:]
        weight = np.float32(factor["weights"][k] / np.sqrt(squared_norm))
        for i in range(row_count):
            buffer[i] += weight * values[i]
    if shape == LINEAR:
        for i in range(row_count):
            product[i] *= buffer[i]
    elif shape == HINGE:
        for i in range(row_count):
            product[i] *= buffer[i] if buffer[i] > _ZERO else _ZERO
    elif shape == STEP:
        for i in range(row_count):
            product[i] *= _ONE if buffer[i] > _ZERO else _ZERO
    elif shape == SMOOTH_HINGE:
        for i in range(row_count):
            u = buffer[i]
            product[i] *= _HALF * (u + np.sqrt(u * u + _SQUARED_BANDWIDTH))
    else:
        for i in range(row_count):
            u = buffer[i]
            product[i] *= _HALF + _HALF * u / np.sqrt(u * u + _SQUARED_BANDWIDTH)


@helper_kernel
def multiply_by_term(
    term: Any, inputs: Inputs, start: int, buffer: Vector, product: Vector
) -> None:
    """Multiply `product`, whose first row is `start`, by the factors of `term`."""
    for k in range(term["factor_count"]):
        _multiply_by_factor(term["factors"][k], inputs, start, buffer, product)


def sum_terms(terms: Terms, coefficients: Vector, starts: Labels, inputs: Inputs) -> Matrix:
    """Return in row d the sum of coefficient × term, from `starts[d]` up to `starts[d + 1]`."""
    sums = np.zeros((len(starts) - 1, inputs.values.shape[1]))
    _add_terms(terms, coefficients, starts, inputs, np.empty((2, sums.shape[1]), np.float32), sums)
    return sums


@inner_kernel
def _add_terms(
    terms: Terms,
    coefficients: Vector,
    starts: Labels,
    inputs: Inputs,
    buffers: Matrix,
    sums: Matrix,
) -> None:
    product = buffers[0]
    for draw in range(len(sums)):
        row = sums[draw]
        for index in range(starts[draw], starts[draw + 1]):
            coefficient = coefficients[index]
            if coefficient != 0:
                for i in range(len(row)):
                    product[i] = _ONE
                multiply_by_term(terms[index], inputs, 0, buffers[1], product)
                for i in range(len(row)):
                    row[i] += coefficient * product[i]
