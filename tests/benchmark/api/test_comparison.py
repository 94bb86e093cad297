from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import tehbench
from tehbench import Data, InputError
from tehbench.plugins import configure_scenario
from tehbench.report.formatting import format_interval

COLUMNS = {"treatment": "treatment", "outcome": "outcome", "covariates": "all"}
EFFECTS = {
    "absent": lambda x, rng: 3,
    "continuous": lambda x, rng: 3 + 2 * x[:, 1],
    "discrete": lambda x, rng: 3 + 10 * (rng.logistic(size=len(x)) < x[:, 0]),
}


def simulate_trial(shape, n=300, is_curved=False):
    """Return a trial with skewed errors, whose heterogeneity has `shape`."""
    rng = np.random.default_rng(0)
    x, treatment = rng.normal(size=(n, 2)), rng.random(n) < 0.4
    baseline = 3 * np.abs(x[:, 0]) + np.exp(x[:, 1]) if is_curved else x[:, 0]
    outcome = baseline + treatment * EFFECTS[shape](x, rng) + rng.gamma(2, size=n)
    return Data(x, treatment, outcome).to_frame()


@pytest.fixture(scope="module")
def result():
    return tehbench.compare(simulate_trial("discrete"), small="x1", **COLUMNS)


def test_discrete_heterogeneity_and_its_files(result, tmp_path):
    assert result.verdict.shape == "discrete"
    page = result.write_report(tmp_path).read_text(encoding="utf-8")
    models = pd.read_csv(tmp_path / "models.csv")
    assert list(models) == ["model", "classes", "loo_ppd", "loo_log_ppd", "p_holm"]
    assert len(models) == 10
    assert models["loo_ppd"].is_monotonic_decreasing
    assert set(result.membership["covariate"]) == {"x1"}
    proportions = result.membership.groupby("level")["probability"].mean()
    assert proportions["minimum"] < 0.2 < proportions["median"] < 0.8 < proportions["maximum"]
    effects = result.delta.groupby("level")["effect"].median()
    assert effects[["minimum", "maximum"]].tolist() == pytest.approx([3, 13], abs=2)
    assert result.checks["Maximum"].iloc[0] == result.outcomes["observed"].max()
    assert page.count("data:image/png") == 5


@pytest.mark.parametrize("shape", ["absent", "continuous", "discrete", "unclear"])
def test_finding_leads_with_the_verdict(result, shape):
    changed = replace(result, verdict=result.verdict._replace(shape=shape))
    assert shape in changed.finding[0].split(".")[0]


def test_finding_quotes_only_converged_models(result):
    best, *_, worst = result.ladder["model"]
    effects = {x: format_interval(result.fits[x].parameters["ate"]) for x in (best, worst)}
    gap = format_interval(result.fits[result.verdict.classes.model].parameters["lambda_gap"])
    for converged, expected in (
        (True, [True, False, True]),
        (result.ladder["model"] == worst, [False, True, False]),
        (False, [False, False, False]),
    ):
        text = " ".join(replace(result, ladder=result.ladder.assign(converged=converged)).finding)
        assert [quote in text for quote in (*effects.values(), gap)] == expected


@pytest.mark.slow
@pytest.mark.parametrize("is_curved", [False, True])
@pytest.mark.parametrize("shape", ["absent", "continuous"])
def test_curved_baseline_is_not_classified_as_discrete(shape, is_curved):
    assert tehbench.compare(simulate_trial(shape, 500, is_curved), **COLUMNS).verdict.shape == shape


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "shape"), [("sim1", "discrete"), ("sim2", "continuous"), ("gamma", "discrete")]
)
def test_simulations_of_the_paper(name, shape):
    data = configure_scenario(name).value.sample(np.random.default_rng(0)).data
    assert tehbench.compare(data.to_frame(), **COLUMNS).verdict.shape == shape


def test_binary_outcome_and_clusters_are_rejected():
    frame = simulate_trial("absent")
    with pytest.raises(InputError, match="continuous outcome"):
        tehbench.compare(frame.assign(outcome=frame["outcome"] > 3), **COLUMNS)
    with pytest.raises(InputError, match="independent rows"):
        tehbench.compare(frame.assign(site=frame.index % 20), cluster="site", **COLUMNS)
