"""The format of a study file."""

import tomllib
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from tehbench.core.errors import InputError, make_unknown_name_error
from tehbench.core.seeding import DEFAULT_SEED
from tehbench.plugins.registry import is_file_name

MAX_FITS = 10_000_000


class Entry(BaseModel):
    """A scenario, a method or a metric of a study."""

    model_config = ConfigDict(extra="forbid")

    name: Any
    """A name or a plug-in file; from Python also a class, an instance or a function."""
    label: Annotated[str, Field(min_length=1)] | None = None
    options: dict[str, Any] = {}
    sweep: dict[str, Annotated[list[Any], Field(min_length=1)]] = {}

    @model_validator(mode="before")
    @classmethod
    def _wrap_bare_name(cls, value: Any) -> Any:
        return value if isinstance(value, dict | Entry) else {"name": value}


class Study(BaseModel):
    """The content of a study file."""

    model_config = ConfigDict(extra="forbid")

    description: str = ""
    scenarios: list[Entry] = Field(min_length=1)
    methods: list[Entry] = Field(min_length=1)
    metrics: list[Entry] = []
    replicates: int = Field(100, ge=1, le=MAX_FITS)
    seed: int = Field(DEFAULT_SEED, ge=0)
    groups: Any = None
    time_limit: float = Field(3600, gt=0, le=1_000_000)


def list_built_in_studies() -> dict[str, Path]:
    """Return the files of the built-in studies by name."""
    return {path.stem: path for path in sorted(Path(__file__).parent.glob("*.toml"))}


def read_study(study: str | Path) -> Study:
    """Read a built-in study or a TOML file, whose plug-in paths are relative to itself."""
    path = list_built_in_studies().get(str(study), Path(study).expanduser())
    if path.suffix.lower() != ".toml" and not path.is_file():
        raise make_unknown_name_error("study", str(study), list_built_in_studies())
    try:
        content = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read {study}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{study} is not UTF-8 text. Save it as UTF-8.") from error
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{study} is not valid TOML: {error}.") from error
    parsed = validate_study(content, f"{study}: ")

    def resolve_path(value: Any) -> Any:
        is_plugin = isinstance(value, str) and is_file_name(value)
        return str(path.parent / Path(value).expanduser()) if is_plugin else value

    for entry in [*parsed.scenarios, *parsed.methods, *parsed.metrics]:
        if not isinstance(entry.name, str):
            raise InputError(f"{study}: name must be a string; got {entry.name!r}.")
        entry.name = resolve_path(entry.name)
        entry.options = {name: resolve_path(value) for name, value in entry.options.items()}
    return parsed


def validate_study(content: dict[str, Any], prefix: str = "") -> Study:
    """Return `content` as a study. An error gives its location, as in methods[2].sweep."""
    try:
        return Study.model_validate(content)
    except ValidationError as error:
        # A misspelt key also makes the correct one missing, and is the more useful report.
        first = min(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
        keys = (f"[{key + 1}]" if isinstance(key, int) else f".{key}" for key in first["loc"])
        location = "".join(keys).lstrip(".")
        message = f"{first['msg']}; got {first['input']!r:.100}."
        if first["type"] == "missing":
            message = f"{first['msg']}."
        elif first["type"] == "extra_forbidden":
            known = (Study if len(first["loc"]) == 1 else Entry).model_fields
            message = str(make_unknown_name_error("key", str(first["loc"][-1]), known))
        raise InputError(f"{prefix}{location}: {message}") from error
