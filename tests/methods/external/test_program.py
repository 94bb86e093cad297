import sys

import numpy as np
import pytest

from tehbench import InputError, NotApplicable, Program
from tehbench.core.validation import fit_method
from tehbench.plugins import configure_scenario


def fit_scenario(method, scenario="B", **options):
    rng = np.random.default_rng(4)
    sample = configure_scenario(scenario, options).value.sample(rng)
    return fit_method(method, sample.data, rng), sample


def make_program(tmp_path, text, **settings):
    (tmp_path / "my method.py").write_text("import sys, csv, time\n" + text)
    return Program([sys.executable, "my method.py"], ["my method.py"], tmp_path, **settings)


def test_external_program_gets_exact_data_and_a_small_seed(tmp_path):
    text = """
assert 0 < int(sys.argv[3]) < 2**31
rows = [row["outcome"] for row in csv.DictReader(open(sys.argv[1]))]
open(sys.argv[2], "w").write("\\n".join(["Effect", *rows]))
"""
    fit, sample = fit_scenario(make_program(tmp_path, text))
    np.testing.assert_array_equal(fit.effect, sample.data.outcome)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sys.exit('singular matrix')", "status 1: singular matrix"),
        ("time.sleep(600)", "time limit of 3 s"),
        ("pass", "no readable result"),
        ("open(sys.argv[2], 'w').write('tau\\n1')", "'tau'"),
    ],
)
def test_external_failure_names_its_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        fit_scenario(make_program(tmp_path, text, time_limit=3))


def fit_files(tmp_path, data, table=None, items=None):
    """Return the fit of a program that writes the text `table` and the JSON value `items`."""
    text = "import json\n"
    if table is not None:
        text += f"open(sys.argv[2], 'w').write({table!r})\n"
    if items is not None:
        text += f"json.dump({items!r}, open(sys.argv[2] + '.json', 'w'))\n"
    return fit_method(make_program(tmp_path, text), data, np.random.default_rng(1))


def test_columns_and_json_items_become_fields_and_extras(tmp_path, trial):
    table = "effect, heterogeneity_p, Leaf, warnings\n" + "1.5, 0.2, 4, slow\r\n" * 8 + "\n"
    items = {"parameters": {"a": [1, 0, 2], "b": {"mean": 3}}, "seconds": 0.5, "depth": 2}
    fit = fit_files(tmp_path, trial, table, items)
    assert (fit.effect[0], fit.heterogeneity_p, fit.seconds) == (1.5, 0.2, 0.5)
    assert (fit.parameters["a"][:3], fit.parameters["b"].mean) == ((1, 0, 2), 3)
    assert (fit.extras["Leaf"].tolist(), fit.extras["depth"]) == ([4] * 8, 2)
    assert fit.warnings == ("slow",)


def test_json_file_suffices(tmp_path, trial):
    fit = fit_files(tmp_path, trial, items={"rules": ["âge > 60"]})
    assert fit.partition.tolist() == [1, 1, 0, 0, 1, 0, 0, 0]
    with pytest.raises(NotApplicable, match="too small"):
        fit_files(tmp_path, trial, items={"not_applicable": "too small"})


@pytest.mark.parametrize(
    ("table", "items", "message"),
    [
        ("effect,heterogeneity_p\n" + "1,0.1\n1,0.2\n" * 4, None, "constant column"),
        ("effect\n" + "1,5\n" * 8, None, "more fields than its header"),
        ("effect\n" + "1\n" * 8, {"Effect": 1}, "two items named 'effect'"),
        (None, [1], "must hold an object"),
        (None, {"rules": [1]}, "must be text"),
        (None, {"rules": [], "parameters": [1, 2]}, "must have names"),
        (None, {"rules": [], "average_effect": {"estimate": 1, "se": 2}}, "mean, lower and upper"),
        (None, {"rules": [], "average_effect": {"b": 3, "se": 1, "p": 0}}, "mean, lower and upper"),
    ],
)
def test_invalid_result_names_its_cause(tmp_path, trial, table, items, message):
    with pytest.raises(InputError, match=message):
        fit_files(tmp_path, trial, table, items)


def test_factors_and_propensity_are_passed_on_request(tmp_path, trial):
    text = """import json
rows = list(csv.DictReader(open(sys.argv[1], encoding="utf-8")))
json.dump({"rules": [], "first": rows[0], "third": rows[2]}, open(sys.argv[2] + ".json", "w"))
"""
    plain, requested = (
        make_program(tmp_path, text, factors=x, propensity=x).fit(trial, np.random.default_rng(1))
        for x in (False, True)
    )
    assert list(plain.extras["first"]) == [*trial.names, "treatment", "outcome"]
    assert requested.extras["first"] == {
        **{"âge": "50.5", "site": "Zürich", "dose": ""},
        **{"treatment": "0", "outcome": "0.0", "propensity": repr(1 / 9)},
    }
    assert requested.extras["third"]["site"] == 'a,"b'
