"""Numba kernels, with a disk cache that processes and machines can share."""

import inspect
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, cast

import numba
import platformdirs
from filelock import FileLock
from numba.core.caching import FunctionCache
from numba.core.registry import cpu_target

from tehbench.core.hashing import hash_json, hash_source_files

_NUMBA_CONFIG: Any = numba.config
# Enough to vectorise sums, while NaN and infinity keep their meaning.
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz"}


class _LockedCache(FunctionCache):
    """Numba's cache under a file lock.

    Numba numbers a kernel's data files from its index, and then writes both. Without a lock, two
    writers can choose the same number, so that one signature loads the machine code of another.
    """

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        with FileLock(Path(self.cache_path, "cache.lock")):
            return super().load_overload(sig, target_context)

    def save_overload(self, sig: Any, data: Any) -> None:
        with FileLock(Path(self.cache_path, "cache.lock")):
            super().save_overload(sig, data)


@cache
def _get_cache_directory(engine_directory: Path) -> str:
    """Return a directory specific to the engine's code, the processor, Python and Numba.

    Numba checks only a kernel's own file, and would not detect an edit to an inlined helper.
    """
    code = hash_source_files([*engine_directory.glob("*.py"), Path(__file__)])
    # The target triple, the processor's name and its features.
    processor = cpu_target.target_context.codegen().magic_tuple()
    root = _NUMBA_CONFIG.CACHE_DIR or platformdirs.user_cache_dir("tehbench")
    return str(Path(root, hash_json([code, processor, sys.version, numba.__version__])))


def kernel[F: Callable[..., Any]](**options: Any) -> Callable[[F], F]:
    """Return a decorator like `numba.njit(**options)` that caches the machine code.

    A kernel may call only kernels in its own directory, since only those are in the cache key.
    """
    settings: dict[str, Any] = {
        "nogil": True,
        # A call that is not inlined resolves to the first copy that the process loaded. Copies
        # round differently, so a seed's result would depend on the contents of the cache.
        "forceinline": True,
        "error_model": "numpy",
        "fastmath": _FAST_MATH,
    } | options

    def compile_lazily(function: F) -> F:
        dispatcher: Any = numba.njit(**settings)(function)
        # A cache reads this setting once, when constructed. Other libraries keep their directory.
        previous = _NUMBA_CONFIG.CACHE_DIR
        _NUMBA_CONFIG.CACHE_DIR = _get_cache_directory(Path(inspect.getfile(function)).parent)
        try:
            dispatcher._cache = _LockedCache(function)  # As in `Dispatcher.enable_caching`.
        finally:
            _NUMBA_CONFIG.CACHE_DIR = previous
        return cast(F, dispatcher)

    return compile_lazily


# For kernels that allocate nothing. Reference counting would dominate their run time.
inner_kernel = kernel(_nrt=False, no_cfunc_wrapper=True)
# For those that only other kernels call. A wrapper for Python takes long to compile.
helper_kernel = kernel(_nrt=False, no_cfunc_wrapper=True, no_cpython_wrapper=True)
