"""Which stored fits of a cell are current, and what remains to be fitted or scored."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from enum import IntEnum

from tehbench.core import derivation, grouping
from tehbench.core.hashing import encode_json, hash_json
from tehbench.core.options import get_option_fields
from tehbench.plugins import ConfiguredComponent
from tehbench.plugins.fingerprint import Fingerprint, hash_built_in_module
from tehbench.storage.writer import StoreWriter
from tehbench.studies.plan import Plan


class Work(IntEnum):
    """What one replicate of a cell needs."""

    NONE = 0
    FIT = 1
    SCORE = 2


@dataclass(eq=False)
class Cell:
    """One method on one scenario, with the generation that this run writes to."""

    id: int
    scenario: ConfiguredComponent
    method: ConfiguredComponent
    generation: int = 0
    previous_generation: int | None = None
    """The generation to show until `generation` is complete."""
    work: bytearray = field(default_factory=bytearray)
    """A `Work` for each replicate."""
    dependencies: dict[str, str] = field(default_factory=dict)
    refit_reasons: list[str] = field(default_factory=list)

    @property
    def visible_generation(self) -> int:
        return self.generation if self.previous_generation is None else self.previous_generation


def register_cells(store: StoreWriter, plan: Plan) -> list[list[Cell]]:
    """Return a row of cells per scenario. Labels with the same key share one object."""
    pipeline = [hash_built_in_module(module) for module in (derivation, grouping)]
    scenarios, methods = (
        [(x.component, _describe_settings(x.component)) for x in variants]
        for variants in (plan.scenarios, plan.methods)
    )
    cells: dict[int, Cell] = {}
    grid: list[list[Cell]] = []
    for scenario, scenario_settings in scenarios:
        grid.append([])
        for method, method_settings in methods:
            settings = {"seed": plan.study.seed, "groups": method.groups}
            key = encode_json(settings | {"scenario": scenario_settings, "method": method_settings})
            code = hash_json([scenario.fingerprint.digest, method.fingerprint.digest, pipeline])
            cell_id = store.register_cell(key, code)
            grid[-1].append(cells.setdefault(cell_id, Cell(cell_id, scenario, method)))
    return grid


def _describe_settings(component: ConfiguredComponent) -> dict[str, object]:
    """Return the name and the options. An option that is not a JSON scalar counts by its digest."""
    options = {name: getattr(component.value, name) for name in get_option_fields(component.value)}
    for name, value in options.items():
        if value is not None and type(value) not in (str, bool, int, float):
            cache = component.resolved.module_cache
            options[name] = {"digest": Fingerprint(value, cache=cache).digest}
    return {"name": component.name, "options": options}


@dataclass
class GenerationPlanner:
    """Chooses the generation that each cell continues, or starts a new one."""

    store: StoreWriter
    replicate_count: int
    metric_digests: Mapping[str, str]
    refit: bool

    def plan_cells(
        self, cells: list[Cell], query_versions: Callable[[Collection[str]], dict[str, str]]
    ) -> None:
        """Set each cell's generation and work, given a source of the current library versions."""
        store = self.store
        stored = {
            generation: store.read_dependencies(generation)
            for cell in cells
            for generation in store.list_generations(cell.id)
        }
        queries = {
            (generation, name): _get_query_name(name, cell.method)
            for cell in cells
            for generation in store.list_generations(cell.id)
            for name in stored[generation]
        }
        installed = query_versions(set(queries.values()))
        current = {key: installed[query] for key, query in queries.items()}
        changes = {
            generation: [
                _describe_change(name, x, current[generation, name])
                for name, x in versions.items()
                if x != current[generation, name]
            ]
            for generation, versions in stored.items()
        }
        outdated = {
            x for x, names in store.find_outdated_metrics(self.metric_digests).items() if names
        }
        for cell in cells:
            self._plan_cell(cell, changes, outdated)
            cell.dependencies = stored.get(cell.generation, {})

    def _plan_cell(self, cell: Cell, changes: dict[int, list[str]], outdated: set[int]) -> None:
        store, states = self.store, self.store.list_generations(cell.id)
        active = [x for x, state in states.items() if state == "active"]
        pending = [x for x, state in states.items() if state == "pending"]
        for generation in pending if self.refit else [*active, *pending]:
            work = None if changes[generation] else self._list_work(generation, outdated)
            if work is not None:
                cell.generation, cell.work = generation, work
                break
        else:
            cell.generation = store.create_generation(cell.id, "pending" if active else "active")
            cell.work = bytearray([Work.FIT]) * self.replicate_count
        # A refit that this run does not resume may have had another reason than a later one.
        for generation in set(pending) - {cell.generation}:
            store.set_generation_state(generation, "abandoned")

        if active and cell.generation not in active:
            cell.previous_generation = next((x for x in active if not changes[x]), active[0])
            if not self.refit:
                reasons = changes[cell.previous_generation]
                cell.refit_reasons = reasons or ["a metric changed, and the fits were not stored"]
        elif not states and store.has_other_code(cell.id):
            cell.refit_reasons = ["the code or its files changed"]

    def _list_work(self, generation: int, outdated: set[int]) -> bytearray | None:
        """Return the work per replicate, or None if a fit needs scoring but was not stored."""
        work = bytearray([Work.FIT]) * self.replicate_count
        for replicate, status, scoring in self.store.iter_statuses(generation, len(work)):
            if status == "done" and scoring in outdated:
                if not self.store.has_stored_fit(generation, replicate):
                    return None
                work[replicate] = Work.SCORE
            elif status != "failed":
                work[replicate] = Work.NONE
        return work

    def activate_complete_generations(self, cells: list[Cell]) -> None:
        """Let each finished refit hide the previous generation, unless that would lose a fit."""
        for cell in cells:
            if cell.previous_generation is not None:
                previous, new = (
                    {
                        x
                        for x, status, _ in self.store.iter_statuses(
                            generation, self.replicate_count
                        )
                        if status != "failed"
                    }
                    for generation in (cell.previous_generation, cell.generation)
                )
                if new >= previous:
                    self.store.set_generation_state(cell.generation, "active")
                    cell.previous_generation = None


def _get_query_name(name: str, method: ConfiguredComponent) -> str:
    profile = method.fingerprint.r_profile
    return profile.get_query_name(name) if profile else name


def _describe_change(name: str, old_version: str, new_version: str) -> str:
    return f"{name} changed from {old_version} to {new_version}"
