"""The section of a run's report that says how to reproduce it."""

from collections import defaultdict

import pandas as pd

from tehbench.io.spec import format_list
from tehbench.report.page import Block, Bullets, Code, Table
from tehbench.storage.summary import RunSummary

_MAX_LISTED = 6

type Cells = frozenset[tuple[str, str]]


def build_provenance(run: RunSummary) -> list[Block]:
    """Return the command, the seed, the library versions and all options of `run`."""
    manifest = run.manifest
    options = [
        (kind, entry["label"], ", ".join(f"{k}={v}" for k, v in entry["options"].items()))
        for kind in ("scenario", "method")
        for entry in manifest[f"{kind}s"]
    ]
    facts = [f"Seed: {manifest['seed']}"]
    facts += [f"Fitted {cells} with: {text}" for cells, text in group_versions(run).items()]
    if run.versions.empty:
        versions = ", ".join(f"{name} {version}" for name, version in manifest["versions"].items())
        facts.append(f"Versions at the latest command: {versions}")
    else:
        facts.append(f"tehbench at the latest command: {manifest['versions']['tehbench']}")
    # A manifest of format 1 has no metrics, and its command is the one that the user typed.
    introduction = "The run was started with:"
    if "metrics" in manifest:
        introduction = "Run this inside the output directory, or inside a copy of it:"
    return [
        introduction,
        Code(manifest["command"]),
        Bullets(facts),
        Table(pd.DataFrame(options, columns=["kind", "label", "options"])),
    ]


def group_versions(run: RunSummary) -> dict[str, str]:
    """Map a description of cells to the library versions that exactly those were fitted with."""
    cells_by_version = defaultdict(set)
    columns = ["scenario", "method", "library", "version"]
    for scenario, method, library, version in run.versions[columns].to_numpy():
        cells_by_version[f"{library} {version}"].add((scenario, method))
    versions_by_cells: dict[Cells, list[str]] = defaultdict(list)
    for version, cells in cells_by_version.items():
        versions_by_cells[frozenset(cells)].append(version)
    fitted: Cells = frozenset().union(*versions_by_cells)
    groups: dict[str, list[str]] = defaultdict(list)
    for group in sorted(versions_by_cells, key=len, reverse=True):
        groups[_describe_cells(run, group, fitted)] += versions_by_cells[group]
    return {description: ", ".join(versions) for description, versions in groups.items()}


def _describe_cells(run: RunSummary, cells: Cells, fitted: Cells) -> str:
    if cells == fitted:
        return "all cells"
    for side, labels, prefix in ((1, run.methods, ""), (0, run.scenarios, "all methods on ")):
        present = {cell[side] for cell in cells}
        if all(cell in cells for cell in fitted if cell[side] in present):
            return prefix + format_list([x for x in labels if x in present], _MAX_LISTED)
    return format_list([f"{m} on {s}" for s, m in run.cells if (s, m) in cells], _MAX_LISTED)
