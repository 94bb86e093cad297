"""A Gaussian process for y = μ(x) + (t − ½)·τ(x) + noise."""

import numpy as np
from scipy.special import logit

from tehbench.core.arrays import Labels
from tehbench.core.data import Data
from tehbench.core.errors import NotApplicable
from tehbench.core.options import configurable, option
from tehbench.methods.gp.additive import AdditiveFeatures
from tehbench.methods.gp.covariance import Rows
from tehbench.methods.gp.features import Features
from tehbench.methods.gp.posterior import ProcessPosterior
from tehbench.methods.gp.tuning import tune_hyperparameters
from tehbench.methods.gp.weights import (
    Design,
    build_gaussian_equations,
    build_logistic_equations,
    draw_weights,
)
from tehbench.methods.numerics.effect_model import EffectModel
from tehbench.methods.numerics.encoding import CovariateScale, find_categories
from tehbench.methods.numerics.scaling import Scale

# The variance that inducing points may omit, relative to the noise; smaller with more rows.
_RESIDUAL_VARIANCE_RATIO = 0.01
_MAX_COVARIATES = 2000


@configurable
class GaussianProcess(EffectModel):
    """Gaussian processes for the baseline and the effect, with a length scale per covariate."""

    tuning_rows: int = option(
        2500, "Maximum rows that set the length scales", at_least=100, at_most=6000
    )
    draws: int = option(1000, "Posterior draws", at_least=2, at_most=10_000)

    def _sample_posterior(self, data: Data, rng: np.random.Generator) -> ProcessPosterior:
        if data.covariates.shape[1] > _MAX_COVARIATES:
            raise NotApplicable(
                f"A Gaussian process accepts at most {_MAX_COVARIATES} covariates; "
                f"got {data.covariates.shape[1]}."
            )
        link = Scale.from_values(data.outcome)
        rows = Rows(data.covariates, data.treatment - 0.5, link.standardize(data.outcome))
        sample = _shuffle_alternating_arms(data.treatment, rng)[: self.tuning_rows]
        design, noise_variance = _tune_design(data, rows.take(sample))
        is_binary = bool(data.binary_outcome and link.std > 0)
        if is_binary:
            # Near the mean risk r, a change in risk is r·(1 − r) times the change in log odds.
            link = Scale(logit(link.mean), 1 / link.std)
            equations = build_logistic_equations(design, rows._replace(outcome=data.outcome), link)
        else:
            equations = build_gaussian_equations(design, rows, noise_variance)
        weights = draw_weights(design, equations, noise_variance, self.draws, rng)
        offsets = np.zeros((len(weights), 2))
        posterior = ProcessPosterior(data.covariates, design, weights, link, is_binary, offsets)
        return posterior.calibrate_risks(data, sample, rng) if is_binary else posterior


def _tune_design(data: Data, sample: Rows) -> tuple[Design, float]:
    """Return the features for `data`, and the noise variance, from the rows of `sample`."""
    categories = find_categories(data.variables)
    scale = CovariateScale(sample.covariates, categories)
    first_columns = np.arange(data.covariates.shape[1])
    for columns in categories:
        first_columns[list(columns)] = columns[0]
    tuning = tune_hyperparameters(
        sample._replace(covariates=scale.standardize(sample.covariates)),
        np.unique(first_columns, return_inverse=True)[1],
    )
    noise_variance, *kernels = tuning.hyperparameters
    tolerance = _RESIDUAL_VARIANCE_RATIO * noise_variance * len(sample.outcome) / data.n
    baseline, effect = (Features(kernel, scale, sample.covariates, tolerance) for kernel in kernels)
    shifts = np.vstack(
        [baseline.solve_weights(tuning.baseline_shifts), effect.solve_weights(tuning.effect_shifts)]
    )
    additive = AdditiveFeatures(sample.covariates, categories, scale)
    return Design(baseline, effect, additive, shifts), noise_variance


def _shuffle_alternating_arms(treatment: Labels, rng: np.random.Generator) -> Labels:
    """Return a random order that alternates the arms, so that a prefix includes a rare arm."""
    rank_in_arm = np.empty(len(treatment), dtype=np.int64)
    for arm in (0, 1):
        rank_in_arm[treatment == arm] = rng.permutation(np.count_nonzero(treatment == arm))
    return np.argsort(rank_in_arm, kind="stable")
