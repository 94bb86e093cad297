"""Bringing the store in an output directory up to date with a plan."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import joblib
from rich.console import Console

from tehbench.core.errors import InputError
from tehbench.core.outputs import OutputDirectory
from tehbench.core.process_state import pause_garbage_collection
from tehbench.runner.cells import Cell, GenerationPlanner, Work, register_cells
from tehbench.runner.manifest import build_manifest
from tehbench.runner.pools import LocalPool, Pool
from tehbench.runner.scheduler import Scheduler
from tehbench.storage.store import FILE_NAME
from tehbench.storage.summary import TABLE_NAMES
from tehbench.storage.writer import StoreWriter, lock_store, open_writer
from tehbench.studies.export import SNAPSHOT_DIRECTORY, export_plan
from tehbench.studies.plan import Plan

MAX_JOBS = 1024
_MAX_LISTED_LABELS = 8


@contextmanager
def execute_plan(
    plan: Plan,
    directory: Path,
    *,
    jobs: int | None = None,
    refit: bool = False,
    store_fits: bool = True,
    scheduler: str | None = None,
    quiet: bool = False,
) -> Iterator[None]:
    """Fit and score what the store lacks, then hold its lock while the block writes outputs."""
    if jobs is not None and not 1 <= jobs <= MAX_JOBS:
        raise InputError(f"`jobs` must be from 1 to {MAX_JOBS}; got {jobs}.")
    output = OutputDirectory(directory)
    is_new = not (directory / FILE_NAME).exists()
    if is_new or output.has_ledger:
        output.prepare(["report.html", *(f"{name}.csv" for name in TABLE_NAMES)])
    console = Console(stderr=True, quiet=quiet, markup=False, highlight=False, soft_wrap=True)
    with lock_store(directory):
        if is_new and not output.has_ledger:
            # A store without a ledger would pass for one of version 0.1.
            output.adopt_files(SNAPSHOT_DIRECTORY, [])
        with (
            closing(_create_pool(jobs, scheduler, console)) as pool,
            open_writer(directory) as store,
        ):
            _update_store(plan, output, store, pool, console, refit, store_fits)
        yield


def _create_pool(jobs: int | None, address: str | None, console: Console) -> Pool:
    if address is None:
        return LocalPool(jobs or joblib.cpu_count())
    from tehbench.runner.dask_pool import DaskPool

    return DaskPool(address, console.print)


def _update_store(
    plan: Plan,
    output: OutputDirectory,
    store: StoreWriter,
    pool: Pool,
    console: Console,
    refit: bool,
    store_fits: bool,
) -> None:
    metrics = plan.list_all_metrics()
    with pause_garbage_collection():
        digests = {metric.name: metric.fingerprint.digest for metric in metrics}
        grid = register_cells(store, plan)
    cells = list(dict.fromkeys(cell for row in grid for cell in row))
    planner = GenerationPlanner(store, plan.study.replicates, digests, refit)
    planner.plan_cells(cells, pool.query_versions)
    _print_work(store, cells, console)

    unfinished = [cell for cell in cells if any(cell.work)]
    plugins = tuple(metric.serialized for metric in metrics if not metric.resolved.is_built_in)
    scoring = store.register_scoring(digests)
    scheduler = Scheduler(pool, store, plan.study, unfinished, plugins, scoring, store_fits)
    with console.status("Starting the workers (the first run also compiles, for about a minute)"):
        scheduler.warm_up()
    with output.publish(SNAPSHOT_DIRECTORY) as staging:
        export_plan(plan, staging)

    if unfinished:
        # Fits of format 1 cannot be continued, so they stay visible until the new ones are done.
        if "metrics" in (store.find_manifest() or {"metrics": []}):
            store.write_manifest(build_manifest(store, plan, grid, metrics))
        scheduler.run_tasks(console)
    planner.activate_complete_generations(cells)
    store.write_manifest(build_manifest(store, plan, grid, metrics))


def _print_work(store: StoreWriter, cells: list[Cell], console: Console) -> None:
    counts = {work: sum(cell.work.count(work) for cell in cells) for work in Work}
    reused_count = counts[Work.NONE] + counts[Work.SCORE]
    console.print(f"{counts[Work.FIT]:,} fits to do, {reused_count:,} already stored.")
    if counts[Work.SCORE]:
        console.print(f"{counts[Work.SCORE]:,} stored fits to score with new or changed metrics.")
    by_reason = defaultdict(list)
    for cell in cells:
        if cell.refit_reasons:
            by_reason[_join_some(cell.refit_reasons)].append(cell)
    for reason, stale in by_reason.items():
        methods = _join_some([cell.method.label for cell in stale])
        scenarios = _join_some([cell.scenario.label for cell in stale])
        console.print(f"Refitting {methods} on {scenarios}: {reason}.")
    if other_count := store.count_fits() - reused_count:
        console.print(f"{other_count:,} fits of earlier commands stay stored, and are not reused.")


def _join_some(items: list[str]) -> str:
    unique = list(dict.fromkeys(items))
    return ", ".join(unique[:_MAX_LISTED_LABELS]) + ", …" * (len(unique) > _MAX_LISTED_LABELS)
