"""Submitting a run's tasks to a pool, and storing their records as they arrive."""

import itertools
import queue
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from rich.console import Console

from tehbench.plugins.serialization import SerializedComponent
from tehbench.plugins.sources import measure_built_in_source
from tehbench.runner.cells import Cell, Work
from tehbench.runner.pools import MAX_WORKERS_PER_SLOT, Pool, Request
from tehbench.runner.progress import ProgressBar
from tehbench.runner.tasks import FitTask, Replicate, ScoreTask, run_fit_task, run_score_task
from tehbench.storage.records import Record
from tehbench.storage.writer import StoreWriter
from tehbench.studies.schema import Study

# Waiting for the disk after every fit would cost more than a quick fit does.
_COMMIT_INTERVAL = 0.25


class _Task(NamedTuple):
    cell: Cell
    replicate: int


@dataclass
class Scheduler:
    """Does the work of `cells`. `metrics` has those that are not built in."""

    pool: Pool
    store: StoreWriter
    study: Study
    cells: list[Cell]
    metrics: tuple[SerializedComponent, ...]
    scoring: int
    store_fits: bool

    def warm_up(self) -> None:
        """Load each component that is needed, before any fit starts."""
        by_name = {
            (type(component.value), component.name): Request(
                _get_isolation_key(cell), (component.serialized, *self.metrics)
            )
            for cell in self.cells
            if Work.FIT in cell.work
            for component in (cell.method, cell.scenario)
        }
        # Names of one class share kernels, which two workers should not both compile.
        by_class = {cls: request for (cls, _), request in by_name.items()}
        # With the longest compilations first, the slots finish at about the same time.
        classes = sorted(by_class, key=lambda cls: -measure_built_in_source(cls.__module__))
        self.pool.warm_up([by_class[cls] for cls in classes])
        self.pool.warm_up([x for (cls, _), x in by_name.items() if x is not by_class[cls]])

    def run_tasks(self, console: Console) -> None:
        """Run all tasks. Whatever ends it, the records that have arrived are committed."""
        tasks = self._iter_tasks()
        finished: queue.SimpleQueue[Any] = queue.SimpleQueue()
        # Dask cancels a task whose future nobody holds.
        running: dict[Any, _Task] = {}

        def submit_tasks(count: int) -> None:
            for task in itertools.islice(tasks, count):
                future = self.pool.submit_request(self._build_request(*task))
                running[future] = task
                future.add_done_callback(finished.put)

        total = sum(len(cell.work) - cell.work.count(Work.NONE) for cell in self.cells)
        try:
            with ProgressBar(console, total) as progress:
                submit_tasks(self.pool.window)
                while running:
                    deadline = time.monotonic() + _COMMIT_INTERVAL
                    while running and (timeout := deadline - time.monotonic()) > 0:
                        try:
                            future = finished.get(timeout=timeout)
                        except queue.Empty:
                            break
                        record = self._store_record(
                            *running.pop(future), self.pool.get_record(future)
                        )
                        progress.count_task(record.status == "failed")
                        submit_tasks(1)
                    self.store.commit()
                    progress.refresh_display()
        finally:
            self.store.commit()

    def _iter_tasks(self) -> Iterator[_Task]:
        """Go replicate by replicate, so that a stopped run is balanced and its estimate is right.

        Only as many isolation keys as a slot has workers take turns, or workers would restart.
        """
        by_key = defaultdict(list)
        for cell in self.cells:
            by_key[_get_isolation_key(cell)].append(cell)
        for batch in itertools.batched(by_key.values(), MAX_WORKERS_PER_SLOT, strict=False):
            for replicate in range(self.study.replicates):
                for cell in itertools.chain(*batch):
                    if cell.work[replicate]:
                        yield _Task(cell, replicate)

    def _build_request(self, cell: Cell, index: int) -> Request:
        scenario, key = cell.scenario.serialized, _get_isolation_key(cell)
        digests = tuple(metric.digest for metric in self.metrics)
        replicate = Replicate((self.study.seed, scenario.name, index), scenario.digest, digests)
        components, timeout = (scenario, *self.metrics), self.study.time_limit
        if cell.work[index] == Work.SCORE:
            encoded = self.store.read_encoded_fit(cell.generation, index)
            assert encoded is not None
            return Request(key, components, run_score_task, ScoreTask(replicate, encoded), timeout)
        method = cell.method.serialized
        task = FitTask(
            replicate, cell.method.name, method.digest, cell.method.groups, self.store_fits
        )
        return Request(key, (*components, method), run_fit_task, task, timeout)

    def _store_record(self, cell: Cell, replicate: int, record: Record) -> Record:
        if cell.work[replicate] == Work.SCORE:
            if record.status == "done":
                self.store.update_scores(cell.generation, replicate, record, self.scoring)
            else:
                self.store.add_scoring_error(cell.generation, replicate, record.content["cause"])
            return record
        if not record.dependencies.items() <= cell.dependencies.items():
            record = self._merge_dependencies(cell, record)
        self.store.add_record(cell.generation, replicate, record, self.scoring)
        return record

    def _merge_dependencies(self, cell: Cell, record: Record) -> Record:
        """Add the record's dependencies to its cell, or return a failure if they conflict."""
        for name, version in record.dependencies.items():
            if (expected := cell.dependencies.get(name, version)) != version:
                cause = (
                    f"{name} is {version} in this fit, but {expected} in the cell's other fits. "
                    "It changed during the run, or differs between machines."
                )
                return Record("failed", {"cause": cause})
        added = {x: v for x, v in record.dependencies.items() if x not in cell.dependencies}
        self.store.add_dependencies(cell.generation, added)
        cell.dependencies |= added
        return record


def _get_isolation_key(cell: Cell) -> frozenset[str]:
    """Built-in methods share a worker, and so do the variants of one plug-in."""
    return frozenset(cell.method.fingerprint.foreign_code)
