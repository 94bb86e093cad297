"""The style of all figures. Drawing functions have `@apply_style` or `@apply_user_style`."""

import functools
import logging
import math
import textwrap
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.lines import Line2D
from matplotlib.rcsetup import cycler

from tehbench.core.files import escape_surrogates
from tehbench.figures.latex import escape_latex

PAGE_WIDTH = 7.2  # inches: the text width of a journal page
BLUE, RED, GRAY, BLACK = "#0072b2", "#d1322b", "#9a9a9a", "#222222"
# Distinguishable with the common kinds of colour blindness (after Okabe and Ito).
COLORS = (BLUE, "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", BLACK, GRAY)
# By treatment. The line styles keep the arms distinct in grayscale.
ARM_STYLES: dict[int, dict[str, Any]] = {
    1: {"color": BLUE, "linestyle": "-"},
    0: {"color": "#c25400", "linestyle": (0, (3, 1.2))},
}
_MARKERS = "osD^vPXh<"
# For the Chinese, Japanese and Korean characters that DejaVu Sans lacks.
_FALLBACK_FONTS = (
    *("Noto Sans CJK SC", "Noto Sans CJK JP", "WenQuanYi Micro Hei", "Droid Sans Fallback"),
    *("Hiragino Sans GB", "Arial Unicode MS", "Microsoft YaHei", "Malgun Gothic"),
)

_STYLE: dict[str, Any] = {
    "font.size": 8,
    "axes.titlesize": 8.5,
    "figure.titlesize": 10,
    "figure.labelsize": 8,
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
    "legend.fontsize": 7.5,
    "legend.frameon": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "axes.prop_cycle": cycler(color=COLORS),
    "lines.linewidth": 1.2,
    "lines.markersize": 3.5,
    "pdf.fonttype": 42,
    # FreeType runs a font's hinting program again for each glyph, for no gain at this resolution.
    "text.hinting": "no_hinting",
    # Labels come from users, so "$x$" must stay text.
    "text.parse_math": False,
}
_FONT_SIZES = [key for key in _STYLE if key.endswith(("titlesize", "labelsize", "fontsize"))]


@contextmanager
def use_style() -> Iterator[None]:
    """Replace the caller's rcParams by Matplotlib's defaults and `_STYLE`, until exit."""
    installed = set(fontManager.get_font_names())
    # The caller's fonts supply only the characters that DejaVu Sans lacks.
    user_fonts = *matplotlib.rcParams["font.family"], *matplotlib.rcParams["font.sans-serif"][:1]
    candidates = dict.fromkeys(["DejaVu Sans", *user_fonts, *_FALLBACK_FONTS])
    fonts = [name for name in candidates if name in installed]
    # `Axes.bxp` reads all rcParams, which would make pyplot select and load a GUI backend.
    # `_get` and `_set` are Matplotlib's documented access without that side effect.
    backend = matplotlib.rcParams._get("backend")
    matplotlib.rcParams._set("backend", "agg")
    # Matplotlib logs a warning for each fallback font without a bold face, even if it is unused.
    font_logger = logging.getLogger("matplotlib.font_manager")
    log_level = font_logger.level
    font_logger.setLevel(logging.ERROR)
    try:
        with matplotlib.style.context(["default", _STYLE | {"font.family": fonts}]):
            yield
    finally:
        font_logger.setLevel(log_level)
        matplotlib.rcParams._set("backend", backend)


def apply_style[**P](draw: Callable[P, Figure]) -> Callable[P, Figure]:
    """Make `draw` independent of the caller's rcParams, which stay unchanged."""

    @functools.wraps(draw)
    def draw_with_style(*args: P.args, **kwargs: P.kwargs) -> Figure:
        with use_style():
            return draw(*args, **kwargs)

    return draw_with_style


