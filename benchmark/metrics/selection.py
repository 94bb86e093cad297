"""The selected subgroup: on the test sample where the fit can be applied to it, else in sample."""

import numpy as np

from tehbench.core.arrays import Mask, Vector
from tehbench.core.grouping import GroupedFit, compute_arm_differences, compute_unit_effects
from tehbench.core.sample import Sample, Truth
from tehbench.metrics.metric import Metric


def compute_selected_size(fit: GroupedFit, sample: Sample) -> float | None:
    selected, _ = _get_selection(fit, sample)
    return None if selected is None else np.count_nonzero(selected) / len(selected)


def compute_selected_true_effect(fit: GroupedFit, sample: Sample) -> float | None:
    selected, truth = _get_selection(fit, sample)
    return _average_over(truth.effect, selected)


def compute_selected_bias(fit: GroupedFit, sample: Sample) -> float | None:
    """Return the subgroup's effect as estimated from the data that chose it, minus its true one."""
    true_effect = compute_selected_true_effect(fit, sample)
    if true_effect is None or not (is_selected := np.asarray(fit.selected)).any():
        return None
    if fit.effect is None and fit.group_effects is None:
        estimate = compute_arm_differences(sample.data, is_selected.astype(np.int64))[0, 1]
    else:
        estimate = compute_unit_effects(fit, fit.groups, sample.data)[is_selected].mean()
    return float(estimate - true_effect)


def compute_selected_precision(fit: GroupedFit, sample: Sample) -> float | None:
    selected, truth = _get_selection(fit, sample)
    return _average_over(truth.selected, selected)


def compute_selected_recall(fit: GroupedFit, sample: Sample) -> float | None:
    selected, truth = _get_selection(fit, sample)
    return _average_over(selected, truth.selected)


def _get_selection(fit: GroupedFit, sample: Sample) -> tuple[Mask | None, Truth]:
    if fit.test_selected is not None and sample.test is not None:
        return fit.test_selected, sample.test.truth
    return None if fit.selected is None else np.asarray(fit.selected), sample.truth


def _average_over(values: Vector | Mask | None, mask: Mask | None) -> float | None:
    if values is None or mask is None or not (count := np.count_nonzero(mask)):
        return None
    return float(values @ mask.astype(float)) / count


SELECTED_SIZE = Metric(
    "selected_size",
    compute_selected_size,
    "Proportion of units selected",
    order=76,
    estimand="Selected subgroup",
    proportion=True,
)
SELECTED_TRUE_EFFECT = Metric(
    "selected_true_effect",
    compute_selected_true_effect,
    "True effect in the selected subgroup",
    order=77,
    estimand="Selected subgroup",
)
SELECTED_BIAS = Metric(
    "selected_bias",
    compute_selected_bias,
    "Bias of the selected subgroup's effect",
    nominal=0,
    order=78,
    estimand="Selected subgroup",
)
SELECTED_PRECISION = Metric(
    "selected_precision",
    compute_selected_precision,
    "Precision of the selected subgroup",
    "higher",
    order=79,
    estimand="Selected subgroup",
    proportion=True,
)
SELECTED_RECALL = Metric(
    "selected_recall",
    compute_selected_recall,
    "Recall of the selected subgroup",
    "higher",
    order=80,
    estimand="Selected subgroup",
    proportion=True,
)
