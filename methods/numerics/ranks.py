"""Covariates sorted once, for methods that use only their order."""

from typing import NamedTuple

import numpy as np

from tehbench.core.arrays import Labels, Matrix


class SortedCovariates(NamedTuple):
    """Two arrays of shape (n_covariates, n_units)."""

    order: Labels
    """The units in ascending order of the covariate."""
    rank: Labels
    """For each unit, how many distinct values are below its own."""


def sort_covariates(covariates: Matrix) -> SortedCovariates:
    """Return the sort order and the dense ranks of each column of `covariates`."""
    order, rank = np.zeros((2, *covariates.T.shape), dtype=np.uint32)
    for index, column in enumerate(covariates.T):
        order[index] = np.argsort(column, kind="stable")
        ascending = column[order[index]]
        rank[index, order[index, 1:]] = np.cumsum(ascending[1:] != ascending[:-1])
    return SortedCovariates(order, rank)
