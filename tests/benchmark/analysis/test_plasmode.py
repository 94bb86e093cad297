from dataclasses import replace

import numpy as np
import pytest

from tehbench.analysis.plasmode import compute_default_sizes, fit_plasmode_scenario, parse_sizes
from tehbench.core.errors import InputError
from tehbench.scenarios.clustered import Clustered
from tehbench.scenarios.subgroups import Subgroups


def test_scenario_has_the_confounding_noise_and_effect_of_the_data():
    rng = np.random.default_rng(0)
    data = Subgroups(modification=False, noise=2).sample(rng).data
    scenario = fit_plasmode_scenario(data, rng, share=0.5)
    assert scenario.effect == pytest.approx(5, abs=0.6)
    observed, simulated = (
        item.to_frame().groupby("treatment")[["X3", "outcome"]]
        for item in (data, scenario.sample(rng).data)
    )
    assert simulated.mean().to_numpy() == pytest.approx(observed.mean().to_numpy(), abs=0.5)
    assert simulated.std().to_numpy() == pytest.approx(observed.std().to_numpy(), rel=0.15)
    # Two standard errors of a contrast between halves: 2·σ / √(n·e(1 − e)/4), e(1 − e) ≈ 0.17.
    assert compute_default_sizes(scenario)[0] == pytest.approx(0.5, rel=0.2)


@pytest.mark.parametrize("sizes", ["big", "1,-2", "inf"])
def test_invalid_sizes_are_rejected(sizes):
    with pytest.raises(InputError, match="`sizes`"):
        parse_sizes(sizes)


@pytest.mark.parametrize("n", [None, 1500])
@pytest.mark.parametrize("is_binary", [False, True])
def test_scenario_keeps_the_dependence_within_clusters(is_binary, n):
    def compute_icc(data):
        frame = data.to_frame().groupby(data.cluster)["outcome"]
        return 1 - frame.var().mean() / data.outcome.var()

    rng = np.random.default_rng(1)
    data = Clustered(n=1000, clusters=100, icc=0.8, strength=0).sample(rng).data
    if is_binary:
        data = replace(data, outcome=data.outcome > 0, outcome_type="binary")
    scenario = fit_plasmode_scenario(data, rng, share=0.5, n=n)
    simulated = [scenario.sample(rng).data for _ in range(10)]
    assert all(item.is_cluster_level(item.treatment) for item in simulated)
    assert set(np.bincount(simulated[0].cluster)) == {10}
    assert simulated[0].n == (n or 1000)
    # The held-out baseline's errors are shared within clusters, and add some dependence.
    assert -0.1 < np.mean([*map(compute_icc, simulated)]) - compute_icc(data) < 0.25
