"""The same models in PyMC, with labels summed out, sampled by NUTS."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.special import expit, softmax

from tehbench.core.arrays import Matrix, Vector
from tehbench.core.errors import import_extra
from tehbench.methods.latent.blocks import Blocks
from tehbench.methods.latent.model import (
    BASELINE,
    COMPONENT_COUNT,
    COMPONENT_FLOOR,
    EFFECT,
    LOG_SD_SD,
    MEMBERSHIP,
    OFFSET_SD,
    PART_COUNT,
    Draws,
    Model,
)
from tehbench.methods.latent.modes import fit_pilot
from tehbench.methods.latent.sampler import Chain, RoundResult, start_chains
from tehbench.methods.latent.stopping import CHAIN_COUNT, StoppingRule

pm = import_extra("pymc", "pymc")
pt = import_extra("pytensor.tensor", "pymc")
autodiff = import_extra("pytensor.gradient", "pymc")

_TUNING_ITERATIONS = 1000
_RECORDED_NAMES = ("coefficients", "errors", "log_likelihood")


def _build_coefficients(model: Model, part: int, covariate_count: int, information: float) -> Any:
    """Return class × (intercept, slopes). Slopes are partly non-centred, as in `density`."""
    classes, priors = len(model.class_names), model.priors
    intercepts, slopes = pt.zeros((classes, 1)), pt.zeros((classes, covariate_count))
    if (loadings := model.build_loadings(part, slopes=False)).size:
        mean = priors.baseline_mean if part == BASELINE else 0
        shape = (loadings.shape[1], 1)
        free = pm.Normal(f"intercepts{part}", mean, priors.intercept_sd[part], shape=shape)
        intercepts = pt.dot(loadings, free)
    if covariate_count and (loadings := model.build_loadings(part, slopes=True)).size:
        tau = pm.Uniform(f"shrinkage{part}", 0, priors.shrinkage_bound[part])
        prior_sd = pt.sqrt(1 + information * tau**2)
        free = pm.Normal(f"slopes{part}", 0, prior_sd, shape=(loadings.shape[1], covariate_count))
        slopes = pt.dot(loadings, free * tau / prior_sd)
    return pt.concatenate([intercepts, slopes], axis=1)


def _build_components(model: Model, scale: Any) -> tuple[Any, Any, Any]:
    """Return weights, offsets and s.d., each with shape (2, n_components)."""
    sd = pt.ones((2, 1)) * scale[:, None]
    if model.errors != "mixture":
        return pt.ones((2, 1)), pt.zeros((2, 1)), sd
    weight = pm.Dirichlet("weights", np.ones((2, COMPONENT_COUNT)))
    offset = pm.Normal("offsets", 0, OFFSET_SD, shape=(2, COMPONENT_COUNT))
    log_sd = pm.Normal("log_sd", 0, LOG_SD_SD, shape=(2, COMPONENT_COUNT))
    offset -= (weight * offset).sum(axis=1, keepdims=True)
    variance = pt.exp(2 * (log_sd - log_sd.mean(axis=1, keepdims=True)))
    total_variance = (weight * (offset**2 + variance)).sum(axis=1, keepdims=True)
    normalizer = (1 - COMPONENT_FLOOR**2) / total_variance
    floored = COMPONENT_FLOOR**2 + normalizer * variance
    return weight, sd * pt.sqrt(normalizer) * offset, sd * pt.sqrt(floored)


def _compute_log_sum_exp(terms: Any) -> Any:
    """Reduce the first axis, with a shift that keeps the gradient finite far from the mode."""
    maximum = autodiff.disconnected_grad(terms.max(axis=0))
    return maximum + pt.log(pt.exp(terms - maximum).sum(axis=0))


def _build_arm_likelihood(
    model: Model, blocks: Blocks, arm: int, parts: list[Any], errors: Any
) -> Any:
    """Return one arm's log-likelihood. Units are the last axis, where PyTensor is fastest."""
    rows = blocks.get_rows()
    design, outcome, weight, _, possible = (values[rows[3] == arm].T.copy() for values in rows)
    logits = pt.dot(parts[MEMBERSHIP], design)
    mean = pt.dot(parts[BASELINE] + arm * parts[EFFECT], design)
    if model.has_counts:
        counts = pm.NegativeBinomial.dist(mu=pt.exp(mean), alpha=pt.exp(errors[0, 0, :, None]))
        terms = pt.where(possible, logits + pm.logp(counts, outcome), -1e30)
    else:
        log_weight, offset, log_sd = (errors[arm, row, :, None, None] for row in range(3))
        z = (outcome - mean - offset) * pt.exp(-log_sd)
        terms = logits + (log_weight - log_sd - np.log(2 * np.pi) / 2) - z**2 / 2
        terms = terms.reshape((-1, len(outcome)))
    return (weight * (_compute_log_sum_exp(terms) - _compute_log_sum_exp(logits))).sum()


