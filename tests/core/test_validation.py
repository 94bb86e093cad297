from types import SimpleNamespace

import numpy as np
import pytest

from tehbench import Capabilities, ContractViolationError, Data, Estimate, Fit, NotApplicable
from tehbench.core.validation import fit_method


def fit_declared(capabilities, outcome=(0.5, 1, 2, 3), instrument=None):
    method = SimpleNamespace(capabilities=capabilities, fit=lambda data, rng: data.outcome)
    data = Data(np.zeros((4, 1)), [0, 1, 1, 1], outcome, instrument=instrument)
    return fit_method(method, data, np.random.default_rng(0))


@pytest.mark.parametrize(
    ("capabilities", "arguments"),
    [
        (Capabilities(["continuous"]), {"outcome": [0, 1, 0, 1]}),
        (Capabilities("count"), {}),
        (Capabilities(instrument="required"), {}),
        (Capabilities(instrument="unsupported"), {"instrument": [0, 1, 0, 1]}),
        (Capabilities(min_arm_size=2), {}),
    ],
)
def test_undeclared_data_are_not_applicable(capabilities, arguments):
    with pytest.raises(NotApplicable):
        fit_declared(capabilities, **arguments)
    assert fit_declared(None, **arguments).unit_count == 4


def test_continuous_method_accepts_counts():
    assert fit_declared(Capabilities(["continuous"]), [0, 1, 2, 3]).effect.tolist() == [0, 1, 2, 3]


def test_declared_prediction_is_required():
    with pytest.raises(ContractViolationError, match="predict"):
        fit_declared(Capabilities(prediction=True))


@pytest.mark.parametrize(
    ("fields", "pattern"),
    [
        ({"effect": None}, "all are None"),
        ({"score": [1, 2, 3]}, r"score.*\(2,\).*\(3,\)"),
        ({"lower": [0, 0]}, "upper is None"),
        ({"partition": [0, 1.5]}, r"partition.*1\.5"),
        ({"partition": [0, 1], "group_effects": [Estimate(0)]}, "group 1"),
        ({"parameters": {"a": Estimate(0, 2, 1)}}, "'a'.*lower=2"),
        ({"effect_draws": np.zeros((5, 3))}, r"\(5, 3\)"),
        ({"heterogeneity_p": 2}, "got 2"),
    ],
)
def test_invalid_fit_is_named_with_its_value(fields, pattern):
    with pytest.raises(ContractViolationError, match=pattern):
        Fit(**{"effect": [1, 2]} | fields)
