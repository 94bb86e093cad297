"""Renew results/ and the manual's tables from the runs in runs/: `python -m results.collect`."""

import re
import shutil
from pathlib import Path

from results.tables import TABLES, load_run

ROOT = Path(__file__).parents[1]
RESULTS = ROOT / "results"
RUN_NAMES = (
    *("grid", "nie-wager", "acic", "survival", "benchtm-continuous", "benchtm-outcomes"),
    *("validity", "power", "extended", "auto"),
)
PAGES = (RESULTS / "README.md", ROOT / "docs" / "which-method.md")
TABLE_PATTERN = re.compile(r"^<!-- table: ([\w-]+) -->\n(?:\|.*\n)*", re.MULTILINE)


def copy_outputs() -> None:
    """Copy each run's scores, the grid's report and figures, and the papers' figures."""
    (RESULTS / "scores").mkdir(exist_ok=True)
    for name in RUN_NAMES:
        scores = load_run(name).scores
        # A row per variable would be most of the file.
        scores = scores[~scores["metric"].str.startswith("top_modifier:")]
        scores.to_csv(RESULTS / "scores" / f"{name}.csv", index=False, float_format="%.5g")
    shutil.copy("runs/grid/selection.csv", RESULTS / "scores" / "grid-selection.csv")
    shutil.copy("runs/grid/report.html", RESULTS)
    ignored = shutil.ignore_patterns("runs", ".*")
    for source, target in (("runs/grid/figures", "figures"), ("runs/figures", "papers")):
        shutil.copytree(source, RESULTS / target, ignore=ignored, dirs_exist_ok=True)


def render_table(match: re.Match[str]) -> str:
    table = TABLES[match[1]]().fillna("")
    header, rule = ["", *table.columns], ["---"] * (table.shape[1] + 1)
    lines = [f"| {' | '.join(row)} |\n" for row in (header, rule, *table.itertuples())]
    return f"<!-- table: {match[1]} -->\n{''.join(lines)}"


def main() -> None:
    copy_outputs()
    for page in PAGES:
        page.write_text(TABLE_PATTERN.sub(render_table, page.read_text("utf-8")), "utf-8")


if __name__ == "__main__":
    main()
