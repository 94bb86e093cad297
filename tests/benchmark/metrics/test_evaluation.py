from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import adjusted_rand_score

from tehbench import Data, Estimate, Fit, Sample, Truth
from tehbench import metrics as metrics_package
from tehbench.core.derivation import derive_fields
from tehbench.core.grouping import GroupedFit, form_groups
from tehbench.core.validation import fit_method
from tehbench.metrics import get_built_in_metrics
from tehbench.metrics.agreement import compute_adjusted_rand_index
from tehbench.metrics.evaluation import evaluate_fit

DATA = Data(np.arange(6)[:, None], [0, 1, 0, 1, 1, 1], [0, 5, 1, 2, 4, 4])


def evaluate_example(fit, truth, test=None, data=DATA):
    key = (1, "A", 0)
    fit = fit_method(SimpleNamespace(fit=lambda data, rng: fit), data, np.random.default_rng(0))
    fields = derive_fields(fit, data, test and test.data, key)
    grouped = GroupedFit(
        **fields, groups=form_groups(fit, data, 3), requested_group_count=3, replicate_key=key
    )
    content = evaluate_fit(grouped, Sample(data, truth, test), get_built_in_metrics().values())
    assert "metric_errors" not in content
    return content


@given(st.lists(st.tuples(st.integers(0, 5), st.sampled_from([0, 1, 2, 900])), min_size=2))
def test_adjusted_rand_index_matches_scikit_learn(pairs):
    first, second = np.array(pairs).T
    assert compute_adjusted_rand_index(first, second) == pytest.approx(
        adjusted_rand_score(first, second)
    )


def test_partition_metrics_match_manual_calculation():
    group = np.array([1, 1, 0, 0, 0, 1])
    truth = Truth(1.0 + 4 * group, group, group_effects=(1, 5), group_shares=(0.5, 0.5))
    content = evaluate_example(Fit(partition=[0, 0, 1, 1, 2, 2]), truth)
    assert content["group_effects"] == [1, 5]
    assert content["aggregated"]["sensitivity"]["tables"][0] == [[2, 0, 0, 1], [0, 2, 0, 1]]
    overall = 15 / 4 - 1 / 2
    assert content["metrics"]["pehe"] == pytest.approx(
        np.sqrt(((overall - 1) ** 2 + (overall - 5) ** 2) / 6)
    )
    assert content["metrics"]["undefined_share"] == pytest.approx(1 / 3)


def test_interval_metrics_match_manual_calculation():
    effect = np.arange(6.0)
    fit = Fit(
        effect,
        effect - 1,
        effect + 2,
        partition=[0, 0, 0, 1, 1, 1],
        group_effects=[Estimate(1, 0, 2), Estimate(4, 3, 5)],
        parameters={"a": Estimate(1, 0, 2), "b": Estimate(5, 4, 7), "c": Estimate(0, 0, 0)},
        heterogeneity_p=0.04,
    )
    values = evaluate_example(fit, Truth(np.ones(6), parameters={"a": 1.5, "b": 3, "d": 0}))[
        "metrics"
    ]
    expected = {"effect_coverage": 0.5, "effect_width": 3, "coverage": 0.5, "bias:b": 2}
    expected |= {"width:b": 3, "group_coverage": 0.5, "heterogeneity_claimed": 1, "groups_found": 2}
    assert {name: values[name] for name in expected} == expected


def test_held_out_metrics_use_the_test_sample():
    test = Sample(DATA, Truth(np.full(6, 10.0)))
    values = evaluate_example(
        Fit(np.zeros(6), predict=lambda x: x[:, 0] * 0 + 7), Truth(np.zeros(6)), test
    )["metrics"]
    assert (values["pehe"], values["test_mse"], values["test_pehe"]) == (0, 9, 3)


def test_new_built_in_metric_is_one_object_in_one_file(write_text, monkeypatch, request):
    write_text(
        "added/maximum.py",
        "from tehbench import Metric\nX = Metric('maximum', lambda fit, sample: fit.effect.max())",
    )
    monkeypatch.setattr(
        metrics_package, "__path__", [*metrics_package.__path__, str(Path("added").absolute())]
    )
    get_built_in_metrics.cache_clear()
    request.addfinalizer(get_built_in_metrics.cache_clear)
    assert evaluate_example(Fit(np.arange(6)), Truth())["metrics"]["maximum"] == 5


@given(st.lists(st.integers(0, 3), min_size=6, max_size=6).filter(lambda x: len(set(x)) > 1))
def test_rank_correlation_matches_scipy(effect):
    truth = np.array([0.0, 0, 1, 5, 2, 2])
    values = evaluate_example(Fit(effect), Truth(truth))["metrics"]
    assert values["rank_correlation"] == pytest.approx(stats.spearmanr(effect, truth).statistic)


@pytest.mark.parametrize(
    ("better", "expected"), [("higher", (3 + 4) / 6), ("lower", (1 + 2 + 5 + 6) / 6)]
)
def test_regret_sums_the_effects_of_wrong_decisions(better, expected):
    truth = Truth(np.array([1.0, 2, 3, -4, -5, -6]))
    sign = 1 if better == "higher" else -1
    values = evaluate_example(
        Fit(sign * np.array([1, 1, -1, 1, -1, -1])), truth, data=replace(DATA, better=better)
    )["metrics"]
    assert values["regret"] == pytest.approx(expected)


def test_selected_rule_is_scored_on_the_test_sample():
    test_data = replace(DATA, covariates=np.array([[9], [9], [9], [0], [0], [0]]))
    test = Sample(test_data, Truth(np.array([1.0, 2, 6, 0, 0, 0]), selected=np.arange(6) > 1))
    values = evaluate_example(Fit(selected="x1 >= 2"), Truth(np.zeros(6)), test)["metrics"]
    # Among the selected training units, the arms' means are 10/3 and 1.
    expected = {"selected_size": 0.5, "selected_true_effect": 3, "selected_bias": 7 / 3 - 3}
    expected |= {"selected_precision": 1 / 3, "selected_recall": 1 / 4}
    assert {name: values[name] for name in expected} == pytest.approx(expected)


def test_tied_variables_share_the_first_rank():
    data = Data(np.zeros((6, 3)), DATA.treatment, DATA.outcome)
    values = evaluate_example(
        Fit(np.zeros(6), importance={"x1": 2, "x3": 2}), Truth(modifiers=("x3",)), data=data
    )["metrics"]
    assert [values[f"top_modifier:x{index}"] for index in (1, 2, 3)] == [0.5, 0, 0.5]
    assert values["top_modifier_correct"] == 0.5


def test_small_partition_is_spread_over_the_columns_by_size():
    group = np.array([0, 0, 0, 1, 1, 1])
    truth = Truth(1.0 * group, group, group_effects=(0, 1), group_shares=(0.5, 0.5))
    table = evaluate_example(Fit(1.0 * group, partition=group), truth)["aggregated"]["sensitivity"][
        "tables"
    ][0]
    np.testing.assert_allclose(table, [[2, 1, 0, 0], [0, 1, 2, 0]])
