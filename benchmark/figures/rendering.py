"""Rendering a figure to its PNG and PDF files."""

import io
import pickle
from pathlib import Path
from typing import Any

import cloudpickle
import matplotlib
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.text import Text

from tehbench.core.files import write_file
from tehbench.figures.font_subset import use_font_subsets
from tehbench.figures.style import use_style

_DPI = 170
_FONT_KEYS: tuple[Any, ...] = ("font.family", "font.sans-serif")


def save_figure(figure: Figure, stem: Path) -> None:
    """Write `stem`.png and `stem`.pdf. The figure's layout and fonts are fixed afterwards."""
    with use_style():
        # The layout and the PNG file then share a renderer, with its cache of text sizes.
        FigureCanvasAgg(figure)
        figure.set_dpi(_DPI)
        for axes in figure.axes:
            _prepare_axes(axes)
        texts = figure.findobj(Text)
        use_font_subsets(texts)
        for text in texts:
            # A PDF file would embed a font once more for its ligatures.
            text.set_fontfeatures(["-liga"])
        # With a layout engine set, `savefig` would lay out and draw twice for each format.
        if engine := figure.get_layout_engine():
            engine.execute(figure)
            figure.set_layout_engine(None)
        for suffix, metadata in (("png", {}), ("pdf", {"CreationDate": None})):
            image = io.BytesIO()
            figure.savefig(image, format=suffix, metadata=metadata, dpi=_DPI)
            write_file(stem.with_name(f"{stem.name}.{suffix}"), image.getvalue())


def _prepare_axes(axes: Axes) -> None:
    """Create the tick labels, and fix the positions that do not depend on them.

    To position an axis label, even an empty one, or a title, Matplotlib measures all tick labels
    again on every pass. A title needs that only to avoid an offset text such as "1e7".
    """
    for axis in (axes.xaxis, axes.yaxis):
        axis.get_majorticklabels()
        if not axis.get_label_text():
            axis.set_label_coords(0.5, 0.5)
    if (title := axes.get_title()) and not axes.yaxis.get_major_formatter().get_offset():
        axes.set_title(title, y=1, fontproperties=axes.title.get_fontproperties().copy())


def serialize_figure(figure: Figure, stem: Path) -> bytes:
    """Return the argument of `save_pickled_figure`, which includes the caller's fonts."""
    settings = {key: matplotlib.rcParams[key] for key in _FONT_KEYS}
    payload: bytes = cloudpickle.dumps((figure, stem.absolute(), fontManager.ttflist, settings))
    return payload


def save_pickled_figure(payload: bytes) -> None:
    """Save a figure in a worker process, whose list of fonts becomes that of the parent."""
    figure, stem, fontManager.ttflist, settings = pickle.loads(payload)
    with matplotlib.rc_context(settings):
        save_figure(figure, stem)
