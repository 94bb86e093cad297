"""Unfitted, seeded copies of other libraries' estimators."""

import pkgutil
from typing import Any

import cloudpickle
import numpy as np

from tehbench.core.errors import InputError


def copy_estimator(template: Any) -> Any:
    """Return an unfitted estimator from an instance, a class, or the dotted name of a class."""
    from sklearn.base import clone

    if isinstance(template, str):
        try:
            template = pkgutil.resolve_name(template)
        except (ImportError, AttributeError, ValueError) as error:
            raise InputError(f"Cannot import the estimator '{template}': {error}.") from error
    if isinstance(template, type):
        return template()
    if _has_generator_attribute(template):
        # EconML's orthogonal forests also hold it in closures, which a deep copy would share.
        return cloudpickle.loads(cloudpickle.dumps(template))
    return clone(template, safe=False)


def make_seeded_estimator(template: Any, rng: np.random.Generator) -> Any:
    """Return `copy_estimator(template)` with every `random_state` seeded from `rng`."""
    estimator = copy_estimator(template)
    if hasattr(estimator, "get_params"):
        names = [name for name in estimator.get_params() if name.endswith("random_state")]
        estimator.set_params(**{name: int(rng.integers(2**31)) for name in names})
    elif _has_generator_attribute(estimator):
        estimator.random_state.seed(int(rng.integers(2**31)))
    elif hasattr(estimator, "random_state"):
        estimator.random_state = int(rng.integers(2**31))
    return estimator


def _has_generator_attribute(estimator: Any) -> bool:
    """Return whether `estimator` has no `get_params`, and holds a `RandomState` instance."""
    random_state = getattr(estimator, "random_state", None)
    return isinstance(random_state, np.random.RandomState) and not hasattr(estimator, "get_params")
