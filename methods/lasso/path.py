"""The cross-validated lasso, by coordinate descent (Friedman, Hastie and Tibshirani, 2010).

scikit-learn has no Poisson lasso, no offsets and no unpenalised columns, so one solver serves
every family. All folds advance along the path together, which ends once their loss has risen.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tehbench.core.arrays import Labels, Matrix, Vector
from tehbench.core.data import Data
from tehbench.methods.numerics.compiled import kernel
from tehbench.methods.numerics.families import GAUSSIAN, MAX_STEP, Family

_PENALTY_RATIO, _MAX_PENALTY_COUNT = 0.8, 32
_MAX_STEPS_PAST_BEST = 4
_MAX_NEWTON_STEPS, _NEWTON_TOLERANCE = 25, 0.1
_MAX_SWEEPS, _SWEEP_TOLERANCE = 1000, 1e-6
_MIN_VARIANCE = 1e-6
# The units per column in a fold, above which a QR decomposition saves time.
_MIN_COMPRESSION = 4


class Problem(NamedTuple):
    """Minimise the mean negative log-likelihood plus penalty·Σ|β|.

    `columns` has shape (n_columns, n_units). The first is the intercept, and the first
    `free_count` have no penalty. A Gaussian `response` should be standardised.
    """

    columns: Matrix
    response: Vector
    family: Family
    free_count: int
    offset: Vector | float = 0.0


class Solution(NamedTuple):
    """A point of the path, with its mean held-out loss in all units and in each fold."""

    penalty: float
    coefficients: Vector
    loss: float
    fold_losses: Vector


def assign_unstratified_folds(data: Data, fold_count: int, rng: np.random.Generator) -> Labels:
    """Return each unit's fold, from 0 without gaps. Two or more clusters are kept whole."""
    clusters = data.cluster_index
    if not clusters.any():
        clusters = np.arange(data.n)
    return rng.permutation(int(clusters.max()) + 1)[clusters] % fold_count


def cross_validate_lasso(problem: Problem, folds: Labels, tolerance: float = 0.0) -> Solution:
    """Return the sparsest solution within `tolerance` standard errors of the least loss."""
    path: list[Solution] = []
    best_index = 0
    for index, solution in enumerate(iter_path(problem, folds)):
        path.append(solution)
        if solution.loss < path[best_index].loss:
            best_index = index
        if index - best_index >= _MAX_STEPS_PAST_BEST:
            break
    best = path[best_index]
    error = np.std(best.fold_losses, ddof=1) / np.sqrt(len(best.fold_losses))
    return next((x for x in path if x.loss <= best.loss + tolerance * error), best)


def iter_path(problem: Problem, folds: Labels) -> Iterator[Solution]:
    """Yield solutions for falling penalties, from the least at which no penalised column enters."""
    sizes, unit_count = np.bincount(folds), len(folds)
    intercept = problem.family.link(problem.response.mean())
    intercept -= np.log(np.mean(np.exp(problem.offset)))
    if problem.family is GAUSSIAN and sizes.min() > _MIN_COMPRESSION * len(problem.columns):
        problem, folds = _compress_folds(problem, folds)
    columns, response, family, free_count, offset = problem
    # The last fit has every unit.
    is_training = folds != np.arange(len(sizes) + 1)[:, None]
    unit_weights = is_training / (unit_count - np.append(sizes, 0))[:, None]
    coefficients = np.zeros((len(unit_weights), len(columns)))
    coefficients[:, 0] = intercept
    predictors: Matrix = coefficients @ columns + offset
    units, penalty = np.arange(len(folds)), np.inf
    for _ in range(_MAX_PENALTY_COUNT):
        predictors = _solve_penalized(problem, unit_weights, penalty, coefficients, predictors)
        if penalty == np.inf:
            gradient = columns[free_count:] @ (response - family.mean(predictors[-1]))
            penalty = np.abs(gradient).max(initial=0) / unit_count
        held_out = predictors[folds, units]
        losses = family.cumulant(held_out) - response * held_out
        if family is GAUSSIAN:
            losses += response**2 / 2
        fold_losses = np.bincount(folds, losses) / sizes
        yield Solution(
            float(penalty), coefficients[-1].copy(), losses.sum() / unit_count, fold_losses
        )
        penalty *= _PENALTY_RATIO


def _compress_folds(problem: Problem, folds: Labels) -> tuple[Problem, Labels]:
    """Return a Gaussian problem and its folds, with each fold's rows replaced by their R factor.

    That keeps every sum of squares, so the cost of the path no longer depends on the units.
    """
    target = problem.response - problem.offset
    factors = [
        np.linalg.qr(np.vstack([problem.columns[:, is_in_fold], target[is_in_fold]]).T, mode="r")
        for is_in_fold in folds == np.arange(folds.max() + 1)[:, None]
    ]
    rows = np.ascontiguousarray(np.concatenate(factors).T)
    compressed = problem._replace(columns=rows[:-1], response=rows[-1], offset=0.0)
    return compressed, np.repeat(np.arange(len(factors)), len(rows))


def _solve_penalized(
    problem: Problem, unit_weights: Matrix, penalty: float, coefficients: Matrix, predictors: Matrix
) -> Matrix:
    """Update each fit's `coefficients` in place by Newton's method. Return the new predictors."""
    columns, response, family, free_count, _ = problem
    for _ in range(_MAX_NEWTON_STEPS):
        mean = family.mean(predictors)
        weights = unit_weights
        if family is not GAUSSIAN:
            weights = weights * np.maximum(family.variance(mean), _MIN_VARIANCE)
        targets = coefficients.copy()
        residuals = unit_weights * (response - mean)
        _run_coordinate_descent(columns, weights, residuals, penalty, free_count, targets)
        step = targets - coefficients
        change = step @ columns
        size = 0.0 if family is GAUSSIAN else np.abs(change).max()
        damping = MAX_STEP / max(size, MAX_STEP)
        coefficients += damping * step
        predictors = predictors + damping * change
        if size < _NEWTON_TOLERANCE:
            break
    return predictors


@kernel()
def _run_coordinate_descent(
    columns: Matrix,
    weights: Matrix,
    residuals: Matrix,
    penalty: float,
    free_count: int,
    coefficients: Matrix,
) -> None:
    """Solve each fit's weighted least-squares lasso in place. `residuals` include the weights."""
    column_count, unit_count = columns.shape
    for fit in range(len(weights)):
        weight, residual, beta = weights[fit], residuals[fit], coefficients[fit]
        curvatures = np.zeros(column_count)
        is_full_sweep = True
        for _ in range(_MAX_SWEEPS):
            max_decrease = 0.0
            for j in range(column_count):
                if beta[j] == 0 and not is_full_sweep:
                    continue
                gradient = 0.0
                for i in range(unit_count):
                    gradient += columns[j, i] * residual[i]
                threshold = penalty if j >= free_count else 0.0
                if beta[j] == 0 and abs(gradient) <= threshold:
                    continue
                curvature = curvatures[j]
                if curvature == 0:
                    for i in range(unit_count):
                        curvature += weight[i] * columns[j, i] ** 2
                    curvatures[j] = curvature
                target = gradient + curvature * beta[j]
                step = np.sign(target) * max(abs(target) - threshold, 0.0) / curvature - beta[j]
                beta[j] += step
                for i in range(unit_count):
                    residual[i] -= step * weight[i] * columns[j, i]
                max_decrease = max(max_decrease, curvature * step**2)
            if is_full_sweep and max_decrease < _SWEEP_TOLERANCE:
                break
            is_full_sweep = max_decrease < _SWEEP_TOLERANCE
