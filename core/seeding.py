"""Random streams that depend on names alone, never on order, workers or the rest of a study."""

import copy
import hashlib
import random
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any

import numpy as np

from tehbench.core.errors import InputError

DEFAULT_SEED = 1

_IS_STATE_IN_USE = ContextVar("is_state_in_use", default=True)


def check_seed(seed: int) -> None:
    """Raise `InputError` unless `seed` is a non-negative integer."""
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise InputError(f"`seed` must be a non-negative integer; got {seed!r}.")


def make_rng(seed: int, scenario: str, replicate: int, *purpose: str) -> np.random.Generator:
    """Return the stream of a data set or, with `purpose`, of a computation on that data set."""
    digest = hashlib.sha256(repr((scenario, int(replicate), *purpose)).encode()).digest()
    return np.random.default_rng(np.random.SeedSequence([seed, int.from_bytes(digest[:16])]))


@contextmanager
def restore_global_generators() -> Iterator[None]:
    """Restore the states of `numpy.random` and `random` on exit."""
    numpy_state: Any = np.random.get_state(legacy=False)  # noqa: NPY002
    python_state = random.getstate()
    try:
        yield
    finally:
        np.random.set_state(numpy_state)  # noqa: NPY002
        random.setstate(python_state)


@contextmanager
def seed_global_generators(rng: np.random.Generator) -> Iterator[None]:
    """Seed `numpy.random` and `random` from the state of `rng`, and restore them on exit.

    Libraries that ignore `rng`, as scikit-learn does by default, are then reproducible too.
    """
    state = rng.bit_generator.state["state"]
    # Only the PCG generators have an integer state. Drawing from a copy leaves `rng` unchanged.
    seed = state["state"] % 2**32 if "inc" in state else int(copy.deepcopy(rng).integers(2**32))
    needs_restoring = _IS_STATE_IN_USE.get()
    with (
        _IS_STATE_IN_USE.set(True),
        restore_global_generators() if needs_restoring else nullcontext(),
    ):
        np.random.seed(seed)  # noqa: NPY002
        random.seed(seed)
        yield


def release_global_generators() -> None:
    """Declare that only seeded blocks use the global generators, as in a worker process.

    Restoring them after each block would take a tenth of the time of a quick fit.
    """
    _IS_STATE_IN_USE.set(False)
