"""Saving many figures. Rendering takes most of a report's time, so worker processes share it.

The module imports Matplotlib only on use, so that the workers start while this process does that.
"""

import gc
import importlib
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tehbench.core.errors import ExecutionError
from tehbench.methods.numerics.threads import get_thread_count
from tehbench.runner.pools import LocalPool, Request

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MAX_WORKER_COUNT = 3
# Starting a worker takes about as long as saving five small figures.
_MIN_PARALLEL_FIGURE_COUNT = 6
# A worker's queue must not run empty while this process saves a large figure.
_QUEUE_LENGTH = 4
_TIMEOUT = 3600
# A figure has tens of thousands of objects. At Python's default threshold of 2,000, the garbage
# collector takes a tenth of the time.
_GC_THRESHOLD = 100_000


class FigureWriter:
    """Queues each figure for the workers, or saves it in this process if the queue is full."""

    def __init__(self, pool: LocalPool, worker_count: int) -> None:
        self.pending: dict[Future[Any], tuple[Figure, Path]] = {}
        self._pool = pool
        self._max_pending_count = _QUEUE_LENGTH * worker_count
        for _ in range(worker_count):
            self._submit_call(_prepare_worker, None)

    def save_figure(self, figure: Figure, stem: Path) -> Path:
        """Start to write `stem`.pdf and `stem`.png, and return the path of the PNG file."""
        from tehbench.figures import rendering

        for future in [future for future in self.pending if future.done()]:
            self._wait_for_result(future)
        if len(self.pending) < self._max_pending_count:
            payload = rendering.serialize_figure(figure, stem)
            self.pending[self._submit_call(rendering.save_pickled_figure, payload)] = figure, stem
        else:
            rendering.save_figure(figure, stem)
        return stem.with_name(f"{stem.name}.png")

    def flush_queue(self) -> None:
        """Save the figures that no worker has started in this process, and wait for the others."""
        from tehbench.figures import rendering

        for future in reversed(list(self.pending)):
            if future.cancel():
                rendering.save_figure(*self.pending.pop(future))
            else:
                self._wait_for_result(future)

    def _submit_call(self, function: Callable[[Any], None], argument: Any) -> Future[Any]:
        request = Request(frozenset(), (), function, argument, _TIMEOUT)
        future: Future[Any] = self._pool.submit_request(request)
        return future

    def _wait_for_result(self, future: Future[Any]) -> None:
        del self.pending[future]
        if failure := future.result():
            raise ExecutionError(f"Cannot save a figure. {failure.content['cause']}")


@contextmanager
def open_figure_writer(figure_count: int | None = None) -> Iterator[FigureWriter]:
    """Yield a writer. All of its files exist once the block has ended.

    If `figure_count` is known and too small to pay for a worker, none is started.
    """
    worker_count = min(get_thread_count() - 1, _MAX_WORKER_COUNT)
    if figure_count is not None and figure_count < _MIN_PARALLEL_FIGURE_COUNT:
        worker_count = 0
    thresholds = gc.get_threshold()
    gc.set_threshold(_GC_THRESHOLD)
    try:
        with closing(LocalPool(max(worker_count, 1))) as pool:
            yield (writer := FigureWriter(pool, worker_count))
            writer.flush_queue()
    finally:
        gc.set_threshold(*thresholds)


def _prepare_worker(_: None) -> None:
    gc.set_threshold(_GC_THRESHOLD)
    importlib.import_module("tehbench.figures.rendering")
