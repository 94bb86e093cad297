"""Python values as R literals. Text is written as byte values, so it cannot become code."""

from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any, NamedTuple

_CONSTANTS = {"True": "TRUE", "False": "FALSE", "None": "NULL"}


class RLiteral(NamedTuple):
    """A value that is already encoded."""

    code: str


def encode_option(value: Any) -> str:
    """Return the literal of an option. Text may be from the command line, so R infers its type."""
    if isinstance(value, str):
        return _CONSTANTS.get(value) or _encode_inferred(value)
    return encode_value(value)


def encode_value(value: Any) -> str:
    """Return the literal of `value`: a vector for scalars of one type, and otherwise a list."""
    if isinstance(value, RLiteral):
        return value.code
    if hasattr(value, "tolist"):
        value = value.tolist()
    if value is None or isinstance(value, bool):
        return _CONSTANTS[str(value)]
    if isinstance(value, Real):
        return _encode_inferred(str(value))
    if isinstance(value, Mapping):
        names = _encode_call("c", map(str, value))
        return f"structure({_encode_call('list', value.values())}, names = {names})"
    if isinstance(value, list | tuple | range):
        items = [x.tolist() if hasattr(x, "tolist") else x for x in value]
        types = {float if type(item) is int else type(item) for item in items}
        is_vector = types in ({bool}, {float}, {str})
        return _encode_call("c" if is_vector else "list", items) if items else "vector()"
    content = str(value).encode(errors="surrogateescape")
    return f"rawToChar(as.raw(c({','.join(map(str, content))})))"


def _encode_call(function: str, items: Iterable[Any]) -> str:
    return f"{function}({', '.join(map(encode_value, items))})"


def _encode_inferred(text: str) -> str:
    return f"utils::type.convert({encode_value(text)}, as.is = TRUE)"
