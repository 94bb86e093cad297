import numpy as np
import pytest
from matplotlib.image import imread
from matplotlib.textpath import TextPath

from tehbench.figures import font_subset
from tehbench.figures.cell_grid import CellGrid
from tehbench.figures.rendering import save_figure
from tehbench.figures.style import apply_style, create_figure, use_style


@apply_style
def draw_panel(title, scale=1):
    figure = create_figure("", 1.5, 1.5)
    axes = figure.subplots()
    axes.plot([scale, 2 * scale])
    axes.set_title(title)
    return figure


@pytest.fixture
def cache_directory(tmp_path, monkeypatch):
    directory = tmp_path / "cache"
    monkeypatch.setattr(font_subset.platformdirs, "user_cache_dir", lambda _: str(directory))
    return directory


def test_font_subset_keeps_outlines_and_kerning(cache_directory):
    label = "AVATAR To τ ≥ −1†"
    title = draw_panel(label).axes[0].title
    with use_style():
        expected = TextPath((0, 0), label, prop=title.get_fontproperties().copy())
        font_subset.use_font_subsets([title])
        actual = TextPath((0, 0), label, prop=title.get_fontproperties())
    assert title.get_fontproperties().get_file().startswith(str(cache_directory))
    np.testing.assert_array_equal(actual.vertices, expected.vertices)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("title", "is_cache_writable"), [("Müller Ж", True), ("Miller", False)])
def test_whole_font_is_the_fallback(cache_directory, tmp_path, title, is_cache_writable):
    if not is_cache_writable:
        cache_directory.write_text("a file")
    save_figure(draw_panel(title), tmp_path / "panel")
    assert b"DejaVuSans" in (tmp_path / "panel.pdf").read_bytes()
    assert not cache_directory.is_dir()


def test_title_stays_clear_of_offset_text(tmp_path):
    figure = draw_panel("A title as wide as it", 1e9)
    save_figure(figure, tmp_path / "panel")
    figure.canvas.draw()
    title, offset = figure.axes[0].title, figure.axes[0].yaxis.get_offset_text()
    assert offset.get_text() == "1e9"
    assert not title.get_window_extent().overlaps(offset.get_window_extent())


def test_cells_have_their_colors_and_a_centered_text(tmp_path):
    figure = create_figure("", 1, 2)
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, 4), ylim=(2, 0))
    axes.set_axis_off()
    figure.set_layout_engine("none")
    axes.add_artist(cells := CellGrid())
    colors = np.array([[(1, 0, 0, 1), (1, 1, 0, 1)], [(1, 0, 1, 1), (1, 0, 0, 1)]], dtype=float)
    cells.add_colors(colors, np.array([0.0, 2, 4]), np.array([0.0, 1, 2]))
    cells.add_texts(["88"], np.array([2.0, 4]), np.array([0.0, 1]))
    save_figure(figure, tmp_path / "cells")
    pixels = imread(tmp_path / "cells.png")
    np.testing.assert_array_equal(pixels[np.ix_([5, -5], [5, -5])], colors)
    center = np.argwhere(pixels[..., 0] < 0.5).mean(axis=0) + 0.5
    np.testing.assert_allclose(center, np.multiply(pixels.shape[:2], (0.25, 0.75)), atol=1.5)
