"""Running the R peers."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import pandas as pd
import pytest


def run_r(script, tables, *args):
    """Run a script on a directory of NAME.csv files, and read the CSV files it writes to out/."""
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        (directory / "out").mkdir()
        for stem, table in tables.items():
            table.to_csv(directory / f"{stem}.csv", index=False)
        command = ["Rscript", str(script), name, *map(str, args)]
        process = subprocess.run(command, capture_output=True, text=True)
        if process.returncode:
            raise RuntimeError(f"{script} failed:\n{process.stderr}")
        return {path.stem: pd.read_csv(path) for path in (directory / "out").glob("*.csv")}


def has_r(*packages):
    check = "; ".join(f"stopifnot(nzchar(system.file(package = '{name}')))" for name in packages)
    if shutil.which("Rscript") is None:
        return False
    return subprocess.run(["Rscript", "-e", check or "0"], capture_output=True).returncode == 0


def needs_r(*packages):
    return pytest.mark.skipif(not has_r(*packages), reason=f"needs R {' '.join(packages)}")
