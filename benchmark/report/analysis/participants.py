"""The sections on who was analysed: baseline characteristics, and the rows left out."""

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd

from tehbench.analysis.arms import ARMS
from tehbench.analysis.result import AnalysisResult
from tehbench.report.analysis.scale import EffectScale, Row
from tehbench.report.cohort import tabulate_dropped_rows
from tehbench.report.document import Content
from tehbench.report.formatting import format_number
from tehbench.report.page import Table


def iter_baseline_content(result: AnalysisResult) -> Iterator[Content]:
    """Yield the table of baseline characteristics by arm."""
    labels, sizes = EffectScale(result).arm_labels, np.bincount(result.cohort.data.treatment)
    rows, previous = [], None
    for row in result.baseline.to_dict("records"):
        name, difference = row["variable"], row["standardized_difference"]
        cells = {"Variable": name * (name != previous), "Level": row["level"]}
        for arm_name, arm in ARMS.items():
            cells[f"{labels[arm]}\nN = {sizes[arm]:,}"] = _format_baseline(row, arm_name)
        cells["Standardised\ndifference"] = "" if math.isnan(difference) else f"{difference:z.2f}"
        rows.append(cells)
        previous = name
    note = (
        "Values are mean (standard deviation) or count (%). The standardised difference is treated "
        "minus control, in standard deviations."
    )
    yield Table(pd.DataFrame(rows), "", [note], is_wrapped=True, label_count=2)


def _format_baseline(row: Row, arm_name: str) -> str:
    mean = row[f"mean_{arm_name}"]
    if row["level"]:
        return f"{row[f'n_{arm_name}']:,} ({mean:.1%})"
    stds = [row[f"std_{name}"] for name in ARMS]
    precision = max((std / 5 for std in stds if std > 0), default=None)
    values = mean, row[f"std_{arm_name}"]
    return "{} ({})".format(
        *("–" if math.isnan(x) else format_number(x, precision) for x in values)
    )


def iter_dropped_content(result: AnalysisResult) -> Iterator[Content]:
    """Yield the counts of rows by arm: in the table, left out for each reason, and analysed."""
    cohort, dropped = result.cohort, tabulate_dropped_rows(result.cohort)
    if dropped.empty:
        yield f"None: all {cohort.data.n:,} rows were analysed."
        return
    steps = {"In the table": cohort.row_arms}
    for reason, rows in dropped.groupby("reason", sort=False)["row"]:
        steps[f"Left out, {reason}"] = cohort.row_arms[rows.to_numpy() - 1]
    steps["Analysed"] = cohort.data.treatment
    headings = EffectScale(result).arm_labels
    if (cohort.row_arms < 0).any():
        headings[-1] = "Another arm, or none"
    columns = {
        heading: [f"{np.sum(arms == arm):,}" for arms in steps.values()]
        for arm, heading in headings.items()
    }
    notes = ["A row counts under the first reason that applies. The file left_out.csv lists them."]
    if (cohort.row_arms[dropped["row"].to_numpy() - 1] >= 0).any():
        notes.append("The results can be biased if a value is missing because of the outcome.")
    yield Table(pd.DataFrame({"Rows": list(steps)} | columns), "", notes, is_wrapped=True)
