"""The Gaussian process's linear algebra against dense formulas and scikit-learn."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.optimize import approx_fprime
from sklearn.gaussian_process.kernels import RBF, Matern
from sklearn.linear_model import LogisticRegression

from tehbench.methods.gp.additive import AdditiveFeatures, NormalEquations, iter_active_sets
from tehbench.methods.gp.covariance import CONSTANT_VARIANCE, Hyperparameters, Rows
from tehbench.methods.gp.features import Features
from tehbench.methods.gp.marginal_likelihood import MarginalLikelihood
from tehbench.methods.gp.prior import Prior
from tehbench.methods.gp.screening import find_nonlinear_covariates
from tehbench.methods.gp.tuning import Objective
from tehbench.methods.gp.weights import (
    Design,
    build_gaussian_equations,
    draw_weights,
    find_logistic_mode,
)
from tehbench.methods.numerics.scaling import Scale

UNSCALED = Scale(np.zeros(2), np.ones(2))


def make_random_rows(seed=0, n=30):
    rng = np.random.default_rng(seed)
    rows = Rows(rng.normal(size=(n, 2)), np.arange(n) % 2 - 0.5, rng.normal(size=n))
    return rows, rng.normal(-0.5, 0.7, size=7)


def compute_dense_covariances(rows, log_parameters):
    """Return the covariances of τ and of the outcome, from scikit-learn's kernels."""
    noise_variance, baseline, effect = Hyperparameters.from_log_parameters(log_parameters)
    mu = CONSTANT_VARIANCE + baseline.variance * RBF(baseline.relevance**-0.5)(rows.covariates)
    tau = CONSTANT_VARIANCE + effect.variance * Matern(effect.relevance**-0.5, nu=2.5)(
        rows.covariates
    )
    return tau, mu + np.outer(rows.arm, rows.arm) * tau + noise_variance * np.eye(len(mu))


def make_design(rows, log_parameters):
    """Return a design without additive features or a random prior mean."""
    _, *kernels = Hyperparameters.from_log_parameters(log_parameters)
    baseline, effect = (Features(kernel, UNSCALED, rows.covariates, 1e-9) for kernel in kernels)
    additive = AdditiveFeatures(np.zeros((3, 2)), [], UNSCALED)
    return Design(baseline, effect, additive, np.zeros((baseline.size + effect.size, 1)))


@given(st.integers(0, 10**6))
def test_loss_and_gradient_match_the_normal_density(seed):
    rows, point = make_random_rows(seed)

    def compute_loss(log_parameters):
        covariance = compute_dense_covariances(rows, log_parameters)[1]
        density = stats.multivariate_normal(cov=covariance).logpdf(rows.outcome)
        return -density - len(rows.outcome) / 2 * np.log(2 * np.pi)

    likelihood = MarginalLikelihood(rows, Hyperparameters.from_log_parameters(point))
    assert likelihood.loss == pytest.approx(compute_loss(point))
    expected = approx_fprime(point, compute_loss, 1e-5)
    assert likelihood.compute_derivatives()[0] == pytest.approx(expected, abs=2e-3)


def test_curvature_is_the_average_information():
    rows, point = make_random_rows(n=151)  # The factor is inverted in blocks.
    covariance = compute_dense_covariances(rows, point)[1]
    alpha = np.linalg.solve(covariance, rows.outcome)
    expected = approx_fprime(point, lambda x: compute_dense_covariances(rows, x)[1] @ alpha, 1e-6)
    likelihood = MarginalLikelihood(rows, Hyperparameters.from_log_parameters(point))
    _, curvature, directions = likelihood.compute_derivatives()
    assert directions == pytest.approx(expected, abs=1e-3)
    information = expected.T @ np.linalg.solve(covariance, expected) / 2
    assert curvature == pytest.approx(information, abs=1e-3)


def test_prior_derivatives_match_finite_differences():
    rows, point = make_random_rows()
    prior = Prior(rows, 2)
    gradient, hessian = prior.compute_derivatives(point)
    assert gradient == pytest.approx(approx_fprime(point, prior.compute_loss), abs=1e-5)
    expected = approx_fprime(point, lambda x: prior.compute_derivatives(x)[0])
    assert hessian == pytest.approx(expected, abs=1e-5)


