"""Performance measures. Every `Metric` at the top level of a module here is a built-in one."""

import importlib
import pkgutil
from collections.abc import Mapping
from functools import cache

from tehbench.metrics.metric import Metric

__all__ = ["Metric", "get_built_in_metrics"]


@cache
def get_built_in_metrics() -> Mapping[str, Metric]:
    """Return the built-in metrics by name, in display order."""
    modules = (
        importlib.import_module(f"{__name__}.{module.name}")
        for module in pkgutil.iter_modules(__path__)
    )
    metrics = [x for module in modules for x in vars(module).values() if isinstance(x, Metric)]
    return {metric.name: metric for metric in sorted(metrics, key=lambda x: (x.order, x.name))}
