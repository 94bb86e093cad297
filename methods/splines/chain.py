"""One Markov chain: Gibbs draws of the continuous parameters between moves on the terms."""

from typing import NamedTuple, Self

import numpy as np

from tehbench.core.arrays import Labels, Matrix, Vector
from tehbench.methods.bart.likelihood import draw_latent_values, make_probit_bounds
from tehbench.methods.bart.time_intervals import Bounds
from tehbench.methods.splines.coefficients import draw_coefficients, solve_normal_equations
from tehbench.methods.splines.inputs import Inputs
from tehbench.methods.splines.prior import draw_prior, make_concentrations
from tehbench.methods.splines.sampler import BLOCK_SIZE, Regression, update_terms
from tehbench.methods.splines.terms import CODINGS, TERM, Terms, sum_terms

_MAX_TERMS = 120
_MIN_NOISE_VARIANCE = 1e-8
_MAX_COLD_START_ROWS = 10_000
_SUBSAMPLE_DIVISOR = 5
# Bounds alone need not identify σ², so it then has the proper prior 1/χ²₃.
_CENSORED_PRIOR_SQUARES, _CENSORED_PRIOR_DEGREES_OF_FREEDOM = 1.0, 3


class Problem(NamedTuple):
    """The data of a chain."""

    inputs: Inputs
    level_counts: Labels
    treatment: Labels | None
    outcome: Vector
    """Standardised, or 0 and 1 if `is_binary`."""
    is_binary: bool
    fixed_columns: Matrix
    """The columns that every model has, scaled so that their coefficients are N(0, 1)."""
    precision: Vector
    """Row i has the noise variance σ²/precision[i]. All are 1 for a latent outcome."""
    bounds: Bounds | None = None
    """If given, the outcome is latent and known by these, and `outcome` is its initial value."""

    def take(self, rows: Labels) -> Self:
        return self._replace(
            inputs=Inputs(self.inputs.values.take(rows, 1), self.inputs.codes.take(rows, 1)),
            treatment=None if self.treatment is None else self.treatment[rows],
            outcome=self.outcome[rows],
            fixed_columns=self.fixed_columns[:, rows],
            precision=self.precision[rows],
            bounds=self.bounds and Bounds(*(limits[rows] for limits in self.bounds)),
        )


class Draw(NamedTuple):
    """The parameters after one iteration."""

    terms: Terms
    coefficients: Vector
    """Those of the fixed columns, then those of `terms`."""
    noise_variance: float


def run_burn_in(
    problem: Problem, iteration_count: int, move_count: int, rng: np.random.Generator
) -> Chain:
    """Return a chain after `iteration_count` iterations.

    On many rows a chain without terms first accepts dozens of rough ones, and removes them slowly.
    It therefore starts from the state of a chain on a random subset of the rows.
    """
    start, row_count = None, len(problem.outcome)
    if row_count > _MAX_COLD_START_ROWS:
        subset = problem.take(rng.choice(row_count, row_count // _SUBSAMPLE_DIVISOR, replace=False))
        start = run_burn_in(subset, iteration_count, move_count, rng).draw
    chain = Chain(problem, rng, start)
    for _ in range(iteration_count):
        chain.advance_chain(move_count)
    return chain


class Chain:
    """A chain from `start`, or else from no terms. `draw` is its current state."""

    def __init__(
        self, problem: Problem, rng: np.random.Generator, start: Draw | None = None
    ) -> None:
        self.draw = start or Draw(np.zeros(0, TERM), np.zeros(len(problem.fixed_columns)), 1.0)
        self._problem, self._rng = problem, rng
        self._model = model = _build_regression(problem, self.draw.terms)
        self._concentrations = make_concentrations(problem.level_counts)
        self._prior = make_concentrations(problem.level_counts)
        coefficients = self.draw.coefficients.astype(np.float32)
        self._residual = model.response - coefficients @ model.columns[: len(coefficients)]
        self._bounds = make_probit_bounds(problem.outcome) if problem.is_binary else problem.bounds

    def advance_chain(self, move_count: int) -> Draw:
        """Update every parameter once, with `move_count` proposals for the terms."""
        problem, model, rng = self._problem, self._model, self._rng
        _, coefficients, variance = self.draw
        first, size = model.fixed_count, len(coefficients)
        if self._bounds is not None:
            draw_latent_values(self._bounds, variance**0.5, model.response, self._residual, rng)
        if len(problem.level_counts):
            terms, prior = model.terms[first:size], self._prior
            draw_prior(terms, coefficients[first:], self._concentrations, prior, rng)
            solve_normal_equations(model, size, variance)
            component_count = 1 if problem.treatment is None else 2
            size = update_terms(model, size, prior, component_count, variance, move_count, rng)
        coefficients, noise = np.empty(size), rng.standard_normal(size)
        squares = draw_coefficients(model, noise, variance, coefficients, self._residual)
        if not problem.is_binary:
            variance = self._draw_noise_variance(squares)
        self.draw = Draw(model.terms[first:size].copy(), coefficients, variance)
        return self.draw

    def _draw_noise_variance(self, sum_of_squares: float) -> float:
        degrees_of_freedom = len(self._residual)
        if self._problem.bounds is not None:
            sum_of_squares += _CENSORED_PRIOR_SQUARES
            degrees_of_freedom += _CENSORED_PRIOR_DEGREES_OF_FREEDOM
        return max(sum_of_squares / self._rng.chisquare(degrees_of_freedom), _MIN_NOISE_VARIANCE)


def _build_regression(problem: Problem, terms: Terms) -> Regression:
    fixed_count, row_count = problem.fixed_columns.shape
    size, capacity = fixed_count + len(terms), fixed_count + _MAX_TERMS + 1
    treatment = np.zeros(row_count, int) if problem.treatment is None else problem.treatment
    row_scale = np.sqrt(problem.precision)
    model = Regression(
        inputs=problem.inputs,
        codings=np.ascontiguousarray(CODINGS[:, treatment] * row_scale, np.float32),
        response=problem.outcome * row_scale,
        terms=np.zeros(capacity, TERM),
        fixed_count=fixed_count,
        columns=np.zeros((capacity, row_count), np.float32),
        gram=np.zeros((capacity, capacity)),
        inverse=np.zeros((capacity, capacity)),
        whitening=np.zeros((capacity, capacity)),
        mean=np.zeros(capacity),
        products=np.zeros(capacity + 3),
        projection=np.zeros(capacity),
        buffer=np.zeros(BLOCK_SIZE, np.float32),
    )
    model.terms["variance"] = 1
    model.terms[fixed_count:size] = terms
    model.columns[:fixed_count] = problem.fixed_columns * row_scale
    for index, term in enumerate(terms):
        values = sum_terms(terms[index : index + 1], np.ones(1), np.arange(2), problem.inputs)
        model.columns[fixed_count + index] = values * model.codings[term["coding"]]
    for start in range(0, row_count, BLOCK_SIZE):
        block = model.columns[:size, start : start + BLOCK_SIZE].astype(np.float64)
        model.gram[:size, :size] += block @ block.T
    return model
