"""A rough additive kernel for each variable, whose variance is sampled rather than tuned.

A numeric variable's kernel is linear plus a random walk over its quantiles, which can follow a
step. A category's levels are exchangeable, which pools them partially. Most variances are 0,
by a spike-and-slab prior, and the intervals allow for which of them are.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack, solve_triangular

from tehbench.core.arrays import Labels, Matrix, Vector
from tehbench.methods.numerics.encoding import CovariateScale

_MAX_INTERVALS = 20
_MAX_STEPS = 600
# The slab is half-Cauchy, on a grid of standard deviations relative to the noise's.
_SLAB_SCALE = 0.25
_SLAB_GRID = _SLAB_SCALE * np.geomspace(1 / 8, 64, 19)
_SLAB_PROBABILITIES = 1 / (_SLAB_GRID / _SLAB_SCALE + _SLAB_SCALE / _SLAB_GRID)
# The probability that a variance is positive is Beta(1, this).
_SPARSITY = 1.5
# Local variances are inverse χ², so that one step or one level can dominate its group.
_LOCAL_DEGREES_OF_FREEDOM, _LOCAL_SUM_OF_SQUARES = 2.0, 0.5
_BURN_IN = 4


class AdditiveFeatures:
    """Centred features in one group per variable."""

    def __init__(
        self, covariates: Matrix, categories: Sequence[tuple[int, ...]], scale: CovariateScale
    ) -> None:
        values = scale.standardize(covariates)
        categorical = {column for columns in categories for column in columns}
        numeric = [(index,) for index in range(values.shape[1]) if index not in categorical]
        interval_count = np.clip(_MAX_STEPS // max(len(numeric), 1), 1, _MAX_INTERVALS)
        probabilities = np.arange(1, interval_count) / interval_count
        # Each feature is a group, a column and a threshold, which is NaN for a linear one.
        features = []
        for group, columns in enumerate([*numeric, *categories]):
            for column in columns:
                distinct = np.unique(values[:, column])
                thresholds = [np.nan] if len(distinct) > 1 else []
                if len(distinct) > 2:
                    thresholds += _compute_thresholds(values[:, column], distinct, probabilities)
                features += [(group, column, threshold) for threshold in thresholds]
        groups, indices, self._thresholds = np.reshape(features, (-1, 3)).T
        self._scale, self._columns = scale, indices.astype(int)
        self.groups = np.unique(groups, return_inverse=True)[1]
        unscaled = self._compute_unscaled(covariates)
        # A group's linear features and its steps each have a total variance of 1.
        parts = 2 * self.groups + np.isnan(self._thresholds)
        self._means = unscaled.mean(axis=0)
        self._stds = np.sqrt(np.bincount(parts, unscaled.var(axis=0)))[parts]

    def __call__(self, covariates: Matrix) -> Matrix:
        """Return the features, with shape (n_features, n_units)."""
        return ((self._compute_unscaled(covariates) - self._means) / self._stds).T

    def _compute_unscaled(self, covariates: Matrix) -> Matrix:
        values = self._scale.standardize(covariates)[:, self._columns]
        return np.where(np.isnan(self._thresholds), values, values > self._thresholds)


def _compute_thresholds(values: Vector, distinct: Vector, probabilities: Vector) -> list[float]:
    """Return the midpoint between each quantile of `values` and the next `distinct` value."""
    indices = np.searchsorted(distinct, np.quantile(values, probabilities, method="lower"))
    indices = np.unique(np.minimum(indices, len(distinct) - 2))
    return list(distinct[indices] / 2 + distinct[indices + 1] / 2)


class NormalEquations(NamedTuple):
    """The log likelihood of the weights w is −½·wᵀ·gram·w + momentᵀw."""

    gram: Matrix
    moment: Vector


class ActiveSet(NamedTuple):
    """The posterior of the weights whose prior variance is positive."""

    indices: Labels
    factor: Matrix
    """The lower Cholesky factor L of their precision."""
    whitened_moment: Vector
    """L⁻¹·moment."""

    def transform_noise(self, noise: Matrix) -> Matrix:
        """Return a draw of the weights for each column of standard normal `noise`."""
        return solve_triangular(self.factor.T, self.whitened_moment[:, None] + noise)


def _factor_active_set(equations: NormalEquations, variances: Vector) -> ActiveSet:
    indices = np.flatnonzero(variances)
    precision = equations.gram[indices][:, indices] + np.diag(1 / variances[indices])
    factor = np.linalg.cholesky(precision)
    return ActiveSet(indices, factor, _solve_lower(factor, equations.moment[indices]))


def _solve_lower(factor: NDArray[Any], values: NDArray[Any]) -> Matrix:
    # Called thousands of times on small arrays, where `solve_triangular`'s checks dominate.
    return lapack.dtrtrs(factor.T, values, trans=1)[0] if len(factor) else values


def compute_log_bayes_factors(
    equations: NormalEquations, active: ActiveSet, group: slice, stds: Vector, variances: Vector
) -> Vector:
    """Return the log Bayes factors of adding `group` to `active`, one for each of `variances`.

    The group's weights have the prior standard deviations √variance·stds.
    """
    rows = stds[:, None] * equations.gram[group]
    projected = _solve_lower(active.factor, rows[:, active.indices].T)
    eigenvalues, eigenvectors = np.linalg.eigh(rows[:, group] * stds - projected.T @ projected)
    scores = (stds * equations.moment[group] - active.whitened_moment @ projected) @ eigenvectors
    inflation = 1 + np.outer(variances, np.maximum(eigenvalues, 0))
    return (variances * (scores**2 / inflation).sum(axis=1) - np.log(inflation).sum(axis=1)) / 2


def iter_active_sets(
    equations: NormalEquations,
    groups: Labels,
    noise_variance: float,
    sweep_count: int,
    rng: np.random.Generator,
) -> Iterator[ActiveSet]:
    """Yield the weights' posterior after each sweep of a collapsed Gibbs sampler of the variances.

    The weights are those of the baseline, then those of the effect, each in ascending `groups`.
    A weight's variance is its group's times a local one, which makes it Student-t.
    """
    grid = noise_variance * np.append(0, _SLAB_GRID**2)
    log_slab = np.log(_SLAB_PROBABILITIES / _SLAB_PROBABILITIES.sum())
    sizes = np.bincount(groups)
    ends = np.cumsum(np.tile(sizes, 2)).reshape(2, len(sizes))
    variances, local_variances = np.zeros(2 * len(groups)), np.ones(2 * len(groups))
    active = _factor_active_set(equations, variances)
    for sweep in range(-_BURN_IN, sweep_count):
        for component_ends in ends:
            for index in rng.permutation(len(sizes)):
                group = slice(component_ends[index] - sizes[index], component_ends[index])
                if variances[group.start]:
                    variances[group] = 0
                    active = _factor_active_set(equations, variances * local_variances)
                stds = np.sqrt(local_variances[group])
                log_posterior = compute_log_bayes_factors(equations, active, group, stds, grid)
                included = np.count_nonzero(variances[component_ends - 1])
                odds = (1 + included) / (_SPARSITY + len(sizes) - 1 - included)
                log_posterior[1:] += np.log(odds) + log_slab
                if choice := np.argmax(log_posterior + rng.gumbel(size=len(grid))):
                    variances[group] = grid[choice]
                    active = _factor_active_set(equations, variances * local_variances)
        if sweep >= 0:
            yield active
        weights = active.transform_noise(rng.standard_normal((len(active.indices), 1)))[:, 0]
        squares = np.full(len(variances), _LOCAL_SUM_OF_SQUARES)
        squares[active.indices] += weights**2 / variances[active.indices]
        local_variances = squares / rng.chisquare(_LOCAL_DEGREES_OF_FREEDOM + (variances > 0))
        active = _factor_active_set(equations, variances * local_variances)
