"""`tehbench.available`."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from tehbench.core.errors import InputError
from tehbench.core.options import get_option_fields
from tehbench.core.seeding import restore_global_generators
from tehbench.metrics import Metric
from tehbench.plugins.loader import METHOD, METRIC, SCENARIO, ComponentKind, NoDefinitionError
from tehbench.plugins.registry import get_summary, list_loaders, resolve_component
from tehbench.studies.schema import list_built_in_studies, read_study


@restore_global_generators()
def available() -> pd.DataFrame:
    """List the studies, scenarios, methods and metrics that have a name.

    Returns
    -------
    DataFrame
        The columns `kind, name, description, options`. `options` maps each option's name to its
        default and its description.
    """
    rows: list[tuple[str, str, str, dict[str, Any]]] = [
        ("study", name, read_study(name).description, {}) for name in list_built_in_studies()
    ]
    for kind in (SCENARIO, METHOD, METRIC):
        rows += _describe_components(kind)
    return pd.DataFrame(rows, columns=["kind", "name", "description", "options"])


def _describe_components(kind: ComponentKind) -> Iterator[tuple[str, str, str, dict[str, Any]]]:
    for name in sorted(loaders := list_loaders(kind)):
        try:
            value = resolve_component(kind, name, loaders).value
        except NoDefinitionError:
            # A helper module beside a dropped-in plug-in.
            continue
        except InputError as error:
            yield kind.noun, name, f"Unavailable. {error}", {}
            continue
        if isinstance(value, Metric):
            yield kind.noun, name, value.title, {}
            continue
        options = {
            option: (getattr(value, option), field.metadata.get("description", ""))
            for option, field in get_option_fields(value).items()
        }
        yield kind.noun, name, get_summary(value), options
