import numpy as np
import pandas as pd
import pytest

from tehbench.core.errors import InputError
from tehbench.io.cohort import load_cohort
from tehbench.io.outliers import check_missing_value_codes, find_outliers
from tehbench.io.parsing import ColumnParser
from tehbench.io.spec import TableSpec


def check_values(*parts):
    check_missing_value_codes(
        ColumnParser().parse_column("x", pd.Series(np.concatenate(parts))), ()
    )


@pytest.mark.parametrize(
    ("values", "codes"),
    [
        (np.linspace(-3, 3), [-999]),
        (np.linspace(0, 50_000), [-99]),
        (np.arange(11), [98, 99]),
        (np.arange(11), [88] * 3),
        (np.linspace(15, 45), [999.9]),
        (np.linspace(0, 700), [999] * 4),
        (np.arange(1990, 2000), [-1] * 5),
        ([0, 1], [9]),
    ],
)
def test_missing_value_code_is_rejected(values, codes):
    with pytest.raises(InputError, match=f"has {codes[-1]} in"):
        check_values(values, codes)


@pytest.mark.parametrize(
    ("values", "others"),
    [
        (np.arange(18, 95), [99] * 4),
        (np.arange(30), [77]),
        (np.linspace(-80, 80), [-99]),
        ([0, 1], [-1] * 30),
        (np.arange(5), [9]),
        ([0], [99] * 9),
    ],
)
def test_plausible_value_is_accepted(values, others):
    check_values(values, others)


@pytest.mark.parametrize("column", ["cost", "age"])
def test_code_is_declared_missing_or_real(trial_table, column):
    def load_data(**keywords):
        return load_cohort(trial_table, TableSpec("arm", "cost", "all", **keywords)).data

    trial_table.loc[5, column] = -9999
    with pytest.raises(InputError, match=f"`missing='{column}=-9999'`.*`not_missing="):
        load_data()
    with pytest.raises(InputError, match="-9999"):
        load_data(not_missing="weight=-9999")
    assert load_data(missing=f"{column}=-9999").to_frame().min().min() == 0
    assert load_data(not_missing=-9999).to_frame().min().min() == -9999


def test_heavy_tail_without_a_gap_has_no_outliers():
    rng, rows = np.random.default_rng(0), np.arange(1000)
    assert find_outliers(rng.lognormal(size=1000), rows) is None
    assert find_outliers(1.0 * (rows < 3), rows) is None
