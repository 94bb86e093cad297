"""Standardisation to mean 0 and standard deviation 1, without overflow at any scale."""

from typing import NamedTuple, Self

import numpy as np

from tehbench.core.arrays import Matrix, Vector


class Scale(NamedTuple):
    """The mean and the standard deviation of each column."""

    mean: Vector
    std: Vector

    @classmethod
    def from_values(cls, values: Matrix) -> Self:
        minimum, width = values.min(axis=0), np.ptp(values, axis=0)
        # On [0, 1] no square overflows, and a constant column has no rounding noise.
        normalized = (values - minimum) / np.where(width > 0, width, 1)
        return cls(minimum + width * normalized.mean(axis=0), width * normalized.std(axis=0))

    def standardize(self, values: Matrix) -> Matrix:
        """Return (values − mean) / std, and 0 in columns whose `std` is 0."""
        return (values - self.mean) / np.where(self.std > 0, self.std, np.inf)


def standardize_columns(values: Matrix) -> Matrix:
    """Standardise each column of `values`, or a vector, by its own mean and standard deviation."""
    return Scale.from_values(values).standardize(values)
