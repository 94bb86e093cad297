"""Class probabilities and treatment effects, for many draws and many rows at once.

All are on the standardised scale. Arrays are class × draw × row, or draw × row.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tehbench.core.arrays import Labels, Matrix, Vector
from tehbench.methods.latent.estimand import compute_estimand
from tehbench.methods.latent.model import BASELINE, EFFECT, MEMBERSHIP, Draws, Model

_TILE_VALUE_COUNT = 2**15
_TILE_ROW_COUNT = 2**11
# Its exponential and the inverse of that are normal float32 numbers.
_MAX_LOGIT = 80.0


class Averages(NamedTuple):
    """Averages over the data's covariates, for each draw."""

    effect: Vector
    """The average effect; with an instrument, the compliers'."""
    proportions: Matrix
    """Class × draw."""


def iter_tiles(draws: Draws, row_count: int) -> Iterator[tuple[Draws, slice, slice]]:
    """Yield subsets of `draws`, their indices, and rows, whose values fit the processor's cache."""
    draw_step = _TILE_VALUE_COUNT // min(max(row_count, 1), _TILE_ROW_COUNT)
    for row in range(0, row_count, _TILE_ROW_COUNT):
        for draw in range(0, len(draws.errors), draw_step):
            indices = slice(draw, draw + draw_step)
            subset = Draws(draws.coefficients[indices], draws.errors[indices])
            yield subset, indices, slice(row, row + _TILE_ROW_COUNT)


def compute_linear_predictors(
    draws: Draws, part: int, design: Matrix, classes: slice = slice(None)
) -> Matrix:
    coefficients = draws.coefficients[:, part, classes].swapaxes(0, 1)
    return coefficients.astype(np.float32, order="C") @ design.T


def compute_class_probabilities(
    draws: Draws, design: Matrix, classes: slice = slice(None)
) -> Matrix:
    membership = draws.coefficients[:, MEMBERSHIP, classes]
    if membership.shape[1] == 1:
        return np.ones((1, len(membership), len(design)), np.float32)
    if membership.shape[1] == 2:
        return _compute_binary_probabilities(membership[:, 1] - membership[:, 0], design)
    logits = compute_linear_predictors(draws, MEMBERSHIP, design, classes)
    logits -= logits.max(axis=0)
    odds = np.exp(logits, out=logits)
    odds /= odds.sum(axis=0)
    return odds


def _compute_binary_probabilities(coefficients: Matrix, design: Matrix) -> Matrix:
    """Return the softmax of two classes with one exponential, from their log odds' coefficients."""
    probabilities = np.empty((2, len(coefficients), len(design)), np.float32)
    first, odds = probabilities
    np.matmul(coefficients.astype(np.float32), design.T, out=odds)
    np.exp(np.clip(odds, -_MAX_LOGIT, _MAX_LOGIT, out=odds), out=odds)
    np.divide(1, np.add(odds, 1, out=first), out=first)
    odds *= first
    return probabilities


def compute_arm_predictors(draws: Draws, design: Matrix, arm: Vector | Labels | int) -> Matrix:
    effect = compute_linear_predictors(draws, EFFECT, design)
    return compute_linear_predictors(draws, BASELINE, design) + arm * effect


def compute_class_means(
    model: Model, draws: Draws, design: Matrix, arm: Vector | Labels | int
) -> Matrix:
    """Return the expected outcome of each class, or for a time to event its estimand."""
    means = compute_arm_predictors(draws, design, arm)
    if model.has_counts:
        return np.exp(np.minimum(means, math.log(model.max_mean)))
    if model.estimand is None:
        return means
    if isinstance(arm, int):
        return compute_estimand(model.estimand, means, draws.errors, arm)
    treated, control = (compute_estimand(model.estimand, means, draws.errors, z) for z in (1, 0))
    return np.where(arm, treated, control)


def compute_class_effects(model: Model, draws: Draws, design: Matrix) -> Matrix:
    """Return the differences of `compute_class_means`, for the classes that respond."""
    draws = Draws(draws.coefficients[:, :, model.responders], draws.errors)
    if model.is_linear:
        return compute_linear_predictors(draws, EFFECT, design)
    treated, control = (compute_class_means(model, draws, design, arm) for arm in (1, 0))
    return treated - control


def compute_effects_at_means(model: Model, draws: Draws) -> Matrix:
    """Return draws × responding classes: their effects at the covariate means."""
    centre = np.eye(1, draws.coefficients.shape[-1], dtype=np.float32)
    return compute_class_effects(model, draws, centre)[..., 0].T.astype(float)


def compute_unit_effects(model: Model, draws: Draws, design: Matrix) -> Matrix:
    """Return the responding classes' effects, weighted by their probability given covariates."""
    values = compute_class_effects(model, draws, design)
    if model.classes == 1:
        return values[0]
    values *= compute_class_probabilities(draws, design, model.responders)
    return values.sum(axis=0)


def compute_unit_outcomes(model: Model, draws: Draws, design: Matrix, arm: Vector) -> Matrix:
    """Return the responding classes' expected outcomes in `arm`, weighted by their probability."""
    weights = compute_class_probabilities(draws, design, model.responders)
    return (weights * compute_class_means(model, draws, design, arm)[model.responders]).sum(axis=0)


def compute_control_means(model: Model, draws: Draws, design: Matrix) -> Matrix:
    """Return the expected outcome in arm 0 given covariates, over all classes."""
    return (
        compute_class_probabilities(draws, design) * compute_class_means(model, draws, design, 0)
    ).sum(axis=0)


def compute_averages(model: Model, draws: Draws, design: Matrix, weight: Vector) -> Averages:
    """Average over the rows of `design`, each of which represents `weight` units."""
    draw_count = len(draws.errors)
    effect, sizes = np.zeros(draw_count), np.zeros((len(model.class_names), draw_count))
    if model.is_linear and len(sizes) == 1:
        design, weight = np.average(design, axis=0, weights=weight)[None], np.ones(1)
    design, weight = design.astype(np.float32, order="F"), weight.astype(np.float32)
    weighted_design = design * weight[:, None]
    for subset, indices, rows in iter_tiles(draws, len(design)):
        probability = compute_class_probabilities(subset, design[rows])
        if model.is_linear:
            # A linear effect needs only each class's sums of the terms. The first is its size.
            sums = probability @ weighted_design[rows]
            sizes[:, indices] += sums[..., 0]
            effect[indices] += np.einsum("kdj,dkj->d", sums, subset.coefficients[:, EFFECT])
        else:
            sizes[:, indices] += probability @ weight[rows]
            weighted = compute_class_effects(model, subset, design[rows])
            weighted *= probability[model.responders]
            effect[indices] += (weighted @ weight[rows]).sum(axis=0)
    return Averages(effect / sizes[model.responders].sum(axis=0), sizes / sizes.sum(axis=0))
