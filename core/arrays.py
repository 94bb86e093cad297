"""Array type aliases, and the validation of arrays that come from users' code."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tehbench.core.errors import ContractViolationError, InputError

Vector = NDArray[np.floating[Any]]
Matrix = NDArray[np.floating[Any]]
Labels = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]


def validate_vector(
    name: str,
    values: ArrayLike,
    length: int | None = None,
    error_type: type[InputError] = ContractViolationError,
) -> Vector:
    """Return `values` as a finite float64 array of shape (length,), of any length if None."""
    try:
        array = np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise error_type(f"{name} must be numeric: {error}.") from error
    if array.ndim != 1 or length not in (None, len(array)):
        expected = "n_units" if length is None else length
        raise error_type(f"{name} must have shape ({expected},); got {array.shape}.")
    if count := len(array) - np.count_nonzero(np.isfinite(array)):
        raise error_type(f"{name} is NaN or infinite for {count} of {len(array)} units.")
    return array


def validate_labels(name: str, values: ArrayLike, length: int | None = None) -> Labels:
    """Return `values` as non-negative int64 labels of shape (length,)."""
    array = validate_vector(name, values, length)
    if (invalid := (array < 0) | (array >= 2**53) | (array != np.floor(array))).any():
        raise ContractViolationError(
            f"{name} must contain non-negative integers; got {array[invalid][0]:g}."
        )
    return array.astype(np.int64)


def validate_mask(name: str, values: ArrayLike, length: int | None = None) -> Mask:
    """Return `values`, which are booleans or 0 and 1, as a boolean array of shape (length,)."""
    if isinstance(values, np.ndarray) and values.dtype == bool and values.shape == (length,):
        return values
    array = validate_vector(name, values, length)
    if (invalid := (array != 0) & (array != 1)).any():
        raise ContractViolationError(
            f"{name} must contain only 0 and 1; got {array[invalid][0]:g}."
        )
    return array.astype(bool)


def validate_covariates(covariates: ArrayLike, column_count: int | None = None) -> Matrix:
    """Return `covariates` as a finite float64 array of shape (n_units, column_count)."""
    try:
        matrix = np.asarray(covariates, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"covariates must be numeric: {error}.") from error
    if matrix.ndim != 2 or column_count not in (None, matrix.shape[1]):
        expected = "n_covariates" if column_count is None else column_count
        raise InputError(f"covariates must have shape (n_units, {expected}); got {matrix.shape}.")
    if not (is_finite := np.isfinite(matrix)).all():
        row, column = np.argwhere(~is_finite)[0]
        raise InputError(
            f"covariates must be finite; got {matrix[row, column]} at index ({row}, {column})."
        )
    return matrix
