import numpy as np
import pandas as pd
import pytest

from tehbench.core.errors import InputError
from tehbench.io.cohort import load_cohort
from tehbench.io.notes import DuplicateRows
from tehbench.io.spec import TableSpec


def load_table(table, covariates="age,weight", **keywords):
    return load_cohort(table, TableSpec("arm", "cost", covariates, **keywords))


def repeat_rows(table, count):
    return table.loc[table.index.repeat(count)].reset_index(drop=True)


@pytest.fixture
def visits(trial_table):
    table = repeat_rows(trial_table.assign(subject=[f"P{row}" for row in trial_table.index]), 6)
    return table.assign(cost=table["cost"] + np.random.default_rng(1).normal(0, 100, len(table)))


def test_repeated_visits_require_cluster(visits):
    with pytest.raises(InputError, match=r"720 of 720 fall into 120 sets.*`cluster='subject'`"):
        load_table(visits)
    with pytest.raises(InputError, match=r"more than once.*`cluster='subject'`"):
        load_table(visits, id="subject")
    cohort = load_table(visits, cluster="subject", id="subject", propensity=0.5)
    assert np.bincount(cohort.data.cluster).tolist() == [6] * 120
    assert not cohort.imbalanced
    assert load_table(visits, "age", cluster="None").data.cluster is None


def test_repeated_visits_without_an_identifier_are_rejected(visits):
    with pytest.raises(InputError, match="not independent: by 'weight'"):
        load_table(visits.drop(columns="subject"))


def test_subjects_numbered_within_centers_are_rejected(visits):
    subject = visits.index // 6
    table = visits[["arm", "cost"]].assign(
        center=subject % 2, number=subject // 2, x=visits.index % 6
    )
    with pytest.raises(InputError, match="by 'number', 'center'"):
        load_table(table, "x")


def test_two_measurements_that_define_the_treatment_are_not_an_identifier():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"before": rng.geometric(0.1, 2000), "cost": rng.normal(size=2000)})
    table["arm"] = rng.random(2000) < 0.3
    table["change"] = np.where(table["arm"], -table["before"], rng.integers(3, size=2000))
    table["change"] -= 4 * (~table["arm"] & (table["before"] > 4))
    assert load_table(table, "before").data.n == 2000


def test_cluster_finer_than_the_assignment_is_rejected(visits):
    table = visits.assign(school=visits.index // 24, arm=visits.index // 24 % 2)
    with pytest.raises(InputError, match=r"clusters are not independent.*`cluster='school'`"):
        load_table(table, cluster="subject")
    assert load_table(table, cluster="school").data.cluster.max() == 29


def test_too_few_clusters_are_rejected(trial_table):
    with pytest.raises(InputError, match="has 3 clusters"):
        load_table(trial_table, cluster="site")


def test_duplicates_of_discrete_rows_are_rejected():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.integers(8, size=(200, 4)), columns=["a", "b", "c", "cost"])
    table = repeat_rows(table.assign(arm=table.index % 2), 2)
    with pytest.raises(InputError, match="400 of 400 equal another row"):
        load_table(table, "all")


def test_minority_of_duplicates_is_noted(trial_table):
    assert load_table(pd.concat([trial_table, trial_table.head(9)])).notes == (DuplicateRows(9),)


INDEPENDENT_COLUMNS = {
    "identifier": lambda t, rng: np.arange(len(t)),
    "arm label": lambda t, rng: np.where(t["arm"], "drug", "placebo"),
    "dose": lambda t, rng: t["arm"] * rng.integers(1, 60, len(t)),
    "matched pair": lambda t, rng: t.groupby("arm").cumcount(),
    "site": lambda t, rng: rng.integers(400, size=len(t)),
    "confounder": lambda t, rng: np.round(10 * (2 * t["arm"] + rng.normal(size=len(t)))),
}


@pytest.mark.parametrize("name", INDEPENDENT_COLUMNS)
def test_independent_rows_with_binary_covariates_are_accepted(name):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.integers(2, size=(1000, 3)), columns=["a", "b", "cost"])
    table["arm"] = (rng.random(1000) < 0.7).astype(int)
    table[name] = INDEPENDENT_COLUMNS[name](table, rng)
    assert load_table(table, "a,b").notes == ()
