"""From a plug-in file or a Python object to a method, a scenario or a metric."""

import inspect
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from tehbench.core.errors import InputError
from tehbench.core.process_state import restore_process_state
from tehbench.core.seeding import restore_global_generators
from tehbench.plugins.code_snapshot import CodeSnapshot, take_code_snapshot
from tehbench.plugins.sources import is_library_file


class ComponentKind(NamedTuple):
    """What distinguishes methods, scenarios and metrics when they are loaded."""

    noun: str
    function_name: str
    parameters: str
    suffixes: tuple[str, ...]

    @property
    def package(self) -> str:
        """The package of the built-in ones, and the name of the entry-point group."""
        return f"tehbench.{self.noun}s"

    @property
    def signature(self) -> str:
        return f"{self.function_name}({self.parameters})"


METHOD = ComponentKind("method", "fit", "data, rng", (".py", ".r"))
SCENARIO = ComponentKind("scenario", "sample", "rng", (".py",))
METRIC = ComponentKind("metric", "compute", "fit, sample", (".py",))
KINDS = (METHOD, SCENARIO, METRIC)


class NoDefinitionError(InputError):
    """A module does not define a component of the requested kind."""


@dataclass(frozen=True)
class FunctionComponent:
    """A plain function as a component of any kind."""

    function: Callable[..., Any] = field(repr=False)

    def fit(self, *arguments: Any) -> Any:
        return self.function(*arguments)

    sample = compute = fit


@contextmanager
def guard_user_code(origin: str) -> Iterator[None]:
    """Undo the block's changes to global state, and report an exception with its source line."""
    try:
        with restore_global_generators(), restore_process_state():
            yield
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        frames = [x for x in traceback.extract_tb(error.__traceback__) if x.name == "<module>"]
        frames = [x for x in frames if not is_library_file(Path(x.filename))] or frames
        location = ""
        if frames and not isinstance(error, SyntaxError):
            location = f" ({Path(frames[-1].filename).name}, line {frames[-1].lineno})"
        cause = f"{type(error).__name__}: {error}"
        raise InputError(f"{origin} failed to load: {cause}{location}") from error


def import_plugin(path: Path) -> tuple[ModuleType, CodeSnapshot]:
    """Snapshot and import the Python file at the absolute `path`."""
    with guard_user_code(str(path)):
        snapshot = take_code_snapshot(path)
        module = snapshot.activate(snapshot.origin)
    assert module is not None
    return module, snapshot


def instantiate_component(kind: ComponentKind, obj: Any, origin: str) -> Any:
    """Return the component that a module, a class, an instance or a function stands for."""
    if isinstance(obj, ModuleType):
        obj = find_definition(kind, obj, origin)
    if hasattr(obj, "get_params") or hasattr(obj, "const_marginal_effect"):
        raise InputError(
            f"{origin} is a scikit-learn or EconML estimator. "
            "Wrap it in tehbench.SLearner, tehbench.TLearner or tehbench.EconML."
        )
    if inspect.isclass(obj):
        with guard_user_code(origin):
            obj = obj()
    if callable(getattr(obj, kind.function_name, None)):
        return obj
    if callable(obj):
        return FunctionComponent(obj)
    raise InputError(f"{origin} is not a {kind.noun}: it has no {kind.signature}.")


def find_definition(kind: ComponentKind, module: ModuleType, origin: str) -> Any:
    """Return the module's METHOD (or SCENARIO, METRIC), or its one class, or its function."""
    variable = kind.noun.upper()
    if hasattr(module, variable):
        return getattr(module, variable)
    classes = [
        obj
        for name, obj in vars(module).items()
        if inspect.isclass(obj) and obj.__module__ == module.__name__
        if hasattr(obj, kind.function_name) and not name.startswith("_")
    ]
    if len(classes) == 1:
        return classes[0]
    if not classes and hasattr(module, kind.function_name):
        return getattr(module, kind.function_name)
    raise (InputError if classes else NoDefinitionError)(
        f"{origin} must define one class with {kind.signature}, or that function, "
        f"or {variable} = ...; it has {len(classes)} such classes."
    )
