import random

import numpy as np
import pytest

import tehbench

RESEEDING_METHOD = """
import random
import numpy as np
from tehbench import Fit
np.random.seed(0)
def fit(data, rng):
    np.random.seed(1)
    random.seed(1)
    return Fit(effect=data.covariates[:, 0], predict=lambda x: x[:, 0])
"""


def analyze_with_reseeding_method():
    frame = tehbench.sample("B", n=100)
    columns = {"treatment": "treatment", "outcome": "outcome", "covariates": "X1,X2"}
    tehbench.analyze(frame, method="reseeding.py", **columns)


@pytest.mark.parametrize("call", [lambda: tehbench.sample("B"), analyze_with_reseeding_method])
def test_call_preserves_global_generators(call, write_text):
    write_text("reseeding.py", RESEEDING_METHOD)
    np.random.seed(123)  # noqa: NPY002
    random.seed(123)
    call()
    assert np.random.rand() == np.random.RandomState(123).rand()  # noqa: NPY002
    assert random.random() == random.Random(123).random()
