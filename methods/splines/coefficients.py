"""The normal posterior of the coefficients, given the terms."""

import math

from tehbench.core.arrays import Vector
from tehbench.methods.numerics.compiled import helper_kernel, inner_kernel
from tehbench.methods.splines.sampler import JITTER, Regression, compute_inner_product


@helper_kernel
def _invert_cholesky_factor(model: Regression, size: int, noise_variance: float) -> None:
    """Set the lower triangle of `whitening` to L⁻¹, where LLᵀ = A."""
    matrix = model.whitening
    for j in range(size):
        ridge = noise_variance / model.terms[j]["variance"] + JITTER * model.gram[j, j]
        for k in range(j + 1):
            value = model.gram[j, k] - compute_inner_product(matrix[j][:k], matrix[k])
            matrix[j, k] = value / matrix[k, k] if k < j else math.sqrt(max(value, 0.0) + ridge)
    for j in range(size):
        matrix[j, j] = 1 / matrix[j, j]
        for k in range(j):
            value = 0.0
            for m in range(k, j):
                value -= matrix[j, m] * matrix[m, k]
            matrix[j, k] = value * matrix[j, j]


@inner_kernel
def solve_normal_equations(model: Regression, size: int, noise_variance: float) -> None:
    """Recompute `whitening`, `inverse` and `mean`, without the rounding errors of past updates."""
    _invert_cholesky_factor(model, size, noise_variance)
    moments = model.products
    for j in range(size):
        moments[j] = compute_inner_product(model.columns[j], model.response)
        model.mean[j] = 0
        model.inverse[j][:size] = 0
    for j in range(size):
        row = model.whitening[j][: j + 1]
        whitened_moment = compute_inner_product(row, moments)
        for k in range(j + 1):
            model.mean[k] += whitened_moment * row[k]
            weight, target = row[k], model.inverse[k]
            for m in range(j + 1):
                target[m] += weight * row[m]


@inner_kernel
def draw_coefficients(
    model: Regression, noise: Vector, noise_variance: float, coefficients: Vector, residual: Vector
) -> float:
    """Turn standard normal `noise` into `coefficients`. Fill `residual`, and return its square."""
    size = len(coefficients)
    solve_normal_equations(model, size, noise_variance)
    for i in range(len(residual)):
        residual[i] = model.response[i]
    for j in range(size):
        deviation = 0.0
        for k in range(j, size):
            deviation += model.whitening[k, j] * noise[k]
        coefficient = coefficients[j] = model.mean[j] + math.sqrt(noise_variance) * deviation
        column = model.columns[j]
        for i in range(len(residual)):
            residual[i] -= coefficient * column[i]
    return compute_inner_product(residual, residual)
