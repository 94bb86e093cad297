import numpy as np
import pytest

import tehbench
from tehbench.report.score_table import ScoreTable


def test_cell_states_its_own_replicate_count(run_study, noisy_method):
    def fail_sometimes(data, rng):
        if data.outcome[0] > data.outcome[1]:
            raise RuntimeError
        return data.outcome

    run = run_study({"full": noisy_method, "partial": fail_sometimes}, replicates=8)
    outcomes = [tehbench.sample("B", replicate=k)["outcome"] for k in range(8)]
    expected_count = sum(outcome[0] <= outcome[1] for outcome in outcomes)
    assert 1 < expected_count < 8

    cells = ScoreTable(run, "pehe").format_cells().set_index("method")["B"]
    values = run.replicates.query("method == 'partial'")["pehe"]
    assert cells["partial"] == f"{values.mean():.3f} ({values.sem():.3f}; n={expected_count})†"
    assert "n=" not in cells["full"]


def test_metric_name_includes_its_aliases(run_study, noisy_method):
    run = run_study(noisy_method, scenarios=["A", "B"])
    scores = run.scores.set_index(["metric", "scenario"])["value"]
    expected = [scores["specificity", "A"], scores["sensitivity", "B"]]
    np.testing.assert_array_equal(run.table("sensitivity").loc["noisy"], expected)
    assert list(run.table("specificity")) == ["A"]
    assert list(run.table("sensitivity:perfect")) == ["A", "B"]
    for name in ("pehee", "pehe:x"):
        with pytest.raises(tehbench.InputError, match=name):
            run.table(name)


def test_published_value_requires_default_options(run_study):
    assert "[42.6]" in repr(run_study(["fs"], replicates=1))
    assert "[42.6]" not in repr(run_study(["fs"], replicates=1, options={"n": 300}))
