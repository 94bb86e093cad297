import numpy as np
import pytest
from scipy import stats

from tehbench import Fit
from tehbench.metrics import Metric, get_built_in_metrics
from tehbench.storage.comparisons import MAX_METHODS_FOR_ALL_PAIRS, compute_differences
from tehbench.storage.records import Record
from tehbench.storage.replicates import ReplicateSummary


def summarize_values(method, values_by_replicate, metrics):
    records = [
        (index, Record("done", {"metrics": values, "group_effects": []}))
        for index, values in values_by_replicate.items()
    ]
    return ReplicateSummary("scenario", method, 5, records, metrics)


def test_metric_absent_from_some_fits_stays_with_its_replicates():
    metrics = {name: Metric(name, print) for name in "ab"}
    cell = summarize_values("m", {0: {"a": 1}, 2: {"a": 2, "b": 5}, 3: {"a": 6}}, metrics)
    assert cell.metrics["b"].dropna().to_dict() == {2: 5}
    assert next(cell.iter_scores()) == ("a", 3, pytest.approx(stats.sem([1, 2, 6])), 3)
    assert cell.missing_count == 2


def test_many_methods_are_paired_with_the_best_only():
    metrics, count = get_built_in_metrics(), MAX_METHODS_FOR_ALL_PAIRS + 1
    cells = [
        summarize_values(index, {0: {"pehe": abs(index - 7)}}, metrics) for index in range(count)
    ]
    rows = list(compute_differences(cells, metrics, restrict=None))
    expected = {
        (index, 7, 7 - index) if index < 7 else (7, index, 7 - index)
        for index in range(count)
        if index != 7
    }
    assert {
        (method, versus, difference) for _, method, versus, _, difference, *_ in rows
    } == expected


def test_paired_differences_and_selection(run_study):
    def make_method(shift):
        def fit(data, rng):
            density = stats.norm.logpdf(data.covariates[:, 0], shift)
            return Fit(np.full(data.n, 5 + shift + data.outcome[0] ** 2), loo_log_density=density)

        return fit

    run = run_study({"far": make_method(2), "near": make_method(0)}, "A", 5)
    pehe = run.differences.set_index("metric").loc["pehe"]
    assert (pehe["method"], pehe["versus"]) == ("far", "near")
    assert (pehe["difference"], pehe["mcse"]) == pytest.approx((2, 0))
    assert run.selection[["selected", "clearly"]].values.tolist() == [[0, 0], [1, 1]]


def test_swept_options_are_columns(run_study):
    scenarios = [{"name": "B", "sweep": {"n": [50, 60]}}, {"name": "A", "label": "null"}]
    run = run_study({"a": lambda data, rng: [data.n] * data.n, "b": "t-learner"}, scenarios, 1)
    for table in (run.scores, run.replicates, run.differences):
        assert list(table.columns[-3:]) == ["scenario_name", "method_name", "scenario.n"]
    rows = run.replicates.query("method == 'a'")
    assert rows[["scenario_name", "scenario.n"]].values.tolist() == [
        ["B", 50],
        ["B", 60],
        ["A", 1500],
    ]
    assert set(run.scores["method_name"]) == {"a", "t-learner"}


def test_replay_fit_repeats_the_fit_and_raises_its_exception(run_study, write_text):
    write_text("mine.py", "def fit(data, rng): return rng.normal(size=data.n) + data.outcome")
    run = run_study({"noisy": "mine.py", "broken": lambda data, rng: 1 / 0}, seed=4)
    write_text("mine.py", "")
    sample, fit = run.replay_fit("B", "noisy", 2)
    np.testing.assert_array_equal(fit.effect.astype("f4"), run.load_fit("B", "noisy", 2).effect)
    assert np.sqrt(np.mean((fit.effect - sample.truth.effect) ** 2)) == pytest.approx(
        run.replicates["pehe"][2]
    )
    with pytest.raises(ZeroDivisionError):
        run.replay_fit("B", "broken", 0)
