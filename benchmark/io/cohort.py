"""From a user's table to `Data`, with a note for every row and column that is not used as given."""

import os
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from tehbench.core.arrays import Labels, Matrix
from tehbench.core.data import Data
from tehbench.core.errors import InputError
from tehbench.core.survival.follow_up import check_follow_up
from tehbench.core.variables import Variable
from tehbench.io import dependence, encoding, leakage, notes, roles
from tehbench.io.covariates import read_binary_levels, read_covariates
from tehbench.io.filtered_table import FilteredTable
from tehbench.io.outcomes import check_undeclared_censoring, read_outcome_columns
from tehbench.io.parsing import ColumnParser
from tehbench.io.prespecified import SubgroupVariable, read_subgroup_variables
from tehbench.io.readers import RawTable, read_table
from tehbench.io.spec import Names, TableSpec, find_column, find_columns, format_list, format_names
from tehbench.methods.numerics.clusters import (
    MIN_CLUSTER_COUNT,
    count_clusters,
    count_clusters_by_arm,
)

type Source = str | os.PathLike[str] | pd.DataFrame

MIN_ARM_SIZE = 5

_ROLES = ("treatment", "outcome", "status", "baseline", "instrument", "id", "propensity", "cluster")


@dataclass(frozen=True, eq=False)
class Cohort:
    """The units that are analysed.

    Attributes
    ----------
    data : Data
        The encoded table.
    file_name : str or None
        None for a data frame.
    outcome_name : str
        The outcome's column, with its event or baseline.
    arm_names : tuple of (str, str)
        The control arm and the treated arm, as "column = level".
    rows : ndarray of shape (n_units,)
        Each unit's 1-based data row.
    index : pandas.Index
        Each unit's label in the table.
    ids : Series or None
        The column that `id` names.
    cluster_name : str or None
        The column that `cluster` names.
    imbalanced : tuple of str
        The variables that differ between the arms by more than chance.
    notes : tuple
        What was dropped or noticed, as the types of `io.notes`.
    parser : ColumnParser
        The table's conventions, for reading new rows.
    binary_levels : mapping of str to tuple of str
        How the table writes 0 and 1, for the numeric variables that have only those values.
    subgroup_variables : tuple of SubgroupVariable
        The prespecified subgroups.
    better : {"higher", "lower"} or None
        Which outcomes are desirable, if the user said so.
    row_arms : ndarray of shape (n_rows,)
        The arm of every data row, used or not: 0, 1, or −1 for another arm or none.
    """

    data: Data
    file_name: str | None
    outcome_name: str
    arm_names: tuple[str, str]
    rows: Labels
    index: pd.Index
    ids: pd.Series | None
    cluster_name: str | None
    imbalanced: tuple[str, ...]
    notes: tuple[notes.Note, ...]
    parser: ColumnParser
    binary_levels: Mapping[str, tuple[str, ...]]
    subgroup_variables: tuple[SubgroupVariable, ...]
    better: str | None
    row_arms: Labels

    @property
    def is_confounded(self) -> bool:
        """Whether the arms are imbalanced, or their known probabilities vary between units."""
        known = self.data.propensity
        return bool(self.imbalanced) if known is None else bool(np.ptp(known))

    def get_level_names(self, variable: Variable) -> tuple[str, ...]:
        """Return the names of the values 0, 1, … of `variable.decode`, or () for a measurement."""
        return variable.levels or self.binary_levels.get(variable.name, ())

    def find_covariates(self, requested: Names) -> list[str]:
        """Return the names in `data.names` of the `requested` variables or encoded columns."""
        names = self.data.names
        columns: dict[str, tuple[int, ...]] = {name: (index,) for index, name in enumerate(names)}
        columns |= {variable.name: variable.all_columns for variable in self.data.variables}
        matches = find_columns(requested, list(columns))
        return list(dict.fromkeys(names[index] for match in matches for index in columns[match]))

    def encode_frame(self, frame: pd.DataFrame) -> Matrix:
        """Return the covariates of new rows. `frame` has the table's columns or `data.names`."""
        names = self.data.names
        has_variables = all(variable.name in frame for variable in self.data.variables)
        if not has_variables and all(name in frame for name in names):
            return frame[list(names)].to_numpy(dtype=float)
        return encoding.encode_frame(frame, self.data.variables, self.parser)


