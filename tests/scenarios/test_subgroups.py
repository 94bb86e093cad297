import numpy as np
import pytest
from scipy.special import expit

import tehbench
from tehbench import Data, InputError


@pytest.mark.parametrize("name", ["A", "B", "C", "D", "Dstar"])
def test_samples_follow_table_2(name):
    d = tehbench.sample(name, n=50_000, seed=11)
    logit = 0.4 * d.X5 + (name != "B") * (0.1 * d.X1 - 0.1 * d.X2 + 1.1 * d.X3 - 1.1 * d.X4)
    logit += name.startswith("D") * (-0.1 * d.E1 + 1.1 * d.E2 - 4 * d.E3)
    baseline = -3.85 + d.X6 + (name != "B") * (0.5 * d.X1 - 2 * d.X2 - 0.5 * d.X3 + 2 * d.X4)
    baseline -= (name != "A") * (d.E1 + 2 * d.E3)
    effect = 5 + (name != "A") * (d.E1 + 4 * d.E2 - 4 * d.E3)
    error = d.outcome - baseline ** (1 + (name == "Dstar")) - d.treatment * effect

    np.testing.assert_array_equal(d.true_effect, effect)
    design = d.iloc[:, :9].assign(one=1).to_numpy()
    for residual in (error, d.treatment - expit(logit)):
        terms = design * residual.to_numpy()[:, None]
        assert np.abs(terms.mean(axis=0) / terms.std(axis=0) * np.sqrt(len(d))).max() < 4
    assert error.std() == pytest.approx(1, abs=4 / np.sqrt(2 * len(d)))


def test_data_are_read_only_copies():
    outcome = np.arange(2.0)
    data = Data([[1], [2]], [True, False], outcome)
    outcome[0] = 9
    assert data.outcome[0] == 0
    with pytest.raises(ValueError, match="read-only"):
        data.covariates[0] = 1


@pytest.mark.parametrize(
    ("treatment", "outcome", "message"),
    [([0, 2], [1, 1], "only 0 and 1"), ([0, 1], [1, np.nan], "NaN"), ([0], [1, 1], r"\(1,\)")],
)
def test_malformed_data_are_refused(treatment, outcome, message):
    with pytest.raises(InputError, match=message):
        Data([[1], [2]], treatment, outcome)
