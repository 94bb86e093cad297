import numpy as np
import pandas as pd
import pytest

import tehbench
from tehbench.scenarios.public import Acic


def test_acic_holdout_follows_the_published_protocol():
    pytest.importorskip("causallib")
    rng = np.random.default_rng(0)
    full, split = Acic(instance=3).sample(rng), Acic(instance=3, holdout=True).sample(rng)
    order = np.random.default_rng(44).permutation(4802)
    assert full.test is None
    for part, rows in ((split, order[:4321]), (split.test, order[4321:])):
        np.testing.assert_array_equal(part.data.covariates, full.data.covariates[rows])
        np.testing.assert_array_equal(part.data.outcome, full.data.outcome[rows])
        np.testing.assert_array_equal(part.truth.effect, full.truth.effect[rows])


def test_acic_has_the_published_size_and_effect_on_the_treated():
    pytest.importorskip("causallib")
    table = tehbench.sample("acic", options={"instance": 1})
    assert len(table) == 4802
    assert 1 < table.query("treatment == 1")["true_effect"].mean() < 8


def test_ihdp_files_read_the_same_however_they_are_saved(tmp_path):
    names = [
        "treatment",
        "y_factual",
        "y_cfactual",
        "mu0",
        "mu1",
        *(f"x{j + 1}" for j in range(25)),
    ]
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 30)), columns=names)
    table["treatment"] = np.arange(40) % 2
    table.to_csv(tmp_path / "1.csv", index=False, header=False)
    table.iloc[:, ::-1].rename(columns=str.upper).to_csv(
        tmp_path / "2.csv", index=False, sep=";", decimal=","
    )
    plain = (tmp_path / "1.csv").read_text()
    (tmp_path / "3.csv").write_text(f"IHDP, outcome set 3\n\n{plain}")
    for instance in (1, 2, 3):
        loaded = tehbench.sample("ihdp", options={"folder": str(tmp_path), "instance": instance})
        np.testing.assert_allclose(loaded["true_effect"], table["mu1"] - table["mu0"])
        np.testing.assert_allclose(loaded["x25"], table["x25"])
    for malformed in ("a,b\n1,2", "", ",".join(names), plain[1:]):
        (tmp_path / "3.csv").write_text(malformed)
        with pytest.raises(tehbench.InputError, match=r"3\.csv is not an IHDP file"):
            tehbench.sample("ihdp", options={"folder": str(tmp_path)})
