import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from tehbench.metrics import rgb

DESIGN_B = ((1, 2, 5, 5, 6, 6, 9, 10), [1 / 8] * 8)
UNIFORM = np.full((8, 10), 0.1)


def aggregate_tables(tables):
    aggregator = rgb.RgbAggregator()
    for table in tables:
        design = {"names": ["a", "b"], "effects": [0, 1], "shares": [0.5, 0.5]}
        aggregator.add_value({"design": design, "tables": [table] * 3})
    return aggregator


def test_colors_match_the_palette_in_r():
    expected = [(255, 0, 0), (255, 73.6, 0), (255, 184.75, 0), (140.5, 255, 0), (0, 255, 81)]
    proportions = np.array([0, 0.1, 0.25, 0.5, 0.8, 1])
    np.testing.assert_allclose(rgb.map_to_colors(proportions), [*expected, (0, 255, 229)])


def test_distances_match_those_computed_in_r():
    assert rgb.compute_distance(UNIFORM, rgb.build_ideal_table(*DESIGN_B, 10)) == pytest.approx(
        98.6230203
    )
    rows = [(0, [150, 38]), (1, [112, 76]), *[(2, [37, 76, 73, 2])] * 2]
    rows += [*[(4, [2, 73, 76, 37])] * 2, (7, [76, 112]), (8, [38, 150])]
    rounded = np.array([np.pad(row, (start, 10 - start - len(row))) for start, row in rows]) / 188
    assert rgb.compute_distance(UNIFORM, rounded) == pytest.approx(98.0565263)


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(1, 9)), min_size=1), st.integers(2, 20))
def test_ideal_table_has_unit_rows_and_equal_columns(groups, column_count):
    effects, proportions = zip(*groups, strict=True)
    ideal = rgb.build_ideal_table(effects, proportions, column_count)
    np.testing.assert_allclose(ideal.sum(axis=1), 1)
    np.testing.assert_allclose(np.average(ideal, axis=0, weights=proportions), 1 / column_count)


def test_column_is_averaged_over_the_replicates_that_occupy_it():
    aggregator = aggregate_tables([[[2, 2, 0, 0], [0, 4, 0, 0]], [[3, 0, 0, 1], [2, 0, 0, 2]]])
    expected = [[0.625, 0.5, 0, 0.25], [0.25, 1, 0, 0.5]]
    np.testing.assert_allclose(aggregator.compute_mean_tables()[0], expected)


def test_perfect_table_scores_100_and_uniform_table_0():
    for table, expected in (([[5, 0, 0], [0, 5, 0]], 100), ([[5, 5, 0], [5, 5, 0]], 0)):
        assert aggregate_tables([table]).compute_scores()["sensitivity"].value == expected


@pytest.mark.parametrize("replicate_count", [200, 3000])
def test_jackknife_matches_the_delta_method(replicate_count):
    def score_count(count):
        return rgb.score_tables(np.array([[count, 20 - count, 0], [0, 20, 0]]) / 20, [0, 1], [1, 1])

    counts = np.random.default_rng(1).integers(14, 19, size=replicate_count)
    scores = aggregate_tables(
        [[count, 20 - count, 0], [0, 20, 0]] for count in counts
    ).compute_scores()
    slope = (score_count(counts.mean() + 1e-4) - score_count(counts.mean())) / 1e-4
    error = scores["sensitivity"].mcse
    assert error == pytest.approx(abs(slope) * stats.sem(counts), rel=4 / np.sqrt(2 * 1000))
