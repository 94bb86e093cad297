"""The section on prespecified subgroups: the forest plots and their table."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tehbench.analysis.prespecified import (
    EFFECT_COLUMNS,
    SHRUNKEN_COLUMNS,
    adjust_interaction_p_values,
)
from tehbench.analysis.result import AnalysisResult
from tehbench.core.fit import SIGNIFICANCE_LEVEL
from tehbench.io.prespecified import MISSING_LEVEL
from tehbench.report.analysis.finding import (
    describe_interaction_status,
    describe_interactions,
    find_interactions,
)
from tehbench.report.analysis.scale import NOT_ESTIMABLE, EffectScale, Row
from tehbench.report.document import CaptionedFigure, Collapsed, Content, make_numbered_stem
from tehbench.report.formatting import format_bare_p_value, join_words
from tehbench.report.page import Table

_MAX_LINES_PER_FIGURE = 42
_OVERALL = "Overall"
_P_HEADING = "Interaction\np"


def iter_content(result: AnalysisResult) -> Iterator[Content]:
    """Yield the section, which is empty without prespecified subgroups."""
    if result.prespecified.empty:
        return
    yield (
        f"{_describe_tests(result)} Compare each subgroup with the overall effect, and not with "
        "zero: in a small subgroup, an interval that includes zero does not mean that the "
        "treatment has no effect."
    )
    caption = (
        "The effect is treated minus control, adjusted for the covariates, and the interaction "
        "p-value refers to this difference. The shrunken estimate draws each subgroup towards the "
        "others. It is closer to the truth on average, but can understate a real difference. "
        f"{' '.join(_iter_notes(result))}"
    )
    yield from _draw_forests(result, "forest", None, caption)
    ratio = _get_ratio_column(result)
    if ratio and result.prespecified[ratio].isna().all():
        yield f"No subgroup has enough events in both arms for a {get_ratio_name(result)}."
    elif ratio:
        yield from _draw_forests(result, "forest-ratio", ratio, _describe_ratios(result))
    tables = [build_table(result), *([_build_ratio_table(result)] if ratio else [])]
    yield Collapsed("Show these numbers as a table", tables)


def build_table(result: AnalysisResult) -> Table:
    """Return the numbers of the forest plot of differences."""
    scale = EffectScale(result)
    caption = f"Prespecified subgroups: effect on {scale.estimand}{scale.unit_suffix}"
    return _build_text_table(
        result, lambda row: scale.format_arms(row) | _format_differences(scale, row), caption
    )


def get_ratio_name(result: AnalysisResult) -> str:
    return "risk ratio" if result.cohort.data.status is None else "hazard ratio"


def _get_ratio_column(result: AnalysisResult) -> str | None:
    return next((x for x in ("adjusted_ratio", "ratio") if x in result.prespecified), None)


def _describe_tests(result: AnalysisResult) -> str:
    if len(find_interactions(result)):
        clause = describe_interactions(result)
        return f"{clause[0].upper()}{clause[1:]}."
    table, count = result.prespecified, len(adjust_interaction_p_values(result.prespecified))
    if not count:
        return "The subgroups are too small for a test of interaction."
    text = "There is no clear evidence that the effect differs between these subgroups."
    if names := [*table["variable"][table["interaction_p"] < SIGNIFICANCE_LEVEL].unique()]:
        text += (
            f" The interaction p-value is below {SIGNIFICANCE_LEVEL} for {join_words(names)}, but "
            f"not after allowing for {count} tests."
        )
    return text


def _iter_notes(result: AnalysisResult) -> Iterator[str]:
    yield EffectScale(result).arm_note
    if (cluster_name := result.cohort.cluster_name) is not None:
        yield f"N counts rows, and the intervals allow for the clusters of {cluster_name}."
    variables = result.cohort.subgroup_variables
    if names := [variable.name for variable in variables if variable.is_median_split]:
        yield f"The cut is the median for {join_words(names)}."
    if any(variable.tested_levels != variable.levels for variable in variables):
        yield f"The tests leave out the level '{MISSING_LEVEL}'."


def _describe_ratios(result: AnalysisResult) -> str:
    name, is_time = get_ratio_name(result), result.cohort.data.status is not None
    adjustment = "It is not adjusted for covariates."
    if result.cohort.is_confounded:
        adjustment = (
            "The arms differ at baseline, so they are weighted by the inverse probability of "
            "treatment. The unadjusted ratio stands beside it."
        )
    return (
        f"The {name} is treated over control{', for the whole follow-up' * is_time}. {adjustment} "
        "The tests and the finding refer to the difference. Where baseline risks vary, an effect "
        "can be constant as a difference and vary as a ratio, or the reverse."
    )


def _tabulate_lines(result: AnalysisResult) -> pd.DataFrame:
    """Return the overall row, and for each variable a heading with its tests, then its levels."""
    assert result.prespecified_overall is not None and result.average_effect is not None
    overall = result.prespecified_overall.assign(label=_OVERALL, is_heading=True)
    overall[EFFECT_COLUMNS] = [result.average_effect[:3]]
    rows: list[dict[Any, Any]] = overall.to_dict("records")
    p_columns = [name for name in result.prespecified if str(name).endswith("interaction_p")]
    for name, levels in result.prespecified.groupby("variable", sort=False):
        p_values = levels[p_columns].iloc[0].to_dict()
        rows.append({"variable": name, "label": name, "is_heading": True} | p_values)
        levels = levels.drop(columns=p_columns).assign(label=levels["level"], is_heading=False)
        rows += levels.to_dict("records")
    counts = [name for name in overall if str(name).startswith(("n", "events"))]
    return pd.DataFrame(rows).astype(dict.fromkeys(counts, "Int64"))


def _format_lines(lines: pd.DataFrame, format_row: Callable[[Row], dict[str, str]]) -> pd.DataFrame:
    """Return the cells of each line. A variable's heading has only its p-values."""
    records = lines.to_dict("records")
    has_values = lines["n"].notna().to_numpy()
    template = next(row for row, x in zip(records, has_values, strict=True) if x)
    rows = []
    for row, has_value in zip(records, has_values, strict=True):
        p_values = {k: v for k, v in row.items() if str(k).endswith("interaction_p")}
        cells = format_row(row if has_value else template | p_values)
        rows.append(
            {k: v * bool(has_value or k.startswith("Interaction")) for k, v in cells.items()}
        )
    return pd.DataFrame(rows, lines.index)


