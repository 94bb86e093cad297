"""The progress display of a run."""

from typing import Self

from rich import progress
from rich.console import Console

_MIN_SECONDS_TO_LOG = 10


class ProgressBar:
    """A bar on a terminal or in a notebook, and in a log file a line at every tenth."""

    def __init__(self, console: Console, total: int) -> None:
        self._bar = progress.Progress(
            "{task.description}",
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            progress.TimeElapsedColumn(),
            "elapsed,",
            progress.TimeRemainingColumn(),
            "left",
            console=console,
            speed_estimate_period=600,
            refresh_per_second=4,
        )
        self._task_id = self._bar.add_task("Fitting", total=total)
        self._done_count = self._failed_count = 0

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._bar.stop()

    def count_task(self, has_failed: bool) -> None:
        self._done_count += 1
        self._failed_count += has_failed

    def refresh_display(self) -> None:
        state, console = self._bar.tasks[0], self._bar.console
        tenths = state.percentage // 10
        description = "Fitting" + f" ({self._failed_count} failed)" * bool(self._failed_count)
        self._bar.update(self._task_id, completed=self._done_count, description=description)
        is_live, seconds = console.is_terminal or console.is_jupyter, state.time_remaining or 0
        if not is_live and state.percentage // 10 > tenths and seconds > _MIN_SECONDS_TO_LOG:
            console.print(f"{self._done_count:,} of {state.total:,} fits, about {seconds} s left")
