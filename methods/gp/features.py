"""Inducing points, which turn a Gaussian process into a linear model with N(0, 1) weights."""

import numpy as np
from scipy.linalg import lapack, solve_triangular

from tehbench.core.arrays import Matrix, Vector
from tehbench.methods.gp.covariance import CONSTANT_VARIANCE, Kernel
from tehbench.methods.numerics.encoding import CovariateScale

_MAX_POINTS = 1000
# Below this fraction of the kernel's variance, a pivot is mostly rounding error.
_MIN_PIVOT = 1e-12


class Features:
    """A constant and L⁻¹·k(Z, x), where LLᵀ = k(Z, Z): Nyström's approximation.

    A pivoted Cholesky factorisation adds to Z the candidate of largest residual variance, until
    that is below `tolerance`. A smooth kernel therefore needs few points.
    """

    def __init__(
        self, kernel: Kernel, scale: CovariateScale, candidates: Matrix, tolerance: float
    ) -> None:
        candidates = scale.standardize(candidates)
        tolerance = max(tolerance, _MIN_PIVOT * kernel.variance)
        covariance = kernel.compute_covariances(candidates, candidates)[0].T
        # Rounding would otherwise choose the first pivot, since all variances are equal.
        np.fill_diagonal(covariance, kernel.variance)
        cholesky_factor, pivots, rank, _ = lapack.dpstrf(
            np.asarray(covariance, np.float64), tol=tolerance, lower=True, overwrite_a=True
        )
        rank = min(rank, _MAX_POINTS)
        self._kernel, self._scale = kernel, scale
        self._indices = pivots[:rank] - 1
        self._points = candidates[self._indices]
        self._cholesky_factor = np.array(cholesky_factor[:rank, :rank], order="F")
        self.size = rank + 1

    def __call__(self, covariates: Matrix) -> Matrix:
        """Return the features, with shape (n_features, n_units)."""
        values = self._scale.standardize(covariates)
        covariance = self._kernel.compute_covariances(values, self._points)[0].T
        whitened = self._whiten_columns(covariance)
        return np.vstack([np.full(len(covariates), np.sqrt(CONSTANT_VARIANCE)), whitened])

    def solve_weights(self, values: Matrix) -> Matrix:
        """Return the weights that interpolate each column of `values`, given at the candidates."""
        weights = self._whiten_columns(values[self._indices])
        return np.vstack([np.zeros(values.shape[1]), weights])

    def compute_residual_variance(self, features: Matrix) -> Vector:
        """Return the part of each unit's prior variance that `features` omit."""
        return np.maximum(self._kernel.variance - (features[1:] ** 2).sum(axis=0), 0)

    def _whiten_columns(self, values: Matrix) -> Matrix:
        return solve_triangular(self._cholesky_factor, values, lower=True, check_finite=False)