def _format_differences(scale: EffectScale, row: Row) -> dict[str, str]:
    shrunken = [row[name] for name in SHRUNKEN_COLUMNS]
    return {
        "Effect\n(95% interval)": scale.format_effect(*(row[name] for name in EFFECT_COLUMNS)),
        "Shrunken\n(95% interval)": "" if np.isnan(shrunken[0]) else scale.format_effect(*shrunken),
        _P_HEADING: format_bare_p_value(row["interaction_p"]),
    }


def _format_ratio(row: Row, column: str) -> str:
    values = row[column], row[f"{column}_lower"], row[f"{column}_upper"]
    if np.isnan(values[0]):
        return NOT_ESTIMABLE
    return "{} ({} to {})".format(*(f"{x:.2f}" if 0.1 <= x < 100 else f"{x:.2g}" for x in values))


def _build_text_table(
    result: AnalysisResult, format_row: Callable[[Row], dict[str, str]], caption: str, *notes: str
) -> Table:
    lines = _tabulate_lines(result)
    cells = _format_lines(lines, format_row)
    # A table needs no line for a heading, so the first level takes its name and its p-value.
    is_level = ~lines["is_heading"]
    is_first = is_level & lines["is_heading"].shift(fill_value=False)
    cells[is_first] += cells.shift()[is_first]
    cells.insert(0, "Level", lines["label"].where(is_level, ""))
    cells.insert(
        0, "Variable", lines["variable"].where(is_first, "").mask(lines.index == 0, _OVERALL)
    )
    return Table(cells[lines["n"].notna()], caption, notes, is_wrapped=True, label_count=2)


def _build_ratio_table(result: AnalysisResult) -> Table:
    def format_row(row: Row) -> dict[str, str]:
        cells = {}
        for column, name in (("ratio", "unadjusted"), ("adjusted_ratio", "weighted")):
            if column in row:
                cells[f"Ratio, {name}\n(95% interval)"] = _format_ratio(row, column)
                p_value = row[f"{column}_interaction_p"]
                cells[f"Interaction p,\n{name}"] = format_bare_p_value(p_value)
        return cells

    caption = f"Prespecified subgroups: {get_ratio_name(result)}"
    note = (
        "These p-values refer to the ratio. They are secondary, and not adjusted for multiplicity."
    )
    return _build_text_table(result, format_row, caption, note)


