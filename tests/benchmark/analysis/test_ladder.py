import pytest

from tehbench.analysis.ladder import make_reference_units
from tehbench.io.cohort import load_cohort
from tehbench.io.spec import TableSpec


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        ("age", ["north", "north"]),
        ("site=north", ["south", "north"]),
        ("site=Zürich", ["north", "Zürich"]),
    ],
)
def test_reference_unit_has_exactly_one_level(trial_table, column, expected):
    table = trial_table.assign(site=["north"] * 5 * 10 + ["south"] * 40 + ["Zürich"] * 30)
    data = load_cohort(table, TableSpec("arm", "cost", "age,site")).data
    units, site = make_reference_units(data, data.names.index(column), (0, 1)), data.variables[1]
    assert units[:, site.columns].sum(axis=1).tolist() == [1, 1]
    assert [site.levels[int(index)] for index in site.decode(units)] == expected
