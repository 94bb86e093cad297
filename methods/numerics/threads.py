"""Thread parallelism within one fit."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from importlib import import_module

import joblib
from threadpoolctl import ThreadpoolController


def get_thread_count() -> int:
    """Return `OMP_NUM_THREADS`, which is 1 in a run's workers, or else the allocated cores."""
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, int(limit)) if limit.isdigit() else joblib.cpu_count()


@cache
def _get_threadpool_controller() -> ThreadpoolController:
    import_module("scipy.linalg")  # The controller sees only the libraries that are loaded.
    return ThreadpoolController()


def limit_blas_threads() -> AbstractContextManager[object]:
    """Limit BLAS to one thread. Its threads busy-wait, which starves ours of the cores."""
    return _get_threadpool_controller().limit(limits=1, user_api="blas")


def map_in_threads[T, R](function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Map in order. Results are reproducible if each item has its own random generator."""
    items = list(items)
    with limit_blas_threads():
        if len(items) <= 1 or (thread_count := get_thread_count()) == 1:
            return [function(item) for item in items]
        with ThreadPoolExecutor(thread_count) as pool:
            return list(pool.map(function, items))
