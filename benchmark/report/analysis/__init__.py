"""The report of `analyze`, with a module for each part of its page."""

from functools import partial

from tehbench.analysis.result import AnalysisResult
from tehbench.report.analysis import (
    diagnostics,
    finding,
    methods,
    modifiers,
    participants,
    predictions,
    prespecified,
    rules,
    survival,
)
from tehbench.report.cohort import get_source_name
from tehbench.report.document import Document, Sections

_TABLE_NAMES = (
    *("units", "subgroups", "rules", "importance", "effect_curves"),
    *("prespecified", "baseline", "parameters"),
)


def build_analysis_document(result: AnalysisResult) -> Document:
    """Return the report of `result`."""
    tables = {name: getattr(result, name) for name in _TABLE_NAMES}
    if result.predictions is not None:
        tables["predictions"] = result.predictions
    summary_tables = [prespecified.build_table(result)] if len(result.prespecified) else []
    if finding.has_reportable_rules(result):
        summary_tables.append(rules.build_table(result))
    return Document(
        title=f"Subgroups in {get_source_name(result.cohort)}",
        cohort=result.cohort,
        finding=[" ".join(finding.iter_sentences(result))],
        result_warnings=list(finding.iter_warnings(result)),
        tables=tables,
        summary_tables=summary_tables,
        build_sections=partial(_build_sections, result),
    )


def _build_sections(result: AnalysisResult) -> Sections:
    builders = {
        "Prespecified subgroups": prespecified.iter_content,
        "Survival curves": survival.iter_content,
        "What modifies the effect": modifiers.iter_content,
        "Rules found in the data": rules.iter_content,
        "Predictions": predictions.iter_content,
        "Baseline characteristics": participants.iter_baseline_content,
        "Rows left out": participants.iter_dropped_content,
        "Methods": methods.iter_content,
        "Diagnostics": diagnostics.iter_content,
    }
    return {heading: list(iter_content(result)) for heading, iter_content in builders.items()}
