"""Robustness to extreme outcomes that leaves the estimand a difference of means.

The candidates fit a winsorised outcome. The excess has too few nonzero rows to show heterogeneity,
so its effect is estimated as one constant, with a sandwich variance, and added to every unit's.
"""

from typing import NamedTuple

import numpy as np

from tehbench.core.arrays import Labels, Vector


class ExcessEffect(NamedTuple):
    """The regression of the excess on the treatment."""

    intercept: float = 0.0
    effect: float = 0.0
    standard_error: float = 0.0


def compute_huber_threshold(deviations: Vector) -> float:
    """Return the c for which Σ min(deviation²/c², 1) is √n, or 0 if too few are nonzero.

    For normal deviations it is about n^¼ standard deviations, so it rarely winsorises any.
    """
    largest, target = np.abs(deviations).max(), np.sqrt(len(deviations))
    squares = np.sort((deviations / (largest or 1)) ** 2)
    # If k deviations exceed c, then c² is the sum of the other squares over (√n − k).
    counts = np.arange(np.ceil(target), dtype=int)
    thresholds = squares.cumsum()[-1 - counts] / (target - counts)
    is_consistent = squares[-1 - counts] <= thresholds
    return float(largest * np.sqrt(thresholds[np.argmax(is_consistent)]))


def winsorize_outcome(outcome: Vector, prediction: Vector) -> Vector:
    """Clip each outcome that is far from both the median and its held-out `prediction`."""
    median = np.median(outcome)
    threshold = compute_huber_threshold(outcome - median)
    lower, upper = np.minimum(prediction, median), np.maximum(prediction, median)
    return outcome.clip(lower - threshold, upper + threshold)


def estimate_excess_effect(excess: Vector, treatment: Labels, propensity: Vector) -> ExcessEffect:
    """Solve Σ (t − e)·(excess − intercept − effect·t) = 0, for residuals of mean 0."""
    scale = np.abs(excess).max()
    if scale == 0:
        return ExcessEffect()
    treatment_residual = treatment - propensity
    treatment_residual -= treatment_residual.mean()
    weights = treatment_residual / (treatment_residual @ treatment)
    effect = float(weights @ excess)
    intercept = float(excess.mean() - effect * treatment.mean())
    residual = (excess - intercept - effect * treatment) / scale
    return ExcessEffect(intercept, effect, float(scale * np.linalg.norm(weights * residual)))
