"""The truth must score best, and a Monte Carlo error must match the spread over runs."""

import numpy as np
import pytest
from scipy import stats
from sklearn.ensemble import HistGradientBoostingRegressor

from tehbench import Estimate, Fit
from tehbench.core.derivation import derive_fields
from tehbench.core.grouping import GroupedFit, form_groups
from tehbench.core.seeding import make_rng
from tehbench.core.validation import draw_sample
from tehbench.metrics import get_built_in_metrics
from tehbench.metrics.evaluation import evaluate_fit
from tehbench.plugins import configure_scenario
from tehbench.plugins.loader import SCENARIO
from tehbench.plugins.registry import list_loaders
from tehbench.storage.records import Record
from tehbench.storage.replicates import ReplicateSummary

SIMULATED = [name for name in list_loaders(SCENARIO) if name not in ("acic", "ihdp")]


def score_oracle(name, make_fit, replicate_count=1, n=1000, seed=1):
    """Return (value, mcse) by score, for fits that `make_fit` builds from the whole sample."""
    scenario, metrics, records = (
        configure_scenario(name, {"n": n}).value,
        get_built_in_metrics(),
        [],
    )
    for replicate in range(replicate_count):
        key = (seed, name, replicate)
        sample, rng = draw_sample(scenario, make_rng(*key)), make_rng(*key, "oracle")
        fit = make_fit(sample, rng)
        groups = form_groups(fit, sample.data, 10, rng)
        fields = derive_fields(fit, sample.data, None, key)
        grouped = GroupedFit(**fields, groups=groups, requested_group_count=10, replicate_key=key)
        records.append((replicate, Record("done", evaluate_fit(grouped, sample, metrics.values()))))
    summary = ReplicateSummary(name, "oracle", replicate_count, records, metrics)
    assert not summary.problems
    return {score: (value, mcse) for score, value, mcse, _ in summary.iter_scores()}


def fit_true_effects(sample, rng):
    return Fit(sample.truth.effect)


def fit_true_partition(sample, rng):
    return Fit(partition=sample.truth.group)


@pytest.mark.parametrize("name", SIMULATED)
def test_truth_attains_the_optimum(name):
    scores = score_oracle(name, fit_true_effects)
    optima = {"pehe": 0, "regret": 0, "effect_ari": 1, "rank_correlation": 1, "selected_recall": 1}
    assert {"pehe", "regret"} <= scores.keys()
    for score in optima.keys() & scores.keys():
        assert scores[score][0] == pytest.approx(optima[score]), score
    if "ari" in scores:
        assert score_oracle(name, fit_true_partition)["ari"][0] == 1


@pytest.mark.parametrize("make_fit", [fit_true_effects, fit_true_partition])
@pytest.mark.parametrize("name", ["B", "steps"])
def test_truth_is_near_the_perfect_rgb_score(name, make_fit):
    scores = score_oracle(name, make_fit, 100, 1500)
    assert scores["sensitivity"][0] > scores["sensitivity:perfect"][0] - 10


@pytest.mark.parametrize("name", SIMULATED)
def test_modifiers_are_the_variables_of_the_true_effect(name):
    sample = draw_sample(configure_scenario(name, {"n": 4000}).value, np.random.default_rng(2))
    columns = [sample.data.names.index(modifier) for modifier in sample.truth.modifiers]
    effect, covariates = sample.truth.effect, sample.data.covariates
    assert bool(columns) == (np.ptp(effect) > 0)
    if columns:
        model = HistGradientBoostingRegressor(max_iter=60, learning_rate=0.2).fit(
            covariates[:, columns], effect
        )
        residuals = effect - model.predict(covariates[:, columns])
        assert residuals.var() < 0.02 * effect.var()


def test_monte_carlo_errors_match_the_spread_over_runs():
    def fit_noisily(sample, rng):
        mean = sample.truth.effect.mean() + rng.normal()
        return Fit(
            sample.truth.effect + rng.normal(0, 4, sample.data.n),
            importance=dict(zip(sample.data.names, rng.random(5), strict=True)),
            average_effect=Estimate(mean, mean - 1, mean + 1),
            parameters={"lambda": Estimate(rng.normal(1))},
        )

    run_count = 60
    runs = [score_oracle("sim2", fit_noisily, 30, 40, seed) for seed in range(run_count)]
    limits = np.sqrt(stats.chi2.ppf([1e-4, 1 - 1e-4], run_count - 1) / (run_count - 1))
    assert {
        "regret",
        "selected_bias",
        "top_modifier:x1",
        "rmse:lambda",
        "empirical_se:lambda",
    } <= runs[0].keys()
    for score in runs[0]:
        values, errors = np.array([run[score] for run in runs]).T
        if errors.any():
            assert limits[0] < values.std(ddof=1) / np.sqrt(np.mean(errors**2)) < limits[1], score
