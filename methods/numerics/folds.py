"""Cross-validation folds."""

import warnings

import numpy as np

from tehbench.core.arrays import Labels


def assign_folds(
    treatment: Labels, fold_count: int, rng: np.random.Generator, cluster: Labels | None = None
) -> Labels:
    """Return each unit's fold, at random and stratified by arm.

    The larger arm must have at least `fold_count` units. With `cluster`, whole clusters are
    assigned instead, stratified by the arm of most of their units.
    """
    from sklearn.model_selection import StratifiedKFold

    if cluster is not None:
        # `StratifiedGroupKFold` balances units, not clusters, and loops over clusters in Python.
        _, index, sizes = np.unique(cluster, return_inverse=True, return_counts=True)
        arms = (2 * np.bincount(index, treatment) > sizes).astype(np.int64)
        if np.bincount(arms).max() < fold_count:
            return rng.permutation(len(arms))[index] % fold_count
        return assign_folds(arms, fold_count, rng)[index]
    splitter = StratifiedKFold(fold_count, shuffle=True, random_state=int(rng.integers(2**32)))
    folds = np.empty(len(treatment), np.int64)
    with warnings.catch_warnings():
        # An arm with fewer units than folds is still spread as evenly as it can be.
        warnings.filterwarnings("ignore", "The least populated class")
        for fold, (_, held_out) in enumerate(splitter.split(treatment, treatment)):
            folds[held_out] = fold
    return folds
