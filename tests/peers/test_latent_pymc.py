"""The compiled engine against the same models in PyMC."""

from dataclasses import replace

import numpy as np
import pytest

from tehbench.methods.latent import LatentClass, LatentIV
from tehbench.methods.latent.blocks import arrange_blocks
from tehbench.methods.latent.density import convert_to_draws, evaluate_positions, make_target
from tehbench.methods.latent.inference import sample_posterior
from tehbench.methods.latent.model import Model
from tehbench.methods.latent.modes import fit_pilot
from tehbench.methods.latent.posterior import DIVERGENCES
from tehbench.methods.latent.sampler import Chain
from tehbench.methods.latent.scaling import Scaling
from tehbench.methods.latent.stopping import DEFAULT_RULE
from tehbench.scenarios.iv import NoncomplianceScenario
from tehbench.scenarios.mixtures import Mixture
from tests.methods.latent.generative import MODELS, draw_prior, make_design, simulate_outcomes

pytest.importorskip("pymc")

from tehbench.methods.latent.pymc_engine import build_model, convert_initial_position


@pytest.mark.parametrize("name", ["normal", "mixture", "three-classes", "iv"])
def test_both_engines_have_the_same_posterior_density(name):
    model, rng = MODELS[name], np.random.default_rng(0)
    design, arm = make_design(40, 2, rng)
    coefficients, errors = (values[0] for values in draw_prior(model, 2, 1, rng))
    outcome, treatment = simulate_outcomes(model, coefficients, errors, design, arm, rng)
    blocks, _ = arrange_blocks(model, design, outcome, arm, treatment)
    target = make_target(model, blocks, fit_pilot(model, blocks).information)
    graph = build_model(model, blocks)
    outputs = [graph.logp(), *graph.replace_rvs_by_values([graph["coefficients"], graph["errors"]])]
    evaluate = graph.compile_fn(outputs, inputs=graph.value_vars, mode="FAST_COMPILE")

    differences = []
    for position in rng.standard_normal((4, target.size)):
        if not model.modification:
            position[len(target.layout.group) + 2] = 0  # A shrinkage scale that PyMC leaves out.
        if model.errors == "mixture":
            # PyMC has no variable for the sum of the unnormalised weights, so hold it at 1.
            log_weights = position[-18:].reshape(2, 3, 3)[:, 0]
            log_weights -= np.logaddexp.reduce(log_weights, axis=1, keepdims=True)
        values = convert_initial_position(graph, model, Chain(target, 0, position, None, None, rng))
        point = {}
        for rv in graph.free_RVs:
            value, transform = values[rv.name], graph.rvs_to_transforms[rv]
            if transform is not None:
                value = transform.forward(value, *rv.owner.inputs).eval(mode="FAST_COMPILE")
            point[graph.rvs_to_values[rv].name] = value
        density, *parameters = evaluate(point)
        for theirs, ours in zip(parameters, convert_to_draws(target, position[None]), strict=True):
            assert theirs == pytest.approx(ours[0], abs=1e-6)
        (ours,) = evaluate_positions(target, position[None]).log_density
        differences.append(ours - density)
    assert np.ptp(differences) < 1e-3


def test_divergences_are_counted_and_reported(monkeypatch):
    pymc, traces = pytest.importorskip("pymc"), []
    sample = pymc.sample

    def sample_with_long_steps(*args, **kwargs):
        traces.append(sample(*args, **kwargs | {"tune": 50, "target_accept": 0.2}))
        return traces[-1]

    monkeypatch.setattr(pymc, "sample", sample_with_long_steps)
    data = Mixture(n=50).sample(np.random.default_rng(0)).data
    rule = DEFAULT_RULE._replace(first_length=40, max_rounds=2)
    scaling = Scaling.from_data(data, np.arange(0), has_counts=False)
    model, rng = Model(1, False, "normal"), np.random.default_rng(0)
    posterior = sample_posterior(model, data, scaling, "pymc", rule, rng)
    assert posterior.divergence_count == traces[-1].sample_stats["diverging"].sum() > 0
    assert DIVERGENCES in posterior.fit.warnings


def mark_slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("method", "scenario"),
    [
        (LatentClass(classes=1, errors="normal", covariates=()), Mixture(n=50)),
        mark_slow(LatentClass(errors="normal-per-arm"), Mixture(n=300)),
        mark_slow(LatentClass(), Mixture(n=400, errors="gamma", noise=3)),
        mark_slow(LatentIV(classes=1, covariates=("x1",)), NoncomplianceScenario(n=400)),
    ],
    ids=["smallest", "normal", "mixture", "iv"],
)
def test_the_engines_agree_within_monte_carlo_error(method, scenario):
    data = scenario.sample(np.random.default_rng(0)).data
    ours = replace(method, strict=True).posterior(data, np.random.default_rng(1))
    theirs = replace(method, engine="pymc").posterior(data, np.random.default_rng(2))
    assert theirs.convergence.converged
    for name, estimate in ours.parameters.items():
        other, sd = theirs.parameters[name], ours.parameter_draws[name].std()
        error = sd * np.sqrt(1 / estimate.ess + 1 / other.ess)
        assert abs(estimate.mean - other.mean) < 4.5 * error, name
        # A 2.5% quantile is about three times as noisy as the mean, and mixes more slowly.
        assert estimate[1:3] == pytest.approx(other[1:3], abs=4.5 * 4 * error), name
    assert ours.fit.loo_log_density.mean() == pytest.approx(
        theirs.fit.loo_log_density.mean(), abs=0.01
    )
