"""Saving a plan as a study file with its plug-ins, which reproduces the run on any machine."""

import itertools
import os
import pickle
from pathlib import Path
from typing import Any

import tomli_w

from tehbench.core.files import sanitize_file_stem, write_file
from tehbench.core.options import get_option_fields
from tehbench.plugins import ConfiguredComponent
from tehbench.plugins.registry import is_file_name
from tehbench.plugins.serialization import PICKLE_SUFFIX
from tehbench.studies.plan import Plan, Variant

SNAPSHOT_DIRECTORY = "snapshot"


def get_study_path(plan: Plan) -> str:
    """Return the path of the saved study, relative to the output directory."""
    return f"{SNAPSHOT_DIRECTORY}/{sanitize_file_stem(plan.name)}.toml"


def export_plan(plan: Plan, output_directory: Path) -> None:
    """Write the resolved study, and the snapshots of its plug-ins beside it."""
    path = output_directory / get_study_path(plan)
    scalars = ("description", "replicates", "seed", "groups", "time_limit")
    content = {key: value for key in scalars if (value := getattr(plan.study, key)) is not None}
    if "groups" in content:
        content["groups"] = str(content["groups"])
    for key in ("scenarios", "methods", "metrics"):
        by_entry = itertools.groupby(getattr(plan, key), key=lambda variant: id(variant.entry))
        content[key] = [
            entry
            for _, variants in by_entry
            for entry in _export_entry(list(variants), path.parent, is_method=key == "methods")
        ]
    write_file(path, tomli_w.dumps(content))


def _export_entry(
    variants: list[Variant], directory: Path, is_method: bool
) -> list[dict[str, Any]]:
    entry, resolved = variants[0].entry, variants[0].component.resolved
    has_source = resolved.path or (isinstance(entry.name, str) and not is_file_name(entry.name))
    if not has_source or not _is_portable([*entry.options.values(), *entry.sweep.values()]):
        return [_export_object(variant.component, directory, is_method) for variant in variants]
    name = entry.name
    if resolved.path:
        files = resolved.snapshot.files if resolved.snapshot else resolved.value.snapshot
        root = files.write_files(directory / files.digest)
        if profile := variants[0].component.fingerprint.r_profile:
            profile.write_link(root)
        name = (root / resolved.path.name).relative_to(directory).as_posix()
    optional = {"label": entry.label, "options": entry.options, "sweep": entry.sweep}
    return [{"name": name, **{key: value for key, value in optional.items() if value}}]


def _is_portable(value: Any) -> bool:
    """Return whether TOML can hold `value`, and it names no local file."""
    if isinstance(value, list):
        return all(map(_is_portable, value))
    if isinstance(value, str):
        return not os.path.exists(os.path.expanduser(value))  # noqa: PTH110, PTH111 (never raise)
    return type(value) in (bool, int, float)


def _export_object(
    component: ConfiguredComponent, directory: Path, is_method: bool
) -> dict[str, Any]:
    """Pickle a component that a study file cannot describe, such as a notebook's function."""
    serialized = component.serialized
    for snapshot in serialized.snapshots:
        snapshot.files.write_files(directory / snapshot.digest)
    name = f"{sanitize_file_stem(component.name)}-{serialized.digest}{PICKLE_SUFFIX}"
    write_file(directory / name, pickle.dumps(serialized))
    entry: dict[str, Any] = {"name": name, "label": component.label}
    if is_method:
        has_groups = "groups" in get_option_fields(component.value)
        entry["options"] = {
            "groups": str(component.value.groups if has_groups else component.groups)
        }
    return entry
