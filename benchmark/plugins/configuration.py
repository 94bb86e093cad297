"""Applying a user's options to a method, a scenario or a metric."""

import dataclasses
import re
import typing
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any

import cloudpickle
import pydantic

from tehbench.core.errors import InputError, make_unknown_name_error
from tehbench.core.fit import Method
from tehbench.core.grouping import DEFAULT_GROUP_COUNT
from tehbench.core.options import OPTION_CONFIG, convert_validation_error, get_option_fields
from tehbench.metrics import Metric, get_built_in_metrics
from tehbench.plugins.fingerprint import Fingerprint
from tehbench.plugins.loader import METHOD, METRIC, SCENARIO
from tehbench.plugins.registry import ResolvedComponent, resolve_component
from tehbench.plugins.serialization import SerializedComponent

MAX_GROUP_COUNT = 10_000

_BOUNDS = ("ge", "gt", "le", "lt")
_RESERVED_METRIC_NAMES = ("scenario", "method", "replicate", "scenario_name", "method_name")


@dataclass(frozen=True)
class ConfiguredComponent:
    """A component with its options applied. Streams go by `name`, and output by `label`."""

    resolved: ResolvedComponent
    label: str
    value: Any
    options: Mapping[str, Any]
    """Only those that the user set."""
    groups: int = DEFAULT_GROUP_COUNT

    @property
    def name(self) -> str:
        return self.resolved.name

    @cached_property
    def fingerprint(self) -> Fingerprint:
        self.activate_plugin()
        return Fingerprint(self.value, self.resolved.snapshot, self.resolved.module_cache)

    @cached_property
    def serialized(self) -> SerializedComponent:
        snapshots = tuple(self.fingerprint.snapshots.values())
        self.activate_plugin()
        try:
            payload = cloudpickle.dumps(self.value)
        except Exception as error:
            raise InputError(
                f"{self.label} cannot be sent to a worker ({error}). "
                "Create open files, locks and connections inside its function instead."
            ) from error
        digest, is_foreign = self.fingerprint.digest, bool(self.fingerprint.foreign_code)
        return SerializedComponent(digest, self.name, self.label, snapshots, payload, is_foreign)

    def activate_plugin(self) -> None:
        """Make the local modules of this component's plug-in file the importable ones."""
        if snapshot := self.resolved.snapshot:
            snapshot.activate(snapshot.origin)


def configure_scenario(entry: Any, options: Mapping[str, Any] | None = None) -> ConfiguredComponent:
    """Resolve the scenario `entry`, and apply `options`."""
    resolved, options = resolve_component(SCENARIO, entry), dict(options or {})
    return ConfiguredComponent(resolved, resolved.name, _apply_options(resolved, options), options)


def configure_method(
    entry: Any, options: Mapping[str, Any] | None = None, groups: int | str | None = None
) -> ConfiguredComponent:
    """Resolve the method `entry`, and apply `options` and `groups`, which `options` can override.

    A method with an option `groups` receives the value. Otherwise "auto" wraps it in `honest`.
    """
    resolved, stated = resolve_component(METHOD, entry), dict(options or {})
    settings = {name: value for name, value in stated.items() if name != "groups"}
    count = _parse_group_count(stated.get("groups", groups))
    if count is not None and _accepts_groups(resolved.value, count):
        value = _apply_options(resolved, settings | {"groups": count})
    else:
        value = _apply_options(resolved, settings)
        if count == "auto":
            honest = resolve_component(METHOD, "honest")
            value = _apply_options(honest, {"base": value, "groups": count})
    if count not in (None, DEFAULT_GROUP_COUNT):
        stated["groups"] = count
    if "groups" in get_option_fields(value):
        count = value.groups
    count = count if isinstance(count, int) else DEFAULT_GROUP_COUNT
    return ConfiguredComponent(resolved, resolved.name, value, stated, count)


def configure_metric(entry: Any, options: Mapping[str, Any] | None = None) -> ConfiguredComponent:
    """Resolve the metric `entry` and apply `options`. The result's `value` is a `Metric`."""
    resolved, options = resolve_component(METRIC, entry), dict(options or {})
    name, value = resolved.name, _apply_options(resolved, options)
    if resolved.is_built_in:
        return ConfiguredComponent(resolved, name, value, options)
    built_in = [
        x for metric in get_built_in_metrics().values() for x in (metric.name, *metric.aliases)
    ]
    if not re.fullmatch(r"[\w-]{1,100}", name) or name in (*built_in, *_RESERVED_METRIC_NAMES):
        raise InputError(
            f"A metric cannot be named '{name}': the name must be unused, and consist of letters, "
            "digits, - and _. Rename it, or pass `metrics` as a dict by name."
        )
    if not isinstance(value, Metric):
        value = Metric(name, value.compute)
    elif value.aggregator is not None:
        raise InputError(f"Metric '{name}' has an aggregator, which only a built-in metric can.")
    return ConfiguredComponent(resolved, name, dataclasses.replace(value, name=name), options)


def _parse_group_count(groups: Any) -> int | str | None:
    if groups is None:
        return None
    text = str(groups).strip().lower()
    if text == "auto":
        return text
    if not text.isdecimal() or not 2 <= int(text) <= MAX_GROUP_COUNT:
        raise InputError(
            f"`groups` must be 'auto' or an integer from 2 to {MAX_GROUP_COUNT}; got '{groups}'."
        )
    return int(text)


def _accepts_groups(method: Any, count: int | str) -> bool:
    if "groups" not in get_option_fields(method):
        return False
    try:
        return count != "auto" or _convert_option(method, "groups", count) == count
    except InputError:
        return False


def _apply_options(resolved: ResolvedComponent, options: Mapping[str, Any]) -> Any:
    component = resolved.value
    if not options:
        return component
    if hasattr(component, "with_options"):
        return component.with_options(options)
    try:
        converted = {name: _convert_option(component, name, x) for name, x in options.items()}
        return dataclasses.replace(component, **converted)
    except ValueError as error:
        raise InputError(f"{resolved.name}: {error}") from error


def _convert_option(component: Any, name: str, value: Any) -> Any:
    """Convert text from the command line, or a value from a study file, to the option's type."""
    fields = get_option_fields(component)
    if name not in fields:
        raise make_unknown_name_error("option", name, fields)
    annotation = typing.get_type_hints(type(component), include_extras=True)[name]
    if annotation is Method:
        return resolve_component(METHOD, value).value
    bounds = {key: bound for key, bound in fields[name].metadata.items() if key in _BOUNDS}
    bounded: Any = Annotated[annotation, pydantic.Field(**bounds)]
    # Inside a tuple, the configuration also applies to a type that has one of its own.
    adapter = pydantic.TypeAdapter(tuple[bounded], config=OPTION_CONFIG)
    candidates = [value]
    if isinstance(value, str):
        items = [item.strip() for item in value.split(",") if item.strip()]
        candidates = [None, value] if value.lower() == "none" else [value, items]
    errors = []
    for candidate in candidates:
        try:
            return adapter.validate_python((candidate,))[0]
        except pydantic.ValidationError as error:
            errors.append(error)
    raise convert_validation_error(errors[0], [name])
