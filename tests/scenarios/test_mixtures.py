import numpy as np
import pytest
from scipy import stats
from sklearn.linear_model import LogisticRegression

from tehbench.core.errors import InputError
from tehbench.scenarios.mixtures import SCENARIOS, Mixture

B = np.array([-2, -1, 0, 1, 2])


def draw_large_sample(**options):
    return Mixture(n=100_000, **options).sample(np.random.default_rng(0))


def get_slopes(truth, prefix):
    return [truth.parameters[f"{prefix}x{j}]"] for j in range(1, 6)]


def compute_errors(sample):
    x, high = sample.data.covariates, sample.truth.group
    untreated = np.where(high, x @ [1, 2, 3, 4, 5], 5 + x @ B)
    return sample.data.outcome - untreated - sample.data.treatment * (5 + 10 * high + x @ B)


@pytest.mark.parametrize("name", SCENARIOS)
def test_each_arm_has_500_units(name):
    data = SCENARIOS[name].sample(np.random.default_rng(0)).data
    assert np.bincount(data.treatment).tolist() == [500, 500]


@pytest.mark.parametrize(
    ("options", "distribution"),
    [({}, stats.norm()), ({"errors": "gamma", "noise": 10}, stats.gamma(1, -10, 10))],
)
def test_outcomes_follow_the_papers_equations(options, distribution):
    assert (
        stats.kstest(compute_errors(draw_large_sample(**options)), distribution.cdf).pvalue > 0.001
    )


def test_regressions_within_classes_recover_the_named_parameters():
    sample = draw_large_sample()
    data, truth = sample.data, sample.truth
    logit = LogisticRegression().fit(data.covariates, truth.group)
    assert logit.coef_[0] == pytest.approx(get_slopes(truth, "beta_G[high,"), abs=0.06)
    assert logit.intercept_[0] == pytest.approx(truth.parameters["alpha_G[high]"], abs=0.06)

    design = np.column_stack([np.ones(data.n), data.covariates])
    design = np.hstack([design, design * data.treatment[:, None]])
    for k, name in enumerate(truth.group_names):
        estimated = np.linalg.lstsq(design[truth.group == k], data.outcome[truth.group == k])[0]
        baseline = [truth.parameters[f"alpha_C[{name}]"], *get_slopes(truth, f"beta_C[{name},")]
        effect = [truth.parameters[f"lambda[{name}]"], *get_slopes(truth, "beta_delta[")]
        assert estimated == pytest.approx(baseline + effect, abs=0.06)
    assert truth.parameters["lambda_gap"] == 10


def test_the_true_effect_is_the_class_effect_averaged_given_covariates():
    sample = draw_large_sample()
    class_effect = 5 + 10 * sample.truth.group + sample.data.covariates @ B
    line = stats.linregress(sample.truth.effect, class_effect)
    assert abs(line.slope - 1) < 4 * line.stderr
    assert abs(line.intercept) < 4 * line.intercept_stderr


def test_sim2_has_no_classes():
    sample = draw_large_sample(discrete=False)
    linear = sample.data.covariates @ B
    error = sample.data.outcome - linear * (1 + sample.data.treatment)
    assert stats.kstest(error, "norm").pvalue > 0.001
    assert sample.truth.effect == pytest.approx(linear)
    assert sample.truth.group is None
    assert "lambda_gap" not in sample.truth.parameters


def test_noise_must_be_positive():
    with pytest.raises(InputError, match="noise"):
        Mixture(noise=0)
