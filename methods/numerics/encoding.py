"""Covariates in forms that do not depend on units or on the choice of a reference level."""

from collections.abc import Sequence

import numpy as np

from tehbench.core.arrays import Labels, Matrix
from tehbench.core.variables import Variable
from tehbench.methods.numerics.scaling import Scale

_TAIL_PROBABILITY = 0.01
_LINEAR_LIMIT = 5.0


def find_categories(variables: Sequence[Variable]) -> list[tuple[int, ...]]:
    """Return the indicator columns of each categorical variable. Missing counts as a level."""
    return [variable.all_columns for variable in variables if variable.kind == "categorical"]


def assign_levels(indicators: Matrix) -> Labels:
    """Return the index of each row's nonzero column, or the number of columns if it has none."""
    return np.where(indicators.any(axis=1), indicators.argmax(axis=1), indicators.shape[1])


class CovariateScale:
    """Standardisation by winsorised moments, which bounds the influence of an outlier.

    The columns of `categories` share one scale, so that all levels are equally far apart.
    """

    def __init__(self, covariates: Matrix, categories: Sequence[tuple[int, ...]] = ()) -> None:
        low = np.quantile(covariates, _TAIL_PROBABILITY, axis=0, method="higher")
        high = np.quantile(covariates, 1 - _TAIL_PROBABILITY, axis=0, method="lower")
        # A rare category lies wholly in a tail, and is not winsorised.
        winsorized = np.where(low < high, covariates.clip(low, high), covariates)
        self._scale = Scale.from_values(winsorized)
        for columns in categories:
            # Two levels are then 2 apart, as are those of a balanced 0/1 column.
            self._scale.std[list(columns)] = np.sqrt(0.5)

    def standardize(self, covariates: Matrix) -> Matrix:
        """Transform linearly up to 5 standard deviations, and logarithmically beyond."""
        values = self._scale.standardize(covariates)
        clipped = values.clip(-_LINEAR_LIMIT, _LINEAR_LIMIT)
        return clipped + np.sign(values) * np.log1p(np.abs(values - clipped))
