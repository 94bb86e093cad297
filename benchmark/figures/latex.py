"""Text as LaTeX that prints it literally. Tables use it too, so it imports no Matplotlib."""

import re

from pylatexenc.latexencode import UnicodeToLatexEncoder

from tehbench.core.files import escape_surrogates

_ENCODER = UnicodeToLatexEncoder(
    replacement_latex_protection="braces-all", unknown_char_warning=False
)
# The encoder leaves such text unchanged, and takes a microsecond per character to find that out.
_PLAIN_TEXT = re.compile(r"[A-Za-z0-9 .,;=()]*")


def replace_unprintable(text: str) -> str:
    """Return `text` on one line, without control characters and surrogates."""
    return re.sub(r"[\x00-\x1f\x7f\x85\u2028\u2029]", " ", escape_surrogates(text))


def escape_latex(text: str) -> str:
    """Return LaTeX that prints `text` on one line."""
    if _PLAIN_TEXT.fullmatch(text):
        return text
    with_minus_signs = re.sub(r"(?<![\w.])-(?=\d)", "−", replace_unprintable(text))
    encoded: str = _ENCODER.unicode_to_latex(with_minus_signs)
    # The default font prints "|" as a dash, and "\\" would take "[" or "*" as its argument.
    return re.sub(r"^[\[*]", r"{\g<0>}", encoded.replace("|", r"\textbar{}"))
