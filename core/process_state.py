"""Changing process-wide settings for the duration of a block."""

import contextlib
import gc
import os
import warnings
from collections.abc import Iterator

import numpy as np

# As many as only imports create. Promoting after every small block would starve the collector.
_LARGE_OBJECT_COUNT = 10_000


@contextlib.contextmanager
def restore_process_state() -> Iterator[None]:
    """Restore NumPy's error state, the warning filters and the working directory on exit."""
    filters, directory = list(warnings.filters), os.getcwd()  # noqa: PTH109
    with np.errstate(**np.geterr()):
        try:
            yield
        finally:
            os.chdir(directory)
            # `catch_warnings` would also forget which warnings were shown, and repeat them.
            if warnings.filters != filters:
                warnings.resetwarnings()
                warnings.filters.extend(filters)  # type: ignore[attr-defined]


@contextlib.contextmanager
def pause_garbage_collection() -> Iterator[None]:
    """Suspend the cyclic collector, which would search the objects of an import over and over."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if gc.get_count()[0] > _LARGE_OBJECT_COUNT and not gc.get_freeze_count():
            # This moves the block's objects to the oldest generation without searching them.
            gc.freeze()
            gc.unfreeze()
        if was_enabled:
            gc.enable()
