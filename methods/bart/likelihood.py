"""The likelihood: Gaussian noise, a probit link for a binary outcome, or censored log times."""

import math
from typing import NamedTuple, Self

import numpy as np
from scipy.special import chdtri, ndtri

from tehbench.core.arrays import Labels, Matrix, Vector
from tehbench.methods.bart.row_sets import allocate_rows
from tehbench.methods.bart.sampler import Rows
from tehbench.methods.bart.time_intervals import Bounds
from tehbench.methods.numerics.compiled import helper_kernel, inner_kernel

_MAX_REGRESSION_ROWS = 20_000
_MIN_NOISE_STD = 1e-4  # Of the outcome's range. Below it float32 residuals are mostly rounding.


class Link(NamedTuple):
    """The expected outcome is center + scale·f, or Φ(center + f) if `probit`."""

    center: float
    scale: float
    probit: bool


class Likelihood(NamedTuple):
    """The response is N(f, σ²). It is the scaled outcome, or a latent value within `bounds`."""

    link: Link
    half_range: float
    """Of the plausible values of f."""
    std: float
    """Of the response."""
    rows: Rows
    bounds: Bounds
    """Like `latent`, empty if the response is observed."""
    latent: Vector
    prior_squares: float
    """ν·λ of the prior σ² ~ ν·λ/χ²_ν."""
    degrees_of_freedom: float
    """ν plus the number of rows, or 0 if σ is 1."""

    def reorder_rows(self, order: Labels) -> Self:
        """Return a copy, which a chain can update, with the rows in `order`."""
        copy = self._replace(rows=_make_rows(self.rows.residual[order]))
        if not len(self.latent):
            return copy
        bounds = Bounds(self.bounds.lower[order], self.bounds.upper[order])
        return copy._replace(bounds=bounds, latent=self.latent[order])


def _make_rows(residual: Vector) -> Rows:
    rows = Rows(allocate_rows(1, len(residual))[0], np.empty(0, np.float32))
    rows.residual[: len(residual)] = residual
    return rows


def make_gaussian_likelihood(
    outcome: Vector,
    center: float,
    columns: list[Vector],
    degrees_of_freedom: float,
    quantile: float,
) -> Likelihood:
    """Return that of the outcome scaled to a range of 1, with P(σ < σ̂) = `quantile`."""
    link = Link(center, float(np.ptp(outcome)), probit=False)
    scaled = (outcome - center) / (link.scale or 1.0)
    variance = max(_estimate_residual_variance(scaled, columns), _MIN_NOISE_STD**2)
    return Likelihood(
        link,
        half_range=0.5,
        std=max(float(scaled.std()), _MIN_NOISE_STD),
        rows=_make_rows(scaled),
        bounds=Bounds(np.empty(0), np.empty(0)),
        latent=np.empty(0),
        prior_squares=variance * float(chdtri(degrees_of_freedom, quantile)),
        degrees_of_freedom=float(degrees_of_freedom + len(outcome)),
    )


def make_probit_likelihood(outcome: Vector) -> Likelihood:
    """Return Albert and Chib's (1993) latent N(center + f, 1), positive where `outcome` is 1."""
    center = float(ndtri((outcome.sum() + 0.5) / (len(outcome) + 1)))
    return Likelihood(
        Link(center, 1.0, probit=True),
        half_range=3.0,
        std=1.0,
        rows=_make_rows(np.zeros(len(outcome))),
        bounds=make_probit_bounds(outcome),
        latent=np.full(len(outcome), center),
        prior_squares=0.0,
        degrees_of_freedom=0.0,
    )


def make_censored_likelihood(
    bounds: Bounds, degrees_of_freedom: float, quantile: float
) -> Likelihood:
    """Return that of a standardised value that is known by `bounds`, with P(σ < 1) = `quantile`."""
    latent = np.zeros(len(bounds.lower))
    return Likelihood(
        Link(0.0, 1.0, probit=False),
        half_range=2.0,
        std=1.0,
        rows=_make_rows(latent),
        bounds=bounds,
        latent=latent,
        prior_squares=float(chdtri(degrees_of_freedom, quantile)),
        degrees_of_freedom=float(degrees_of_freedom + len(latent)),
    )


def make_probit_bounds(outcome: Vector) -> Bounds:
    """Return the bounds of a latent value that is positive where `outcome` is 1."""
    return Bounds(np.where(outcome, 0, -np.inf), np.where(outcome, np.inf, 0))


def _estimate_residual_variance(outcome: Vector, columns: list[Vector]) -> float:
    """Return σ̂² of a linear fit, or the variance of `outcome` if there are too few rows."""
    rows = np.linspace(0, len(outcome) - 1, min(len(outcome), _MAX_REGRESSION_ROWS)).astype(int)
    if len(rows) < len(columns) + 10:
        return float(outcome.var())
    design: Matrix = np.array([column[rows] for column in [outcome, *columns]])
    design -= design.mean(axis=1, keepdims=True)
    centred, design = design[0], design[1:]
    design /= np.maximum(np.abs(design).max(axis=1, keepdims=True), np.finfo(float).tiny)
    slopes, _, rank, _ = np.linalg.lstsq(design @ design.T, design @ centred)
    return float(np.sum((centred - slopes @ design) ** 2) / (len(rows) - rank - 1))


@inner_kernel
def draw_truncated_normal(bound: float, rng: np.random.Generator) -> float:
    """Draw a standard normal above `bound`, by the method of Robert (1995) in the tail."""
    if bound < 0:
        while True:
            value = rng.standard_normal()
            if value > bound:
                return value
    rate = (bound + math.sqrt(bound**2 + 4)) / 2
    while True:
        value = bound + rng.standard_exponential() / rate
        if 2 * rng.standard_exponential() > (value - rate) ** 2:
            return value


@inner_kernel
def draw_bounded_normal(lower: float, upper: float, rng: np.random.Generator) -> float:
    """Draw a standard normal between `lower` and `upper`, of which one may be infinite."""
    sign = 1.0
    if lower + upper < 0:
        sign, lower, upper = -1.0, -upper, -lower
    mode = max(lower, 0.0)
    # Where the density varies little, a uniform proposal is accepted more often.
    is_narrow = upper**2 - mode**2 < 2
    while True:
        if is_narrow:
            value = lower + (upper - lower) * rng.random()
            if 2 * rng.standard_exponential() > value**2 - mode**2:
                return sign * value
        else:
            value = draw_truncated_normal(lower, rng)
            if value <= upper:
                return sign * value


@inner_kernel
def draw_latent_values(
    bounds: Bounds, std: float, latent: Vector, residual: Vector, rng: np.random.Generator
) -> None:
    """Redraw each `latent` from N(latent − residual, std²) within `bounds`, and its `residual`."""
    for i in range(len(latent)):
        mean = latent[i] - residual[i]
        lower, upper = (bounds.lower[i] - mean) / std, (bounds.upper[i] - mean) / std
        residual[i] = std * draw_bounded_normal(lower, upper, rng)
        latent[i] = mean + residual[i]


@helper_kernel
def draw_noise_variance(likelihood: Likelihood, variance: float, rng: np.random.Generator) -> float:
    """Redraw any latent values given the noise `variance`, and then return a new one."""
    residual, sum_of_squares = likelihood.rows.residual, likelihood.prior_squares
    draw_latent_values(likelihood.bounds, math.sqrt(variance), likelihood.latent, residual, rng)
    if likelihood.degrees_of_freedom == 0:
        return variance
    for i in range(len(residual)):
        sum_of_squares += residual[i] * residual[i]
    return sum_of_squares / rng.chisquare(likelihood.degrees_of_freedom)
