"""`tehbench.check`."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from tehbench.core.seeding import restore_global_generators
from tehbench.plugins.configuration import configure_method, configure_metric, configure_scenario
from tehbench.plugins.loader import METHOD, METRIC, SCENARIO
from tehbench.plugins.registry import detect_kind
from tehbench.runner.conformance import run_checks


@restore_global_generators()
def check(
    target: Any, *, options: Mapping[str, Any] | None = None, time_limit: float = 600
) -> pd.DataFrame:
    """Check that a method, a scenario or a metric keeps its contract.

    Parameters
    ----------
    target : str, Path or object
        A name, a plug-in file, a class, an instance or a function.
    options : mapping, optional
        The target's options by name.
    time_limit : float, default 600
        The seconds that each check may take.

    Returns
    -------
    DataFrame
        A row per check: `check`, `result` (pass, FAIL or skip), and a `message` on what to fix.
    """
    kind = detect_kind(target)
    configure = {METHOD: configure_method, SCENARIO: configure_scenario, METRIC: configure_metric}
    component = configure[kind](target, options)
    return pd.DataFrame(list(run_checks(kind, component, time_limit)))
