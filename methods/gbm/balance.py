"""The distance between the arms' covariate distributions under inverse-propensity weights."""

import numpy as np

from tehbench.core.arrays import Labels, Vector
from tehbench.methods.numerics.compiled import inner_kernel
from tehbench.methods.numerics.ranks import SortedCovariates

# Keeps a weight finite if boosting overshoots.
_MAX_LOGIT = 30.0


@inner_kernel
def _sum_distances(covariates: SortedCovariates, signed_weights: Vector) -> float:
    """Return the sum over covariates of the largest absolute cumulative weight."""
    order, rank = covariates
    total = 0.0
    for covariate in range(len(order)):
        gap = max_gap = 0.0
        previous_rank = 0
        for index in range(len(signed_weights)):
            row = order[covariate, index]
            if rank[covariate, row] != previous_rank and abs(gap) > max_gap:
                max_gap = abs(gap)
            previous_rank = rank[covariate, row]
            gap += signed_weights[row]
        total += max_gap
    return total


def compute_imbalance(covariates: SortedCovariates, treatment: Labels, logit: Vector) -> float:
    """Return the mean over covariates of max |F₁ − F₀|, for the arms' weighted c.d.f.s."""
    # The weight is 1/e for the treated and 1/(1 − e) for the others.
    weights = 1 + np.exp(np.minimum((1 - 2 * treatment) * logit, _MAX_LOGIT))
    weights *= (np.array([-1, 1]) / np.bincount(treatment, weights))[treatment]
    return _sum_distances(covariates, weights) / len(covariates.order)
