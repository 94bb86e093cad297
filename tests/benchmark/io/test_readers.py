import csv
import datetime
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest

from tehbench.core import delimited
from tehbench.core.errors import InputError
from tehbench.io import readers
from tehbench.io.cohort import load_cohort
from tehbench.io.notes import SkippedLines
from tehbench.io.spec import TableSpec


def load_table(source, **keywords):
    return load_cohort(source, TableSpec("arm", "cost", "all", **keywords))


def assert_same_data(cohort, table):
    expected = load_table(table)
    pd.testing.assert_frame_equal(
        cohort.data.to_frame().rename(columns=str.lower),
        expected.data.to_frame().rename(columns=str.lower),
        check_exact=True,
    )
    np.testing.assert_array_equal(cohort.rows, expected.rows)


def format_cost(table, template):
    return table.assign(cost=table["cost"].map(template.format))


TEXT_VARIANTS = {
    "plain": lambda t: t.to_csv(index=False),
    "row numbers": lambda t: t.to_csv(),
    "tabs": lambda t: t.to_csv(index=False, sep="\t"),
    "spaces": lambda t: t.to_csv(index=False, sep=" ", na_rep="NA"),
    "decimal commas": lambda t: t.to_csv(index=False, sep=";", decimal=","),
    "all quoted": lambda t: t.to_csv(index=False, quoting=csv.QUOTE_ALL),
    "windows": lambda t: "\ufeff" + t.to_csv(index=False, lineterminator="\r\n"),
    "title and note": lambda t: f'A "trial, 2020\n\n{t.to_csv(index=False)}\nSource: us\n',
    "empty rows": lambda t: t.to_csv(index=False).replace("\n", "\n,,,,\n\n", 5),
    "padding": lambda t: t.to_csv(index=False).replace(",", " , "),
    "upper case": lambda t: t.to_csv(index=False).upper(),
    "missing words": lambda t: t.to_csv(index=False, na_rep="N/A"),
    "yes and no": lambda t: t.assign(arm=t["arm"].map({0: "No", 1: "YES"})).to_csv(index=False),
    "true and false": lambda t: t.assign(arm=t["arm"] == 1).to_csv(index=False),
    "currency": lambda t: format_cost(t, "${:,.2f}").to_csv(index=False),
}


@pytest.mark.parametrize("variant", TEXT_VARIANTS)
def test_text_variant_gives_the_same_data(trial_table, tmp_path, variant):
    path = tmp_path / "trial.csv"
    path.write_bytes(TEXT_VARIANTS[variant](trial_table).encode())
    assert_same_data(load_table(path), trial_table)


WRITERS = {
    "trial.csv.gz": lambda t, path: t.to_csv(path, index=False),
    "trial.parquet": lambda t, path: t.to_parquet(path),
    "trial.xlsx": lambda t, path: t.to_excel(path, index=False, startrow=2),
    "trial.dta": lambda t, path: t.to_stata(path, write_index=False, version=118),
    "trial.sav": pyreadstat.write_sav,
    "trial.zsav": lambda t, path: pyreadstat.write_sav(t, path, compress=True),
    "v5.xpt": lambda t, path: pyreadstat.write_xport(t, path, file_format_version=5),
    "v8.XPT": lambda t, path: pyreadstat.write_xport(t, path, file_format_version=8),
}


@pytest.mark.parametrize("name", WRITERS)
def test_format_gives_the_same_data(trial_table, tmp_path, name):
    table = trial_table.assign(note=["abcdefghijklmnop"] + [""] * 119)
    WRITERS[name](table, tmp_path / name)
    assert_same_data(load_table(tmp_path / name), table)


@pytest.mark.parametrize("name", WRITERS)
def test_dates_are_rejected_in_every_format(trial_table, tmp_path, name):
    WRITERS[name](
        trial_table.assign(day=pd.to_datetime(trial_table["age"], unit="D")), tmp_path / name
    )
    with pytest.raises(InputError, match="'day' contains dates"):
        load_table(tmp_path / name)


def test_transport_date_without_time_is_rejected(trial_table, tmp_path):
    days = [datetime.date(2020, 1, 1 + age % 28) for age in trial_table["age"]]
    pyreadstat.write_xport(trial_table.assign(day=days), tmp_path / "trial.xpt")
    with pytest.raises(InputError, match="'day' contains dates"):
        load_table(tmp_path / "trial.xpt")


@pytest.fixture(params=[("trial.dta", pyreadstat.write_dta), ("trial.sav", pyreadstat.write_sav)])
def write_labelled(request, tmp_path):
    name, write = request.param

    def write_file(table, **labels):
        write(table, tmp_path / name, variable_value_labels=labels)
        return tmp_path / name

    return write_file


def test_partly_labelled_column_stays_numeric(trial_table, write_labelled):
    path = write_labelled(trial_table, age={-9: "Refused", 20: "Youngest"})
    assert_same_data(load_table(path), trial_table)


def test_fully_labelled_covariate_is_a_category(trial_table, write_labelled):
    table = trial_table.assign(site=np.resize([1, 2, 3, 9], 120))
    path = write_labelled(table, site={1: "north", 2: "other", 3: "Other", 9: "Refused"})
    for marker in ("9", "refused", "site=9"):
        site = load_table(path, missing=marker).data.variables[-1]
        assert site.levels == ("north", "other (2)", "Other (3)")
        assert site.missing_column is not None


