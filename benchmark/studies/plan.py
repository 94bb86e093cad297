"""From a study and the user's overrides to configured scenarios, methods and metrics."""

import dataclasses
import itertools
import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from tehbench.core.errors import InputError, make_unknown_name_error
from tehbench.core.options import get_option_fields
from tehbench.metrics import Metric, get_built_in_metrics
from tehbench.plugins import ConfiguredComponent, configure_method, configure_scenario
from tehbench.plugins.configuration import configure_metric
from tehbench.plugins.fingerprint import ModuleCache
from tehbench.plugins.loader import METHOD, METRIC, SCENARIO, ComponentKind
from tehbench.plugins.registry import ResolvedComponent, list_loaders, resolve_component
from tehbench.studies.schema import MAX_FITS, Entry, Study, read_study, validate_study

MAX_CELLS = 20_000

_KINDS = {"scenarios": SCENARIO, "methods": METHOD, "metrics": METRIC}


class Variant(NamedTuple):
    """One point of an entry's sweep. An entry without a sweep has one variant."""

    component: ConfiguredComponent
    family: str
    """The entry's label, without the point."""
    point: dict[str, Any]
    entry: Entry
    """The entry, with the overrides among its options."""


@dataclass(frozen=True)
class Plan:
    """A study with every entry loaded and expanded. `metrics` has only the requested ones."""

    name: str
    study: Study
    scenarios: list[Variant]
    methods: list[Variant]
    metrics: list[Variant]

    def list_all_metrics(self) -> list[ConfiguredComponent]:
        """Return the requested metrics, then the other built-in ones."""
        metrics = {variant.component.name: variant.component for variant in self.metrics}
        cache: ModuleCache = {}
        for name, metric in get_built_in_metrics().items():
            resolved = ResolvedComponent(name, metric, is_built_in=True, module_cache=cache)
            metrics.setdefault(name, configure_metric(resolved))
        return list(metrics.values())


def make_plan(study: str | Path, options: Mapping[str, Any], **overrides: Any) -> Plan:
    """Expand `study`, whose settings are replaced by those `overrides` that are not None.

    An option `bart.trees` applies to that name or label, and a bare `n` to all that have it.
    """
    overrides = {key: value for key, value in overrides.items() if value is not None}
    for key in overrides.keys() & _KINDS:
        overrides[key] = _convert_to_entries(overrides[key])
    stored = read_study(study)
    if "metrics" in overrides:
        overrides["metrics"] += stored.metrics
    if {"scenarios", "methods"} <= overrides.keys():
        # The description states the aims of the study that these lists replace.
        overrides.setdefault("description", "")
    merged = validate_study(dict(stored) | overrides)
    _check_size(merged)

    used_options: set[str] = set()
    variants: dict[str, list[Variant]] = {key: [] for key in _KINDS}
    for key, kind in _KINDS.items():
        loaders = list_loaders(kind)
        for number, entry in enumerate(getattr(merged, key), start=1):
            try:
                resolved = resolve_component(kind, entry.name, loaders)
                if kind is METRIC:
                    variants[key].append(_configure_metric_entry(resolved, entry))
                else:
                    variants[key] += _expand_entry(
                        kind, resolved, entry, options, used_options, merged.groups
                    )
            except InputError as error:
                if key in overrides or not Path(study).is_file():
                    raise
                raise InputError(f"{study}: {key}[{number}]: {error}") from error
    # Naming a metric again only moves it to the front.
    by_identity = {(x.family, x.component.fingerprint.digest): x for x in variants["metrics"]}
    variants["metrics"] = list(by_identity.values())
    for key, expanded in variants.items():
        for label, count in Counter(x.component.label for x in expanded).items():
            if count > 1:
                raise InputError(f"{count} {key} are labelled '{label}'. Give each its own label.")
    if unused := sorted(options.keys() - used_options):
        known = [
            f"{variant.family}.{name}"
            for variant in [*variants["scenarios"], *variants["methods"]]
            for name in get_option_fields(variant.component.value)
        ]
        raise make_unknown_name_error("option", unused[0], known)
    return Plan(Path(study).stem, merged, **variants)


def _check_size(study: Study) -> None:
    cell_count = math.prod(
        sum(math.prod(map(len, entry.sweep.values())) for entry in entries)
        for entries in (study.scenarios, study.methods)
    )
    if cell_count > MAX_CELLS or cell_count * study.replicates > MAX_FITS:
        raise InputError(
            f"The study has {cell_count:,} cells and {cell_count * study.replicates:,} fits. "
            f"The limits are {MAX_CELLS:,} and {MAX_FITS:,}: split it."
        )


def _convert_to_entries(value: Any) -> list[Any]:
    if isinstance(value, str):
        return [name.strip() for name in value.split(",") if name.strip()]
    if isinstance(value, Mapping) and "name" not in value:
        return [{"name": entry, "label": label} for label, entry in value.items()]
    return list(value) if isinstance(value, list | tuple) else [value]


def _expand_entry(
    kind: ComponentKind,
    resolved: ResolvedComponent,
    entry: Entry,
    options: Mapping[str, Any],
    used_options: set[str],
    groups: Any,
) -> Iterator[Variant]:
    family = entry.label or resolved.name
    if not isinstance(entry.name, str | Path):
        resolved = dataclasses.replace(resolved, name=family)
    overrides = _select_options(resolved, family, options, used_options)
    sweep = {name: values for name, values in entry.sweep.items() if name not in overrides}
    entry = entry.model_copy(update={"options": entry.options | overrides, "sweep": sweep})
    for values in itertools.product(*sweep.values()):
        point = dict(zip(sweep, values, strict=True))
        if kind is METHOD:
            component = configure_method(resolved, entry.options | point, groups)
        else:
            component = configure_scenario(resolved, entry.options | point)
        suffix = ", ".join(f"{name}={value}" for name, value in point.items())
        label = f"{family} ({suffix})" if point else family
        yield Variant(dataclasses.replace(component, label=label), family, point, entry)


def _configure_metric_entry(resolved: ResolvedComponent, entry: Entry) -> Variant:
    if entry.sweep:
        raise InputError(f"A metric cannot have a sweep; got {entry.sweep}.")
    name = resolved.name
    if isinstance(resolved.value, Metric) and resolved.path is None:
        name = resolved.value.name
    if entry.label not in (None, name):
        resolved, name = dataclasses.replace(resolved, is_built_in=False), str(entry.label)
    component = configure_metric(dataclasses.replace(resolved, name=name), entry.options)
    return Variant(component, name, {}, entry)


def _select_options(
    resolved: ResolvedComponent, label: str, options: Mapping[str, Any], used_options: set[str]
) -> dict[str, Any]:
    """Return the `options` that apply to one entry, and add their keys to `used_options`."""
    selected = {}
    for key in sorted(options, key=lambda key: "." in key):
        for prefix in (f"{label}.", f"{resolved.name}.", ""):
            name = key.removeprefix(prefix)
            if key.startswith(prefix) and (prefix or name in get_option_fields(resolved.value)):
                selected[name] = options[key]
                used_options.add(key)
                break
    return selected
