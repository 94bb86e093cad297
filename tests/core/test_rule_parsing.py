import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tehbench import Data, InputError
from tehbench.core.rule_parsing import parse_rule
from tehbench.core.rules import Condition, Rule
from tehbench.core.variables import Variable

FRAME = pd.DataFrame(
    {
        "age": [60, 65, 70, 75],
        "age>=65": [0, 1, 1, 1],
        "R and D": [0.0, -1, 2, 3],
        "site": ["north", "a & b", "north", "east"],
    }
)
DATA = Data(FRAME, [0, 1, 0, 1], np.zeros(4))
CASES = {
    "age > 65": [2, 3],
    "age>=65 = 0": [0],
    "age >= 65 & age<75": [1, 2],
    "60 ≤ age < 70": [0, 1],
    "`R and D` < 0": [1],
    "R and D >= 0 and site is north": [0, 2],
    "site %in% c('east', 'a & b')": [1, 3],
    "site is not in {north, east}": [1],
    'site != "north" && age == 7.5e1': [3],
    "(age > 60) & (site %in% c('north'))": [2],
    "everyone": [0, 1, 2, 3],
}


@pytest.mark.parametrize(("text", "expected"), CASES.items())
def test_rule_selects_the_expected_rows(text, expected):
    assert (
        np.flatnonzero(parse_rule(text, DATA.variables).apply(DATA.covariates)).tolist() == expected
    )


@given(
    st.lists(
        st.tuples(
            st.sampled_from(["age", "`R and D`"]),
            st.sampled_from(["<", "<=", ">", ">="]),
            st.sampled_from([-1, 0, 0.1, 65, 70]),
        ),
        min_size=1,
        max_size=4,
    )
)
def test_rule_and_its_simplified_text_agree_with_pandas(conditions):
    text = " and ".join(f"{name} {operator} {value}" for name, operator, value in conditions)
    rule = parse_rule(text, DATA.variables)
    for candidate in (rule, parse_rule(str(rule.simplify()), DATA.variables)):
        np.testing.assert_array_equal(candidate.apply(DATA.covariates), FRAME.eval(text))


@pytest.mark.parametrize(
    ("text", "pattern"),
    [
        ("agee > 1", "'agee'"),
        ("age", "'age'"),
        ("site = west", "'west'"),
        ("site > 1", "site"),
        ("age > 1 or age < 0", "or"),
    ],
)
def test_invalid_rule_is_named(text, pattern):
    with pytest.raises(InputError, match=pattern):
        parse_rule(text, DATA.variables)


@pytest.mark.parametrize("text", ["age > 65 | site == 'east'", "site is east or age < 65"])
def test_disjunction_is_named_as_the_cause(text):
    with pytest.raises(InputError, match="cannot contain 'or'"):
        parse_rule(text, DATA.variables)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("age is missing", [2]),
        ("age is not missing", [0, 1]),
        ("(age > 65 or age is missing)", [1, 2]),
        ("(55 < age ≤ 65 or age is missing)", [0, 2]),
        ("age = 60 or 70", [0, 1]),
    ],
)
def test_missing_values_meet_only_the_conditions_that_name_them(text, expected):
    age = Variable("age", "numeric", (0,), missing_column=1, fill_value=60)
    is_met = parse_rule(text, [age]).apply(np.array([[60.0, 0], [70, 0], [60, 1]]))
    assert np.flatnonzero(is_met).tolist() == expected


SYNTAX = ["a", "1", "missing", "not", "in", "and", "or", "is", "c(", *" \n\\,&|'\"`{}[]()<="]
LEVELS = st.lists(st.sampled_from(SYNTAX), max_size=4).map("".join)
NUMBERS = st.sampled_from([0.0, 0.1 + 0.2, 65.0]) | st.floats(-1e300, 1e300)


@st.composite
def draw_rule(draw):
    """Return a rule, its variables, and rows at each level, limit and neighbouring float."""
    numbers = draw(st.lists(NUMBERS, min_size=1, max_size=3))
    numbers += [math.nextafter(x, limit) for x in numbers for limit in (-math.inf, math.inf)]
    levels = tuple(draw(st.lists(LEVELS, min_size=1, max_size=5, unique=True)))
    name = draw(st.sampled_from(["age", "age>=65", "R and D", "(dose) mg", "Crohn's"]))
    missing_columns = draw(st.sampled_from([(None, None), (1, 2)]))
    variables = [
        Variable(name, "numeric", (0,), (), missing_columns[0]),
        Variable(
            "site", "categorical", tuple(range(3, 3 + len(levels))), levels, missing_columns[1]
        ),
    ]
    conditions = [
        st.builds(
            Condition,
            st.just(variable),
            st.just(-math.inf) | st.sampled_from(values),
            st.just(math.inf) | st.sampled_from(values),
            st.none() | st.frozensets(st.sampled_from(values)),
            st.booleans(),
        )
        for variable, values in zip(variables, (numbers, range(len(levels))), strict=True)
    ]
    rule = Rule(tuple(draw(st.lists(st.one_of(conditions), max_size=3))))
    rows = [
        [number, *is_missing, *indicators]
        for number in numbers
        for is_missing in np.ndindex(2, 2)
        for indicators in np.eye(len(levels))
    ]
    return rule, variables, np.array(rows)


@settings(max_examples=100)
@given(draw_rule())
def test_printed_rule_parses_to_the_same_members_and_text(case):
    rule, variables, covariates = case
    parsed = parse_rule(str(rule), variables)
    np.testing.assert_array_equal(parsed.apply(covariates), rule.apply(covariates))
    assert str(parsed) == str(rule)
