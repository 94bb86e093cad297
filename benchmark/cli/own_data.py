"""Commands for the user's own data."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

import tehbench
from tehbench.cli.output import console, convert_keywords_to_flags, error_console, print_table
from tehbench.cli.parameters import Jobs, Options, parse_options

if TYPE_CHECKING:
    from tehbench.api.documents import ReportedResult

File = Annotated[
    Path, Argument(help="CSV, TSV, Parquet, Excel, Stata, SAS or SPSS; a row per unit.")
]
Out = Annotated[Path, Option(metavar="DIR", help="Output directory.")]
Seed = Annotated[int | None, Option(help="Default: 1.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace earlier results in the directory.")]
Status = Annotated[
    str | None,
    Option(metavar="COLUMN", help="For a time to event: 1 is an event, and 0 a censored time."),
]
Horizon = Annotated[
    float | None, Option(metavar="H", help="With --status: the time up to which arms are compared.")
]
Estimand = Annotated[
    str | None,
    Option(metavar="rmst|risk", help="Restricted mean time (default), or the risk by the horizon."),
]

_MAX_PRINTED_ROWS = 40
_REQUIRED_FLAGS = ("treatment", "outcome", "covariates")
_TABLE_FLAGS = {
    "treatment": ("COLUMN", "0/1, yes/no or true/false; else see --treated."),
    "outcome": ("COLUMN", "Numbers, or yes/no; else see --event."),
    "covariates": ("A,B|all", "Columns measured before treatment."),
    "exclude": ("A,B", "Columns to leave out of --covariates all."),
    "treated": ("LEVEL", "The treatment column's value in the treated arm."),
    "control": ("LEVEL", "Its value in the control arm. Other arms are left out."),
    "event": ("LEVEL", "The value of a two-valued outcome, or of --status, that is an event."),
    "outcome_type": ("TYPE", "continuous, binary or count. Default: the narrowest that fits."),
    "baseline": ("COLUMN", "Subtracted from the outcome."),
    "categorical": ("A,B", "Numeric covariates that are categories."),
    "id": ("COLUMN", "The units' identifier."),
    "cluster": ("COLUMN|none", "Identifies sets of dependent rows, such as subjects or classes."),
    "propensity": ("P", "A trial's known probability of treatment, or a column of them."),
    "missing": ("A,B", "More markers of a missing value, such as 999 or age=999."),
    "not_missing": ("A,B", "Real values that look like such markers, in the same form."),
    "decimal": (".|,", "The decimal mark, where the file leaves it ambiguous."),
    "sheet": ("NAME", "The sheet of a workbook."),
    "encoding": ("NAME", "The encoding of a text file. Default: UTF-8."),
}


def _add_table_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Show typer the flags that every command here takes in its `**table_flags`."""
    flags = [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=inspect.Parameter.empty if name in _REQUIRED_FLAGS else None,
            annotation=Annotated[str | None, Option(metavar=metavar, help=text)],
        )
        for name, (metavar, text) in _TABLE_FLAGS.items()
    ]
    file, *own_flags, _ = inspect.signature(command).parameters.values()
    vars(command)["__signature__"] = inspect.Signature([file, *flags, *own_flags])
    return command


def _drop_none(**keywords: Any) -> dict[str, Any]:
    return {name: value for name, value in keywords.items() if value is not None}


