"""Cached subsets of fonts, with the characters that most figures use.

Matplotlib parses the whole font for each PDF file, and its layout tables for each text. With a
subset of the 6,000 glyphs of DejaVu Sans, text looks the same and takes under half of the time.
"""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

import platformdirs
from fontTools import subset
from matplotlib.font_manager import findfont
from matplotlib.text import Text

from tehbench.core.errors import StorageError
from tehbench.core.files import write_atomically

_CHARACTERS = "".join(map(chr, range(32, 127))) + "\n−–…†‡±×≤≥←→αβΔλμστφ"


def use_font_subsets(texts: Sequence[Text]) -> None:
    """Set each of `texts` in the subset of its font, unless one has a character outside it."""
    nonempty = [text for text in texts if text.get_text()]
    if not set().union(*(text.get_text() for text in nonempty)) <= set(_CHARACTERS):
        return
    fonts = [text.get_fontproperties() for text in nonempty]
    # `findfont` keeps its argument as the key of a cache, so that must not change afterwards.
    paths = [str(findfont(font.copy())) for font in fonts]
    subset_paths = {path: _get_subset_path(path) for path in set(paths)}
    for font, path in zip(fonts, paths, strict=True):
        font.set_file(subset_paths[path])


def _get_subset_path(font_path: str) -> str:
    """Return the path of the subset, or `font_path` if the cache directory is not writable."""
    digest = hashlib.sha256(Path(font_path).read_bytes() + _CHARACTERS.encode()).hexdigest()
    path = Path(platformdirs.user_cache_dir("tehbench"), "fonts", f"{digest[:32]}.ttf")
    if not path.is_file():
        try:
            with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
                _write_subset(font_path, file)
        except StorageError:
            return font_path
    return str(path)


def _write_subset(font_path: str, file: BinaryIO) -> None:
    options = subset.Options(
        layout_features=["kern"], glyph_names=True, notdef_outline=True, name_IDs=["*"]
    )
    # FontForge's time stamp, about which fontTools would log a warning.
    options.drop_tables += ["FFTM"]
    subsetter = subset.Subsetter(options)
    subsetter.populate(text=_CHARACTERS)
    with subset.load_font(font_path, options) as font:
        subsetter.subset(font)
        font.save(file)
