import gc
from concurrent.futures import wait

import pytest

from tehbench.core.errors import ExecutionError
from tehbench.figures.rendering import save_figure
from tehbench.figures.saving import open_figure_writer
from tehbench.figures.style import apply_style, create_figure


@apply_style
def draw_line():
    figure = create_figure("Cost in $ per $", 2)
    figure.subplots().plot([1, 3, 2])
    return figure


def test_worker_writes_the_same_bytes_and_reports_its_failure(tmp_path, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    save_figure(draw_line(), tmp_path / "local")
    with pytest.raises(ExecutionError, match=r"local\.png"), open_figure_writer() as writer:
        writer.save_figure(draw_line(), tmp_path / "worker")
        writer.save_figure(draw_line(), tmp_path / "local.png" / "not-a-directory")
        # Otherwise this process would take the figures back from the queue.
        wait(writer.pending)
    for suffix in ("png", "pdf"):
        expected = (tmp_path / f"local.{suffix}").read_bytes()
        assert (tmp_path / f"worker.{suffix}").read_bytes() == expected


@pytest.mark.parametrize(("figure_count", "pending_count"), [(None, 1), (1, 0)])
def test_queued_figure_is_saved_on_exit(tmp_path, monkeypatch, figure_count, pending_count):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    thresholds = gc.get_threshold()
    with open_figure_writer(figure_count) as writer:
        path = writer.save_figure(draw_line(), tmp_path / "line")
        assert len(writer.pending) == pending_count
    assert path.is_file()
    assert gc.get_threshold() == thresholds
