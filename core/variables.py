"""How the user's variables are encoded as the numeric columns of `Data.covariates`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from tehbench.core.arrays import Matrix, Vector
from tehbench.core.errors import InputError

MAX_LEVELS = 100


@dataclass(frozen=True)
class Variable:
    """One variable, and the columns of `Data.covariates` that encode it.

    Attributes
    ----------
    name : str
        The variable's name in the user's table.
    kind : {"numeric", "categorical"}
        A numeric variable has one column, and a categorical one a 0/1 column for every level.
    columns : tuple of int
        Column indices, without `missing_column`.
    levels : tuple of str
        For a categorical variable, the level that each of `columns` indicates.
    missing_column : int or None
        Index of the column that indicates a missing value, if there is one.
    fill_value : float or None
        For a numeric variable with a `missing_column`, what its column holds where it is missing.
    """

    name: str
    kind: Literal["numeric", "categorical"]
    columns: tuple[int, ...]
    levels: tuple[str, ...] = ()
    missing_column: int | None = None
    fill_value: float | None = None

    @property
    def all_columns(self) -> tuple[int, ...]:
        """`columns`, then `missing_column` if there is one."""
        return self.columns if self.missing_column is None else (*self.columns, self.missing_column)

    @property
    def column_names(self) -> list[str]:
        """The names of `all_columns`."""
        names = [f"{self.name}={level}" for level in self.levels] or [self.name]
        return names if self.missing_column is None else [*names, f"{self.name} missing"]

    def decode(self, covariates: Matrix) -> Vector:
        """Return each row's number, or its index into `levels`, with NaN where it is missing.

        Parameters
        ----------
        covariates : ndarray of shape (n_rows, n_covariates)
            Encoded as `Data.covariates` is.
        """
        block = covariates[:, self.columns]
        values = block[:, 0] if self.kind == "numeric" else block.argmax(axis=1).astype(float)
        if self.missing_column is None:
            return values
        return np.where(covariates[:, self.missing_column] == 1, np.nan, values)


def encode_data_frame(frame: Any, names: Sequence[str] = ()) -> tuple[Matrix, tuple[Variable, ...]]:
    """Return the columns and variables of a complete data frame, whose dtypes give the kinds.

    `names`, if given, replace the frame's column names.
    """
    import pandas as pd

    frame = pd.DataFrame(frame).infer_objects()
    if names and len(names) != frame.shape[1]:
        raise InputError(f"names has {len(names)} items for {frame.shape[1]} covariates.")
    blocks, variables, start = [np.empty((len(frame), 0))], [], 0
    for name, (_, column) in zip(map(str, names or frame.columns), frame.items(), strict=True):
        if count := column.isna().sum():
            raise InputError(f"Covariate '{name}' is missing in {count} of {len(frame)} rows.")
        if pd.api.types.is_numeric_dtype(column):
            blocks.append(column.to_numpy(float)[:, None])
            variables.append(Variable(name, "numeric", (start,)))
        else:
            categories = pd.Categorical(column)
            levels = tuple(map(str, categories.categories))
            if len(levels) > MAX_LEVELS:
                raise InputError(
                    f"Covariate '{name}' has {len(levels):,} levels; the limit is {MAX_LEVELS}."
                )
            blocks.append(np.eye(len(levels))[categories.codes])
            variables.append(
                Variable(name, "categorical", tuple(range(start, start + len(levels))), levels)
            )
        start += blocks[-1].shape[1]
    return np.hstack(blocks), tuple(variables)
