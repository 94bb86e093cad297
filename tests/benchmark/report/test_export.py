import shutil
import subprocess
from pathlib import Path

import pandas as pd
import pytest
from markdown_it import MarkdownIt

from tehbench.report.export import format_latex, format_markdown

LABELS = [
    *("[a](b)", "*x* _y_", "<b> &amp; `z`", r"$\oops{$ & 50%_|^~#", r"\hline"),
    *("τ ≥ 0.5 ± µ", "007", "1.50", "Müller"),
]
TABLE = pd.DataFrame({"<method>": LABELS, "n=1e-05": "-1.5 (0.2)†"})


def test_markdown_renders_as_the_original_text():
    markdown = format_markdown(TABLE, "# caption *1*", ["note_1_"])
    tokens = MarkdownIt().enable(["table", "strikethrough"]).parse(markdown)
    inlines = [token.children for token in tokens if token.type == "inline"]
    assert {child.type for children in inlines for child in children} == {"text"}
    texts = ["".join(child.content for child in children) for children in inlines]
    assert texts == ["# caption *1*", *TABLE.columns, *TABLE.to_numpy().flat, "note_1_"]


def test_latex_is_ascii_with_a_row_per_label():
    latex = format_latex(TABLE, "Caption τ", ["50%"])
    assert latex.isascii()
    assert latex.count("\\\\\n") == 1 + len(LABELS)
    assert latex.count(r"{\ensuremath{-}}1.5") == len(LABELS)
    assert "1e-05" in latex


def test_latex_omits_repeated_labels_and_continues_long_tables():
    index = pd.MultiIndex.from_product([range(10, 16), ["a", "b"], range(4)], names=list("xyz"))
    table = pd.DataFrame({"value": "1"}, index).reset_index()
    latex = format_latex(table, "Caption", [], label_count=3)
    rows = [[x.strip(" \\") for x in line.split("&")] for line in latex.splitlines() if "&" in line]
    assert [row[:3] for row in rows[1:10:4]] == [["10", "a", "0"], ["", "b", "0"], ["11", "a", "0"]]
    assert rows[2] == ["", "", "1", "1"]
    assert len(rows) == 48 + 2
    assert (latex.count("{lllr}"), latex.count("continued"), latex.count("linespace")) == (2, 1, 4)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles():
    # A minimal TeX installation has no booktabs.
    rules = "".join(rf"\let\{name}rule\hline" for name in ("top", "mid", "bottom"))
    rules += r"\let\addlinespace\relax"
    body = format_latex(TABLE, "Caption τ", ["50% – ‡"])
    body += format_latex(pd.concat([TABLE] * 5).sort_index().reset_index(), "By factor", [], 2)
    document = rf"\documentclass{{article}}{rules}\begin{{document}}{body}\end{{document}}"
    Path("table.tex").write_text(document, encoding="utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "table.tex"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout


def test_narrow_table_stacks_escaped_lines():
    table = pd.DataFrame({"method": ["bart"], "B": ["98%\n[97]"]})
    latex = format_latex(table, "Caption", [], narrow=True)
    assert r"{@{}r@{}}98{\%}\\{[}97]\end{tabular}" in latex


@pytest.mark.parametrize("format_table", [format_latex, format_markdown])
def test_surrogates_and_line_breaks_stay_in_one_cell(format_table):
    table = pd.DataFrame({"method": ["caf\udce9\nau\rlait"], "B": ["1"]}, dtype=object)
    assert b"udce9 au lait" in format_table(table, "Caption", []).encode()
