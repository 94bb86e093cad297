"""The description of a run that is stored with it, and that summaries and reports go by."""

import json
import platform
import re
import shlex
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import tehbench
from tehbench.core.options import get_option_fields
from tehbench.plugins import ConfiguredComponent
from tehbench.runner.cells import Cell
from tehbench.storage.store import Store
from tehbench.studies.export import get_study_path
from tehbench.studies.plan import Plan, Variant

_MAX_REPR_LENGTH = 200
_METRIC_FIELDS = (
    *("name", "title", "direction", "nominal", "digits", "headline"),
    *("estimand", "proportion", "significance_level", "convergence_check"),
)


def build_manifest(
    store: Store, plan: Plan, grid: list[list[Cell]], metrics: Iterable[ConfiguredComponent]
) -> dict[str, Any]:
    """Return the manifest. `cells[i][j]` is the generation to show for scenario i and method j."""
    cells = [cell for row in grid for cell in row]
    requested = {variant.component.name for variant in plan.metrics}
    return {
        "study": plan.name,
        "description": plan.study.description,
        "seed": plan.study.seed,
        "replicates": plan.study.replicates,
        "scenarios": [_describe_variant(variant) for variant in plan.scenarios],
        "methods": [_describe_variant(variant) for variant in plan.methods],
        "metrics": [_describe_metric(metric, metric.name in requested) for metric in metrics],
        "cells": [[cell.visible_generation for cell in row] for row in grid],
        "refits": {
            str(x.previous_generation): x.generation for x in cells if x.previous_generation
        },
        "study_file": get_study_path(plan),
        "command": shlex.join(["tehbench", "run", get_study_path(plan), "--out", "reproduced"]),
        "versions": _collect_versions(store, {cell.visible_generation for cell in cells}),
    }


def _collect_versions(store: Store, generations: set[int]) -> dict[str, str]:
    """Return the versions that the shown fits loaded, joined where cells differ."""
    versions: dict[str, set[str]] = {}
    for generation in generations:
        for name, version in store.read_dependencies(generation).items():
            if not Path(name).is_absolute():
                versions.setdefault(name, set()).add(version)
    defaults = {"python": platform.python_version(), "tehbench": tehbench.__version__}
    return defaults | {name: " and ".join(sorted(versions[name])) for name in sorted(versions)}


def _describe_metric(metric: ConfiguredComponent, is_requested: bool) -> dict[str, Any]:
    description = {name: getattr(metric.value, name) for name in _METRIC_FIELDS}
    description["headline"] |= is_requested
    return description | {"digest": metric.fingerprint.digest}


def _describe_variant(variant: Variant) -> dict[str, Any]:
    component = variant.component
    fields = get_option_fields(component.value)
    values = {name: getattr(component.value, name) for name in fields}
    return {
        "label": component.label,
        "name": component.name,
        "family": variant.family,
        "point": _convert_to_json(variant.point),
        "descriptions": {
            name: field.metadata["description"]
            for name, field in fields.items()
            if name in variant.point and "description" in field.metadata
        },
        "options": _convert_to_json(dict(component.options) | values),
        # Only then are published values comparable with its scores.
        "standard": component.resolved.is_built_in and not component.options,
    }


def _convert_to_json(value: Any) -> Any:
    def describe_object(obj: Any) -> str:
        return re.sub(r" at 0x[0-9a-f]+", "", repr(obj))[:_MAX_REPR_LENGTH]

    return json.loads(json.dumps(value, default=describe_object))