def build_model(model: Model, blocks: Blocks) -> Any:
    """Return a `pymc.Model` on the standardised scale that records the fields of `Draws`."""
    covariate_count, information = blocks.design.shape[1] - 1, fit_pilot(model, blocks).information
    with pm.Model() as graph:
        parts = [
            _build_coefficients(model, part, covariate_count, information[part])
            for part in range(PART_COUNT)
        ]
        scale = pm.Uniform("scale", *model.priors.scale_range, shape=model.scale_count)
        if model.has_counts:
            errors = pt.log(scale)[None, None, :]
        else:
            weight, offset, sd = _build_components(model, scale)
            log_sd = pt.log(sd**2 + model.priors.min_sd**2) / 2
            errors = pt.stack([pt.log(weight), offset, log_sd], axis=1)
        log_likelihood = sum(
            _build_arm_likelihood(model, blocks, arm, parts, errors) for arm in (0, 1)
        )
        pm.Potential("likelihood", log_likelihood)
        recorded = pt.stack(parts), errors, log_likelihood
        for name, value in zip(_RECORDED_NAMES, recorded, strict=True):
            pm.Deterministic(name, value)
    return graph


def convert_initial_position(graph: Any, model: Model, chain: Chain) -> dict[str, Matrix]:
    """Return the position of `chain` as PyMC's variables, since NUTS alone misses main modes."""
    layout, priors = chain.target.layout, model.priors
    ends = len(layout.group) + np.array([0, PART_COUNT, PART_COUNT + model.scale_count])
    free, shrinkage, scale, shapes = np.split(chain.position, ends)
    low, high = priors.scale_range
    values = {"scale": low + (high - low) * expit(scale)}
    for part in range(PART_COUNT):
        multiplier = (priors.intercept_sd[part] ** -2 + layout.information[part]) ** -0.5
        mean = priors.baseline_mean if part == BASELINE else 0
        values[f"intercepts{part}"] = mean + multiplier * free[layout.group == PART_COUNT + part]
        values[f"slopes{part}"] = free[layout.group == part]
        values[f"shrinkage{part}"] = priors.shrinkage_bound[part] * expit(shrinkage[part])
    shapes = shapes.reshape(-1, 3, COMPONENT_COUNT)
    log_weights, values["offsets"], values["log_sd"] = shapes.swapaxes(0, 1)
    values["weights"] = softmax(log_weights, axis=1)
    return {rv.name: np.reshape(values[rv.name], rv.type.shape) for rv in graph.free_RVs}


def read_draws(trace: Any, thinning: int = 1) -> tuple[Draws, Vector]:
    """Return the draws in `trace`, one chain after another, and their log-likelihoods."""
    coefficients, errors, log_likelihoods = (
        np.concatenate(trace.posterior[name].values[:, ::thinning]) for name in _RECORDED_NAMES
    )
    return Draws(coefficients, errors), log_likelihoods


def sample_rounds(
    model: Model, blocks: Blocks, rule: StoppingRule, rng: np.random.Generator
) -> Iterator[RoundResult]:
    """Yield each round's draws. PyMC starts again in each, so every other round is skipped."""
    graph = build_model(model, blocks)
    starts = [
        convert_initial_position(graph, model, chain)
        for chain in start_chains(model, blocks, rule, rng)
    ]
    for size in rule.rounds[1::2]:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*experimental feature")
            trace = pm.sample(
                size.iterations,
                tune=_TUNING_ITERATIONS,
                chains=CHAIN_COUNT,
                cores=1,
                init="adapt_full",
                initvals=starts,
                nuts_sampler="pymc",
                model=graph,
                var_names=list(_RECORDED_NAMES),
                random_seed=int(rng.integers(2**31)),
                progressbar=False,
                compute_convergence_checks=False,
            )
        divergence_count = int(trace.sample_stats["diverging"].sum())
        yield RoundResult(size, *read_draws(trace, size.thinning), divergence_count)
