"""The tree kernel against exact answers."""

import itertools
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from tehbench.methods.bart.chain import (
    advance_chain,
    draw_half_cauchy_variance,
    make_baseline_chain,
    make_effect_term,
    run_chain,
)
from tehbench.methods.bart.cut_points import compute_cut_points
from tehbench.methods.bart.leaf_regions import NO_TREATMENT, allocate_regions, concatenate_regions
from tehbench.methods.bart.likelihood import (
    Link,
    draw_truncated_normal,
    make_gaussian_likelihood,
    make_probit_likelihood,
)
from tehbench.methods.bart.posterior import TreePosterior
from tehbench.methods.bart.row_sets import allocate_rows, build_cut_index
from tehbench.methods.bart.sampler import Rows, update_forest
from tehbench.methods.bart.trees import LEAF, MAX_DEPTH, initialize_forest


def make_forest(covariates, outcome, trees, base=0.95, power=2.0):
    n = len(outcome)
    cuts = [compute_cut_points(column, 255) for column in covariates.T]
    index = build_cut_index(covariates.T, cuts, n)
    rows = Rows(*allocate_rows(2, n))
    rows.residual[:n] = outcome
    return initialize_forest(trees, index, [len(c) for c in cuts], n, base, power), rows


def sample_posterior(chain, covariates, draw_count, rng):
    """Return the posterior of f, for the `covariates` of `make_forest` less any treatment."""
    cuts = [compute_cut_points(column, 255) for column in covariates.T]
    regions = concatenate_regions(run_chain(chain, 0, draw_count, rng)[0])
    return TreePosterior(covariates, regions, cuts, Link(0.0, 1.0, probit=False))


def make_fixed_noise_likelihood(rows):
    """Return a likelihood that keeps the chain's noise variance."""
    likelihood = make_gaussian_likelihood(np.zeros(1), 0.0, [], 3, 0.9)
    return likelihood._replace(rows=rows, degrees_of_freedom=0.0)


def convert_to_tuple(tree, node=1):
    """() for a leaf, or else (variable, cut, left, right)."""
    variable, cut = int(tree["variable"][node]), int(tree["cut"][node])
    if variable == LEAF:
        return ()
    return variable, cut, convert_to_tuple(tree, 2 * node), convert_to_tuple(tree, 2 * node + 1)


def compute_leaf_masks(tree, bins, inside=True):
    if not tree:
        return [np.ones(len(bins), bool) & inside]
    left = bins[:, tree[0]] <= tree[1]
    return compute_leaf_masks(tree[2], bins, inside & left) + compute_leaf_masks(
        tree[3], bins, inside & ~left
    )


def enumerate_trees(ranges, base, power, depth=0):
    """Every tree on these ranges of cuts, with its prior probability."""
    usable = [j for j, cuts in enumerate(ranges) if cuts]
    splits = base * (1 + depth) ** -power if usable else 0
    yield (), 1 - splits
    for j in usable:
        for cut in ranges[j]:
            left, right = (
                list(enumerate_trees([*ranges[:j], side, *ranges[j + 1 :]], base, power, depth + 1))
                for side in (range(ranges[j].start, cut), range(cut + 1, ranges[j].stop))
            )
            for (a, p), (b, q) in itertools.product(left, right):
                yield (j, cut, a, b), splits / len(usable) / len(ranges[j]) * p * q


def traverse_tree(tree, bins):
    """Each row's leaf value, by walking down the tree."""
    node = np.ones(bins.shape[1], int)
    for _ in range(MAX_DEPTH):
        variable = tree["variable"][node]
        right = bins[variable, np.arange(len(node))] > tree["cut"][node]
        node = np.where(variable == LEAF, node, 2 * node + right)
    return tree["value"][node].astype(float)


def assert_frequencies(samples, exact):
    """`samples` is a chain, so its Monte Carlo error comes from the means of 40 batches."""
    assert set(samples) <= {key for key, probability in exact.items() if probability > 0}
    size = len(samples) // 40
    batches = [Counter(samples[k * size : (k + 1) * size]) for k in range(40)]
    for key, probability in exact.items():
        frequencies = np.array([batch[key] / size for batch in batches])
        error = max(frequencies.std(ddof=1) / np.sqrt(40), np.sqrt(probability / len(samples)))
        assert abs(frequencies.mean() - probability) <= 4.5 * error + 2 / len(samples), key


