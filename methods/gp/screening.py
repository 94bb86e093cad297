"""Score tests for nonlinear terms that the gradient cannot detect.

At a long length scale a covariate acts linearly, and the marginal likelihood's gradient does not
depend on its curvature or interactions. Those require a restart at a shorter length scale.
"""

import numpy as np
from scipy.special import chdtri

from tehbench.core.arrays import Labels, Matrix, Vector
from tehbench.methods.gp.covariance import Rows

# For each family of tests, by Bonferroni's bound.
_SIGNIFICANCE_LEVEL = 0.05
_RESTART_RELEVANCE = 0.3


def _is_significant(scores: Matrix, variances: Matrix, test_count: int) -> np.ndarray:
    return (scores**2 > chdtri(1, _SIGNIFICANCE_LEVEL / max(test_count, 1)) * variances).any(axis=0)


def find_nonlinear_covariates(x: Matrix, residual: Vector) -> np.ndarray:
    """Return a mask of the covariates whose powers up to 3, or products, predict `residual`."""
    p = x.shape[1]
    residual = residual - residual.mean()
    hermite = np.array([x, x**2 - 1, x**3 - 3 * x])
    hermite -= hermite.mean(axis=1, keepdims=True)
    has_main_effect = _is_significant(residual @ hermite, residual**2 @ hermite**2, 3 * p)
    weighted = x.T * residual
    return has_main_effect | _is_significant(weighted @ x, weighted**2 @ x**2, p * (p + 1) // 2)


def reset_length_scales(
    rows: Rows, variable_indices: Labels, log_parameters: Vector, residual: Vector
) -> Vector:
    """Shorten the length scales of the covariates that predict `residual` in μ or in τ."""
    log_parameters = log_parameters.copy()
    bases = (np.ones_like(residual), rows.arm - rows.arm.mean())
    for kernel, basis in zip(log_parameters[1:].reshape(2, -1), bases, strict=True):
        # An omitted term's variance is at most the noise variance, whatever the kernel's.
        restart_value = np.log(_RESTART_RELEVANCE) + min(0, log_parameters[0] - kernel[0])
        indices = 1 + variable_indices[find_nonlinear_covariates(rows.covariates, residual * basis)]
        kernel[indices] = np.maximum(kernel[indices], restart_value)
    return log_parameters
