import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_breast_cancer

from tehbench.core.errors import InputError
from tehbench.io.cohort import load_cohort
from tehbench.io.notes import Outliers, PostTreatmentCovariates
from tehbench.io.spec import TableSpec


def load_table(table, covariates="all"):
    return load_cohort(table, TableSpec("arm", "cost", covariates))


LEAKING_TABLES = {
    "determined by 'dose'": lambda t: t.assign(dose=t["arm"] * t["age"]),
    "determined by 'clinic'": lambda t: t.assign(clinic=t["arm"] + 2 * (t.index % 2)),
    "determined by 'tolerance'": lambda t: t.assign(tolerance=t["age"].where(t["arm"] == 1)),
    "determined by 'age', 'site'": lambda t: t.assign(arm=(t["age"] > 30) & (t["site"] == "north")),
    "determined by 'age', 'weight'": lambda t: t.assign(arm=t.age + t.weight.fillna(75) > 120),
    "computed from 'log'": lambda t: t.assign(log=np.log(t["cost"])),
    "computed from 'weight', 'after'": lambda t: t.assign(after=t["cost"] + 20 * t["weight"]),
    "computed from 'age',": lambda t: t.assign(cost=t["age"] > 40),
    "'high' is a threshold of the outcome": lambda t: t.assign(high=t["cost"] > 2000),
}


@pytest.mark.parametrize("message", LEAKING_TABLES)
def test_leaking_covariate_is_rejected(trial_table, message):
    with pytest.raises(InputError, match=message):
        load_table(LEAKING_TABLES[message](trial_table))


DERIVED_OUTCOMES = {
    "threshold of a difference": lambda before, after: after - before <= 30,
    "bins of a difference": lambda before, after: np.digitize(after - before, [15, 30, 60]),
    "percent change": lambda before, after: 100 * (after - before) / before,
    "power law": lambda before, after: after / before**2,
}


@pytest.mark.parametrize("name", DERIVED_OUTCOMES)
def test_outcome_derived_from_two_columns_is_rejected(name):
    rng = np.random.default_rng(1)
    table = pd.DataFrame(rng.normal(size=(1000, 6))).assign(arm=rng.integers(2, size=1000))
    table["before"] = rng.integers(200, 1200, 1000)
    table["after"] = table["before"] + np.ceil(rng.exponential(45 - 15 * table["arm"]))
    table["cost"] = DERIVED_OUTCOMES[name](table["before"], table["after"])
    with pytest.raises(InputError, match="computed from 'before', 'after',"):
        load_table(table)


def test_outcome_that_many_covariates_predict_well_is_accepted():
    table = load_breast_cancer(as_frame=True).frame.rename(columns={"target": "cost"})
    assert len(load_table(table.assign(arm=table.index % 2)).data.names) == 30


def test_shared_outlier_is_noted_and_not_taken_for_leakage():
    rng = np.random.default_rng(2)
    table = pd.DataFrame({"x": rng.normal(size=200), "cost": rng.normal(size=200)})
    table.iloc[17] = 1000
    assert load_table(table.assign(arm=table.index % 2)).notes == (Outliers((18,), (1000,)),)


def test_listed_threshold_of_the_outcome_is_noted(trial_table):
    cohort = load_table(trial_table.assign(high=trial_table["cost"] > 2000), "age,high")
    assert cohort.notes == (PostTreatmentCovariates(("high",), "threshold"),)
