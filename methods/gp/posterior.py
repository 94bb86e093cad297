"""Effects and expected outcomes from draws of the weights."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import expit, logit

from tehbench.core.arrays import Labels, Matrix, Vector
from tehbench.core.data import Data
from tehbench.methods.gp.weights import Design
from tehbench.methods.numerics.posterior import SampledPosterior
from tehbench.methods.numerics.scaling import Scale

_CALIBRATION_STEPS = 8


@dataclass(frozen=True, eq=False)
class ProcessPosterior(SampledPosterior):
    """The `Posterior` of the Gaussian process."""

    training_covariates: Matrix
    design: Design
    weights: Matrix
    """Draws × features."""
    link: Scale
    """Maps the process to the outcome, or to its log odds if `is_binary`."""
    is_binary: bool
    offsets: Matrix
    """Draws × arms, added to the log odds."""

    def compute_effect_draws(self, covariates: Matrix) -> Matrix:
        contrast = self._compute_component(covariates, 1)
        if not self.is_binary:
            return contrast
        baseline = self.link.mean + self._compute_component(covariates, 0)
        treated = expit(baseline + contrast / 2 + self.offsets[:, 1:])
        return treated - expit(baseline - contrast / 2 + self.offsets[:, :1])

    def compute_outcome_draws(self, covariates: Matrix, arm: int) -> Matrix:
        predictor = self._compute_predictor(covariates, arm)
        return expit(predictor + self.offsets[:, arm, None]) if self.is_binary else predictor

    def calibrate_risks(self, data: Data, sample: Labels, rng: np.random.Generator) -> Self:
        """Return this posterior with each arm's intercept redrawn given the other weights.

        Laplace's approximation overstates the risk in an arm with few events. The offsets give each
        arm's mean risk Jeffreys' beta posterior instead. They are solved on the rows `sample`.
        """
        offsets = np.zeros_like(self.offsets)
        mean_weights = self.weights.mean(axis=0, keepdims=True)
        at_mean = replace(self, weights=mean_weights, offsets=offsets[:1].copy())
        fitted_risk = at_mean.outcome(data.covariates, data.treatment).clip(1e-12, 1 - 1e-12)
        for arm in (0, 1):
            in_arm = data.treatment == arm
            rows = sample[in_arm[sample]]
            event_count = data.outcome[in_arm].sum()
            target = logit(
                rng.beta(event_count + 0.5, in_arm.sum() - event_count + 0.5, len(offsets))
            )
            target += logit(fitted_risk[rows].mean()) - logit(fitted_risk[in_arm].mean())
            offsets[:, arm] = _solve_offsets(
                self._compute_predictor(data.covariates[rows], arm), target
            )
        return replace(self, offsets=offsets)

    def _compute_predictor(self, covariates: Matrix, arm: int) -> Matrix:
        baseline = self.link.mean + self._compute_component(covariates, 0)
        return baseline + (arm - 0.5) * self._compute_component(covariates, 1)

    def _compute_component(self, covariates: Matrix, index: int) -> Matrix:
        """Return draws of μ (`index` 0) or τ (1), times `link.std`."""
        smooth, additive = self.design.split_weights(self.weights)[index::2]
        features = self.design.effect if index else self.design.baseline
        values = smooth @ features(covariates) + additive @ self.design.additive(covariates)
        return self.link.std * values


def _solve_offsets(log_odds: Matrix, target: Vector) -> Vector:
    """Return each row's offset, such that the logit of its mean risk is `target`."""
    offsets = target - log_odds.mean(axis=1)
    for _ in range(_CALIBRATION_STEPS):
        risk = expit(log_odds + offsets[:, None]).clip(1e-15, 1 - 1e-15)
        mean = risk.mean(axis=1)
        slope = (risk * (1 - risk)).mean(axis=1) / (mean * (1 - mean))
        step = (target - logit(mean)) / np.maximum(slope, 0.1)
        offsets += step
        if np.abs(step).max() < 0.01:
            break
    return offsets
