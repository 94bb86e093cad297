from dataclasses import dataclass

import pytest

import tehbench
from tehbench import InputError
from tehbench.plugins import configure_method, configure_scenario
from tehbench.plugins.configuration import configure_metric


@dataclass(frozen=True)
class Partitioner:
    groups: int = 4
    rate: float | None = tehbench.option(0.5, "A rate", above=0, below=1)
    columns: tuple[int, ...] = ()

    def fit(self, data, rng): ...


def test_options_are_converted_from_text():
    scenario = configure_scenario("D", {"n": "200", "noise": "0.5", "squared": "yes"}).value
    assert (scenario.n, scenario.noise, scenario.squared) == (200, 0.5, True)
    method = configure_method(Partitioner, {"rate": "none", "columns": "1, 2"}).value
    assert method == Partitioner(rate=None, columns=(1, 2))


@pytest.mark.parametrize(
    ("options", "groups", "expected"), [({}, None, 4), ({}, "10", 10), ({"groups": 3}, 7, 3)]
)
def test_group_count_reaches_the_method(options, groups, expected):
    component = configure_method(Partitioner, options, groups)
    assert (component.value.groups, component.groups) == (expected, expected)


@pytest.mark.parametrize(
    ("entry", "options", "pattern"),
    [
        ("bart", {"tress": 1}, "mean 'trees'"),
        ("bart", {"trees": "many"}, "'trees'.*'many'"),
        ("bart", {"trees": 0}, "'trees'.* 0.* 1"),
        ("bart", {"groups": 1}, "`groups`.*'1'"),
        (Partitioner, {"rate": "1"}, "'rate'.*less than 1"),
        (Partitioner, {"rate": "nan"}, "'rate'.*'nan'"),
    ],
)
def test_invalid_option_is_named_with_its_value(entry, options, pattern):
    with pytest.raises(InputError, match=pattern):
        configure_method(entry, options)


@pytest.mark.parametrize("name", ["pehe", "specificity", "method", "../up", "a:b"])
def test_reserved_or_unsafe_metric_name_is_refused(name):
    def compute(fit, sample): ...

    compute.__name__ = name
    with pytest.raises(InputError, match=name):
        configure_metric(compute)