class _ForestContent(NamedTuple):
    """What differs between the forest plots of differences and of ratios."""

    values: pd.DataFrame
    right_columns: pd.DataFrame
    axis_label: str
    limits: tuple[float, float]
    title: str


def _draw_forests(
    result: AnalysisResult, stem: str, ratio: str | None, caption: str
) -> Iterator[CaptionedFigure]:
    """Draw the differences, or else the column `ratio`, in as many figures as the lines require."""
    from tehbench.figures.forest import ForestAxis, draw_forest

    lines, is_ratio = _tabulate_lines(result), ratio is not None
    values, right, label, limits, title = (
        _tabulate_ratios(result, lines, ratio) if ratio else _tabulate_differences(result, lines)
    )
    sides = _describe_sides(result, is_ratio)
    axis = ForestAxis(label, sides, values["effect"].iloc[0], limits, is_ratio)
    left = _format_lines(lines, EffectScale(result).format_arms)
    values = values.join(lines[["label", "is_heading"]])
    pages = _split_lines(lines)
    for index, page in enumerate(pages):
        columns = [{str(k): v.tolist() for k, v in x.loc[page].items()} for x in (left, right)]
        figure = draw_forest(values.loc[page], columns[0], columns[1], axis, title)
        text = caption if index == len(pages) - 1 else "Continued below."
        yield CaptionedFigure(make_numbered_stem(stem, index), figure, text)


def _describe_sides(result: AnalysisResult, is_ratio: bool) -> tuple[str, str]:
    """Return the labels of the values below and above no effect."""
    data = result.cohort.data
    if result.cohort.better is None:
        return "Lower with treatment", "Higher with treatment"
    # A higher hazard means a shorter event-free time.
    is_reversed = is_ratio and data.status is not None and not data.has_risk_scale
    if (data.benefit_sign > 0) == is_reversed:
        return "Favours treatment", "Favours control"
    return "Favours control", "Favours treatment"


def _tabulate_differences(result: AnalysisResult, lines: pd.DataFrame) -> _ForestContent:
    from tehbench.figures.forest import find_axis_limits

    scale = EffectScale(result)
    values = lines[[*EFFECT_COLUMNS, *SHRUNKEN_COLUMNS]] * scale.factor
    return _ForestContent(
        values,
        _format_lines(lines, lambda row: _format_differences(scale, row)),
        scale.effect_label,
        find_axis_limits(values["lower"], values["upper"], values["effect"]),
        f"The effect in prespecified subgroups\n({describe_interaction_status(result)})",
    )


def _tabulate_ratios(result: AnalysisResult, lines: pd.DataFrame, ratio: str) -> _ForestContent:
    from tehbench.figures.forest import find_axis_limits

    name = get_ratio_name(result)
    headings = {"ratio": "Unadjusted"} | {ratio: name.capitalize()}

    def format_row(row: Row) -> dict[str, str]:
        return {f"{headings[x]}\n(95% interval)": _format_ratio(row, x) for x in reversed(headings)}

    values = lines[[ratio, f"{ratio}_lower", f"{ratio}_upper"]].set_axis(EFFECT_COLUMNS, axis=1)
    logs = values.apply(np.log)
    lower, upper = np.exp(find_axis_limits(logs["lower"], logs["upper"], logs["effect"]))
    return _ForestContent(
        values,
        _format_lines(lines, format_row),
        f"{name.capitalize()}, {'weighted' if result.cohort.is_confounded else 'unadjusted'}",
        (lower, upper),
        f"The {name} in prespecified subgroups\n(for description: the tests use differences)",
    )


def _split_lines(lines: pd.DataFrame) -> list[list[int]]:
    """Return the lines of each figure. A variable is split only if it fills a figure."""
    pages: list[list[int]] = [[]]
    for _, block in lines.groupby(lines["is_heading"].cumsum()):
        heading, *levels = block.index
        step = _MAX_LINES_PER_FIGURE - 2
        for start in range(0, max(len(levels), 1), step):
            part = [heading, *levels[start : start + step]]
            if len(pages[-1]) + len(part) > _MAX_LINES_PER_FIGURE:
                pages.append([])
            pages[-1] += part
    return pages
