import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import xlogy
from sklearn.metrics import adjusted_rand_score

from tehbench.core.data import Data
from tehbench.methods.fs import FacilitatingScore, aggregation
from tehbench.methods.fs.aggregation import compute_dissimilarities, partition_units
from tehbench.methods.fs.growing import Tree, TreeLimits, grow_tree
from tehbench.methods.fs.likelihood import prepare_observations
from tehbench.methods.fs.pam import find_medoids
from tehbench.methods.fs.pruning import prune_tree
from tehbench.methods.numerics.ranks import sort_covariates


def simulate_two_groups(seed, n=400, binary=False):
    rng = np.random.default_rng(seed)
    x = np.column_stack([rng.integers(2, size=n), rng.normal(size=(n, 2)).round(1), np.ones(n)])
    t = rng.integers(2, size=n)
    y = 4 * t * x[:, 0] + rng.normal(size=n)
    return Data(x, t, y > 1 if binary else y)


def compute_log_likelihood(data, rows):
    t, y = data.treatment[rows], data.outcome[rows]
    if data.binary_outcome:
        cells = np.bincount(2 * t + y.astype(int))
        return xlogy(cells, cells / len(y)).sum()
    arms = [y[t == 0], y[t == 1]]
    error = sum(arm.var() * len(arm) for arm in arms)
    return -len(y) / 2 * np.log(len(y) * error) + sum(xlogy(len(a), len(a)) for a in arms)


def compute_statistic(data, rows, left):
    children = [rows[left[rows]], rows[~left[rows]]]
    if any(len(c) < 20 or np.bincount(data.treatment[c], minlength=2).min() < 5 for c in children):
        return -np.inf
    return 2 * (
        sum(compute_log_likelihood(data, c) for c in children) - compute_log_likelihood(data, rows)
    )


@pytest.mark.parametrize("binary", [False, True])
def test_every_split_is_the_best_by_brute_force(binary):
    data = simulate_two_groups(0, binary=binary)
    drawn = np.random.default_rng(1).integers(data.n, size=data.n)
    multiplicity = np.bincount(drawn, minlength=data.n)
    tree = grow_tree(
        prepare_observations(data),
        sort_covariates(data.covariates),
        multiplicity,
        TreeLimits(5, 20, 5),
    )
    cuts = [column <= cut for column in data.covariates.T for cut in np.unique(column)]
    assert tree.is_split.sum() > 5
    for node in range(1, 16):
        rows = tree.rows[tree.start[node] : tree.stop[node]]
        sampled = drawn[np.isin(drawn, rows)]
        allowed = [left for left in cuts if compute_statistic(data, rows, left) > -np.inf]
        best = max((compute_statistic(data, sampled, left) for left in allowed), default=-np.inf)
        assert tree.is_split[node] == np.isfinite(best)
        if tree.is_split[node]:
            left = np.isin(np.arange(data.n), tree.rows[tree.start[2 * node] : tree.stop[2 * node]])
            assert tree.statistic[node] == pytest.approx(best)
            assert tree.full_statistic[node] == pytest.approx(compute_statistic(data, rows, left))


@pytest.mark.parametrize(
    ("full", "kept"),
    [
        ([50, 20, 20], [1, 2, 3]),
        ([50, 20, 5], [1, 2]),
        # Node 3 is the weaker link in the bootstrap sample, so it is pruned before node 2.
        ([50, 5, 20], [1, 2, 3]),
        ([50, 0, 15], [1]),
        ([5, 5, 5], []),
    ],
)
def test_pruning_chooses_from_the_weakest_link_sequence(full, kept):
    def pad_to_nodes(values):
        return np.array([0.0, *values, 0, 0, 0, 0])

    span, rows = np.zeros(8, dtype=np.int64), np.zeros(1, dtype=np.uint32)
    tree = Tree(
        pad_to_nodes([1, 1, 1]) > 0,
        pad_to_nodes([60, 30, 10]),
        pad_to_nodes(full),
        span,
        span,
        rows,
    )
    assert np.flatnonzero(prune_tree(tree, 10.0)).tolist() == kept


@given(st.integers(0, 10**6), st.integers(1, 25), st.integers(1, 6), st.integers(1, 8))
def test_no_swap_improves_on_pam(seed, n, trees, count):
    rng = np.random.default_rng(seed)
    leaves = rng.integers(3, size=(trees, n), dtype=np.uint8)
    weights = rng.integers(1, 5, size=n)
    matrix = compute_dissimilarities(leaves, leaves)
    assert (matrix == (leaves[:, :, None] != leaves[:, None]).sum(axis=0)).all()
    medoids = find_medoids(matrix, weights, count)
    assert len(medoids) == min(count, len(np.unique(leaves.T, axis=0)))
    cost = matrix[medoids].min(axis=0) @ weights
    for index in range(len(medoids)):
        for unit in range(n):
            swapped = [unit, *np.delete(medoids, index)]
            assert matrix[swapped].min(axis=0) @ weights >= cost


def test_subsampled_pam_recovers_clusters(monkeypatch):
    monkeypatch.setattr(aggregation, "MAX_SAMPLE_SIZE", 200)
    rng = np.random.default_rng(0)
    cluster = rng.integers(5, size=5000)
    leaves = np.where(rng.random((60, 5000)) < 0.2, 9, cluster).astype(np.uint8)
    assert adjusted_rand_score(cluster, partition_units(leaves, 5, rng)) == 1


def test_rare_leaf_patterns_among_many_units_still_make_groups():
    leaves = np.zeros((3, 60_000), dtype=np.uint8)
    leaves[0, :50] = np.arange(50)
    assert len(np.unique(partition_units(leaves, 50, np.random.default_rng(0)))) == 50


@pytest.mark.parametrize("binary", [False, True])
def test_partition_recovers_the_effect_modifier(binary):
    data = simulate_two_groups(2, binary=binary)
    fit = FacilitatingScore(groups=2).fit(data, np.random.default_rng(0))
    assert adjusted_rand_score(data.covariates[:, 0], fit.partition) == 1


def test_units_and_threads_change_nothing(monkeypatch):
    data = simulate_two_groups(3)
    method = FacilitatingScore(trees=20, penalty=1)
    expected = method.fit(data, np.random.default_rng(0)).partition
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    rescaled = Data(data.covariates + 1e9, data.treatment, 1e200 * (data.outcome + 1e3))
    assert len(np.unique(expected)) == 10
    assert (method.fit(rescaled, np.random.default_rng(0)).partition == expected).all()


def test_a_constant_outcome_in_a_trial_gives_one_group():
    data = simulate_two_groups(4)
    constant = Data(data.covariates, data.treatment, np.full(data.n, 7.0))
    assert not FacilitatingScore().fit(constant, np.random.default_rng(0)).partition.any()