@pytest.mark.parametrize("treated", [2, "2", "drug"])
def test_arm_is_named_by_code_or_label(trial_table, write_labelled, treated):
    table = trial_table.assign(arm=trial_table["arm"] + 1)
    cohort = load_table(write_labelled(table, arm={1: "Placebo", 2: "Drug"}), treated=treated)
    np.testing.assert_array_equal(cohort.data.treatment, trial_table["arm"])
    assert cohort.arm_names == ("arm = Placebo", "arm = Drug")


@pytest.mark.parametrize("treated", [None, 1, "yes"])
def test_yes_and_no_labels_decide_over_codes(trial_table, write_labelled, treated):
    path = write_labelled(trial_table.assign(arm=2 - trial_table["arm"]), arm={1: "Yes", 2: "No"})
    assert_same_data(load_table(path, treated=treated), trial_table)


def test_labelled_outcome_is_read_by_its_codes(trial_table, write_labelled):
    table = trial_table.assign(cost=np.resize([0, 1, 2], 120))
    assert_same_data(load_table(write_labelled(table, cost={0: "a", 1: "b", 2: "c"})), table)


def test_integer_categories_in_parquet_stay_categories(trial_table, tmp_path):
    trial_table.assign(site=pd.Categorical(np.resize([5, 7, 9], 120))).to_parquet(tmp_path / "t.pq")
    assert load_table(tmp_path / "t.pq").data.variables[-1].levels == ("5", "7", "9")


@pytest.mark.parametrize("name", ["trial.csv.gz", "trial.xlsx"])
def test_spreadsheet_error_is_rejected_unless_declared_missing(trial_table, tmp_path, name):
    table = trial_table.astype({"cost": object})
    table.loc[4, "cost"] = "#DIV/0!"  # openpyxl stores this text as an error cell
    WRITERS[name](table, tmp_path / name)
    with pytest.raises(InputError, match="data row 5 has '#DIV/0!'"):
        load_table(tmp_path / name)
    assert 5 not in load_table(tmp_path / name, missing="#DIV/0!").rows


def test_skipped_footnote_is_noted(trial_table, tmp_path):
    (tmp_path / "t.csv").write_text(trial_table.to_csv(index=False) + "Source: us\n", "utf-8")
    assert load_table(tmp_path / "t.csv").notes == (SkippedLines({122: "Source: us"}),)


def test_sheet_is_detected_unless_two_have_the_columns(trial_table, tmp_path):
    path = tmp_path / "trial.xlsx"
    with pd.ExcelWriter(path) as workbook:
        pd.DataFrame({"About": ["A trial"]}).to_excel(workbook, sheet_name="notes")
        trial_table.to_excel(workbook, sheet_name="data", index=False)
    assert_same_data(load_table(path), trial_table)
    with pd.ExcelWriter(path, mode="a") as workbook:
        trial_table.head(50).to_excel(workbook, sheet_name="pilot", index=False)
    with pytest.raises(InputError, match=r"data, pilot.*`sheet`"):
        load_table(path)
    assert load_table(path, sheet="pilot").data.n == 50


def test_ambiguous_decimal_mark_must_be_given(trial_table, tmp_path):
    table = trial_table.drop(columns="weight").assign(cost=trial_table["cost"].round())
    path = tmp_path / "trial.csv"
    format_cost(table, "{:,.0f}").to_csv(path, index=False)
    with pytest.raises(InputError, match=r"could mean \d{4} or \d\.\d+.*`decimal"):
        load_table(path)
    assert_same_data(load_table(path, decimal="."), table)
    assert load_table(path, decimal=",").data.outcome == pytest.approx(table["cost"] / 1000)


def test_other_encoding_must_be_given(trial_table, tmp_path):
    path = tmp_path / "trial.csv"
    trial_table.to_csv(path, index=False, encoding="cp1252")
    with pytest.raises(InputError, match="`encoding"):
        load_table(path)
    assert_same_data(load_table(path, encoding="cp1252"), trial_table)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "arm,cost,age\n", "Too few rows"),
        ("a.csv", "arm,cost,cost\n1,2,3\n", "2 columns are called 'cost'"),
        ("a.csv", "arm;costs;age\n1;2,5;3\n", "Did you mean 'costs'"),
        ("a.rds", "", r"R data \(.rds\), which is not supported"),
        ("a.dta.gz", "", "Decompress"),
        *((f"a.{suffix}", "arm,cost\n", "Cannot read") for suffix in ("xlsx", "pq", "sav", "gz")),
    ],
)
def test_unreadable_file_names_the_cause(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=message):
        load_table(tmp_path / name)


@pytest.mark.parametrize("name", WRITERS)
def test_row_limit_applies_to_every_format(trial_table, tmp_path, monkeypatch, name):
    WRITERS[name](trial_table, tmp_path / name)
    monkeypatch.setattr(delimited, "MAX_FILE_ROWS", 100)
    with pytest.raises(InputError, match="limit of 100 rows"):
        load_table(tmp_path / name)


def test_parquet_limits_are_checked_before_the_data_are_read(tmp_path, monkeypatch):
    path = tmp_path / "large.parquet"
    pq.write_table(pa.table({"arm": np.zeros(1000), "cost": np.zeros(1000)}), path)
    content = path.read_bytes()
    path.write_bytes(content[:4] + b"\xff" * 40 + content[44:])  # Only the metadata stay valid.
    monkeypatch.setattr(readers, "MAX_CELLS", 1999)
    with pytest.raises(InputError, match="limit of 1,999 cells"):
        load_table(path)


def test_workbook_size_is_checked_uncompressed(tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "large.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", " " * 100_000)
    monkeypatch.setattr(delimited, "MAX_FILE_BYTES", 10_000)
    with pytest.raises(InputError, match="limit of 10,000 bytes"):
        load_table(tmp_path / "large.xlsx")
