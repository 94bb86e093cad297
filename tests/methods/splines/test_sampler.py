"""The reversible-jump sampler against its prior and against exact posteriors."""

import numpy as np
from scipy import stats

from tehbench.methods.splines.chain import Chain, Draw, Problem
from tehbench.methods.splines.coefficients import draw_coefficients, solve_normal_equations
from tehbench.methods.splines.inputs import Inputs
from tehbench.methods.splines.prior import TermPrior, draw_term, perturb_term
from tehbench.methods.splines.sampler import update_terms
from tehbench.methods.splines.terms import CODINGS, SUBSET, TERM, sum_terms

LEVEL_COUNTS = np.array([0, 0, 4])


def make_inputs(row_count, rng):
    values = rng.standard_normal((3, row_count)) * (LEVEL_COUNTS == 0)[:, None]
    codes = rng.integers(4, size=(3, row_count)) * (LEVEL_COUNTS > 0)[:, None]
    return Inputs(values.astype(np.float32), codes.astype(np.uint8))


def make_prior():
    probabilities = [[5, 2, 3], [3, 1, 2, 2, 2], [5, 3, 2], [8, 4, 3, 2, 2, 1], [5, 2, 3]]
    cumulative = (np.cumsum(values) / np.sum(values) for values in probabilities)
    return TermPrior(LEVEL_COUNTS, np.array([1.0, 0.7]), np.array([1.0, 0.5]), *cumulative)


def make_chain(inputs, treatment, outcome, rng, is_binary=False, precision=1.0, start=None):
    ones = np.ones(len(outcome))
    fixed_columns = np.array([ones, treatment - 0.5])
    return Chain(
        Problem(
            inputs, LEVEL_COUNTS, treatment, outcome, is_binary, fixed_columns, precision * ones
        ),
        rng,
        start,
    )


def draw_terms(components, rng):
    terms, prior = np.zeros(len(components), TERM), make_prior()
    for term, component in zip(terms, components, strict=True):
        draw_term(term, component, prior, rng)
    return terms


def evaluate_terms(terms, inputs):
    """Return terms × rows, without the codings."""
    return sum_terms(terms, np.ones(len(terms)), np.arange(len(terms) + 1), inputs)


def assert_chain_means(draws, expected, expected_error=0.0):
    batch_means = np.reshape(draws, (40, -1, *np.shape(expected))).mean(axis=1)
    error = np.hypot(stats.sem(batch_means), expected_error)
    np.testing.assert_array_less(np.abs(batch_means.mean(axis=0) - expected), 4.5 * error)


def test_terms_match_their_formulas():
    rng = np.random.default_rng(0)
    inputs, terms = make_inputs(50, rng), draw_terms([0] * 100, rng)
    for term, values in zip(terms, evaluate_terms(terms, inputs), strict=True):
        expected = np.ones(50)
        for factor in term["factors"][: term["factor_count"]]:
            indices, weights = (
                factor[name][: factor["input_count"]] for name in ("inputs", "weights")
            )
            projection = weights @ inputs.values[indices] / np.linalg.norm(weights)
            u = projection - factor["knot"]
            radius = np.sqrt(u**2 + 0.5)
            levels = [level for level in range(4) if factor["levels"] >> level & 1]
            is_member = np.isin(inputs.codes[indices[0]], levels)
            shapes = [
                projection,
                u.clip(0),
                (u + radius) / 2,
                u > 0,
                (1 + u / radius) / 2,
                is_member,
            ]
            expected *= shapes[factor["shape"]]
        np.testing.assert_allclose(values, expected, atol=1e-5)


def test_perturbations_preserve_the_prior():
    rng, prior = np.random.default_rng(1), make_prior()
    state, proposal, statistics = draw_terms([1], rng), np.zeros(1, TERM), []
    for _ in range(80_000):
        proposal[:] = state
        if rng.random() < perturb_term(proposal[0], prior, rng):
            state[:] = proposal
        statistics.append(state.copy())
    terms = np.concatenate(statistics)
    first = terms["factors"][:, 0]
    is_subset = first["shape"] == SUBSET
    observed = [
        terms["factor_count"] == 1,
        terms["factor_count"] == 3,
        terms["coding"] == 1,
        first["shape"] == 0,
        first["input_count"] > 2,
        first["knot"] ** 2,
        first["weights"][:, 0] ** 2,
        *(is_subset & (np.bitwise_count(first["levels"]) == size) for size in (1, 3)),
    ]
    # A subset of 4 levels has the size 1, 2 or 3 with probabilities 6, 3 and 2 in 11.
    expected = [0.5, 0.2, 0.5, 0.7 * 0.3, 0.7 * 0.4, 1, 1, 0.3 * 6 / 11, 0.3 * 2 / 11]
    assert_chain_means(np.transpose(observed), expected)


