"""Effects and expected outcomes from the draws of a forest."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tehbench.core.arrays import Matrix, Vector
from tehbench.methods.bart.leaf_regions import LeafRegions, sum_regions
from tehbench.methods.bart.likelihood import Link
from tehbench.methods.bart.row_sets import (
    CutIndex,
    allocate_row_sets,
    allocate_rows,
    build_cut_index,
)
from tehbench.methods.numerics.compiled import kernel
from tehbench.methods.numerics.posterior import SampledPosterior

_CONTROL, _TREATED, _DIFFERENCE = (1.0, 0.0), (0.0, 1.0), (-1.0, 1.0)


@dataclass(frozen=True, eq=False)
class TreePosterior(SampledPosterior):
    """The `Posterior` of a sum of trees."""

    training_covariates: Matrix
    draws: LeafRegions
    cuts: list[Vector]
    link: Link
    propensity: Callable[[Matrix], Vector] | None = None
    """Computes an additional variable, after the covariates."""
    training_propensity: Vector | None = None
    """That variable for the training units."""

    def compute_effect_draws(self, covariates: Matrix) -> Matrix:
        return self._compute_effects(self._build_index(covariates), len(covariates))

    def compute_training_draws(self, rows: slice) -> Matrix:
        covariates = self.training_covariates[rows]
        propensity = None if self.training_propensity is None else self.training_propensity[rows]
        return self._compute_effects(self._build_index(covariates, propensity), len(covariates))

    def compute_outcome_draws(self, covariates: Matrix, arm: int) -> Matrix:
        sums = self._sum_trees(
            self._build_index(covariates), len(covariates), _TREATED if arm else _CONTROL
        )
        if self.link.probit:
            return _convert_to_risks(sums, len(covariates), self.link.center)[:, : len(covariates)]
        return self.link.center + np.float64(self.link.scale) * sums[:, : len(covariates)]

    def _build_index(self, covariates: Matrix, propensity: Vector | None = None) -> CutIndex:
        columns = [*covariates.T]
        if self.propensity is not None:
            columns.append(self.propensity(covariates) if propensity is None else propensity)
        return build_cut_index(columns, self.cuts, len(covariates))

    def _sum_trees(self, index: CutIndex, row_count: int, contrast: tuple[float, float]) -> Matrix:
        sums = allocate_rows(len(self.draws.starts) - 1, row_count)
        buffers = allocate_row_sets(3, row_count)
        buffers[0] = ~buffers[0]
        sum_regions(self.draws, index, contrast, buffers, sums)
        return sums

    def _compute_effects(self, index: CutIndex, row_count: int) -> Matrix:
        center, scale, probit = self.link
        difference = self._sum_trees(index, row_count, _DIFFERENCE)
        if probit:
            control = self._sum_trees(index, row_count, _CONTROL)
            treated = _convert_to_risks(control + difference, row_count, center)
            return (treated - _convert_to_risks(control, row_count, center))[:, :row_count]
        # float32 halves the time to sort the draws, but has a narrow range.
        if 1e-20 < scale < 1e20:
            return np.multiply(difference, scale, out=difference)[:, :row_count]
        return np.multiply(difference[:, :row_count], scale, dtype=np.float64)


@kernel()
def _convert_to_risks(sums: Matrix, row_count: int, center: float) -> Matrix:
    """Replace the first `row_count` sums of each draw by Φ(center + sum), in place."""
    for row in sums:
        for i in range(row_count):
            row[i] = math.erfc(-(center + row[i]) / math.sqrt(2)) / 2
    return sums
