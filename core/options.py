"""Options of scenarios and methods: dataclass fields that pydantic converts and bounds."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any, dataclass_transform

import pydantic

from tehbench.core.errors import InputError

MAX_ROWS = 5_000_000

OPTION_CONFIG = pydantic.ConfigDict(
    allow_inf_nan=False, arbitrary_types_allowed=True, coerce_numbers_to_str=True
)


def option[T](
    default: T,
    help: str,
    *,
    at_least: float | None = None,
    above: float | None = None,
    at_most: float | None = None,
    below: float | None = None,
    analysis_default: T | None = None,
) -> T:
    """Declare a dataclass field as an option with a description and bounds.

    Parameters
    ----------
    default : object
        The default value.
    help : str
        The description that `tehbench list` shows.
    at_least, above, at_most, below : float, optional
        Inclusive and exclusive bounds on a numeric value.
    analysis_default : object, optional
        The default in `analyze`, where one fit can afford a costlier setting than a study's many.

    Returns
    -------
    dataclasses.Field
        The field, typed as its value.
    """
    # pydantic reads the keys that match the arguments of `pydantic.Field`.
    metadata = {"description": help, "ge": at_least, "gt": above, "le": at_most, "lt": below}
    entries = [*metadata.items(), ("analysis_default", analysis_default)]
    return dataclasses.field(default=default, metadata={k: v for k, v in entries if v is not None})


def make_size_option(default: int) -> int:
    """Return the option `n`, which every simulated scenario has."""
    return option(default, "Number of units", at_least=20, at_most=MAX_ROWS)


@dataclass_transform(frozen_default=True)
def configurable[T](cls: type[T]) -> type[T]:
    """Make `cls` a frozen pydantic dataclass that raises `InputError` for an invalid option."""
    validated: Any = pydantic.dataclasses.dataclass(cls, frozen=True, config=OPTION_CONFIG)
    initialize = validated.__init__

    @functools.wraps(initialize)
    def initialize_options(self: T, *args: Any, **kwargs: Any) -> None:
        try:
            initialize(self, *args, **kwargs)
        except pydantic.ValidationError as error:
            raise convert_validation_error(error, list(get_option_fields(self))) from None

    validated.__init__ = initialize_options
    return validated


def convert_validation_error(error: pydantic.ValidationError, names: list[str]) -> InputError:
    """Return the first problem in `error`. `names` are those of the positional arguments."""
    problem = error.errors()[0]
    if isinstance(cause := problem.get("ctx", {}).get("error"), InputError):
        return cause
    key = problem["loc"][0] if problem["loc"] else ""
    name = names[key] if isinstance(key, int) and key < len(names) else key
    requirement = problem["msg"].replace("Input should", "it must")
    return InputError(f"Option '{name}' cannot be {problem['input']!r:.100}: {requirement}.")


def get_option_fields(component: object) -> dict[str, dataclasses.Field[Any]]:
    """Return the options of a method or a scenario by name: the public fields of a dataclass."""
    fields = dataclasses.fields(component) if dataclasses.is_dataclass(component) else ()
    return {field.name: field for field in fields if field.init and field.repr}


def get_analysis_defaults(component: object) -> Mapping[str, Any]:
    """Return the options of `component` that have an `analysis_default`, with that value."""
    return {
        name: field.metadata["analysis_default"]
        for name, field in get_option_fields(component).items()
        if "analysis_default" in field.metadata
    }
