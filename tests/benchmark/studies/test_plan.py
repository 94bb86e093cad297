import pytest

import tehbench
from tehbench.studies.plan import make_plan
from tehbench.studies.schema import list_built_in_studies

LISTS = 'scenarios = ["A"]\nmethods = ["bart"]\n'


@pytest.mark.parametrize("name", list_built_in_studies())
def test_built_in_study_resolves(name):
    plan = make_plan(name, {})
    assert all(
        variant.component.resolved.is_built_in for variant in [*plan.scenarios, *plan.methods]
    )


def test_sweeps_cross_and_paths_are_relative_to_the_file(write_text):
    write_text("study/mine.py", "def fit(data, rng): ...")
    write_text(
        "study/sweep.toml",
        """\ufeff
        methods = ["mine.py", { name = "bart", label = "small", sweep = { trees = [5, 10] } }]
        [[scenarios]]
        name = "D"
        sweep = { n = [100, 200], noise = [1, 2] }
        """,
    )
    plan = make_plan("study/sweep.toml", {"small.draws": "30"})
    settings = [(v.component.value.n, v.component.value.noise) for v in plan.scenarios]
    assert settings == [(100, 1), (100, 2), (200, 1), (200, 2)]
    assert [v.component.label for v in plan.methods] == [
        "mine",
        "small (trees=5)",
        "small (trees=10)",
    ]
    assert plan.methods[2].component.value.draws == 30


def test_qualified_option_overrides_a_bare_one():
    plan = make_plan("subgroups", {"B.n": 50, "n": 80}, scenarios="A,B")
    assert [variant.component.value.n for variant in plan.scenarios] == [80, 50]
    with pytest.raises(tehbench.InputError, match=r"Did you mean 'bart\.trees'"):
        make_plan("subgroups", {"brat.trees": 5})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (LISTS + "replicate = 3", r"s\.toml: replicate: Unknown key.*'replicates'"),
        (LISTS + "replicates = 0", r"s\.toml: replicates: .*greater than or equal to 1"),
        (LISTS + "replicates = ", "not valid TOML"),
        ('scenarios = ["A"]', r"s\.toml: methods: Field required"),
        ('methods = ["fs"]\nscenarios = ["A", {name = "B", swep = 1}]', r"scenarios\[2\]\.swep"),
        ('methods = ["fs"]\nscenarios = [{name = "B", sweep.n = 9}]', r"scenarios\[1\]\.sweep\.n"),
        (
            'methods = ["fs"]\nscenarios = [{name = "B", options.n = 1}]',
            r"scenarios\[1\]: B: .*'n'",
        ),
        ('scenarios = ["A"]\nmethods = ["fs", "fs"]', "2 methods are labelled 'fs'"),
        ('scenarios = ["A", "B"]\nmethods = ["fs"]\nreplicates = 9_000_000', "The limits are"),
    ],
)
def test_invalid_key_or_value_is_reported_with_its_location(write_text, text, message):
    with pytest.raises(tehbench.InputError, match=message):
        make_plan(write_text("s.toml", text), {})
