"""A component as bytes, with the user's code that another process needs to rebuild it."""

from typing import NamedTuple

from tehbench.plugins.code_snapshot import CodeSnapshot

PICKLE_SUFFIX = ".pickle"


class SerializedComponent(NamedTuple):
    """`payload` can be unpickled once each of `snapshots` is active."""

    digest: str
    name: str
    label: str
    snapshots: tuple[CodeSnapshot, ...]
    payload: bytes
    has_foreign_code: bool
