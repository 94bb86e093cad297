"""Errors whose message is meant for the user, without a traceback.

A message names a keyword of a public function in backticks, as in `time_limit` or
`overwrite=True`. The command line shows it as the matching flag.
"""

import difflib
import importlib
from collections.abc import Iterable
from types import ModuleType

_MAX_LISTED_NAMES = 30


class InputError(ValueError):
    """The request cannot be met as given. All of tehbench's errors derive from this one."""


class NotApplicable(InputError):
    """The method is not defined for this kind of data. A run records n/a, not a failure."""


class ContractViolationError(InputError):
    """A method, a scenario or a metric returned an invalid result."""


class StorageError(InputError):
    """A stored run or an output file cannot be read or written."""


class ExecutionError(InputError):
    """A worker, a cluster or an external program failed."""


def make_unknown_name_error(kind: str, name: str, known: Iterable[str]) -> InputError:
    """Return an error that lists the `known` names and suggests the one nearest to `name`."""
    by_lower_case = {other.lower(): other for other in known}
    nearest = difflib.get_close_matches(name.lower(), by_lower_case, n=1, cutoff=0.4)
    hint = f" Did you mean '{by_lower_case[nearest[0]]}'?" if nearest else ""
    names = list(by_lower_case.values())
    listed = ", ".join(names[:_MAX_LISTED_NAMES]) + ", …" * (len(names) > _MAX_LISTED_NAMES)
    return InputError(f"Unknown {kind} '{name}'.{hint} Known: {listed or 'none'}.")


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or raise an error that names the extra that installs it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(
            f"Module {module} requires the extra '{extra}' ({error}). "
            f"In your clone of tehbench, run: pip install '.[{extra}]'"
        ) from error


def describe_exception(error: BaseException) -> str:
    """Return the first line of the message of `error`, after its type unless it is our own."""
    prefix = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
    return prefix + str(error).strip().partition("\n")[0][:500]
