import os
import shutil
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import pytest

import tehbench

LABELS = ["<b>", "$x$", "=1+1", r"US$ saved, % of US$ billed \oops{_|"]
USER_RC_PARAMS = {"text.usetex": True, "axes.formatter.use_mathtext": True, "savefig.bbox": "tight"}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    def make_method(error):
        def fit(data, rng):
            parameters = {"lambda_gap": tehbench.Estimate(10, 9, 11)}
            return tehbench.Fit(5 + error * rng.normal(size=data.n), parameters=parameters)

        return fit

    def raise_error(data, rng):
        raise RuntimeError("<script>document.title = 'changed'</script>")

    methods = dict(zip(LABELS, [*map(make_method, (2, 10, 0.1)), raise_error], strict=True))
    scenarios = [{"name": "A", "label": "<i>", "sweep": {"n": [100, 200]}}, "sim1"]
    out = tmp_path_factory.mktemp("run")
    with matplotlib.rc_context(USER_RC_PARAMS):
        return tehbench.run(scenarios=scenarios, methods=methods, replicates=4, jobs=1, out=out)


@pytest.fixture
def browser():
    webdriver = pytest.importorskip("selenium.webdriver")
    if not (shutil.which("chromium") and shutil.which("chromedriver")):
        pytest.skip("needs chromium and chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync"
    flags += " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    for flag in flags.split():
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        yield driver


def test_page_is_self_contained_sortable_and_escaped(run, browser):
    from selenium.webdriver.support.select import Select

    def find_elements(selector):
        return browser.find_elements("css selector", selector)

    browser.get(Path(shutil.copy(run.directory / "report.html", ".")).resolve().as_uri())
    assert browser.title == "tehbench run: grid"
    assert not find_elements("b, i")
    assert "=1+1 leads on <i> (n=100), <i> (n=200)" in find_elements(".finding")[0].text
    assert "RuntimeError: <script>" in find_elements("body")[0].text
    assert all(image.get_property("naturalWidth") for image in find_elements("img"))
    assert len(find_elements("img")) > 8

    Select(find_elements("select")[0]).select_by_visible_text("Root PEHE of unit effects")
    table = "#section-1 .choice:not([hidden])"
    headers = find_elements(f"{table} th")
    assert [header.text for header in headers] == ["scenario", "n", *LABELS]
    for expected in (["100", "200", "1000"], ["1000", "200", "100"]):
        headers[1].click()
        assert [cell.text for cell in find_elements(f"{table} td:nth-child(2)")] == expected
    assert browser.get_log("browser") == []


def test_files_have_the_documented_columns_and_no_formulas(run):
    scores = pd.read_csv(run.directory / "scores.csv")
    assert " ".join(list(scores)[:7]) == "scenario method metric value mcse replicates failed"
    assert "'=1+1" in set(scores["method"])
    replicates = pd.read_csv(run.directory / "replicates.csv")
    assert list(replicates)[:3] == ["scenario", "method", "replicate"]
    means = replicates.groupby(["scenario", "method"], sort=False)["pehe"].mean()
    np.testing.assert_allclose(means, scores.query("metric == 'pehe'")["value"])
    for stem in ("figure1-concordance", "figure2-group-effects", "sweep-scenarios-n-pehe"):
        assert (run.directory / "figures" / f"{stem}.pdf").read_bytes().startswith(b"%PDF")
