"""The posterior of the features' weights, in passes over blocks of rows."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_solve, cholesky, solve_triangular
from scipy.special import expit

from tehbench.core.arrays import Matrix, Vector
from tehbench.methods.gp.additive import AdditiveFeatures, NormalEquations, iter_active_sets
from tehbench.methods.gp.covariance import Rows
from tehbench.methods.gp.features import Features
from tehbench.methods.numerics.scaling import Scale

_BLOCK_SIZE = 2048
_MAX_NEWTON_STEPS = 50
# On the squared Newton decrement, which is twice the expected gain in log density.
_DECREMENT_TOLERANCE = 0.01
_DRAWS_PER_SWEEP = 20
_MAX_SWEEPS = 30
# Relative, on the diagonal. With many rows and no noise, rounding would exceed the prior precision.
_JITTER = 1e-11


class Design(NamedTuple):
    """The weights are those of μ's and τ's smooth features, then of their additive ones."""

    baseline: Features
    effect: Features
    additive: AdditiveFeatures
    prior_mean_factor: Matrix
    """The smooth weights' prior mean is this times N(0, I), which allows for the tuning."""

    @property
    def smooth_size(self) -> int:
        return self.baseline.size + self.effect.size

    def split_weights(self, weights: Matrix) -> list[Matrix]:
        """Split the last axis of `weights` into those four parts."""
        sizes = [self.baseline.size, self.effect.size, len(self.additive.groups)]
        return np.split(weights, np.cumsum(sizes), axis=-1)

    def iter_blocks(self, rows: Rows) -> Iterator[tuple[Rows, Matrix, Vector]]:
        """Yield blocks of rows, their smooth features × units, and the variance those omit."""
        for start in range(0, len(rows.outcome), _BLOCK_SIZE):
            block = rows.take(slice(start, start + _BLOCK_SIZE))
            baseline, effect = self.baseline(block.covariates), self.effect(block.covariates)
            residual_variance = self.baseline.compute_residual_variance(baseline)
            residual_variance += block.arm**2 * self.effect.compute_residual_variance(effect)
            yield block, np.vstack([baseline, block.arm * effect]), residual_variance

    def append_additive(self, block: Rows, smooth: Matrix) -> Matrix:
        """Return all features × units."""
        additive = self.additive(block.covariates)
        return np.vstack([smooth, additive, block.arm * additive])

    def allocate_equations(self) -> NormalEquations:
        size = self.smooth_size + 2 * len(self.additive.groups)
        return NormalEquations(np.zeros((size, size)), np.zeros(size))


def build_gaussian_equations(design: Design, rows: Rows, noise_variance: float) -> NormalEquations:
    """Return the likelihood, with omitted variance as noise (Snelson and Ghahramani, 2006)."""
    gram, moment = design.allocate_equations()
    for block, smooth, residual_variance in design.iter_blocks(rows):
        std = np.sqrt(noise_variance + residual_variance)
        features = design.append_additive(block, smooth) / std
        gram += features @ features.T
        moment += features @ (block.outcome / std)
    return NormalEquations(gram, moment)


def find_logistic_mode(design: Design, rows: Rows, link: Scale) -> Vector:
    """Return the mode of the smooth weights, for log odds of link.mean + link.std·f."""
    weights, step = np.zeros((2, design.smooth_size))
    best = -np.inf
    for _ in range(_MAX_NEWTON_STEPS):
        trial = weights + step
        precision, gradient = np.eye(len(trial)), -trial
        log_density = -float(trial @ trial) / 2
        for block, features, _ in design.iter_blocks(rows):
            logit = link.mean + link.std * (trial @ features)
            risk = expit(logit)
            log_density += float(block.outcome @ logit - np.logaddexp(0, logit).sum())
            gradient += link.std * (features @ (block.outcome - risk))
            features *= link.std * np.sqrt(risk * (1 - risk))
            precision += features @ features.T
        if log_density < best:
            step = step / 2
            continue
        weights, best = trial, log_density
        step = cho_solve((cholesky(precision), False), gradient)
        if step @ gradient < _DECREMENT_TOLERANCE:
            break
    return weights + step


def build_logistic_equations(design: Design, rows: Rows, link: Scale) -> NormalEquations:
    """Return the likelihood's quadratic expansion at that mode: Laplace's approximation."""
    mode = find_logistic_mode(design, rows, link)
    gram, moment = design.allocate_equations()
    for block, smooth, _ in design.iter_blocks(rows):
        predictor = link.std * (mode @ smooth)
        risk = expit(link.mean + predictor)
        features = link.std * design.append_additive(block, smooth)
        moment += features @ (block.outcome - risk + risk * (1 - risk) * predictor)
        features *= np.sqrt(risk * (1 - risk))
        gram += features @ features.T
    return NormalEquations(gram, moment)


def draw_weights(
    design: Design,
    equations: NormalEquations,
    noise_variance: float,
    draw_count: int,
    rng: np.random.Generator,
) -> Matrix:
    """Return draws × weights. Draws come in antithetic pairs, which makes their mean precise."""
    (gram, moment), size = equations, design.smooth_size
    gram = gram + _JITTER * np.diag(np.diag(gram))
    factor = cholesky(gram[:size, :size] + np.eye(size))
    whitened_moment = solve_triangular(factor, moment[:size], trans="T")
    coupling = solve_triangular(factor, gram[:size, size:], trans="T")
    # The additive weights' likelihood, with the smooth weights integrated out.
    marginal = NormalEquations(
        gram[size:, size:] - coupling.T @ coupling, moment[size:] - whitened_moment @ coupling
    )
    pair_count = draw_count // 2
    noise = _draw_antithetic_normals(len(moment), pair_count, rng)
    additive = np.zeros_like(noise[size:])
    sweep_count = min(-(-draw_count // _DRAWS_PER_SWEEP), _MAX_SWEEPS)
    ends = 2 * np.linspace(0, pair_count, sweep_count + 1).astype(int)
    active_sets = iter_active_sets(
        marginal, design.additive.groups, noise_variance, sweep_count, rng
    )
    for start, end, active in zip(ends[:-1], ends[1:], active_sets, strict=True):
        block = noise[size + active.indices, start:end]
        additive[active.indices, start:end] = active.transform_noise(block)
    shifts = solve_triangular(factor, design.prior_mean_factor, trans="T")
    shifts = shifts @ _draw_antithetic_normals(shifts.shape[1], pair_count, rng)
    whitened = whitened_moment[:, None] - coupling @ additive + noise[:size] + shifts
    return np.vstack([solve_triangular(factor, whitened), additive]).T


def _draw_antithetic_normals(row_count: int, pair_count: int, rng: np.random.Generator) -> Matrix:
    normals = rng.standard_normal((row_count, pair_count))
    return np.stack([normals, -normals], axis=2).reshape(row_count, -1)
