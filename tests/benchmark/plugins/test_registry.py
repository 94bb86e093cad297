import importlib
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tehbench
from tehbench import InputError
from tehbench.plugins import configure_method
from tehbench.plugins.loader import METHOD, SCENARIO
from tehbench.plugins.sources import BUILT_IN_DIRECTORIES


@pytest.mark.parametrize("kind", [METHOD, SCENARIO], ids=lambda kind: kind.noun)
def test_module_index_lists_every_built_in_name(kind):
    for module, names in importlib.import_module(kind.package).MODULES.items():
        imported = importlib.import_module(f"{kind.package}.{module}")
        assert set(getattr(imported, f"{kind.noun.upper()}S", ())) == set(names)
    assert not [x for x in tehbench.available()["description"] if x.startswith("Unavailable")]


def test_two_plugins_keep_their_own_helpers(run_study, write_text):
    source = "def fit(data, rng):\n    import helper\n    return data.outcome * 0 + helper.VALUE"
    for name, value in (("one", 6), ("two", 8)):
        write_text(f"{name}/{name}.py", source)
        write_text(f"{name}/helper.py", f"VALUE = {value}")
    write_text("metric/helper.py", "VALUE = 70")
    write_text(
        "metric/value.py", "def compute(fit, sample):\n    import helper\n    return helper.VALUE"
    )
    run = run_study(["one/one.py", "two/two.py"], "A", metrics="metric/value.py")
    assert run.table("pehe")["A"].to_dict() == {"one": 1, "two": 3}
    assert set(run.replicates["value"]) == {70}


def test_script_without_main_guard_runs_its_own_classes(write_text):
    write_text("imported.py", "def fit(data, rng): return [7] * data.n")
    write_text(
        "script.py",
        """
        import imported, tehbench
        class Five:
            def fit(self, data, rng):
                return tehbench.Fit(effect=[5] * data.n)
        methods = [Five, imported.fit]
        run = tehbench.run(scenarios="A", methods=methods, replicates=2, no_report=True)
        print(*run.table("pehe")["A"])
        """,
    )
    assert subprocess.check_output([sys.executable, "script.py"], text=True) == "0.0 2.0\n"


def test_broken_entry_point_affects_no_other(write_text, monkeypatch, run_study):
    write_text("site/pack-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: pack\nVersion: 1")
    points = "[tehbench.methods]\npacked = pack_good:fit\nbroken = pack_bad:fit"
    write_text("site/pack-1.dist-info/entry_points.txt", points)
    write_text("site/pack_good.py", "def fit(data, rng):\n    return data.outcome * 0")
    write_text("site/pack_bad.py", "\nimport not_installed")
    monkeypatch.syspath_prepend("site")
    descriptions = tehbench.available().set_index("name")["description"]
    assert "'not_installed' (pack_bad.py, line 2)" in descriptions["broken"]
    assert run_study(["packed"], "A").table("pehe").loc["packed", "A"] == 5


def test_file_dropped_into_methods_is_found(write_text, monkeypatch, run_study, tmp_path):
    shutil.copytree(BUILT_IN_DIRECTORIES["tehbench.methods"], "methods")
    monkeypatch.setitem(BUILT_IN_DIRECTORIES, "tehbench.methods", tmp_path / "methods")
    write_text(
        "methods/dropped.py", "import helper\ndef fit(data, rng): return [helper.VALUE] * data.n"
    )
    write_text("methods/helper.py", "VALUE = 4")
    write_text("methods/typo.py", "def fit(data, rng)\n    pass")
    assert run_study(["dropped"], "A").table("pehe").loc["dropped", "A"] == 1
    descriptions = tehbench.available().set_index("name")["description"]
    assert "SyntaxError" in descriptions["typo"]
    assert "helper" not in descriptions


@pytest.mark.parametrize(
    ("entry", "pattern"),
    [
        ("BART", "mean 'bart'"),
        ("absent.py", "absent.py"),
        ("gbm.py", "clashes"),
        ("empty.py", r"fit\(data, rng\)"),
        (np.pi, "float"),
    ],
)
def test_invalid_entry_is_named(entry, pattern):
    Path("gbm.py").touch()
    Path("empty.py").touch()
    with pytest.raises(InputError, match=pattern):
        configure_method(entry)
