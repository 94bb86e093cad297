from pathlib import Path

import numpy as np
import pandas as pd

import tehbench
from tehbench.report.ranking import compute_lead_threshold, find_leaders
from tehbench.report.tables import build_headline_tables, make_file_stem


def make_constant_method(effect):
    return lambda data, rng: effect + 1e-6 * rng.normal(size=data.n)


def compute_distances(fit, sample):
    return {"low": abs(fit.effect.mean()), "high": abs(fit.effect.mean() - 10)}


def test_user_metric_gets_tables_and_figures_and_leads(run_study):
    metric = tehbench.Metric("distance", compute_distances, "Distance in $", "lower", digits=1)
    methods = {"two": make_constant_method(2), "nine": make_constant_method(9)}
    run = run_study(methods, "smooth", metrics=[metric], no_report=False)

    low, high, *others = build_headline_tables(run)
    assert [table.name for table in others] == ["pehe"]
    assert list(low.format_cells()["smooth"].str[:4]) == ["2.0 ", "9.0 "]
    assert (find_leaders(low), find_leaders(high)) == ({"smooth": "two"}, {"smooth": "nine"})
    for name in ("tables/distance.low.tex", "figures/heat-map-distance.high.png"):
        assert Path("out", name).is_file()


def test_requested_built_in_metric_leads(run_study, noisy_method):
    run = run_study({"constant": make_constant_method(0), "noisy": noisy_method}, metrics="ari")
    tables = build_headline_tables(run)
    assert [table.name for table in tables] == ["ari", "sensitivity", "pehe"]
    assert find_leaders(tables[1]) == {"B": "noisy"}


def test_lead_within_monte_carlo_error_is_not_claimed(run_study):
    def add_noise(data, rng):
        return rng.normal(size=data.n)

    run = run_study({"first": add_noise, "second": add_noise}, "smooth", replicates=20)
    differences = pd.pivot(run.replicates, index="replicate", columns="method", values="pehe")
    paired = differences["first"] - differences["second"]
    assert abs(paired.mean()) < 2 * paired.sem()
    assert find_leaders(build_headline_tables(run)[0]) == {"smooth": None}


def test_few_replicates_give_false_leads_at_the_nominal_rate():
    for replicate_count in (2, 3, 30):
        differences = np.random.default_rng(3).normal(size=(20_000, replicate_count))
        errors = differences.std(axis=1, ddof=1) / np.sqrt(replicate_count)
        is_lead = abs(differences.mean(axis=1)) > compute_lead_threshold(replicate_count) * errors
        assert abs(is_lead.mean() - 0.0455) < 4 * np.sqrt(0.0455 * 0.9545 / 20_000)


def test_file_stems_are_distinct_without_case():
    names = ["m", "m:a", "m:A", "m.a", "m:τ", "m:σ", "m:../a", "τ", "σ"]
    stems = [make_file_stem(name) for name in names]
    assert len({stem.lower() for stem in stems}) == len(names)
    assert all(stem.isascii() and "/" not in stem for stem in stems)


def test_table_by_factor_keeps_every_cell(factorial_run):
    table = factorial_run.table("pehe", rows=["n", "gap"])
    assert list(table.index) == [(n, gap) for n in (100, 200, 400) for gap in (0, 2)]
    assert list(table) == factorial_run.methods
    expected = np.outer(100 / np.repeat([100, 200, 400], 2), [3, 1, 2])
    np.testing.assert_allclose(table, expected, 1e-5)
    assert factorial_run.table("pehe").shape == (3, 6)

    where = {"gap": 2, "method": "liberal"}
    texts = factorial_run.table("pehe", columns="n", where=where, formatted=True)
    assert list(texts) == ["100", "200", "400"]
    assert texts.to_numpy().tolist() == [["3.000 (0.000)", "1.500 (0.000)", "0.750 (0.000)"]]


def test_files_have_a_column_per_factor(factorial_run):
    def read_rows(stem):
        lines = (factorial_run.directory / "tables" / f"{stem}.md").read_text().splitlines()
        return [[cell.strip() for cell in x.split("|")[1:4]] for x in lines if x.startswith("| ")]

    assert read_rows("pehe")[::3] == [
        ["gap", "n", "liberal"],
        ["0", "400", "0.750 (0.000)"],
        ["2", "400", "0.750 (0.000)"],
    ]
    assert [row[0] for row in read_rows("heterogeneity_claimed--power")[1:]] == ["2"] * 3
