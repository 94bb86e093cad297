"""The section on the rows of the keyword `predict`."""

from collections.abc import Iterator

import pandas as pd

from tehbench.analysis.result import AnalysisResult
from tehbench.report.analysis.finding import has_reportable_rules
from tehbench.report.analysis.scale import EffectScale
from tehbench.report.document import Content
from tehbench.report.page import Table

_MAX_ROW_COUNT = 20


def iter_content(result: AnalysisResult) -> Iterator[Content]:
    """Yield the first predictions, if there are any."""
    if (predictions := result.predictions) is None:
        return
    scale, shown = EffectScale(result), predictions.head(_MAX_ROW_COUNT)
    text = (
        f"The file predictions.csv has the effect that {result.method} predicts for each new row. "
        "It is the expected effect among those with the same covariates, and not one person's "
        "response."
    )
    if not result.overall.is_heterogeneous:
        text += " Without clear evidence that the effect differs, prefer the average effect."
    yield text
    columns = {"Row": shown["row"]}
    if shown.columns[-1] != "out_of_range_variables":
        columns[f"Identifier ({shown.columns[-1]})"] = shown.iloc[:, -1].astype(str)
    if has_reportable_rules(result):
        columns["Rule"] = shown["rule"]
    label_count = len(columns)
    effects = [scale.format_effect(*row) for row in shown[["effect", "lower", "upper"]].to_numpy()]
    heading = "Predicted effect" + " (95% interval)" * bool(shown["lower"].notna().any())
    frame = pd.DataFrame(columns).assign(**{heading: effects})
    if shown["out_of_range"].any():
        frame["Outside the data's range"] = shown["out_of_range_variables"]
    notes = [f"These are the first {len(shown)} of {len(predictions):,} rows."]
    notes *= len(shown) < len(predictions)
    yield Table(frame, scale.effect_label, notes, is_wrapped=True, label_count=label_count)