def load_cohort(source: Source, spec: TableSpec) -> Cohort:
    """Read, select, encode and check a table. What would give a wrong result is an error."""
    expected_names = {str(spec.treatment), str(spec.outcome)}
    table = FilteredTable(read_source(source, expected_names, spec.sheet, spec.encoding), spec)
    columns = _find_role_columns(spec, table.names)
    covariate_names = _select_covariates(spec, table.names, columns)

    treatment, arm_names = _select_rows(table, columns, spec)
    outcome, status, outcome_name = read_outcome_columns(table, columns, spec)
    covariate_names = check_undeclared_censoring(table, columns, outcome, covariate_names, spec)
    covariates, variables = read_covariates(table, covariate_names, spec)
    instrument = propensity = cluster = None
    if "cluster" in columns:
        cluster = table.parse_column(columns["cluster"]).to_levels().codes
    if "instrument" in columns:
        instrument = roles.read_instrument(table.parse_column(columns["instrument"]))
    if "propensity" in columns:
        propensity = table.parse_column(columns["propensity"]).to_numbers()
    elif spec.constant_propensity is not None:
        propensity = np.full(len(outcome), spec.constant_propensity)
    names = [name for variable in variables for name in variable.column_names]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(
            f"Rename the column '{repeated[0]}': an indicator of another has that name."
        )
    data = Data(
        covariates,
        treatment,
        outcome,
        names,
        instrument,
        propensity,
        variables=variables,
        cluster=cluster,
        outcome_type=spec.outcome_type,
        status=status,
        horizon=spec.horizon,
        estimand=spec.estimand,
        better=spec.better,
    )
    check_follow_up(data, arm_names)

    ids = _read_ids(table, columns["id"], spec) if "id" in columns else None
    _check_dependence(table, data, spec)
    leakage.check_allocation(data)
    leakage.check_leakage(data, columns["treatment"], outcome_name)
    for note in leakage.find_post_treatment_covariates(data):
        if spec.uses_all_covariates:
            raise _make_post_treatment_error(note)
        table.notes.append(note)
    subgroup_variables = read_subgroup_variables(table, columns, data, spec)
    return Cohort(
        data=data,
        file_name=None if isinstance(source, pd.DataFrame) else Path(source).name,
        outcome_name=outcome_name,
        arm_names=arm_names,
        rows=table.kept + 1,
        index=table.cells.index[table.kept],
        ids=ids,
        cluster_name=columns.get("cluster"),
        imbalanced=tuple(leakage.find_imbalanced_covariates(data)),
        notes=tuple(table.notes),
        parser=table.parser,
        binary_levels=read_binary_levels(table, data),
        subgroup_variables=subgroup_variables,
        better=spec.better,
        row_arms=_read_row_arms(table, columns["treatment"], treatment),
    )


def read_source(
    source: Source, expected_names: Collection[str], sheet: str | None, encoding: str | None
) -> RawTable:
    """Return a data frame as it is, or read a file whose header has `expected_names`."""
    if isinstance(source, pd.DataFrame):
        return RawTable(source)
    if not isinstance(source, str | os.PathLike):
        raise InputError(
            f"file must be a path or a pandas data frame; got {type(source).__name__}."
        )
    return read_table(Path(source).expanduser(), expected_names, sheet, encoding)


def _find_role_columns(spec: TableSpec, names: list[str]) -> dict[str, str]:
    """Return the name of the column that each role has."""
    columns: dict[str, str] = {}
    for role in _ROLES:
        requested = getattr(spec, role)
        if requested is None or (role == "propensity" and spec.constant_propensity is not None):
            continue
        if role == "cluster" and spec.declares_independence:
            continue
        name = find_column(requested, names)
        for other in columns:
            if columns[other] == name and (other, role) != ("id", "cluster"):
                raise InputError(f"Column '{name}' cannot be both `{other}` and `{role}`.")
        columns[role] = name
    return columns


