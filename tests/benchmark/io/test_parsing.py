import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from tehbench.io.parsing import ColumnParser


@given(
    st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1), st.sampled_from(".,")
)
def test_formatted_numbers_are_parsed_exactly(numbers, decimal_mark):
    cells = pd.Series([repr(number).replace(".", decimal_mark) for number in numbers])
    assert ColumnParser(decimal_mark).parse_column("x", cells).to_numbers().tolist() == numbers


def test_stored_number_among_text_ignores_the_decimal_mark():
    cells = pd.Series([1.234, "2,5", "NA", 7], dtype=object)
    np.testing.assert_equal(
        ColumnParser(",").parse_column("x", cells).to_numbers(), [1.234, 2.5, np.nan, 7]
    )


def test_brackets_mark_negative_numbers():
    column = ColumnParser().parse_column("x", pd.Series(["$(1,200.50)", "$3", "NA"]))
    np.testing.assert_equal(column.to_numbers(), [-1200.5, 3, np.nan])


def test_scoped_marker_applies_to_its_column_only():
    parser, cells = ColumnParser(missing="Pain=99,7"), pd.Series([1, 7, 99])
    assert parser.parse_column("pain", cells).is_missing.tolist() == [False, True, True]
    assert parser.parse_column("weight", cells).is_missing.tolist() == [False, True, False]