def apply_user_style[**P](draw: Callable[P, Figure]) -> Callable[P, Figure]:
    """Make `draw` use the rcParams that the caller has changed, and `_STYLE` for the others."""

    @functools.wraps(draw)
    def draw_with_style(*args: P.args, **kwargs: P.kwargs) -> Figure:
        settings: Any = {key: value for key, value in _STYLE.items() if _is_default(key)}
        # The caller may add mathematics to the figure. `escape_text` protects the labels.
        settings.pop("text.parse_math", None)
        if not _is_default("font.size"):
            settings = {key: x for key, x in settings.items() if key not in _FONT_SIZES}
        installed = set(fontManager.get_font_names())
        fallbacks = [name for name in _FALLBACK_FONTS if name in installed]
        settings["font.family"] = [*matplotlib.rcParams["font.family"], *fallbacks]
        with matplotlib.rc_context(settings):
            return draw(*args, **kwargs)

    return draw_with_style


def _is_default(key: Any) -> bool:
    return bool(matplotlib.rcParams[key] == matplotlib.rcParamsDefault[key])


def get_default_width() -> float:
    """Return the width of the caller's `figure.figsize` if that is set, or else of a page."""
    return PAGE_WIDTH if _is_default("figure.figsize") else matplotlib.rcParams["figure.figsize"][0]


def escape_text(text: str) -> str:
    """Return what Matplotlib, under the current rcParams, draws as the literal `text`."""
    if matplotlib.rcParams["text.usetex"]:
        return "\n".join(map(escape_latex, text.splitlines()))
    text = escape_surrogates(text)
    return text.replace("$", r"\$") if matplotlib.rcParams["text.parse_math"] else text


def create_figure(title: str, height: float, width: float = PAGE_WIDTH) -> Figure:
    """Return a figure that pyplot does not manage, with its size in inches."""
    figure = Figure(figsize=(width, height), layout="constrained")
    figure.suptitle(_wrap_lines(title, int(11.5 * width)))
    return figure


def format_title(title: str, note: str) -> str:
    """Return `title`, with any `note` on a second line."""
    return f"{title}\n({note})" if note else title


def add_footnote(figure: Figure, text: str) -> None:
    """Write `text` below the panels, wrapped to the width of `figure`."""
    figure.supxlabel(_wrap_lines(text, int(16.5 * figure.get_figwidth())), size=7.5)


def _wrap_lines(text: str, width: int) -> str:
    # Matplotlib's `wrap=True` parses "$…$" as mathematics, whatever `text.parse_math` says.
    return "\n".join(textwrap.fill(line, width) for line in escape_surrogates(text).splitlines())


def wrap_label(label: str, width: int = 22, line_count: int = 3) -> str:
    """Return `label` in at most `line_count` lines of `width` characters."""
    return textwrap.fill(escape_surrogates(label), width, max_lines=line_count, placeholder="…")


def truncate_label(label: str, width: int) -> str:
    """Return `label` in one line of at most `width` characters, with both of its ends."""
    text, half = " ".join(escape_surrogates(label).split()), (width - 1) // 2
    return text if len(text) <= width else f"{text[:half]}…{text[-half:]}"


def create_panels(
    figure: Figure, count: int, columns: int, *, sharex: bool = False, sharey: bool = False
) -> list[Axes]:
    """Return `count` panels, in rows of at most `columns`.

    seaborn 0.13.2 offers no usable facets: `FacetGrid` opens its figure in the caller's pyplot,
    and `seaborn.objects` emits deprecation warnings with pandas 3.
    """
    columns = min(count, columns)
    row_count = math.ceil(count / columns)
    grid = figure.subplots(row_count, columns, squeeze=False, sharex=sharex, sharey=sharey)
    panels = list(grid.flat)
    for unused in panels[count:]:
        unused.remove()
    return panels[:count]


def get_series_style(index: int) -> dict[str, Any]:
    """Return the colour and marker of a series. The markers keep series distinct in grayscale."""
    cycle = list(matplotlib.rcParams["axes.prop_cycle"])
    defaults = {"color": BLACK, "marker": _MARKERS[index % len(_MARKERS)]}
    return defaults | cycle[index % len(cycle)]


def add_legend(figure: Figure, labels: Sequence[str]) -> None:
    """Add a legend below the panels, for series drawn with `get_series_style(index)`."""
    labels = [escape_surrogates(label) for label in labels]
    handles = [
        Line2D([], [], linestyle="", markersize=6, **get_series_style(i))
        for i in range(len(labels))
    ]
    column_count = max(1, min(len(labels), 115 // (max(map(len, labels)) + 7)))
    figure.legend(handles, labels, loc="outside lower center", ncols=column_count)
