"""Effects and expected outcomes from draws of the terms."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from scipy.special import ndtr

from tehbench.core.arrays import Labels, Matrix, Vector
from tehbench.methods.numerics.posterior import SampledPosterior
from tehbench.methods.splines.inputs import InputEncoder
from tehbench.methods.splines.terms import CODINGS, Terms, sum_terms


class TermDraws(NamedTuple):
    """The terms of all draws, concatenated."""

    terms: Terms
    coefficients: Vector
    starts: Labels
    """For each draw, and for the end, the index of its first term."""
    fixed: Matrix
    """Each draw's intercept, and its coefficients of t − ½ and of the propensity."""


@dataclass(frozen=True, eq=False)
class SplinePosterior(SampledPosterior):
    """E[Y | x, t] is center + scale·f(x, t), or Φ(f(x, t)) if `is_binary`."""

    training_covariates: Matrix
    draws: TermDraws
    encoder: InputEncoder
    center: float
    scale: float
    is_binary: bool
    propensity: Callable[[Matrix], Vector] | None

    def compute_effect_draws(self, covariates: Matrix) -> Matrix:
        difference = self._sum_terms(covariates, CODINGS[:, 1] - CODINGS[:, 0])
        difference += self.draws.fixed[:, 1:2]
        if not self.is_binary:
            return self.scale * difference
        control = self._compute_predictor(covariates, 0)
        return ndtr(control + difference) - ndtr(control)

    def compute_outcome_draws(self, covariates: Matrix, arm: int) -> Matrix:
        predictor = self._compute_predictor(covariates, arm)
        return ndtr(predictor) if self.is_binary else self.center + self.scale * predictor

    def _compute_predictor(self, covariates: Matrix, arm: int) -> Matrix:
        predictor = self._sum_terms(covariates, CODINGS[:, arm])
        predictor += self.draws.fixed[:, :1] + (arm - 0.5) * self.draws.fixed[:, 1:2]
        if self.propensity is not None:
            predictor += self.draws.fixed[:, 2:] * self.propensity(covariates)
        return predictor

    def _sum_terms(self, covariates: Matrix, codings: Vector) -> Matrix:
        terms, coefficients, starts, _ = self.draws
        inputs = self.encoder.encode_covariates(covariates)
        return sum_terms(terms, coefficients * codings[terms["coding"]], starts, inputs)
