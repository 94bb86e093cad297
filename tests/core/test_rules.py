import numpy as np
import pytest

from tehbench.core.rules import Condition, Rule
from tehbench.core.variables import Variable

AGE = Variable("age", "numeric", (0,), missing_column=1, fill_value=50)
SITE = Variable("site", "categorical", (2, 3, 4, 5), ("a", "b", "c", "d"))
# The ages are 30, 50, 70 and missing, at the sites a to d.
COVARIATES = np.column_stack([[30, 50, 70, 50], [0, 0, 0, 1], np.eye(4)])


@pytest.mark.parametrize(
    ("conditions", "text", "rows"),
    [
        ([], "everyone", [0, 1, 2, 3]),
        ([Condition(AGE, upper=60), Condition(AGE, lower=30)], "30 < age ≤ 60", [1]),
        ([Condition(AGE, lower=20), Condition(AGE, lower=60)], "age > 60", [2]),
        ([Condition(AGE, upper=40, includes_missing=True)], "(age ≤ 40 or age is missing)", [0, 3]),
        ([Condition(AGE)], "age is not missing", [0, 1, 2]),
        ([Condition(AGE, values=frozenset(), includes_missing=True)], "age is missing", [3]),
        ([Condition(SITE, values=frozenset({0, 1, 2}))], "site is not d", [0, 1, 2]),
        ([Condition(SITE, values=frozenset({0, 3}))], "site is in {a, d}", [0, 3]),
        (
            [Condition(SITE, values=frozenset(x)) for x in ({0, 1, 2}, {2, 3})]
            + [Condition(AGE, 0)],
            "site is c and age > 0",
            [2],
        ),
    ],
)
def test_simplified_rule_has_the_same_members(conditions, text, rows):
    rule = Rule(tuple(conditions))
    assert str(rule.simplify()) == text
    for form in (rule, rule.simplify()):
        assert np.flatnonzero(form.apply(COVARIATES)).tolist() == rows
