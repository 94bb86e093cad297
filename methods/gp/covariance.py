"""The prior of y = μ(x) + (t − ½)·τ(x) + noise, for standardised covariates and outcome."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tehbench.core.arrays import Matrix, Vector

# μ and τ each have a constant term, with a prior so wide that it is all but flat.
CONSTANT_VARIANCE = 100.0
# Far smaller covariances would be subnormal numbers within a factorisation, which are slow.
_MIN_EXPONENT = -60.0


@dataclass(frozen=True, eq=False)
class Kernel(ABC):
    """A function of d² = Σ relevanceⱼ·(xⱼ − x′ⱼ)². A relevance is 1/length scale²."""

    variance: float
    relevance: Vector

    @abstractmethod
    def compute_covariances(self, rows: Matrix, columns: Matrix) -> tuple[Matrix, Matrix]:
        """Return k(rows, columns) and its derivative in −d²/2. They may be the same array."""

    def _compute_exponent(self, rows: Matrix, columns: Matrix) -> Matrix:
        """Return −d²/2."""
        left = np.column_stack([rows, rows**2 @ self.relevance, np.ones(len(rows))])
        offset = -(columns**2) @ self.relevance / 2
        right = np.column_stack([columns * self.relevance, np.full(len(columns), -0.5), offset])
        exponent = left @ right.T
        return np.clip(exponent, _MIN_EXPONENT, 0, out=exponent)


class SquaredExponential(Kernel):
    """variance·exp(−d²/2)."""

    def compute_covariances(self, rows: Matrix, columns: Matrix) -> tuple[Matrix, Matrix]:
        covariance = self._compute_exponent(rows, columns)
        np.exp(covariance, out=covariance)
        covariance *= self.variance
        return covariance, covariance


class Matern(Kernel):
    """variance·(1 + s + s²/3)·exp(−s) with s = √5·d, which is Matérn's kernel of order 5/2."""

    def compute_covariances(self, rows: Matrix, columns: Matrix) -> tuple[Matrix, Matrix]:
        distance = self._compute_exponent(rows, columns)
        distance *= -10
        np.sqrt(distance, out=distance)
        decay = np.subtract(np.log(self.variance), distance)
        np.exp(decay, out=decay)
        covariance = distance * decay
        decay += covariance
        covariance *= distance
        covariance /= 3
        covariance += decay
        decay *= 5 / 3
        return covariance, decay


class Hyperparameters(NamedTuple):
    """The effect has the rougher kernel, since a smoothness error there narrows its intervals."""

    noise_variance: float
    baseline: Kernel
    effect: Kernel

    @classmethod
    def from_log_parameters(cls, log_parameters: Vector) -> Hyperparameters:
        """The order is the noise variance, then for μ and for τ the variance and relevances."""
        values = np.exp(log_parameters)
        baseline, effect = ((part[0], part[1:]) for part in values[1:].reshape(2, -1))
        return cls(values[0], SquaredExponential(*baseline), Matern(*effect))


class Rows(NamedTuple):
    covariates: Matrix
    arm: Vector
    """t − ½."""
    outcome: Vector

    def take(self, rows: np.ndarray | slice) -> Rows:
        return Rows(*(values[rows] for values in self))
