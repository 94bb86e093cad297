import numpy as np

import tehbench
from tehbench.report.cell_figures import build_concordance_grid, build_coverages


def test_concordance_of_the_true_effects_is_the_overlap_of_quantiles(run_study):
    def compute_true_effect(data, rng):
        return 5 + data.covariates[:, -3:] @ [1, 4, -4]

    def raise_error(data, rng):
        raise RuntimeError

    run = run_study({"oracle": compute_true_effect, "broken": raise_error}, replicates=10)
    grid = build_concordance_grid(run)
    assert grid["broken"]["B"] == (None, "failed")
    table = grid["oracle"]["B"].table
    assert table.index[0].endswith("(1)") and table.index[-1].endswith("(10)")
    # An extreme group is 1/8 of the units, so a decile holds 80% of it. The s.e. is 1.7.
    np.testing.assert_allclose([table.iloc[0, 0], table.iloc[-1, -2]], 80, atol=6)


def test_coverage_has_the_parameters_of_all_data_sets(run_study):
    class VaryingParameters:
        def sample(self, rng):
            data = tehbench.Data(rng.normal(size=(40, 2)), np.arange(40) % 2, rng.normal(size=40))
            name = "a" if data.outcome[0] > 0 else "b"
            return tehbench.Sample(data, tehbench.Truth(np.zeros(40), parameters={name: 0.0}))

    def fit_intervals(data, rng):
        parameters = {"a": tehbench.Estimate(0, -1, 1), "b": tehbench.Estimate(2, 1, 3)}
        return tehbench.Fit(data.outcome, parameters=parameters)

    run = run_study({"method": fit_intervals}, {"varying": VaryingParameters()}, replicates=12)
    coverages = build_coverages(run).set_index("parameter")
    assert coverages["value"].to_dict() == {"a": 1, "b": 0}
    assert (coverages["upper"] - coverages["lower"] > 0.2).all()