def test_gradient_of_a_shared_relevance_matches_finite_differences():
    rows, point = make_random_rows()
    objective, point = Objective(rows, np.array([0, 0])), point[:5]
    gradient = objective.compute_derivatives(objective.evaluate_loss(point))[0]
    expected = approx_fprime(point, lambda x: objective.evaluate_loss(x).loss, 1e-5)
    assert gradient == pytest.approx(expected, abs=2e-3)


def test_inducing_points_give_the_exact_posterior():
    rows, point = make_random_rows(n=200)
    design, noise_variance = make_design(rows, point), np.exp(point[0])
    equations = build_gaussian_equations(design, rows, noise_variance)
    draws = draw_weights(design, equations, noise_variance, 10_000, np.random.default_rng(0))
    effects = design.split_weights(draws)[1] @ design.effect(rows.covariates)
    tau, covariance = compute_dense_covariances(rows, point)
    gain = np.linalg.solve(covariance, rows.arm[:, None] * tau).T
    assert design.baseline.size < 200
    assert effects.mean(axis=0) == pytest.approx(gain @ rows.outcome, abs=1e-5)
    exact = np.diag(tau - (gain * rows.arm) @ tau)
    assert effects.var(axis=0) == pytest.approx(exact, rel=4 * np.sqrt(2 / 5000))


def test_prior_mean_shift_is_the_derivative_of_the_posterior_mean():
    rows, point = make_random_rows(n=60)
    design = make_design(rows, point)
    likelihood = MarginalLikelihood(rows, Hyperparameters.from_log_parameters(point))
    directions = likelihood.compute_derivatives()[2]
    shifts = np.zeros((design.smooth_size, 7))
    shifts[: design.baseline.size, 1:4] = design.baseline.solve_weights(directions[:, 1:4])
    shifts[design.baseline.size :, 4:] = design.effect.solve_weights(
        directions[:, 4:] / rows.arm[:, None]
    )
    gram, _ = build_gaussian_equations(design, rows, np.exp(point[0]))
    weights = np.linalg.solve(gram + np.eye(len(gram)), shifts)[design.baseline.size :]

    def compute_mean_effect(log_parameters):
        tau, covariance = compute_dense_covariances(rows, log_parameters)
        return tau @ (rows.arm * np.linalg.solve(covariance, rows.outcome))

    expected = approx_fprime(point, compute_mean_effect, 1e-5)[:, 1:]
    assert (design.effect(rows.covariates).T @ weights)[:, 1:] == pytest.approx(expected, abs=1e-4)


def test_logistic_mode_is_ridge_logistic_regression():
    rows, point = make_random_rows(n=200)
    rows = rows._replace(outcome=1.0 * (rows.outcome + rows.covariates[:, 0] > 0))
    design = make_design(rows, point)
    _, features, _ = next(design.iter_blocks(rows))
    peer = LogisticRegression(fit_intercept=False, solver="newton-cholesky", tol=1e-10)
    peer.fit(2 * features.T, rows.outcome)
    mode = find_logistic_mode(design, rows, Scale(0.0, 2.0))
    assert mode == pytest.approx(peer.coef_[0], abs=0.01)


def test_inclusion_probabilities_match_sampling_from_the_prior():
    rng = np.random.default_rng(0)
    gram, moment = np.array([[20.0, 12.0], [12.0, 20.0]]), np.array([9.0, 4.0])
    grid = 0.25 * np.geomspace(1 / 8, 64, 19)
    slab = grid * stats.halfcauchy(scale=0.25).pdf(grid)
    is_included = rng.random((10**6, 2)) < 1 / 2.5
    stds = is_included * rng.choice(grid, (10**6, 2), p=slab / slab.sum())
    weights = stds * stats.t(2, scale=0.5).rvs((10**6, 2), random_state=rng)
    likelihood = np.exp(weights @ moment - (weights @ gram * weights).sum(axis=1) / 2)
    active_sets = iter_active_sets(NormalEquations(gram, moment), np.array([0]), 1.0, 4000, rng)
    draws = np.array([np.isin([0, 1], active.indices) for active in active_sets])
    error = stats.sem(draws.reshape(40, -1, 2).mean(axis=1))
    expected = np.average(is_included, axis=0, weights=likelihood)
    np.testing.assert_array_less(np.abs(draws.mean(axis=0) - expected), 4 * error)


def test_screening_flags_curvature_and_products_only():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1000, 30))
    residual = np.abs(x[:, 3]) + x[:, 7] * x[:, 20] + rng.normal(size=1000)
    assert np.flatnonzero(find_nonlinear_covariates(x, residual)).tolist() == [3, 7, 20]
