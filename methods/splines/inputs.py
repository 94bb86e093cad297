"""The covariates as the kernels read them: standardised values and level codes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tehbench.core.arrays import Matrix
from tehbench.core.variables import Variable
from tehbench.methods.numerics.encoding import CovariateScale, assign_levels, find_categories

# A subset of levels is a 64-bit mask, so a larger category is split into several inputs.
_MAX_LEVELS = 62


class Inputs(NamedTuple):
    """Arrays of shape (n_inputs, n_rows). A binary column has both values and codes."""

    values: Matrix
    """Standardised, as float32. They are 0 for a categorical variable."""
    codes: NDArray[np.uint8]
    """The index of each row's level. They are 0 for a numeric input."""


class InputEncoder:
    """Maps covariates to `Inputs`. Columns that are constant in training are dropped.

    Attributes
    ----------
    level_counts : ndarray of shape (n_inputs,)
        The number of levels of each input, or 0 if it is numeric.
    """

    def __init__(self, covariates: Matrix, variables: Sequence[Variable]) -> None:
        minimum, maximum = covariates.min(axis=0), covariates.max(axis=0)
        is_single = minimum < maximum
        self._categories, category_sizes = [], []
        for category in find_categories(variables):
            columns = [index for index in category if is_single[index]]
            is_single[columns] = False
            for start in range(0, len(columns), _MAX_LEVELS):
                self._categories.append(subset := columns[start : start + _MAX_LEVELS])
                category_sizes.append(max(assign_levels(covariates[:, subset]).max() + 1, 2))
        self._columns = np.flatnonzero(is_single)
        self._scale = CovariateScale(covariates[:, is_single])
        is_binary = ((covariates == minimum) | (covariates == maximum)).all(axis=0)
        self._thresholds = np.where(is_binary, minimum / 2 + maximum / 2, np.inf)[is_single]
        self.level_counts = np.array([*2 * is_binary[is_single], *category_sizes], np.int64)

    def encode_covariates(self, covariates: Matrix) -> Inputs:
        shape, count = (len(self.level_counts), len(covariates)), len(self._columns)
        inputs = Inputs(np.zeros(shape, np.float32), np.zeros(shape, np.uint8))
        inputs.values[:count] = self._scale.standardize(covariates[:, self._columns]).T
        inputs.codes[:count] = (covariates[:, self._columns] > self._thresholds).T
        for codes, columns in zip(inputs.codes[count:], self._categories, strict=True):
            codes[:] = assign_levels(covariates[:, columns])
        return inputs
