import numpy as np
import pytest

import tehbench
from tehbench.report.published import find_best_published
from tehbench.report.score_table import ScoreTable


def predict_zero(data, rng):
    return tehbench.Fit(np.zeros(data.n), predict=lambda x: np.zeros(len(x)))


def test_ratio_is_the_geometric_mean_over_published_settings(run_study):
    # The true effect of setup C is 1, so the test MSE is 1. Noise 3 was not published.
    scenarios = [{"name": "nie-wager", "options": {"setup": "C"}, "sweep": {"noise": [1, 3, 4]}}]
    run = run_study({"zero": predict_zero}, scenarios, replicates=1)
    cells = ScoreTable(run, "test_mse").format_cells().set_index("noise")
    assert list(cells.loc[["1", "3", "4"], "best published"]) == ["0.0346", "", "0.2614"]
    expected = 1 / np.sqrt(0.0346 * 0.2614)
    assert float(cells.loc["ratio to best published", "zero"]) == pytest.approx(expected, abs=0.01)


def test_every_setting_of_the_study_has_a_published_value(run_study):
    run = run_study({"zero": predict_zero}, None, replicates=1, study="nie-wager")
    table = ScoreTable(run, "test_mse")
    assert sorted(table.best_values.index) == sorted(run.scenarios)
    # A row per scenario and one of ratios; a column per factor, method and published values.
    assert table.format_cells().shape == (65, 6)
    assert table.format_cells(for_export=True).shape == (64, 5)


@pytest.mark.parametrize(
    ("instances", "holdout", "expected_sizes"),
    [([0], True, [1]), (range(1, 11), True, [10]), (range(1, 10), True, []), ([0], False, [])],
)
def test_acic_value_requires_the_holdout_and_all_instances(instances, holdout, expected_sizes):
    entries = [
        {"name": "acic", "label": str(k), "options": {"instance": k, "holdout": holdout}}
        for k in instances
    ]
    assert [len(x.scenarios) for x in find_best_published("test_pehe", entries)] == expected_sizes
