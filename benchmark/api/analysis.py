"""`tehbench.analyze`."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from rich.console import Console
from rich.progress import Progress

from tehbench.analysis.result import AnalysisResult
from tehbench.analysis.subgroups import (
    analyze_cohort,
    configure_analysis_method,
    count_steps,
)
from tehbench.api.documents import (
    ANALYSIS_FILES,
    ReportedResult,
    collect_settings,
    prepare_output_directory,
)
from tehbench.core.grouping import DEFAULT_GROUP_COUNT
from tehbench.core.outcomes import Estimand
from tehbench.core.seeding import DEFAULT_SEED, check_seed, restore_global_generators
from tehbench.io.cohort import Source, load_cohort
from tehbench.io.new_rows import load_new_rows
from tehbench.io.spec import Names, TableSpec
from tehbench.methods.numerics.threads import limit_blas_threads
from tehbench.report.analysis import build_analysis_document
from tehbench.report.document import Document


@dataclass(frozen=True, eq=False, repr=False)
class Analysis(AnalysisResult, ReportedResult):
    """Result of `analyze`. Its tables, such as `prespecified` and `rules`, are data frames."""

    _file_names = ANALYSIS_FILES

    def _build_document(self) -> Document:
        return build_analysis_document(self)


@restore_global_generators()
def analyze(
    file: Source,
    *,
    treatment: str,
    outcome: str,
    covariates: Names,
    exclude: Names = (),
    treated: Any = None,
    control: Any = None,
    event: Any = None,
    status: str | None = None,
    horizon: float | None = None,
    estimand: Estimand = "rmst",
    outcome_type: str | None = None,
    baseline: str | None = None,
    categorical: Names = (),
    id: str | None = None,
    cluster: str | None = None,
    propensity: float | str | None = None,
    instrument: str | None = None,
    missing: Names = (),
    not_missing: Names = (),
    decimal: str | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    subgroups: Names = (),
    better: Literal["higher", "lower"] | None = None,
    predict: Source | None = None,
    method: Any = None,
    groups: int | str = DEFAULT_GROUP_COUNT,
    options: Mapping[str, Any] | None = None,
    plot: Names = (),
    seed: int = DEFAULT_SEED,
    out: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
) -> Analysis:
    """Find subgroups in a table, and test whether their effects differ.

    A list of names or values is a sequence, or a string such as "age,site".

    Parameters
    ----------
    file : str, path or DataFrame
        A row per unit: delimited text, Parquet, Excel, OpenDocument, Stata, SAS or SPSS.
    treatment : str
        The column of the treatment: 0/1, yes/no or true/false, or else see `treated`.
    outcome : str
        The column of the outcome: numbers or yes/no, or else see `event`. With `status`, a time.
    covariates : list of str or "all"
        Columns that were measured before treatment.
    exclude : list of str, optional
        Columns to omit from `covariates`.
    treated, control : object, optional
        The treatment's values in the two arms. Rows of other arms are left out.
    event : object, optional
        The value of a two-valued outcome that counts as 1, or the values of `status` that mark an
        event.
    status : str, optional
        For a time to event, the column that is 1 for an event and 0 for a censored time.
    horizon : float, optional
        The time up to which the arms are compared. It is required with `status`.
    estimand : {"rmst", "risk"}, default "rmst"
        With `status`, the effect is the difference in the restricted mean survival time up to
        `horizon`, or in the risk of an event by then.
    outcome_type : {"continuous", "binary", "count"}, optional
        The default is the narrowest type that fits. A declared type is never taken as censored.
    baseline : str, optional
        A column to subtract from the outcome.
    categorical : list of str, optional
        Numeric covariates that are categories.
    id : str, optional
        A column of identifiers, which is copied to `Analysis.units`.
    cluster : str, optional
        The column that identifies sets of dependent rows, or "none" if rows are independent.
    propensity : float or str, optional
        A trial's known probability of treatment, or a column of them.
    instrument : str, optional
        The column of a randomised 0/1 offer of treatment.
    missing : list, optional
        More markers of a missing value, each as VALUE or as COLUMN=VALUE.
    not_missing : list, optional
        Real values that look like such markers, in the same form.
    decimal : {".", ","}, optional
        The decimal mark, where the file leaves it ambiguous.
    sheet : str, optional
        The sheet of a workbook.
    encoding : str, optional
        The encoding of a text file. The default is UTF-8.
    subgroups : list of str, optional
        Columns that define prespecified subgroups, each with any cut, as in "sex,age>65". They
        need not be covariates. Numbers without a cut are split at their median.
    better : {"higher", "lower"}, optional
        Which outcomes are desirable or, with `status`, which values of `estimand`. Without it, the
        report does not say who benefits.
    predict : str, path or DataFrame, optional
        New rows, whose effects become `Analysis.predictions`. It is checked before the fit.
    method : str, path, class, instance or function, optional
        The default is "auto", or "latent-iv" with an `instrument`.
    groups : int or "auto", default 10
        The number of subgroups.
    options : mapping, optional
        The method's options.
    plot : list of str, optional
        The covariates of the figures `modifiers` and `profiles`.
    seed : int, default 1
        The seed of all random numbers.
    out : str or path, optional
        A directory for the tables, the figures and report.html.
    overwrite : bool, default False
        Whether to replace earlier results in `out`.

    Returns
    -------
    Analysis

    Raises
    ------
    InputError
        If the table cannot be read, or shows that the result would be wrong.
    """
    spec = TableSpec.from_keywords(locals())
    check_seed(seed)
    if method is None:
        method = "auto" if instrument is None else "latent-iv"
    configured = configure_analysis_method(method, options or {}, groups)
    cohort = load_cohort(file, spec)
    new_rows = None if predict is None else load_new_rows(predict, cohort, spec)
    directory = None
    if out is not None:
        directory = prepare_output_directory(out, ANALYSIS_FILES, overwrite, file, predict)

    console = Console(stderr=True)
    progress = Progress(console=console, transient=True, disable=not console.is_terminal)
    with progress, limit_blas_threads():
        task = progress.add_task("Fitting", total=count_steps(cohort))
        on_step = partial(progress.advance, task)
        result = analyze_cohort(cohort, configured, plot, seed, on_step, new_rows)
    settings = collect_settings(
        spec, method=result.method, groups=groups, options=options, plot=plot, seed=seed
    )
    analysis = Analysis._from_result(result, settings)
    if directory is not None:
        analysis._publish_files(directory)
    return analysis
