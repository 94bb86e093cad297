"""Thousands of coloured, labelled cells as one artist."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.backend_bases import RendererBase
from matplotlib.path import Path
from matplotlib.textpath import TextPath
from matplotlib.transforms import Affine2D

from tehbench.core.arrays import Matrix, Vector

_FONT_SIZE = 5.5
_RECTANGLE_CODES = [Path.MOVETO, Path.LINETO, Path.LINETO, Path.LINETO, Path.CLOSEPOLY]


class CellGrid(Artist):
    """Tables of cells, whose edges are in data coordinates.

    Each distinct colour is one path, and each distinct text one marker. `pcolormesh` writes a PDF
    file cell by cell, and a `Text` for each cell would add seconds to a grid of panels.
    """

    def __init__(self) -> None:
        super().__init__()
        self._corners: dict[Any, list[tuple[float, float]]] = defaultdict(list)
        self._centers: dict[str, list[tuple[float, float]]] = defaultdict(list)
        self.set_in_layout(False)

    def add_colors(self, colors: Matrix, x_edges: Vector, y_edges: Vector) -> None:
        """Fill a table with the RGBA `colors`, of shape (rows, columns, 4)."""
        cells = zip(colors.reshape(-1, 4).tolist(), _list_cells(x_edges, y_edges), strict=True)
        for color, ((y0, y1), (x0, x1)) in cells:
            self._corners[tuple(color)] += [(x0, y0), (x1, y0), (x1, y1), (x0, y1), (x0, y0)]

    def add_texts(self, texts: Sequence[str], x_edges: Vector, y_edges: Vector) -> None:
        """Write `texts` in black into the cells of a table, row by row."""
        for text, (y, x) in zip(texts, _list_cells(x_edges, y_edges), strict=True):
            self._centers[text].append((sum(x) / 2, sum(y) / 2))

    def draw(self, renderer: RendererBase) -> None:
        context, transform = renderer.new_gc(), self.get_transform()
        context.set_linewidth(0)
        # Snapping to pixels leaves no seam between cells, but it would distort the digits.
        context.set_snap(True)
        for color, corners in self._corners.items():
            rectangles = Path(corners, _RECTANGLE_CODES * (len(corners) // 5))
            renderer.draw_path(context, rectangles, transform, color)
        context.set_snap(False)
        pixels_per_point: Any = renderer.points_to_pixels(1.0)
        scale = Affine2D().scale(pixels_per_point)
        for text, centers in self._centers.items():
            outline = _build_outline(text)
            renderer.draw_markers(context, outline, scale, Path(centers), transform, (0, 0, 0, 1))
        context.restore()


def _list_cells(x_edges: Vector, y_edges: Vector) -> list[tuple[tuple[float, float], ...]]:
    """Return the y limits and the x limits of each cell, row by row."""
    rows, columns = (itertools.pairwise(edges.tolist()) for edges in (y_edges, x_edges))
    return list(itertools.product(rows, columns))


@cache
def _build_outline(text: str) -> Path:
    """Return the outline of `text` in points, centred on the origin."""
    outline = TextPath((0, 0), text, size=_FONT_SIZE)
    vertices = np.asarray(outline.vertices)
    points = vertices[outline.codes != Path.CLOSEPOLY]
    return Path(vertices - (points.min(axis=0) + points.max(axis=0)) / 2, outline.codes)