def test_without_information_trees_follow_the_published_prior():
    rng = np.random.default_rng(1)
    forest, rows = make_forest(rng.random((2000, 60)), np.zeros(2000), trees=500)
    sizes = []
    for iteration in range(500):
        update_forest(forest, rows, 1e12, 1.0, rng)
        if iteration >= 100 and iteration % 25 == 0:
            sizes += [min(1 + (tree["variable"] != LEAF).sum(), 5) for tree in forest.nodes]
    root, child, grandchild, deeper = 0.95 / np.arange(1, 5) ** 2
    branch = [1 - child, child * (1 - grandchild) ** 2]
    branch.append(2 * child * (1 - grandchild) * grandchild * (1 - deeper) ** 2)
    exact = [1 - root, *root * np.convolve(branch, branch)[:3]]
    # Chipman, George and McCulloch print 0.05, 0.55, 0.28, 0.09 and 0.03.
    assert_frequencies(sizes, dict(enumerate([*exact, 1 - sum(exact)], start=1)))


@pytest.mark.parametrize("noise_variance", [1.5, 1e6], ids=["posterior", "prior"])
@pytest.mark.parametrize("empty_cell", [False, True])
def test_one_tree_matches_the_enumerated_distribution(noise_variance, empty_cell):
    rng = np.random.default_rng(2)
    bins = np.array(list(itertools.product(range(3), range(2)))[empty_cell:] * 2)
    outcome = 0.8 * bins[:, 0] * bins[:, 1] + rng.normal(0, 0.7, len(bins))
    exact = {}
    for tree, prior in enumerate_trees([range(2), range(1)], 0.9, 0.5):
        masks = np.array(compute_leaf_masks(tree, bins), float)
        covariance = noise_variance * np.eye(len(bins)) + 0.6 * masks.T @ masks
        density = stats.multivariate_normal(cov=covariance).pdf(outcome)
        exact[tree] = prior * density * masks.any(axis=1).all()

    forest, rows = make_forest(bins.astype(float), outcome, 1, 0.9, 0.5)
    samples = []
    for _ in range(40_000):
        update_forest(forest, rows, noise_variance, 0.6, rng)
        samples.append(convert_to_tuple(forest.nodes[0]))
    assert_frequencies(samples, {tree: p / sum(exact.values()) for tree, p in exact.items()})


def test_two_trees_with_unknown_noise_match_the_enumerated_posterior_mean():
    rng = np.random.default_rng(3)
    bins = np.array([[0], [1], [2]] * 3)
    outcome = np.array([0.0, 0.3, 1.0, 0.4, 0.1, 0.7, 0.1, 0.5, 0.6])
    likelihood = make_gaussian_likelihood(outcome, 0.5, [], degrees_of_freedom=3, quantile=0.9)
    scale = outcome.var() * stats.chi2.ppf(0.1, 3)
    variances = stats.invgamma(1.5, scale=scale / 2).ppf((np.arange(300) + 0.5) / 300)
    total, mean = 0, 0
    for (a, p), (b, q) in itertools.product(enumerate_trees([range(2)], 0.95, 2), repeat=2):
        masks = np.array(compute_leaf_masks(a, bins) + compute_leaf_masks(b, bins), float)
        signal = 0.03 * masks.T @ masks
        covariance = signal + variances[:, None, None] * np.eye(9)
        solved = np.linalg.inv(covariance) @ (outcome - 0.5)
        weight = p * q * np.exp(-solved @ (outcome - 0.5) / 2) / np.sqrt(np.linalg.det(covariance))
        total, mean = total + weight.sum(), mean + weight @ solved @ signal

    forest, _ = make_forest(bins.astype(float), outcome, 2)
    chain = make_baseline_chain(likelihood, forest, 0.03, NO_TREATMENT)
    fits = sample_posterior(chain, bins, 20_000, rng).compute_outcome_draws(bins, 0)
    error = fits.reshape(40, -1, 9).mean(axis=1).std(axis=0, ddof=1) / np.sqrt(40)
    assert (np.abs(fits.mean(axis=0) - mean / total) < 4 * error).all()


def test_probit_intercept_matches_quadrature():
    rng = np.random.default_rng(4)
    outcome = np.arange(12) < 2
    likelihood = make_probit_likelihood(outcome.astype(float))
    forest, _ = make_forest(np.zeros((12, 1)), outcome, 1)
    chain, row = make_baseline_chain(likelihood, forest, 2.0, NO_TREATMENT), np.zeros((1, 1))
    draws = sample_posterior(chain, row, 20_000, rng).compute_outcome_draws(row, 0)
    grid = np.linspace(-6, 6, 2001)
    risk = stats.norm.cdf(likelihood.link.center + grid)
    density = np.exp(-(grid**2) / 4) * risk**2 * (1 - risk) ** 10
    for power in (1, 2):
        error = stats.sem((draws**power).reshape(40, -1).mean(axis=1))
        assert abs(np.mean(draws**power) - np.average(grid**power, weights=density)) < 4 * error


