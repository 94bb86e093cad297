"""The sampler's dense metric: a normal approximation of the posterior, adapted to its draws."""

import math
from typing import NamedTuple

import numpy as np

from tehbench.core.arrays import Matrix, Vector
from tehbench.methods.latent.simd import BLOCK_SIZE, allocate_packs, store_pack
from tehbench.methods.latent.vectors import multiply_block
from tehbench.methods.numerics.compiled import helper_kernel

# The weight of the previous approximation, as a number of draws.
_PRIOR_DRAW_COUNT = 5.0
# Directions that are not normal limit the step size, so they are narrowed by this power.
_NARROWING_EXPONENT = 0.125


class Approximation(NamedTuple):
    """A normal distribution with the covariance `factor` · `factor`ᵀ."""

    mean: Vector
    factor: Matrix


class Metric(NamedTuple):
    """An `Approximation` in the layout of `multiply_vector`, and the buffers for that."""

    mean: Vector
    factor: Matrix
    transpose: Matrix
    operand: Matrix
    product: Matrix
    flat_product: Vector
    """A view of `product`."""


def make_metric(approximation: Approximation) -> Metric:
    mean, factor = approximation
    size, block_count = len(mean), math.ceil(len(mean) / BLOCK_SIZE)
    padded = np.zeros((2, block_count * BLOCK_SIZE, size), np.float32)
    padded[0, :size], padded[1, :size] = factor, factor.T
    packs = allocate_packs(2, block_count, size, BLOCK_SIZE)
    packs[:] = padded.reshape(2, block_count, BLOCK_SIZE, size).swapaxes(2, 3)
    product = allocate_packs(block_count, BLOCK_SIZE)
    return Metric(mean, packs[0], packs[1], allocate_packs(1, size), product, product.ravel())


@helper_kernel
def multiply_vector(matrix: Matrix, operand: Matrix, product: Matrix) -> None:
    """Write `matrix` · operand[0] to `product`."""
    for block in range(len(matrix)):
        store_pack(product, block, multiply_block(matrix, block, operand, 0))


def update_approximation(
    previous: Approximation, positions: Matrix, gradients: Matrix
) -> Approximation:
    """Return the approximation whose covariance Σ solves Σ·cov(`gradients`)·Σ = cov(`positions`).

    This is exact for a normal posterior with few draws, as in nutpie's adaptation. It is solved
    in the coordinates of `previous`, so that directions without draws are unchanged. An eigenvalue
    of cov(`positions`)·cov(`gradients`) is 1 where the posterior is normal, and above 1 elsewhere.
    """
    prior_weight = _PRIOR_DRAW_COUNT / (len(positions) + _PRIOR_DRAW_COUNT)

    def estimate_covariance(rows: Matrix) -> Matrix:
        centred = rows - rows.mean(axis=0)
        return prior_weight * (centred.T @ centred / _PRIOR_DRAW_COUNT + np.eye(rows.shape[1]))

    whitened = np.linalg.solve(previous.factor, positions.T).T
    cholesky = np.linalg.cholesky(estimate_covariance(whitened))
    gradient_covariance = estimate_covariance(gradients @ previous.factor)
    eigenvalues, eigenvectors = np.linalg.eigh(cholesky.T @ gradient_covariance @ cholesky)
    scales = np.maximum(eigenvalues, prior_weight**2) ** -0.25
    scales /= np.maximum(eigenvalues, 1) ** _NARROWING_EXPONENT
    factor = previous.factor @ cholesky @ (eigenvectors * scales)
    return Approximation(
        positions.mean(axis=0) + factor @ (gradients.mean(axis=0) @ factor), factor
    )