def test_moves_match_importance_sampling_from_the_prior():
    rng, prior = np.random.default_rng(2), make_prior()
    inputs, treatment = make_inputs(8, rng), np.arange(8) % 2
    outcome = 2.0 * (inputs.values[0] > 0) + 2.5 * treatment * (inputs.codes[2] > 1)
    fixed_covariance = 1 + np.outer(treatment - 0.5, treatment - 0.5)

    counts = rng.poisson(prior.expected_counts, (30_000, 2))
    terms = draw_terms(np.repeat(np.tile([0, 1], len(counts)), counts.ravel()), rng)
    columns = evaluate_terms(terms, inputs) * CODINGS[terms["coding"]][:, treatment]
    columns *= np.sqrt(terms["variance"])[:, None]
    blocks = np.split(columns, counts.sum(axis=1).cumsum()[:-1])
    covariances = np.eye(8) + fixed_covariance + np.array([block.T @ block for block in blocks])
    residuals = np.linalg.solve(covariances, outcome)
    weights = np.exp(-residuals @ outcome / 2) / np.sqrt(np.linalg.det(covariances))
    weights /= weights.sum()
    values = np.column_stack([counts, outcome - residuals])
    expected = weights @ values

    chain = make_chain(inputs, treatment, outcome, rng)
    solve_normal_equations(chain._model, 2, 1.0)
    model, size, draws = chain._model, 2, []
    for _ in range(12_000):
        size = update_terms(model, size, prior, 2, 1.0, 20, rng)
        effect_count = np.count_nonzero(model.terms["coding"][2:size])
        fitted = model.mean[:size] @ model.columns[:size]
        draws.append([size - 2 - effect_count, effect_count, *fitted])
    assert_chain_means(draws, expected, np.sqrt(weights**2 @ (values - expected) ** 2))
    # The rank-one updates have not drifted.
    design = model.columns[:size].astype(float)
    precision = design @ design.T + np.diag(1 / model.terms["variance"][:size])
    np.testing.assert_allclose(model.gram[:size, :size], design @ design.T, atol=1e-9)
    np.testing.assert_allclose(model.inverse[:size, :size] @ precision, np.eye(size), atol=1e-4)


def test_chain_from_given_terms_has_the_exact_posterior_of_the_coefficients():
    rng, row_count = np.random.default_rng(4), 5000  # Several blocks of rows.
    inputs, treatment = make_inputs(row_count, rng), rng.integers(2, size=row_count)
    terms, outcome = draw_terms([0, 1, 0, 1, 1], rng), rng.standard_normal(row_count)
    start = Draw(terms, np.zeros(7), 0.5)
    model = make_chain(inputs, treatment, outcome, rng, precision=2.0, start=start)._model
    solve_normal_equations(model, 7, 0.5)
    size = update_terms(model, 7, make_prior(), 2, 0.5, 15, rng)

    terms = model.terms[2:size]
    columns = evaluate_terms(terms, inputs) * CODINGS[terms["coding"]][:, treatment]
    design = np.vstack([np.ones(row_count), treatment - 0.5, columns])
    covariance = np.linalg.inv(4 * design @ design.T + np.diag(1 / model.terms["variance"][:size]))
    mean = covariance @ design @ (4 * outcome)
    np.testing.assert_allclose(model.mean[:size], mean, atol=1e-4)
    draws, residual = np.empty((size, size)), np.empty(row_count)
    for noise, draw in zip(np.eye(size), draws, strict=True):
        squares = draw_coefficients(model, noise, 0.5, draw, residual)
    np.testing.assert_allclose((draws - mean).T @ (draws - mean), covariance, rtol=1e-3, atol=1e-7)
    np.testing.assert_allclose(squares, 2 * np.sum((outcome - draw @ design) ** 2), rtol=1e-6)


def test_hyperparameters_keep_their_prior_without_information():
    rng = np.random.default_rng(3)
    # A probit likelihood whose columns are all but 0.
    arguments = make_inputs(2, rng), np.arange(2), np.ones(2), rng
    chain = make_chain(*arguments, is_binary=True, precision=1e-30)
    draws = []
    for _ in range(8000):
        terms, coefficients, _ = chain.advance_chain(100)
        is_effect = terms["coding"] > 0
        is_small = np.abs(coefficients[2:]) < 0.1
        draws.append([is_effect.sum(), (~is_effect).sum(), (is_effect & is_small).sum()])
    scales = stats.halfnorm(scale=0.2).ppf((np.arange(2000) + 0.5) / 2000)
    small_probability = np.mean(2 * stats.t(3).cdf(0.1 / scales) - 1)
    assert_chain_means(draws, [2 / 0.3, 1.5 / 0.1, small_probability * 2 / 0.3])
