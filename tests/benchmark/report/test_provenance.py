import itertools
from types import SimpleNamespace

import pandas as pd

from tehbench.report.provenance import group_versions


def test_versions_are_grouped_by_the_cells_that_loaded_them():
    scenarios, methods = ["A", "B"], ["bart", "gbm"]
    cells = list(itertools.product(scenarios, methods))
    rows = [(*cell, "python", "3.15") for cell in cells]
    rows += [(*cell, "numpy", "2.5" if cell[0] == "A" else "2.6") for cell in cells]
    rows += [(scenario, "gbm", name, "1") for scenario in scenarios for name in ("x", "y")]
    rows += [("B", "bart", "numba", "0.7")]
    versions = pd.DataFrame(rows, columns=["scenario", "method", "library", "version"])
    run = SimpleNamespace(scenarios=scenarios, methods=methods, cells=cells, versions=versions)
    assert group_versions(run) == {
        "all cells": "python 3.15",
        "all methods on A": "numpy 2.5",
        "all methods on B": "numpy 2.6",
        "gbm": "x 1, y 1",
        "bart on B": "numba 0.7",
    }
