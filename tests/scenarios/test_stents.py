import numpy as np
import pytest

from tehbench.scenarios.stents import MEAN_AGE, PREVALENCES, REGIONS, Stents


@pytest.fixture(scope="module")
def sample():
    return Stents(n=200_000).sample(np.random.default_rng(0))


def test_default_size_is_the_papers():
    data = Stents().sample(np.random.default_rng(0)).data
    assert data.covariates.shape == (54_099, 38)
    assert data.binary_outcome


@pytest.mark.parametrize(("arm", "proportion", "rate"), [(1, 0.565, 0.220), (0, 0.435, 0.275)])
def test_each_arm_matches_table_4(sample, arm, proportion, rate):
    frame = sample.data.to_frame().query("treatment == @arm")
    published = {name: by_arm[1 - arm] / 100 for name, by_arm in (REGIONS | PREVALENCES).items()}
    published |= {"age": MEAN_AGE[1 - arm], "outcome": rate}
    for name, value in published.items():
        assert frame[name].mean() == pytest.approx(value, abs=4 * frame[name].sem()), name
    assert len(frame) / sample.data.n == pytest.approx(proportion, abs=0.005)


def test_benefit_declines_with_age_and_hypertension(sample):
    frame = sample.data.to_frame().assign(effect=sample.truth.effect)
    means = frame.groupby([frame["age"] > 75, "hypertension"])["effect"].mean().unstack().to_numpy()
    assert (means < 0).all()
    assert (np.diff(means, axis=0) > 0).all()
    assert (np.diff(means, axis=1) > 0).all()
