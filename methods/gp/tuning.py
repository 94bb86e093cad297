"""Hyperparameters that maximise the marginal likelihood times their prior."""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from tehbench.core.arrays import Labels, Matrix, Vector
from tehbench.methods.gp.covariance import Hyperparameters, Rows
from tehbench.methods.gp.marginal_likelihood import MarginalLikelihood
from tehbench.methods.gp.prior import Prior
from tehbench.methods.gp.screening import reset_length_scales

_PILOT_ROWS = 500
_MAX_STEPS = 30
_MAX_RESTARTS = 2
_DAMPED_STEP, _MAX_STEP = 2.0, 4.0
# Half a unit of log likelihood is one standard error of one parameter.
_MIN_GAIN = 0.5
# Within these bounds the covariance stays positive definite despite rounding.
_MIN_NOISE, _MAX_VARIANCE, _MAX_RELEVANCE = 1e-6, 1e4, 400.0


class Iterate(NamedTuple):
    log_parameters: Vector
    loss: float
    likelihood: MarginalLikelihood


def _clip_parameters(log_parameters: Vector) -> Vector:
    log_parameters = log_parameters.copy()
    log_parameters[0] = max(log_parameters[0], np.log(_MIN_NOISE))
    for kernel in log_parameters[1:].reshape(2, -1):
        kernel[0] = min(kernel[0], np.log(_MAX_VARIANCE))
        kernel[1:] = np.minimum(kernel[1:], np.log(_MAX_RELEVANCE))
    return log_parameters


class Objective:
    """The negative log posterior. All columns of one variable share a relevance.

    `variable_indices` has the index of each column's variable.
    """

    def __init__(self, rows: Rows, variable_indices: Labels) -> None:
        count = int(variable_indices.max(initial=-1)) + 1
        self._rows, self._prior = rows, Prior(rows, count)
        kernel = np.append(0, 1 + variable_indices)
        self._expansion = np.eye(2 * count + 3)[[0, *(1 + kernel), *(2 + count + kernel)]]

    def expand_parameters(self, log_parameters: Vector) -> Hyperparameters:
        return Hyperparameters.from_log_parameters(self._expansion @ log_parameters)

    def evaluate_loss(self, log_parameters: Vector) -> Iterate:
        likelihood = MarginalLikelihood(self._rows, self.expand_parameters(log_parameters))
        loss = likelihood.loss + self._prior.compute_loss(log_parameters)
        return Iterate(log_parameters, loss, likelihood)

    def compute_derivatives(self, point: Iterate) -> tuple[Vector, Matrix, Matrix]:
        """Return what `MarginalLikelihood.compute_derivatives` does, for this loss."""
        gradient, curvature, directions = point.likelihood.compute_derivatives()
        prior_gradient, prior_curvature = self._prior.compute_derivatives(point.log_parameters)
        return (
            gradient @ self._expansion + prior_gradient,
            self._expansion.T @ curvature @ self._expansion + prior_curvature,
            directions @ self._expansion,
        )

    def minimize_loss(self, log_parameters: Vector) -> Iterate:
        """Take damped Newton steps until the loss decreases by less than `_MIN_GAIN`."""
        point = self.evaluate_loss(log_parameters)
        for _ in range(_MAX_STEPS):
            gradient, curvature, _ = self.compute_derivatives(point)
            step = -np.linalg.solve(curvature + np.diag(np.abs(gradient) / _DAMPED_STEP), gradient)
            step /= max(1, np.abs(step).max() / _MAX_STEP)
            for length in (1, 0.3, 0.1):
                trial = self.evaluate_loss(_clip_parameters(point.log_parameters + length * step))
                gain = point.loss - trial.loss
                if gain > 0:
                    point = trial
                    break
            if gain < _MIN_GAIN:
                break
        return point


class TuningResult(NamedTuple):
    """The posterior mode of the hyperparameters, and the effect of their uncertainty.

    To first order, a change δ in the log parameters moves the posterior mean as a change of the
    prior mean to Σ δᵢ·Kᵢα would (Kass and Steffey, 1989). The shifts are those functions of μ and
    τ at the rows, with a column for each independent direction of δ's Laplace approximation.
    """

    hyperparameters: Hyperparameters
    baseline_shifts: Matrix
    effect_shifts: Matrix


def tune_hyperparameters(rows: Rows, variable_indices: Labels) -> TuningResult:
    """Find the posterior mode. Most Newton steps use only the first `_PILOT_ROWS` rows."""
    objective, count = Objective(rows, variable_indices), len(np.unique(variable_indices))
    reset_scales = partial(reset_length_scales, rows, variable_indices)
    relevance = np.full(count, 0.5) / count
    start = reset_scales(np.log([0.25, 1.0, *relevance, 0.25, *relevance]), rows.outcome)
    if len(rows.outcome) > 1.5 * _PILOT_ROWS:
        pilot = Objective(rows.take(slice(_PILOT_ROWS)), variable_indices)
        start = pilot.minimize_loss(start).log_parameters
        start = reset_scales(start, objective.evaluate_loss(start).likelihood.alpha)
    best = objective.minimize_loss(start)
    for _ in range(_MAX_RESTARTS):
        start = reset_scales(best.log_parameters, best.likelihood.alpha)
        if (start - best.log_parameters).max() < 1:
            break
        if (other := objective.minimize_loss(start)).loss >= best.loss:
            break
        best = other
    _, curvature, directions = objective.compute_derivatives(best)
    factor = solve_triangular(cholesky(curvature), np.eye(len(curvature)))
    baseline, effect = slice(1, count + 2), slice(count + 2, None)
    return TuningResult(
        objective.expand_parameters(best.log_parameters),
        directions[:, baseline] @ factor[baseline],
        directions[:, effect] @ factor[effect] / rows.arm[:, None],
    )
