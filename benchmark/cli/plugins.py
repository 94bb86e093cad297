"""Commands for writing a method, a scenario or a metric."""

import keyword
import re
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import tehbench
from tehbench.cli.output import console
from tehbench.cli.parameters import Options, parse_options
from tehbench.core.errors import InputError, make_unknown_name_error

Name = Annotated[str, Argument(help="Letters, digits, - and _. It becomes the file's name.")]
_SUFFIXES = {"python": ".py", "r": ".R"}


def create_method(
    name: Name, language: Annotated[str, Option(help="python or r.")] = "python"
) -> None:
    """Write a working method to edit: NAME.py or NAME.R."""
    if language.lower() not in _SUFFIXES:
        raise make_unknown_name_error("language", language, _SUFFIXES)
    _write_template("method", name, _SUFFIXES[language.lower()], "--methods bart,")


def create_scenario(name: Name) -> None:
    """Write a working scenario to edit: NAME.py."""
    _write_template("scenario", name, ".py", "--scenarios ")


def create_metric(name: Name) -> None:
    """Write a working metric to edit: NAME.py."""
    _write_template("metric", name, ".py", "--metrics ")


def check(
    target: Annotated[
        str, Argument(metavar="FILE_OR_NAME", help="A method, a scenario or a metric.")
    ],
    options: Options = None,
    time_limit: Annotated[float, Option(help="Seconds each check may take.")] = 600,
) -> None:
    """Check that a method, a scenario or a metric keeps its contract."""
    results = tehbench.check(target, options=parse_options(options), time_limit=time_limit)
    for name, result, message in results.itertuples(index=False, name=None):
        style = {"pass": "green", "FAIL": "red"}.get(result)
        console.print(f"{result:5} {name}" + f": {message}" * bool(message), style=style)
    if (results["result"] == "FAIL").any():
        raise typer.Exit(1)


def _write_template(noun: str, name: str, suffix: str, flag_prefix: str) -> None:
    from tehbench.core.files import write_file
    from tehbench.plugins.loader import KINDS
    from tehbench.plugins.registry import list_loaders

    name = name.removesuffix(suffix)
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,99}", name):
        raise InputError(f"NAME must be a letter, then letters, digits, - and _; got '{name}'.")
    if any(name in list_loaders(kind) for kind in KINDS if kind.noun == noun):
        raise InputError(f"There is already a {noun} named '{name}'. Choose another name.")
    path = Path(name + suffix)
    if path.exists():
        raise InputError(f"{path} exists already. Choose another name, or remove it first.")
    template = (Path(__file__).parent / "templates" / f"{noun}{suffix}.txt").read_text("utf-8")
    class_name = "".join(part.capitalize() for part in re.split("[-_]", name))
    if keyword.iskeyword(class_name) or class_name in re.findall(r"\w+", template):
        class_name += noun.capitalize()
    for placeholder, text in {"%CLASS%": class_name, "%FILE%": path.name, "%NAME%": name}.items():
        template = template.replace(placeholder, text)
    write_file(path, template)
    console.print(f"Wrote {path}. Edit it, then:\n  tehbench check {path}")
    console.print(f"  tehbench run subgroups {flag_prefix}{path} --replicates 10")
