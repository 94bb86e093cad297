"""The command line: a thin layer over the Python calls. Commands import them only when run."""

import atexit
import gc
import io
import sys
from typing import Annotated

import typer

import tehbench
from tehbench.cli import own_data, plugins, studies
from tehbench.cli.output import console, convert_keywords_to_flags, error_console
from tehbench.core.errors import InputError

app = typer.Typer(
    help="Benchmark methods that find treatment-effect subgroups, and use them on your own data.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
app.command("run")(studies.run)
app.command("report")(studies.write_report)
app.command("figures")(studies.write_figures)
app.command("list")(studies.list_components)
app.command("sample")(studies.sample)
app.command("analyze")(own_data.analyze)
app.command("compare")(own_data.compare)
app.command("power")(own_data.power)
app.command("new-method")(plugins.create_method)
app.command("new-scenario")(plugins.create_scenario)
app.command("new-metric")(plugins.create_metric)
app.command("check")(plugins.check)


def _print_version(requested: bool) -> None:
    if requested:
        console.print(f"tehbench {tehbench.__version__}")
        raise typer.Exit


@app.callback()
def _parse_global_flags(
    version: Annotated[
        bool,
        typer.Option("--version", help="Show the version.", callback=_print_version, is_eager=True),
    ] = False,
) -> None:
    pass


def main() -> None:
    """Run the command in `sys.argv`. An `InputError` gives one line and exit status 2."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # The output's encoding may lack "−" or a character of a user's name.
            stream.reconfigure(errors="backslashreplace")
    # Python would otherwise search all imported modules for cycles as it exits.
    atexit.register(gc.freeze)
    try:
        app()
    except InputError as error:
        error_console.print(f"Error: {convert_keywords_to_flags(str(error))}")
        sys.exit(2)
