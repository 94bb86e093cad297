"""Agreement of estimated groups with the true ones."""

from functools import lru_cache

import numpy as np

from tehbench.core.arrays import Labels
from tehbench.core.grouping import GroupedFit, assign_quantile_groups
from tehbench.core.sample import Sample
from tehbench.metrics.metric import Metric


def compute_adjusted_rand_index(first: Labels, second: Labels) -> float:
    """Return the index of Hubert and Arabie (1985).

    scikit-learn's takes over 1 ms for 1500 units, which is longer than a quick fit.
    """
    first_pairs, second_pairs = _count_pairs(first), _count_pairs(second)
    shared_pairs = _count_pairs(first * (second.max() + 1) + second)
    expected = first_pairs * second_pairs / (len(first) * (len(first) - 1) / 2)
    maximum = (first_pairs + second_pairs) / 2
    return 1.0 if maximum == expected else (shared_pairs - expected) / (maximum - expected)


def _count_pairs(labels: Labels) -> int:
    is_dense = labels.max() < 10 * len(labels)
    sizes = np.bincount(labels) if is_dense else np.unique(labels, return_counts=True)[1]
    return int(sizes @ (sizes - 1)) // 2


@lru_cache(maxsize=1)
def _get_labels(fit: GroupedFit) -> Labels:
    """Return the groups, but with exact ties together. `fit.groups` breaks them at random."""
    score = fit.effect if fit.score is None else fit.score
    if fit.partition is not None or score is None:
        return fit.groups.labels
    ordered = np.sort(score)
    distinct = ordered[np.append(True, ordered[1:] != ordered[:-1])]
    if len(distinct) <= fit.requested_group_count:
        return np.searchsorted(distinct, score)
    if len(distinct) == len(score):
        return fit.groups.labels
    return assign_quantile_groups(score, fit.requested_group_count)


def compute_group_ari(fit: GroupedFit, sample: Sample) -> float | None:
    group = sample.truth.group
    return None if group is None else compute_adjusted_rand_index(group, _get_labels(fit))


def compute_effect_ari(fit: GroupedFit, sample: Sample) -> float | None:
    truth = sample.truth
    if truth.group is None or not len(truth.group_effects):
        return None
    # Groups with equal effects get the same label.
    distinct = np.searchsorted(np.sort(truth.group_effects), truth.group_effects)
    return compute_adjusted_rand_index(distinct[truth.group], _get_labels(fit))


def compute_class_ari(fit: GroupedFit, sample: Sample) -> float | None:
    if sample.truth.group is None or fit.classes is None:
        return None
    return compute_adjusted_rand_index(sample.truth.group, fit.classes)


ARI = Metric(
    "ari",
    compute_group_ari,
    "Adjusted Rand index with the true groups",
    "higher",
    order=10,
    estimand="Subgroups",
)
EFFECT_ARI = Metric(
    "effect_ari",
    compute_effect_ari,
    "Adjusted Rand index with the distinct true effects",
    "higher",
    order=11,
    estimand="Subgroups",
)
CLASS_ARI = Metric(
    "class_ari",
    compute_class_ari,
    "Adjusted Rand index of latent classes",
    "higher",
    order=12,
    estimand="Subgroups",
)
