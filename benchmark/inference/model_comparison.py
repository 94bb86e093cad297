"""Ranking models by leave-one-out predictive density (Shahn and Madigan, section 2)."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy import stats

from tehbench.core.arrays import Vector


def adjust_p_values(p_values: Vector) -> Vector:
    """Return `p_values` after Holm's (1979) step-down adjustment."""
    order = np.argsort(p_values)
    scaled = p_values[order] * np.arange(len(order), 0, -1)
    return np.minimum(np.maximum.accumulate(scaled), 1)[np.argsort(order)]


def compute_paired_p_values(first: Vector, second: Vector) -> tuple[float, float]:
    """Return the paired t and Wilcoxon p-values: two-sided, since the data chose the best model."""
    difference = first - second
    if np.ptp(difference) == 0:
        return (1.0, 1.0) if difference[0] == 0 else (0.0, 0.0)
    t = difference.mean() / difference.std(ddof=1) * np.sqrt(len(difference))
    return 2 * stats.t.sf(abs(t), len(difference) - 1), stats.wilcoxon(difference).pvalue


def compare_models(log_densities: Mapping[str, Vector]) -> pd.DataFrame:
    """Return a row per model, best first: model, loo_ppd, loo_log_ppd, p_t, p_wilcoxon, p_holm.

    The tests set each rival against the best. In the first row `p_holm` is for the claim that the
    best is best: the runner-up's p times the number of rivals.
    """
    densities = {name: np.exp(values) for name, values in log_densities.items()}
    ranked = sorted(densities, key=lambda name: -densities[name].mean())
    tests = np.full((len(ranked), 3), np.nan)
    if rivals := ranked[1:]:
        tests[1:, :2] = [
            compute_paired_p_values(densities[ranked[0]], densities[name]) for name in rivals
        ]
        tests[1:, 2] = adjust_p_values(tests[1:, 0])
        tests[0, 2] = min(1, tests[1, 0] * len(rivals))
    return pd.DataFrame(
        {
            "model": ranked,
            "loo_ppd": [densities[name].mean() for name in ranked],
            "loo_log_ppd": [np.mean(log_densities[name]) for name in ranked],
            **dict(zip(("p_t", "p_wilcoxon", "p_holm"), tests.T, strict=True)),
        }
    )
