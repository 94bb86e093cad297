"""The sentences about a user's table: what was used, dropped and noticed."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from tehbench.core.variables import Variable
from tehbench.io import notes
from tehbench.io.cohort import Cohort
from tehbench.io.spec import format_list, format_names
from tehbench.methods.numerics.clusters import count_clusters

_DROPPED_COLUMN_REASONS = {
    "identifier": "looks like an identifier",
    "truth": "is a simulation's truth",
    "constant": "is constant",
    "empty": "is empty",
    "status": "looks like the status of the outcome",
}
_MAX_QUOTED_LENGTH = 60


def get_source_name(cohort: Cohort) -> str:
    """Return the file's name, or the words that stand for a data frame."""
    return cohort.file_name or "a data frame"


def describe_units(cohort: Cohort) -> str:
    """Return the source and the sizes of the arms."""
    unit_count, treated_count = cohort.data.n, int(cohort.data.treatment.sum())
    control, treated = cohort.arm_names
    return (
        f"{unit_count:,} units from {get_source_name(cohort)}: {treated_count:,} treated "
        f"({treated}) and {unit_count - treated_count:,} controls ({control})."
    )


def describe_estimand(cohort: Cohort) -> str:
    """Return what the treatment changes, as the object of "the effect on"."""
    name, horizon, is_risk = cohort.outcome_name, cohort.data.horizon, cohort.data.has_risk_scale
    if horizon is None:
        return f"the probability of '{name}'" if is_risk else name
    if is_risk:
        return f"the risk of an event by {name} = {horizon:,.15g}"
    return f"the mean event-free time up to {name} = {horizon:,.15g}"


def describe_cohort(cohort: Cohort) -> Iterator[str]:
    """Yield a line for the units, the covariates, and each change to the table."""
    yield describe_units(cohort)
    if cohort.cluster_name is not None:
        yield (
            f"'{cohort.cluster_name}' defines {count_clusters(cohort.data):,} clusters. Folds, "
            "intervals and the test go by cluster. Intervals that would not are omitted."
        )
    yield f"Covariates used: {', '.join(variable.name for variable in cohort.data.variables)}."
    for note in cohort.notes:
        match note:
            case notes.DroppedRows(rows=rows):
                count = f"{len(rows):,} of the rows ({format_list(rows)})"
                yield f"Left out, {_get_reason(note)}: {count}."
            case notes.DroppedColumn(name, reason):
                yield f"'{name}' {_DROPPED_COLUMN_REASONS[reason]}, and is left out."
            case notes.SkippedLines(lines):
                quoted = (f"{key} ('{text[:_MAX_QUOTED_LENGTH]}')" for key, text in lines.items())
                yield f"Lines with one field are skipped as comments: {format_list(quoted, 3)}."
            case notes.DuplicateRows(row_count):
                yield f"{row_count:,} of the rows repeat another in all columns that are used."
            case notes.EmptyAsNonEvent(name, row_count):
                yield f"'{name}' is empty in {row_count:,} of the rows, which count as no event."
            case notes.EventLevels(name, events, others):
                censored = f", and {' or '.join(others)} a censored time" * bool(others)
                yield f"In '{name}', {' or '.join(events)} marks an event{censored}."
    for variable in cohort.data.variables:
        if sentences := list(_describe_encoding(variable, cohort)):
            yield " ".join(sentences)


def _describe_encoding(variable: Variable, cohort: Cohort) -> Iterator[str]:
    if variable.kind == "categorical":
        yield f"'{variable.name}' is a category ({format_list(variable.levels)})."
    if variable.missing_column is None:
        return
    count = np.count_nonzero(cohort.data.covariates[:, variable.missing_column])
    if variable.kind == "categorical":
        yield f"It is missing in {count:,} of the rows, which form one more level."
    else:
        yield (
            f"'{variable.name}' is missing in {count:,} of the rows. They are kept. The method "
            f"receives the median ({variable.fill_value:g}) and the added covariate "
            f"'{cohort.data.names[variable.missing_column]}'."
        )


def iter_cohort_warnings(cohort: Cohort) -> Iterator[str]:
    """Yield the warnings about the table, with any imbalance first."""
    if cohort.imbalanced and cohort.data.instrument is None:
        yield (
            f"The arms differ in {format_list(cohort.imbalanced)} by more than chance. In a "
            "randomised trial, that marks columns measured after treatment, which make these "
            "results wrong: leave all such columns out. In an observational study, the results "
            "hold only if the covariates came before treatment and include every confounder."
        )
    for note in cohort.notes:
        match note:
            case notes.IdentifierCovariate(name):
                yield f"'{name}' looks like an identifier, but is used as you asked."
            case notes.PostTreatmentCovariates(names, "threshold"):
                yield f"{format_names(names)} can be read off the outcome, and may derive from it."
            case notes.PostTreatmentCovariates(names, "imbalance"):
                yield (
                    f"The arms differ in {format_names(names)} by more than randomisation allows, "
                    "as they do in what is measured after treatment."
                )
            case notes.EventLevels(name, _, others) if len(others) > 1:
                yield (
                    f"The values {format_list(others)} of '{name}' all count as censored. If one "
                    "is a competing event, such as another cause of death, these results do not "
                    "apply: competing risks are out of scope."
                )
            case notes.ImbalancedSubgroups(names):
                yield (
                    f"The arms differ by more than chance in {format_names(names)}, which defines "
                    "subgroups but is not a covariate. If it was measured after treatment, the "
                    "effects in those subgroups are wrong. If before, add it to the covariates."
                )
            case notes.Outliers(rows, values):
                items = (f"{x:g} in data row {row}" for row, x in zip(rows, values, strict=True))
                yield (
                    f"The outcome is {format_list(items)}, far from all other values. "
                    "That can dominate the results: check it."
                )


def tabulate_dropped_rows(cohort: Cohort) -> pd.DataFrame:
    """Return the `row` and `reason` of each row that is not analysed, with the table's index."""
    tables = [
        pd.DataFrame({"row": note.rows, "reason": _get_reason(note)}, note.frame_index)
        for note in cohort.notes
        if isinstance(note, notes.DroppedRows)
    ]
    return (
        pd.concat(tables).sort_values("row") if tables else pd.DataFrame(columns=["row", "reason"])
    )


def _get_reason(note: notes.DroppedRows) -> str:
    return f"no value for '{note.missing_column}'" if note.missing_column else "in another arm"
