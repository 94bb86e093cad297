import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, PoissonRegressor

from tehbench.scenarios.iv import NoncomplianceScenario


@pytest.fixture(scope="module")
def sample():
    return NoncomplianceScenario(n=200_000).sample(np.random.default_rng(0))


def get_coefficients(truth, intercept, slopes, name):
    keys = [f"{intercept}[{name}]", *(f"{slopes}[{name},x{j}]" for j in range(1, 6))]
    return [truth.parameters.get(key, 0) for key in keys]


def test_only_compliers_follow_the_instrument(sample):
    data, group = sample.data, sample.truth.group
    assert not data.treatment[group == 0].any()
    assert data.treatment[group == 1].all()
    assert (data.treatment == data.instrument)[group >= 2].all()


def test_cace_is_the_wald_ratio(sample):
    data = sample.data
    z = data.instrument - data.instrument.mean()
    wald = z @ data.outcome / (z @ data.treatment)
    standard_error = (
        np.std(data.outcome - wald * data.treatment) * np.sqrt(z @ z) / (z @ data.treatment)
    )
    assert abs(wald - sample.truth.parameters["cace"]) < 4 * standard_error
    assert sample.truth.effect[sample.truth.group >= 2].mean() == pytest.approx(
        wald, abs=4 * standard_error
    )


def test_regressions_within_classes_recover_the_named_parameters(sample):
    data, truth = sample.data, sample.truth
    logit = LogisticRegression().fit(data.covariates, truth.group)
    logits = np.column_stack([logit.intercept_, logit.coef_])
    design = np.column_stack([np.ones(data.n), data.covariates])
    design = np.hstack([design, design * data.instrument[:, None]])
    for k, name in enumerate(truth.group_names):
        expected = get_coefficients(truth, "alpha_G", "beta_G", name)
        assert logits[k] - logits[0] == pytest.approx(expected, abs=0.04)
        x, y = design[truth.group == k], data.outcome[truth.group == k]
        counts = PoissonRegressor(alpha=0, fit_intercept=False).fit(x, y)
        expected = get_coefficients(truth, "alpha_C", "beta_C", name) + get_coefficients(
            truth, "lambda", "beta_delta", name
        )
        assert counts.coef_ == pytest.approx(expected, abs=0.06)
        mean = counts.predict(x)
        assert np.sum(mean**2) / np.sum((y - mean) ** 2 - mean) == pytest.approx(2, rel=0.15)


def test_without_modification_the_effect_is_one_multiple_of_the_baseline():
    sample = NoncomplianceScenario(n=100, modification=False).sample(np.random.default_rng(0))
    baseline = np.exp(0.3 + sample.data.covariates @ [0.2, -0.2, 0, 0.1, 0])
    high = np.exp(-1.6) / (np.exp(-1.3) + np.exp(-1.6))
    assert sample.truth.effect / baseline == pytest.approx(high * np.expm1(1.2))
