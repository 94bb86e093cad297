import numpy as np
import pandas as pd
import pytest

from tehbench import Data, InputError, Variable

COVARIATES = np.eye(4)[:, :2]


@pytest.mark.parametrize(
    ("outcome", "expected"),
    [
        ([0, 1, 1, 0], "binary"),
        ([0, 1, 2, 0], "count"),
        ([0, 1, -1, 0], "continuous"),
        ([0, 1, 0.5, 0], "continuous"),
    ],
)
def test_take_keeps_the_outcome_type_and_every_field(outcome, expected):
    variables = [Variable("site", "categorical", (0, 1), ("a", "b"))]
    data = Data(
        COVARIATES,
        [0, 1, 0, 1],
        outcome,
        "ab",
        [1, 1, 0, 0],
        [0.1, 0.2, 0.3, 0.4],
        variables=variables,
    )
    subset = data.take(np.array([3, 1]))
    assert (subset.outcome_type, subset.variables) == (expected, tuple(variables))
    assert (subset.instrument.tolist(), subset.propensity.tolist()) == ([0, 1], [0.4, 0.2])


@pytest.mark.parametrize(
    ("arguments", "pattern"),
    [
        ({"covariates": np.zeros(4)}, r"covariates.*\(4,\)"),
        ({"covariates": np.array([[0, np.inf]] * 4)}, r"covariates.*inf.*\(0, 1\)"),
        ({"covariates": [["a"]] * 4}, "covariates.*'a'"),
        ({"covariates": pd.DataFrame({"age": [1, 2, None, 4]})}, "'age'.* 1 of 4"),
        ({"treatment": [0, 1, 2, 1]}, "treatment.*got 2"),
        ({"outcome": [1, 2]}, r"outcome.*\(2,\)"),
        ({"outcome_type": "binary"}, "2.*'binary'"),
        ({"names": ["a"]}, "names has 1"),
        ({"variables": [Variable("a", "numeric", (0,))]}, r"variables.*\[0\]"),
    ],
)
def test_invalid_argument_is_named_with_its_value(arguments, pattern):
    with pytest.raises(InputError, match=pattern):
        Data(
            **{"covariates": COVARIATES, "treatment": [0, 1, 0, 1], "outcome": range(4)} | arguments
        )


def test_data_frame_keeps_its_names_and_categories():
    frame = pd.DataFrame(
        {"treatment": [5, 6, 7], "site": pd.Categorical([20, 10, 20]), "sex": list("fmf")}
    )
    data = Data(frame, [0, 1, 0], [1.5, 2, 3], propensity=0.4)
    assert data.names == ("treatment", "site=10", "site=20", "sex=f", "sex=m")
    assert data.covariates.tolist() == [[5, 0, 1, 1, 0], [6, 1, 0, 0, 1], [7, 0, 1, 1, 0]]
    assert [variable.levels for variable in data.variables] == [(), ("10", "20"), ("f", "m")]
    assert data.propensity.tolist() == [0.4] * 3
    assert data.to_frame()[["treatment_covariate", "treatment"]].values.tolist() == [
        [5, 0],
        [6, 1],
        [7, 0],
    ]
