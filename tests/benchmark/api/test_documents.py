import errno
from pathlib import Path

import pytest

import tehbench
from tehbench import Estimate, Fit, StorageError
from tehbench.core.outputs import LEDGER_NAME

pytestmark = pytest.mark.usefixtures("single_split")

COLUMNS = {"treatment": "arm", "outcome": "cost", "covariates": "all"}


def fit_constant(data, rng):
    return Fit([1.0] * data.n)


def fit_with_parameter(data, rng):
    return Fit([2.0] * data.n, parameters={"level": Estimate(2)})


def fail_test(data, rng):
    pytest.fail("The output directory is checked before any fit.")


def read_files(directory):
    return {path: path.read_bytes() for path in Path(directory).rglob("*") if path.is_file()}


@pytest.fixture
def analyze_into(trial_table):
    def analyze_table(out, method, source=trial_table, **keywords):
        return tehbench.analyze(source, out=out, method=method, **keywords, **COLUMNS)

    return analyze_table


def test_only_recorded_files_are_replaced(analyze_into, write_text, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    write_text("out/models.csv", "the user's")
    analyze_into("~/out", fit_with_parameter)
    with pytest.raises(StorageError, match="`overwrite=True`"):
        analyze_into("out", fail_test)
    analyze_into("out", fit_constant, overwrite=True)
    assert not Path("out/parameters.csv").exists()
    assert Path("out/models.csv").read_text() == "the user's"
    write_text("out/rules.csv", "edited")
    with pytest.raises(StorageError, match=r"rules\.csv"):
        analyze_into("out", fail_test, overwrite=True)


def test_input_and_foreign_files_are_never_overwritten(analyze_into, trial_table, tmp_path):
    trial_table.to_csv("units.csv", index=False)
    with pytest.raises(StorageError, match="overwrite the input"):
        analyze_into(tmp_path, fail_test, "units.csv", overwrite=True)
    with pytest.raises(StorageError, match="did not write"):
        analyze_into(tmp_path, fail_test, overwrite=True)
    with pytest.raises(StorageError, match="Cannot write"):
        analyze_into("units.csv/below", fail_test)


def test_full_disk_leaves_the_old_report_whole(analyze_into, monkeypatch):
    analyze_into("out", fit_with_parameter)
    before, write_bytes = read_files("out"), Path.write_bytes

    def write_until_full(path, content):
        if "profiles" in path.name:
            raise OSError(errno.ENOSPC, "No space left on device")
        return write_bytes(path, content)

    monkeypatch.setattr(Path, "write_bytes", write_until_full)
    with pytest.raises(StorageError, match="No space left"):
        analyze_into("out", fit_constant, overwrite=True)
    assert read_files("out") == before


def test_directory_of_version_0_1_is_adopted(analyze_into, write_text):
    page = "<title>Latent-class models of t.csv</title><pre>tehbench 0.1.0\nseed = 1</pre>"
    for name in ("report.html", "models.csv", "figures/loo.png", "power.csv"):
        write_text(f"out/{name}", page)
    with pytest.raises(StorageError, match="`overwrite=True`"):
        analyze_into("out", fail_test)
    assert not Path("out", LEDGER_NAME).exists()
    analyze_into("out", fit_constant, overwrite=True)
    names = {path.name for path in read_files("out")}
    assert {"units.csv", "power.csv"} <= names
    assert not {"models.csv", "loo.png"} & names


def test_result_writes_its_report_later(analyze_into):
    assert analyze_into(None, fit_constant).write_report("out") == Path("out/report.html")
    assert Path("out/figures/effects.pdf").is_file()
