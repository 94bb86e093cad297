"""Monte Carlo standard errors."""

import numpy as np

from tehbench.core.arrays import Matrix, Vector


def compute_column_means(values: Matrix) -> tuple[Vector, Vector, Vector]:
    """Return each column's mean, Monte Carlo standard error and count, with NaN left out."""
    is_known = ~np.isnan(values)
    counts = is_known.sum(axis=0)
    with np.errstate(all="ignore"):
        means = np.where(is_known, values, 0).sum(axis=0) / counts
        squares = np.where(is_known, (values - means) ** 2, 0).sum(axis=0)
        return means, np.sqrt(squares / (counts - 1) / counts), counts


def compute_mean_and_mcse(values: Vector) -> tuple[float, float]:
    """Return the mean over replicates, and its Monte Carlo standard error."""
    means, errors, _ = compute_column_means(np.asarray(values, dtype=float)[:, None])
    return float(means[0]), float(errors[0])


def compute_jackknife_error(leave_one_out: Vector) -> float:
    """Return the standard error of a statistic from its leave-one-out values."""
    count = len(leave_one_out)
    return float(np.sqrt((count - 1) * np.var(leave_one_out))) if count > 1 else np.nan