@pytest.mark.parametrize("bound", [-2.0, -0.1, 0.0, 1.5, 30.0])
def test_truncated_normal(bound):
    rng = np.random.default_rng(5)
    draws = [draw_truncated_normal(bound, rng) for _ in range(3000)]
    assert stats.kstest(draws, stats.truncnorm(bound, np.inf).cdf).pvalue > 0.001


def test_half_cauchy_update_keeps_its_prior():
    rng = np.random.default_rng(6)
    variance, quartiles = 1.0, []
    for _ in range(40_000):
        variance = draw_half_cauchy_variance(variance, 3.0, 2, variance * rng.chisquare(2), rng)
        quartiles.append(int(8 / np.pi * np.arctan(np.sqrt(variance) / 3)))
    assert_frequencies(quartiles, dict.fromkeys(range(4), 0.25))


def test_effect_term_keeps_its_prior_when_data_are_redrawn_from_the_model():
    """Geweke's (2004) joint test. It covers the weighted rows and the draw of the coding."""
    rng = np.random.default_rng(7)
    covariates, treatment = np.arange(6.0)[:, None] % 2, np.array([0, 0, 1, 1, 1, 0])
    forest, rows = make_forest(covariates, np.zeros(6), 1, base=0.4)
    term, splits, signs = make_effect_term(forest, 1.5, treatment), [], []
    no_trees = forest._replace(nodes=forest.nodes[:0])
    chain = make_baseline_chain(make_fixed_noise_likelihood(rows), no_trees, 1.0, NO_TREATMENT)
    chain, buffer = chain._replace(effect=term), allocate_regions(1, 1)
    for _ in range(20_000):
        rows.residual[:6] = rng.standard_normal(6)
        advance_chain(chain, 1, np.empty(0), *buffer, rng)
        splits.append(convert_to_tuple(forest.nodes[0]) != ())
        first_value = term.values[0]
        sizes = np.abs([*term.coding, first_value]) / np.sqrt([0.5, 0.5, 1.5])
        signs.append(tuple(sizes > stats.norm.ppf(0.75)))
    assert_frequencies(splits, {True: 0.4, False: 0.6})
    assert_frequencies(signs, dict.fromkeys(itertools.product((False, True), repeat=3), 1 / 8))


@pytest.mark.parametrize(("n", "sweeps"), [(37, 5000), (20_000, 100)])
def test_residuals_and_regions_match_tree_traversal(n, sweeps):
    rng = np.random.default_rng(8)
    covariates = np.column_stack([rng.random((n, 2)), rng.integers(2, size=n)])
    outcome = np.sin(9 * covariates[:, 0]) * covariates[:, 2] + covariates[:, 1]
    forest, rows = make_forest(covariates, outcome, 8, power=0.3)
    chain = make_baseline_chain(
        make_fixed_noise_likelihood(rows), forest, 0.1, treatment_variable=2
    )
    chain.variances[0] = 0.1
    posterior = sample_posterior(chain, covariates[:, :2], sweeps, rng)
    # Large trees fill the buffer of regions before a batch ends.
    assert n < 100 or (forest.nodes["variable"] != LEAF).sum() > 4 * 8
    bins = np.array([np.searchsorted(compute_cut_points(x, 255), x) for x in covariates.T])
    fitted = sum(traverse_tree(tree, bins) for tree in forest.nodes)
    np.testing.assert_allclose(rows.residual[:n], outcome - fitted, atol=1e-4)
    assert not rows.residual[n:].any()

    for arm in (0, 1):
        bins[2] = arm
        expected = sum(traverse_tree(tree, bins) for tree in forest.nodes)
        draws = posterior.compute_outcome_draws(covariates[:, :2], arm)
        assert len(draws) == sweeps
        np.testing.assert_allclose(draws[-1], expected, atol=1e-5)


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1), st.integers(1, 8))
def test_every_cut_has_values_on_both_sides(values, max_count):
    cuts = compute_cut_points(np.array(values), max_count)
    assert (len(set(values)) > 1) <= len(cuts) <= max_count
    assert (np.diff(cuts) > 0).all()
    assert all(min(values) <= cut < max(values) for cut in cuts)


def test_an_outlier_does_not_use_up_the_cuts():
    column = np.append(np.random.default_rng(9).standard_normal(1000), 1e9)
    assert np.bincount(np.searchsorted(compute_cut_points(column, 100), column)).max() < 50
