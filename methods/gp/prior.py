"""Weak priors on the hyperparameters, which shrink the relevance of noise covariates."""

import numpy as np
from scipy.special import expit

from tehbench.core.arrays import Matrix, Vector
from tehbench.methods.gp.covariance import Rows

_LOG_SD = 3.0
_EFFECT_PENALTY = 0.5
_EXPECTED_COVARIATES = 10


class Prior:
    """Log-normal priors on ratios that do not depend on the units of the data.

    The variances of the noise and of μ are taken over the outcome's, and that of τ over the
    noise's. A covariate's ratio w is its slope's prior variance (variance · relevance) over the
    slope's sampling variance, so w = 1 is the limit of detection. The prior of w is centred there,
    or lower if there are many covariates, and has the further factor (1 + w)^(−log(p)/4). With it,
    a slope needs z² > 1 + log(p)/2 to be fitted, where the marginal likelihood alone asks z² > 1.
    A slope of τ needs 1 more, since weak effect modifiers are left to the additive kernels.
    """

    def __init__(self, rows: Rows, variable_count: int) -> None:
        n, p = len(rows.outcome), variable_count
        noise, baseline, effect = 0, 1, p + 2
        self._to_ratios = np.eye(2 * p + 3)
        self._to_ratios[effect, noise] = -1
        self._offset, self._center, self._penalty = np.zeros((3, 2 * p + 3))
        for variance, information in ((baseline, n), (effect, n * rows.arm.var())):
            relevances = slice(variance + 1, variance + 1 + p)
            self._to_ratios[relevances, [noise, variance]] = -1, 1
            self._offset[relevances] = np.log(information)
            self._center[relevances] = -np.log(max(p / _EXPECTED_COVARIATES, 1))
            self._penalty[relevances] = (
                np.log(max(p, 1)) / 4 + (variance == effect) * _EFFECT_PENALTY
            )

    def compute_loss(self, log_parameters: Vector) -> float:
        """Return the negative log density, up to a constant."""
        ratios = self._to_ratios @ log_parameters + self._offset
        distance = (ratios - self._center) / _LOG_SD
        return float(distance @ distance / 2 + self._penalty @ np.logaddexp(0, ratios))

    def compute_derivatives(self, log_parameters: Vector) -> tuple[Vector, Matrix]:
        """Return the gradient and Hessian of `compute_loss`."""
        ratios = self._to_ratios @ log_parameters + self._offset
        fitted = expit(ratios)
        slope = (ratios - self._center) / _LOG_SD**2 + self._penalty * fitted
        curvature = 1 / _LOG_SD**2 + self._penalty * fitted * (1 - fitted)
        return slope @ self._to_ratios, (self._to_ratios.T * curvature) @ self._to_ratios
