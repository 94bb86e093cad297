"""The marginal likelihood, and its derivatives in the logarithms of the hyperparameters.

The large operations use NumPy, because SciPy's hold the GIL and would serialise concurrent folds.
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import cho_solve, lapack

from tehbench.core.arrays import Matrix, Vector
from tehbench.methods.gp.covariance import CONSTANT_VARIANCE, Hyperparameters, Rows

_MAX_DIRECT_SIZE = 64


class MarginalLikelihood:
    """`loss` = ½·yᵀK⁻¹y + ½·log |K|."""

    def __init__(self, rows: Rows, hyperparameters: Hyperparameters) -> None:
        self._rows, self._hyperparameters = rows, hyperparameters
        x, arm, outcome = rows
        baseline, baseline_slope = hyperparameters.baseline.compute_covariances(x, x)
        effect, effect_slope = hyperparameters.effect.compute_covariances(x, x)
        for matrix in (effect, effect_slope):
            matrix *= arm
            matrix *= arm[:, None]
        self._terms = (
            (hyperparameters.baseline, baseline, baseline_slope),
            (hyperparameters.effect, effect, effect_slope),
        )
        constants = np.sqrt(CONSTANT_VARIANCE) * np.array([np.ones(len(x)), arm])
        covariance = constants.T @ constants.copy()
        covariance += baseline
        covariance += effect
        covariance[np.diag_indices(len(x))] += hyperparameters.noise_variance
        # A transpose is in LAPACK's layout, which makes copies faster or unnecessary.
        self._cholesky_factor = np.linalg.cholesky(covariance.T)
        self.alpha = cho_solve((self._cholesky_factor.T, False), outcome, check_finite=False)
        self.loss = float(outcome @ self.alpha / 2 + np.log(np.diag(self._cholesky_factor)).sum())

    def compute_derivatives(self) -> tuple[Vector, Matrix, Matrix]:
        """Return the gradient, the curvature, and the columns Kᵢα, where α = K⁻¹y.

        The gradient is ½·tr((K⁻¹ − ααᵀ)·Kᵢ). The curvature ½·(Kᵢα)ᵀK⁻¹(Kⱼα) is
        the average information of Gilmour, Thompson and Cullis (1995).
        """
        x, alpha, noise = self._rows.covariates, self.alpha, self._hyperparameters.noise_variance
        whitening = self._cholesky_factor.copy()
        _invert_lower_triangle(whitening)
        inverse = whitening.T @ whitening
        powers = np.column_stack([np.ones(len(x)), x, x**2]).astype(np.float64)
        ends = [1, 1 + x.shape[1]]
        traces: list[ArrayLike] = [[noise * np.trace(inverse)]]
        products = [noise * alpha[:, None]]
        for kernel, term, slope in self._terms:
            # Kᵢ = −½·relevanceⱼ·(xⱼ − x′ⱼ)² ∘ slope. Expanding the square avoids forming it.
            constant, linear, square = np.split(slope @ (alpha[:, None] * powers), ends, axis=1)
            products.append(term @ alpha[:, None])
            products.append(kernel.relevance * (x * linear - (x**2 * constant + square) / 2))
            traces.append([np.vdot(inverse, term)])
            weighted = (inverse * slope) @ powers[:, : ends[1]]
            constant, linear = weighted[:, :1], weighted[:, 1:]
            traces.append(kernel.relevance * (x * (linear - x * constant)).sum(axis=0))
        directions = np.hstack(products)
        whitened = whitening @ directions
        gradient = (np.concatenate(traces) - alpha @ directions) / 2
        return gradient, whitened.T @ whitened / 2, directions


def _invert_lower_triangle(matrix: Matrix) -> None:
    """Invert a lower triangular `matrix` in place."""
    if len(matrix) <= _MAX_DIRECT_SIZE:
        matrix[:] = lapack.dtrtri(np.asarray(matrix, np.float64), lower=True)[0]
        return
    half = len(matrix) // 2
    first, coupling, second = matrix[:half, :half], matrix[half:, :half], matrix[half:, half:]
    _invert_lower_triangle(first)
    _invert_lower_triangle(second)
    np.negative(second @ (coupling @ first), out=coupling)
