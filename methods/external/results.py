"""From a program's result files to a `Fit`. Results have the names of its fields."""

import contextlib
import dataclasses
import io
import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tehbench.core.data import Data
from tehbench.core.errors import ContractViolationError, ExecutionError, NotApplicable
from tehbench.core.fit import (
    DEFINING_FIELDS,
    LABEL_FIELDS,
    VECTOR_FIELDS,
    Convergence,
    Estimate,
    Fit,
)

_UNIT_FIELDS = (*VECTOR_FIELDS, *LABEL_FIELDS)
_FUNCTION_FIELDS = {"predict", "predict_interval", "to_arviz"}
_FIELDS = {field.name for field in dataclasses.fields(Fit)} - _FUNCTION_FIELDS
_RESERVED_NAMES = {*_FIELDS, "not_applicable"}


def read_result(path: Path, data: Data) -> Fit:
    """Return the fit in the CSV file `path` and the JSON file `path` + ".json". One may be absent.

    Raises
    ------
    NotApplicable
        If the result has an item `not_applicable`, whose value is the reason.
    """
    fields: dict[str, Any] = {}
    extras: dict[str, Any] = {}
    for name, value in _read_items(path):
        key = name.strip().lower()
        target, key = (fields, key) if key in _RESERVED_NAMES else (extras, name)
        if key in target:
            raise ContractViolationError(f"The result has two items named '{key}'.")
        target[key] = value
    fields = _convert_fields(fields, data)
    if reasons := fields.pop("not_applicable", None):
        raise NotApplicable(" ".join(reasons))
    if not fields.keys() & DEFINING_FIELDS:
        raise ContractViolationError(
            f"The result requires one of {', '.join(DEFINING_FIELDS)}; got {[*fields, *extras]}."
        )
    # As in an R data frame, one value beside per-unit fields applies to every unit.
    if any(np.size(fields[name]) == data.n for name in fields.keys() & _UNIT_FIELDS):
        for name in fields.keys() & _UNIT_FIELDS:
            if np.ndim(fields[name]) == 0:
                fields[name] = np.full(data.n, fields[name])
    extras |= fields.pop("extras", {})
    return Fit(**fields, extras={name: _convert_extra(x) for name, x in extras.items()})


def _read_items(path: Path) -> Iterator[tuple[str, Any]]:
    json_path = Path(f"{path}.json")
    try:
        if path.exists() or not json_path.exists():
            yield from _read_columns(path)
        if json_path.exists():
            content = json.loads(json_path.read_text(encoding="utf-8-sig", errors="replace"))
            if not isinstance(content, dict):
                raise ValueError(f"{json_path.name} must hold an object; got {content!r:.100}")
            yield from content.items()
    except (OSError, ValueError) as error:
        raise ExecutionError(f"The program wrote no readable result file: {error}") from error


def _read_columns(path: Path) -> Iterator[tuple[str, list[Any]]]:
    import pandas as pd

    # Only at the end is a blank line not a missing value.
    content = io.BytesIO(path.read_bytes().rstrip())
    # Before 3.1, which deprecates this keyword, the default can get the last digit wrong.
    is_exact = tuple(map(int, pd.__version__.split(".")[:2])) >= (3, 1)
    precision: dict[str, Any] = {} if is_exact else {"float_precision": "round_trip"}
    table = pd.read_csv(
        content,
        skip_blank_lines=False,
        skipinitialspace=True,
        encoding_errors="replace",
        **precision,
    )
    # pandas takes surplus fields as the index, which is right only for row names.
    if not table.index.is_unique:
        raise ValueError("its rows have more fields than its header. Use a decimal point.")
    for name, column in table.items():
        yield str(name), column.tolist()


def _convert_fields(fields: Mapping[str, Any], data: Data) -> dict[str, Any]:
    converted = {}
    for name, value in fields.items():
        try:
            if value is not None and (value := _convert_field(name, value, data)) is not None:
                converted[name] = value
        except (TypeError, ValueError, AttributeError) as error:
            raise ContractViolationError(
                f"The result's {name} is invalid ({error}); got {fields[name]!r:.100}."
            ) from error
    return converted


