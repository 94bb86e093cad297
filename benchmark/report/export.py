"""Frames of text as Markdown and LaTeX tables, in which every character stays literal."""

import math
import re
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from tehbench.figures.latex import escape_latex, replace_unprintable

# A float cannot break across pages.
_MAX_LATEX_ROWS = 40


def format_markdown(
    table: pd.DataFrame, caption: str, notes: Sequence[str], label_count: int = 1
) -> str:
    """Return `caption`, `table` without its index, and `notes`, as Markdown paragraphs."""
    body = _format_rows(table, _escape_markdown, "pipe", label_count)
    return "\n\n".join([_escape_markdown(caption), body, *map(_escape_markdown, notes)]) + "\n"


def format_latex(
    table: pd.DataFrame,
    caption: str,
    notes: Sequence[str],
    label_count: int = 1,
    *,
    narrow: bool = False,
) -> str:
    """Return a `table` environment for each page of rows. They need the LaTeX package booktabs.

    The first `label_count` columns label the rows. A label that repeats the one above is omitted.
    A `narrow` table has smaller gaps between columns, and keeps the line breaks in its cells.
    """
    escape = _stack_latex_lines if narrow else escape_latex
    style = r"\centering\small" + r"\setlength{\tabcolsep}{4pt}" * narrow
    page_count = max(1, math.ceil(len(table) / _MAX_LATEX_ROWS))
    page_size = max(1, math.ceil(len(table) / page_count))
    lines = []
    for page in range(page_count):
        text = f"{caption}, continued." if page else " ".join([f"{caption}.", *notes])
        rows = table.iloc[page * page_size : (page + 1) * page_size]
        body = _format_tabular(rows, escape, label_count)
        lines += [r"\begin{table}", style, rf"\caption{{{escape_latex(text)}}}"]
        lines += [body, r"\end{table}"]
    return "\n".join(lines) + "\n"


def _stack_latex_lines(text: str) -> str:
    """Return LaTeX that prints the lines of `text` below each other, aligned right."""
    lines = r"\\".join(map(escape_latex, text.split("\n")))
    return rf"\begin{{tabular}}[t]{{@{{}}r@{{}}}}{lines}\end{{tabular}}" if "\n" in text else lines


def _format_tabular(table: pd.DataFrame, escape: Callable[[str], str], label_count: int) -> str:
    # `Styler.to_latex` imports pyplot under pandas 2, and escapes neither "<" nor "τ".
    cells = table.to_numpy(object, copy=True)
    outer = cells[:, : label_count - 1]
    is_repeated = np.logical_and.accumulate(outer[1:] == outer[:-1], axis=1)
    outer[1:][is_repeated] = ""
    sparse = pd.DataFrame(cells, columns=table.columns, dtype=object)
    begin, _, header, *body, _, end = _format_rows(
        sparse, escape, "latex_raw", label_count
    ).splitlines()
    rows = body[1:]
    if is_repeated.any():
        for index in np.flatnonzero(~is_repeated[:, 0]):
            rows[index] += "\n\\addlinespace"
    return "\n".join([begin, r"\toprule", header, r"\midrule", *rows, r"\bottomrule", end])


def _format_rows(
    table: pd.DataFrame, escape: Callable[[str], str], table_format: str, label_count: int
) -> str:
    escaped = table.map(lambda cell: escape(str(cell))).rename(columns=lambda x: escape(str(x)))
    alignments = ["left"] * label_count + ["right"] * (table.shape[1] - label_count)
    return escaped.to_markdown(
        index=False, tablefmt=table_format, colalign=alignments, disable_numparse=True
    )


def _escape_markdown(text: str) -> str:
    return re.sub(r"([\\`*_<>|$&~]|\](?=[(\[])|^#)", r"\\\1", replace_unprintable(text))