@_add_table_flags
def analyze(
    file: File,
    *,
    status: Status = None,
    horizon: Horizon = None,
    estimand: Estimand = None,
    instrument: Annotated[
        str | None, Option(metavar="COLUMN", help="A randomised offer of treatment.")
    ] = None,
    subgroups: Annotated[
        str | None,
        Option(metavar="'A,B>N'", help="Prespecified subgroups. Numbers: cut at N or the median."),
    ] = None,
    better: Annotated[
        str | None, Option(metavar="higher|lower", help="Which outcomes are desirable.")
    ] = None,
    predict: Annotated[
        Path | None, Option(metavar="FILE", help="New rows, whose effects go to predictions.csv.")
    ] = None,
    method: Annotated[
        str | None, Option(help="A name or a plug-in file. Default: auto, or latent-iv.")
    ] = None,
    groups: Annotated[str, Option(help="Number of subgroups, or auto.")] = "10",
    options: Options = None,
    plot: Annotated[str | None, Option(metavar="A,B", help="Covariates to draw.")] = None,
    seed: Seed = None,
    out: Out,
    overwrite: Overwrite = False,
    **table_flags: str | None,
) -> None:
    """Find subgroups in your data, and test whether their effects differ."""
    keywords = _drop_none(instrument=instrument, method=method, plot=plot, seed=seed, **table_flags)
    keywords |= _drop_none(status=status, horizon=horizon, estimand=estimand)
    keywords |= _drop_none(subgroups=subgroups, better=better, predict=predict)
    result = tehbench.analyze(
        file,
        groups=groups,
        options=parse_options(options),
        out=out,
        overwrite=overwrite,
        **keywords,
    )
    _print_result(result, out)
    if predict is not None:
        console.print(f"Predictions: {out.expanduser() / 'predictions.csv'}")


@_add_table_flags
def compare(
    file: File,
    *,
    small: Annotated[
        str | None,
        Option(metavar="A,B", help="The small models' covariates. Default: the first 3."),
    ] = None,
    plot: Annotated[
        str | None, Option(metavar="A,B", help="Covariates of the membership and effect figures.")
    ] = None,
    seed: Seed = None,
    out: Out,
    overwrite: Overwrite = False,
    **table_flags: str | None,
) -> None:
    """Say whether your trial's heterogeneity looks absent, continuous or discrete."""
    keywords = _drop_none(small=small, plot=plot, seed=seed, **table_flags)
    with error_console.status("Fitting ten models"):
        result = tehbench.compare(file, out=out, overwrite=overwrite, **keywords)
    _print_result(result, out)


@_add_table_flags
def power(
    file: File,
    *,
    status: Status = None,
    horizon: Horizon = None,
    estimand: Estimand = None,
    sizes: Annotated[
        str | None,
        Option(metavar="A,B", help="The subgroup's additional effects, in outcome units."),
    ] = None,
    share: Annotated[float | None, Option(help="The subgroup's proportion. Default: 0.25.")] = None,
    modifier: Annotated[
        str | None, Option(metavar="COLUMN", help="Defines the subgroup. Default: one at random.")
    ] = None,
    n: Annotated[int | None, Option(help="Resample your units to this many.")] = None,
    methods: Annotated[
        str | None, Option(help="Names or plug-in files. Default: bart,fs,latent-norm.")
    ] = None,
    options: Options = None,
    replicates: Annotated[int | None, Option(help="Data sets per size. Default: 50.")] = None,
    seed: Seed = None,
    jobs: Jobs = None,
    out: Out,
    overwrite: Overwrite = False,
    **table_flags: str | None,
) -> None:
    """Plant a subgroup in data like yours, and see which method finds it how often."""
    keywords = _drop_none(
        sizes=sizes, share=share, modifier=modifier, n=n, methods=methods, **table_flags
    )
    keywords |= _drop_none(replicates=replicates, seed=seed, jobs=jobs)
    keywords |= _drop_none(status=status, horizon=horizon, estimand=estimand)
    result = tehbench.power(
        file, options=parse_options(options), out=out, overwrite=overwrite, **keywords
    )
    _print_result(result, out)
    if result.failed:
        raise typer.Exit(1)


def _print_result(result: ReportedResult, out: Path) -> None:
    console.print(convert_keywords_to_flags(repr(result)))
    for table in result._document.summary_tables:
        if len(table.frame) <= _MAX_PRINTED_ROWS:
            print_table(table.frame, table.caption, table.label_count)
    console.print(f"\nReport: {out.expanduser() / 'report.html'}")
