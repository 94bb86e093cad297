from types import SimpleNamespace

import numpy as np
import pytest

from tehbench import Fit
from tehbench.core.validation import fit_method
from tehbench.inference.ordering import CanonicalOrder, can_sort_columns
from tehbench.io.cohort import load_cohort
from tehbench.io.spec import TableSpec
from tehbench.methods.honest import Honest


def fit_by_name(data, rng):
    column = data.names.index("age")
    age = data.covariates[:, column]
    return Fit(
        age,
        effect_draws=np.array([age, -age]),
        predict=lambda covariates: covariates[:, column],
        rules=["age > 40 and site is north"],
        selected=age > 40,
    )


def test_restored_fit_refers_to_the_original_rows_and_columns(trial_table):
    data = load_cohort(trial_table, TableSpec("arm", "cost", "weight,site,age")).data
    order = CanonicalOrder.from_data(data)
    assert [variable.name for variable in order.data.variables] == ["age", "site", "weight"]
    method, age = SimpleNamespace(fit=fit_by_name), trial_table["age"]
    fit = order.restore_fit(fit_method(method, order.data, np.random.default_rng(0)))
    for values in (fit.effect, fit.effect_draws[0], fit.predict(data.covariates)):
        np.testing.assert_array_equal(values, age)
    np.testing.assert_array_equal(fit.selected, age > 40)
    expected = (age > 40) & (trial_table["site"] == "north")
    np.testing.assert_array_equal(fit.rules[0].apply(data.covariates), expected)


@pytest.mark.parametrize(
    ("method", "expected"), [(Honest(), True), (Honest(SimpleNamespace(fit=fit_by_name)), False)]
)
def test_wrapped_method_must_declare_capabilities_too(method, expected):
    assert can_sort_columns(method) == expected
