import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tehbench
from tehbench import Data, Estimate, Fit, InputError
from tehbench.core.grouping import GroupedFit, form_groups
from tehbench.storage.fit_codec import decode_fit, encode_fit


@given(st.integers(-200, 200), st.sampled_from([0, 1, 1e9]), st.integers(0, 99))
def test_round_trip_keeps_detail_and_coverage_at_any_scale(exponent, offset, seed):
    rng = np.random.default_rng(seed)
    effect = (rng.normal(size=30) + offset) * 10.0**exponent
    data = Data(np.zeros((30, 1)), [0, 1] * 15, np.zeros(30))
    groups = form_groups(Fit(effect), data, 3)
    fit = GroupedFit(
        effect,
        effect,
        effect,
        groups=groups,
        requested_group_count=3,
        seconds=1,
        replicate_key=(1, "A", 0),
    )
    decoded, _ = decode_fit(encode_fit(fit, data))
    np.testing.assert_allclose(decoded.effect, effect, rtol=0, atol=1e-5 * np.ptp(effect))
    assert ((decoded.lower <= effect) & (effect <= decoded.upper)).all()
    np.testing.assert_array_equal(decoded.groups.labels, groups.labels)


def test_load_fit_returns_the_fields_of_the_method(run_study):
    def fit_all_fields(data, rng):
        return Fit(
            data.outcome,
            partition=300 * data.treatment,
            classes=data.treatment,
            heterogeneity_p=np.float32(0.25),
            parameters={"a": Estimate(1, 0, 2, 50, 1)},
            convergence=tehbench.Convergence(50, 1, np.True_),
            predict=lambda x: x[:, 0],
            warnings="one warning",
            rules=["X1 > 0 and E1 = 1"],
            selected="X2 < 1",
            extras={"matrix": np.eye(2), "depth": np.int64(3)},
        )

    run = run_study({"all": fit_all_fields})
    fit, table = run.load_fit("B", "all", 2), tehbench.sample("B", replicate=2)
    np.testing.assert_array_equal(fit.effect, table["outcome"].astype(np.float32))
    np.testing.assert_array_equal(fit.partition, 300 * table["treatment"])
    assert (fit.heterogeneity_p, fit.convergence) == (0.25, (50, 1, True))
    assert (fit.parameters, fit.warnings) == ({"a": (1, 0, 2, 50, 1)}, ("one warning",))
    assert (str(fit.rules[0]), str(fit.selected_rule)) == ("X1 > 0 and E1 = 1", "X2 < 1")
    np.testing.assert_array_equal(fit.selected, table["X2"] < 1)
    assert (fit.extras["matrix"].tolist(), fit.extras["depth"]) == ([[1, 0], [0, 1]], 3)
    assert fit.test_effect.std() == pytest.approx(1, abs=4 / np.sqrt(2 * 1500))
    with pytest.raises(InputError, match="replicate 3"):
        run.load_fit("B", "all", 3)
    with pytest.raises(tehbench.StorageError, match="no_store_fits"):
        run_study({"all": fit_all_fields}, out="small", no_store_fits=True).load_fit("B", "all", 0)