def _select_covariates(spec: TableSpec, names: list[str], columns: dict[str, str]) -> list[str]:
    reserved = {name: role for role, name in columns.items() if role != "baseline"}
    if spec.uses_all_covariates:
        selected = [name for name in names if name not in reserved]
    else:
        selected = find_columns(spec.covariates, names)
    excluded = find_columns(spec.exclude, names)
    selected = [name for name in selected if name not in excluded]
    for name in selected:
        if name in reserved:
            raise InputError(f"Column '{name}' cannot be both `{reserved[name]}` and a covariate.")
    return selected


def _select_rows(
    table: FilteredTable, columns: dict[str, str], spec: TableSpec
) -> tuple[Labels, tuple[str, str]]:
    """Drop the rows that cannot be used. Return the others' treatment, and the arms' names."""
    event_role = "status" if "status" in columns else "outcome"
    for role in ("outcome", "status", "treatment", "baseline", "instrument", "cluster"):
        if role not in columns:
            continue
        column = table.parse_column(columns[role])
        if role == event_role and spec.event is not None and roles.count_levels(column) == 1:
            continue  # The empty cells are the rows without the event.
        if role == event_role:
            remedy = f"If those rows had no event, add `event='{format_list(column.texts, 1)}'`."
            roles.check_not_single_valued(column, remedy)
        elif role in ("treatment", "instrument"):
            roles.check_not_single_valued(column, "If empty means no, fill those cells in.")
        table.drop_rows(column.is_missing, column.name)
    table.check_size()
    arms, arm_names = roles.read_arms(table.parse_column(columns["treatment"]), spec)
    table.drop_rows(arms < 0, None)
    table.check_size()
    treatment = arms[arms >= 0]
    for name, size in zip(arm_names, np.bincount(treatment, minlength=2), strict=True):
        if size < MIN_ARM_SIZE:
            raise InputError(f"The arm {name} has {size} usable rows, and requires {MIN_ARM_SIZE}.")
    return treatment, arm_names


def _read_row_arms(table: FilteredTable, name: str, treatment: Labels) -> Labels:
    """Return the arm of every row, from the used rows that have the same level of treatment."""
    cells = table.cells.iloc[:, table.names.index(name)]
    codes, names = table.parser.parse_column(name, cells).to_levels()
    arms = np.full(len(names) + 1, -1)
    arms[codes[table.kept]] = treatment
    return arms[codes]


def _check_dependence(table: FilteredTable, data: Data, spec: TableSpec) -> None:
    if spec.declares_independence:
        return
    if data.cluster is not None:
        count, arm_count = count_clusters(data), min(count_clusters_by_arm(data))
        if count < MIN_CLUSTER_COUNT or arm_count < MIN_ARM_SIZE:
            raise InputError(
                f"`cluster` '{spec.cluster}' has {count} clusters, and {arm_count} in one arm. At "
                f"least {MIN_CLUSTER_COUNT} and {MIN_ARM_SIZE} are required. A few sites that each "
                "have both arms can be a categorical covariate instead."
            )
    columns = ((name, table.get_cells_at(i)) for i, name in enumerate(table.names))
    dependence.check_independence(data, columns)
    if data.cluster is None and (duplicates := dependence.check_duplicates(data)):
        table.notes.append(duplicates)


def _make_post_treatment_error(note: notes.PostTreatmentCovariates) -> InputError:
    causes = {
        "threshold": "is a threshold of the outcome",
        "imbalance": "differs between the arms by more than randomisation allows",
    }
    return InputError(
        f"{'Each of ' * (len(note.names) > 1)}{format_names(note.names)} {causes[note.evidence]}, "
        "so it may have been measured after treatment. Use `exclude`, or list the `covariates` "
        "to keep it."
    )


def _read_ids(table: FilteredTable, name: str, spec: TableSpec) -> pd.Series:
    ids, column = table.get_cells(name), table.parse_column(name)
    repeated = ids[pd.Index(column.codes).duplicated() & ~column.is_missing]
    if len(repeated) and spec.cluster is None:
        raise InputError(
            f"`id` column '{name}' has {repeated.iloc[0]} more than once. If those rows are of one "
            f"unit, add `cluster='{name}'`. If they are independent, add `cluster='none'`."
        )
    return ids.rename(name).copy()
