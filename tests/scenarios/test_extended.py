import numpy as np
import pytest
from scipy import stats
from sklearn.ensemble import HistGradientBoostingRegressor

import tehbench


@pytest.mark.parametrize("name", ["trial", "smooth", "steps", "binary"])
def test_the_true_effect_is_the_effect_in_the_data(name):
    table = tehbench.sample(name, n=60_000, seed=3)
    x = table.filter(regex=r"^x\d").to_numpy()
    # With the true effects taken out, the arms' outcomes must not differ given the covariates.
    untreated = table["outcome"] - table["treatment"] * table["true_effect"]
    residuals = [
        y[30_000:]
        - HistGradientBoostingRegressor(random_state=0)
        .fit(x[:30_000], y[:30_000])
        .predict(x[30_000:])
        for y in (untreated, table["treatment"])
    ]
    for weight in (1, table["true_effect"][30_000:] - table["true_effect"].mean()):
        terms = residuals[0] * residuals[1] * weight
        assert abs(terms.mean()) < 4 * terms.sem()


@pytest.mark.parametrize("strength", [0, 1, 3])
def test_strength_scales_the_trials_heterogeneity(strength):
    effect = tehbench.sample("trial", n=50_000, options={"strength": strength})["true_effect"]
    # x1 and x7 are almost independent: their latent correlation is 0.3⁶.
    variance = 0.2**2 * stats.norm.expect(lambda x: np.tanh(x) ** 2) + 0.3**2 / 4
    assert effect.std() == pytest.approx(strength * np.sqrt(variance), rel=0.015, abs=1e-12)
    assert effect.mean() == pytest.approx(0.3, abs=4 * effect.sem() + 1e-12)