def _convert_field(name: str, value: Any, data: Data) -> Any:
    match name:
        case "rules" | "warnings" | "not_applicable":
            return _list_texts(value)
        case "heterogeneity_p" | "seconds":
            return None if _is_missing(number := _get_scalar(value)) else float(number)
        case "chose_group_count":
            return bool(float(_get_scalar(value)) > 0)
        case "selected" if any(isinstance(x, str) for x in _list_values(value)):
            return _get_scalar(value)
        case "average_effect":
            is_column = isinstance(value, list) and len(value) in (1, data.n)
            return _convert_estimate(_get_scalar(value) if is_column else value)
        case "parameters":
            if value != [] and not isinstance(value, dict):
                raise ValueError("it must have names")
            return {key: _convert_estimate(x) for key, x in dict(value).items()}
        case "group_effects":
            return [_convert_estimate(x) for x in _list_values(value)]
        case "convergence":
            return Convergence(**value) if isinstance(value, dict) else Convergence(*value)
        case "importance":
            return _sum_by_variable(value, data) if isinstance(value, dict) else _list_values(value)
        case "extras":
            return value if isinstance(value, dict) else {name: value}
        case "selected":
            return value
        case _:
            return np.asarray(value, dtype=np.float64)


def _is_missing(value: Any) -> bool:
    return value is None or (isinstance(value, float) and np.isnan(value))


def _list_values(value: Any) -> list[Any]:
    if isinstance(value, dict):
        return list(value.values())
    return value if isinstance(value, list) else [value]


def _list_texts(value: Any) -> list[str]:
    """Return the distinct texts in `value`, since a column repeats them."""
    texts = [x for x in _list_values(value) if not _is_missing(x)]
    if not all(isinstance(x, str) for x in texts):
        raise ValueError("it must be text")
    return list(dict.fromkeys(texts))


def _get_scalar(value: Any) -> Any:
    """Return `value`, or the one value of a constant column."""
    first, *others = [None if _is_missing(x) else x for x in _list_values(value)] or [None]
    if any(other != first for other in others):
        raise ValueError("it must be one value, or a constant column")
    return first


def _convert_estimate(value: Any) -> Estimate:
    """Convert a number, (mean, lower, upper), or an object with the fields of `Estimate`."""
    numbers = np.array(_list_values(value), dtype=np.float64).tolist()
    is_valid = len(numbers) in (1, 3, len(Estimate._fields))
    if isinstance(value, dict):
        # R names the item of c(mean = c(age = 1)) "mean.age".
        names = [key.lower().partition(".")[0].replace("estimate", "mean") for key in value]
        if "mean" in names and len(set(names) & set(Estimate._fields)) == len(names):
            return Estimate(**dict(zip(names, numbers, strict=True)))
        # Other names, such as those of R's confint, may hide a standard error.
        is_interval = len(numbers) == 3 and not (numbers[0] < numbers[1] or numbers[0] > numbers[2])
        is_valid = is_interval or len(numbers) == 1
    if not is_valid:
        raise ValueError("an estimate must be a number, or mean, lower and upper")
    return Estimate(*numbers)


def _sum_by_variable(importance: Mapping[str, Any], data: Data) -> dict[str, float]:
    """Add up the values of the columns that encode one variable, such as `site=north`."""
    owners = {data.names[index]: x.name for x in data.variables for index in x.all_columns}
    owners |= {x.name: x.name for x in data.variables}
    totals: dict[str, float] = defaultdict(float)
    for name, value in importance.items():
        totals[owners.get(name, name)] += float(value)
    return dict(totals)


def _convert_extra(value: Any) -> Any:
    """Return a list of numbers, or of equally long lists of them, as an array."""
    if isinstance(value, list):
        with contextlib.suppress(ValueError):
            if (array := np.asarray(value)).dtype.kind in "biuf":
                return array
        return [None if _is_missing(x) else x for x in value]
    return value
