"""A benchmark suite for methods that find treatment-effect subgroups."""

from typing import Any

import lazy_loader

# The names in __init__.pyi are imported on first use, so that `--help` and workers start quickly.
_get_export, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        from importlib.metadata import version

        return version(__name__)
    if name not in __all__:
        return _get_export(name)
    from tehbench.core.process_state import pause_garbage_collection
    from tehbench.core.seeding import restore_global_generators

    # Some libraries draw from `random` on import.
    with restore_global_generators(), pause_garbage_collection():
        return _get_export(name)
