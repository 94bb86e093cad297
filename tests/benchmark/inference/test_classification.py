import numpy as np
import pytest

from tehbench.inference.classification import ModelScore, classify_heterogeneity


def make_score(name, class_count, has_modification, mean, gap_probability=0.0):
    """Return a score whose differences from the others have a standard error of 0.14."""
    noise = np.random.default_rng(list(name.encode())).normal(size=100)
    density = mean + noise - noise.mean()
    return ModelScore(name, class_count, has_modification, density, gap_probability)


@pytest.mark.parametrize(
    ("p_values", "slope_gain", "class_gain", "gap_probability", "expected"),
    [
        ([0.03, 0.5], 1, 2, 1.0, "absent"),
        ([0.01, 0.5], 1, 1.05, 1.0, "discrete"),
        ([0.01], 1, 0.9, 1.0, "continuous"),
        ([0.01], 0.05, -1, 0.5, "continuous"),
        ([0.01], 1, 2, 0.99, "continuous"),
        ([0.01], 0.05, 2, 0.99, "unclear"),
        ([0.01], -0.05, -1, 1.0, "unclear"),
        ([], 1, 2, 1.0, "unclear"),
    ],
)
def test_shape_follows_the_tests_and_the_scores(
    p_values, slope_gain, class_gain, gap_probability, expected
):
    models = [
        make_score("null", 1, False, 0),
        make_score("slopes", 1, True, slope_gain),
        make_score("two", 2, True, class_gain, gap_probability),
        make_score("three", 3, True, 10, 1.0),
    ]
    assert classify_heterogeneity(p_values, models, models[0]).shape == expected
