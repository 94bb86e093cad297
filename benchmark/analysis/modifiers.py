"""Which variables modify the effect: their ranking, and the effect along the leading ones."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from tehbench.core.arrays import Mask, Vector
from tehbench.core.data import Data
from tehbench.core.derivation import compute_importance
from tehbench.core.fit import SIGNIFICANCE_LEVEL, Fit
from tehbench.core.variables import Variable
from tehbench.inference.groups import fit_surrogate
from tehbench.inference.members import (
    CONFIDENCE,
    compute_score_terms,
    estimate_member_effect,
)
from tehbench.io.prespecified import MISSING_LEVEL
from tehbench.methods.honest import Assessment
from tehbench.methods.honest.nuisance import Nuisance

CURVE_COLUMNS = ["variable", "level", "value", "n", "mean_treated", "mean_control"]
CURVE_COLUMNS += ["effect", "lower", "upper"]

_LEADING_COUNT = 3
_MAX_DISCRETE_VALUE_COUNT = 6
_WINDOW_COUNT = 21
# A window holds this multiple of n^(−1/5) of the units, which is 30% of 1,000.
_WINDOW_FACTOR, _WINDOW_LIMITS = 1.2, (0.1, 0.5)
# Overlapping windows act like this many independent tests for each disjoint window.
_TESTS_PER_WINDOW = 4


def tabulate_importance(
    data: Data, fit: Fit, effects: Vector, assessment: Assessment | None, rng: np.random.Generator
) -> pd.DataFrame:
    """Return `variable, importance, p_adjusted`, most important first."""
    importance = fit.importance
    if importance is None:
        importance = compute_importance(fit.predict or fit_surrogate(data, effects, rng), data, rng)
    p_values = {} if assessment is None else assessment.adjusted_p_values
    rows = [(name, value, p_values.get(name, np.nan)) for name, value in sorted(importance.items())]
    table = pd.DataFrame(rows, columns=["variable", "importance", "p_adjusted"])
    return table.sort_values("importance", ascending=False, kind="stable", ignore_index=True)


def select_leading_variables(importance: pd.DataFrame) -> list[str]:
    """Return a few of the significant variables or, if there are none, of the most important."""
    significant = importance[importance["p_adjusted"] < SIGNIFICANCE_LEVEL]
    return (significant if len(significant) else importance)["variable"][:_LEADING_COUNT].tolist()


def tabulate_effect_curve(
    data: Data, nuisance: Nuisance, variable: Variable, level_names: Sequence[str]
) -> pd.DataFrame:
    """Return the `CURVE_COLUMNS` of `variable`.

    There is a row for each level of a discrete variable. For another, there is a row for each of
    some overlapping windows of its values, with their median as `value` and an empty `level`. Means
    and effects are doubly robust, and the 95% intervals hold for all rows at once.
    """
    values = variable.decode(data.covariates)
    distinct = np.unique(values[~np.isnan(values)])
    test_count: float
    if level_names or len(distinct) <= _MAX_DISCRETE_VALUE_COUNT:
        names = [level_names[int(x)] if level_names else f"{x:z.6g}" for x in distinct]
        subsets = [(name, np.nan, values == x) for name, x in zip(names, distinct, strict=True)]
        subsets += [(MISSING_LEVEL, np.nan, np.isnan(values))] * bool(np.isnan(values).any())
        test_count = len(subsets)
    else:
        proportion = float(np.clip(_WINDOW_FACTOR * data.n**-0.2, *_WINDOW_LIMITS))
        windows = _make_windows(values, proportion)
        subsets = [("", median, mask) for median, mask in windows.items()]
        test_count = min(len(subsets), _TESTS_PER_WINDOW / proportion)

    terms, rows = compute_score_terms(data, nuisance), []
    for level, value, mask in subsets:
        effect = estimate_member_effect(data, nuisance, mask, CONFIDENCE ** (1 / test_count))
        is_control, control = mask & (data.treatment == 0), np.nan
        if np.isfinite(effect.mean):
            correction = np.average(terms.residual[is_control], weights=terms.weight[is_control])
            control = nuisance.control[mask].mean() + correction
        means = np.array([control + effect.mean, control])
        if data.has_risk_scale:
            means = means.clip(0, 1)
        rows.append((variable.name, level, value, mask.sum(), *means, *effect[:3]))
    return pd.DataFrame(rows, columns=CURVE_COLUMNS)


def _make_windows(values: Vector, proportion: float) -> dict[float, Mask]:
    """Return the windows by ascending median. Ties stay together, and the outermost are halved."""
    centers = np.linspace(0, 1, _WINDOW_COUNT)
    quantiles = np.clip([centers - proportion / 2, centers + proportion / 2], 0, 1)
    limits = np.nanquantile(values, quantiles, method="inverted_cdf").T
    masks = ((lower <= values) & (values <= upper) for lower, upper in limits)
    # Of the windows that ties give the same median, the smallest is the most local.
    windows = {float(np.median(values[x])): x for x in sorted(masks, key=np.sum, reverse=True)}
    return dict(sorted(windows.items()))
