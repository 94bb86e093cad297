"""Flags that several commands share."""

from typing import Annotated

from typer import Option

from tehbench.core.errors import InputError

Jobs = Annotated[int | None, Option(help="Worker processes. Default: the allocated cores.")]
Options = Annotated[
    list[str] | None,
    Option("--options", "-o", metavar="KEY=VALUE", help="Set an option (see `list`). Repeatable."),
]


def parse_options(pairs: list[str] | None) -> dict[str, str]:
    """Return the values of `--options` by key."""
    options = {}
    for pair in pairs or ():
        key, separator, value = pair.partition("=")
        if not separator or not key.strip():
            raise InputError(f"--options takes KEY=VALUE; got '{pair}'.")
        options[key.strip()] = value.strip()
    return options
