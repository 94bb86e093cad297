import dataclasses
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import tehbench
from tehbench import InputError, NotApplicable
from tehbench.core.validation import fit_method
from tehbench.plugins import configure_method, configure_scenario
from tests.peers.rscript import needs_r

pytestmark = needs_r()


@pytest.fixture
def fit_script(tmp_path, trial):
    def fit(source, options=None, data=trial):
        (tmp_path / "mine.R").write_text(source, encoding="utf-8")
        method = configure_method(tmp_path / "mine.R", options).value
        return fit_method(method, data, np.random.default_rng(4))

    return fit


def test_options_and_sourced_files_reach_the_method(tmp_path, trial, fit_script):
    script, helper = tmp_path / "mine.R", tmp_path / "helper.R"
    helper.write_text("main <- function(a, b) a * b")
    source = 'source("helper.R")\nfit <- function(x, t, y, by = 1) main(x[[1]], by)'
    np.testing.assert_allclose(fit_script(source, {"by": "3"}).effect, 3 * trial.covariates[:, 0])
    with pytest.raises(InputError, match="Unknown option 'bye'"):
        configure_method(script, {"bye": 3}).value.prepare()
    digest = configure_method(script).fingerprint.digest
    helper.write_text("main <- function(a, b) a + b")
    assert configure_method(script).fingerprint.digest != digest


def test_options_keep_their_types(fit_script):
    code = '\'); stop("run") #\\\n-e'
    cases = [
        *[(True, "TRUE"), ("True", "TRUE"), ("False", "FALSE"), (None, "NULL"), ("None", "NULL")],
        *[("none", '"none"'), ("1,2", '"1,2"'), ("3", "3L"), (3, "3L"), (0.25, "0.25")],
        *[([1, 2.5], "c(1, 2.5)"), (["a", "1"], 'c("a", "1")'), ([], "logical(0)")],
        *[(np.array([True, False]), "c(TRUE, FALSE)"), ([1, None], "list(1L, NULL)")],
        ({"depth": [2, 4]}, "list(depth = c(2L, 4L))"),
    ]
    options = {f"o{index:02}": value for index, (value, _) in enumerate(cases)}
    source = """fit <- function(x, t, y, code, ...) {
      list(effect = y, code = code, options = unname(sapply(list(...), deparse)))
    }"""
    extras = fit_script(source, options | {"code": code}).extras
    assert extras == {"code": code, "options": [expected for _, expected in cases]}


def test_data_frame_columns_become_fields_and_extras(fit_script, trial):
    fit = fit_script("""fit <- function(x, t, y) data.frame(
      Effect = y, selected = TRUE, heterogeneity_p = 0.03, average_effect = 2,
      partition = cut(y, c(-1, 1, 9)), leaf = c(NA, 2:8), arm = c("a", "b"))""")
    np.testing.assert_allclose(fit.effect, trial.outcome, rtol=1e-15)
    assert (fit.heterogeneity_p, fit.average_effect.mean) == (0.03, 2)
    assert fit.selected.tolist() == [True] * 8
    assert fit.partition.tolist() == [0] * 4 + [1] * 4
    np.testing.assert_array_equal(fit.extras["leaf"], [np.nan, *range(2, 9)])
    assert fit.extras["arm"] == ["a", "b"] * 4


def test_list_items_become_fields_and_extras(fit_script, trial):
    fit = fit_script("""fit <- function(x, t, y) {
      model <- lm(y ~ t)
      list(
        rules = "âge > 65 & site %in% c('NA', 'Zürich')", selected = "âge <= 60",
        parameters = cbind(coef(model), confint(model)),
        average_effect = c(upper = 3, estimate = c(t = 2), lower = 1),
        group_effects = data.frame(mean = 1:2, lower = 0, upper = 3),
        importance = c(`site=NA` = 1, `site=Zürich` = 2, dose = 4),
        convergence = list(rhat_max = 1.01, ess_min = 400, converged = TRUE),
        heterogeneity_p = NA, residuals = residuals(model), grid = matrix(1:6, 2),
        path = data.frame(step = 1:2, loss = c(Inf, 0.5)), model = identity)
    }""")
    assert fit.partition.tolist() == [1, 1, 1, 0, 1, 1, 1, 0]
    assert fit.selected.apply(trial.covariates).sum() == 3
    # The arms' means differ by 1/3, and each arm's variance is 20/27. t(6) is 2.446912.
    margin = 2.446912 * np.sqrt(20 / 27 / 2)
    assert fit.parameters["t"][:3] == pytest.approx((1 / 3, 1 / 3 - margin, 1 / 3 + margin))
    assert fit.average_effect[:3] == (2, 1, 3)
    assert [x[:3] for x in fit.group_effects] == [(1, 0, 3), (2, 0, 3)]
    assert fit.importance == {"âge": 0, "site": 3, "dose": 4}
    assert (fit.convergence, fit.heterogeneity_p) == ((400, 1.01, True), None)
    np.testing.assert_allclose(fit.extras["residuals"], np.repeat([-3, -1, 1, 3], 2) / 3)
    assert fit.extras["grid"].tolist() == [[1, 3, 5], [2, 4, 6]]
    assert fit.extras["path"] == {"step": [1, 2], "loss": [np.inf, 0.5]}
    assert fit.warnings == ("The result's model holds a function, which cannot leave R.",)


def test_one_row_tables_and_draws_keep_their_shape(fit_script):
    fit = fit_script("""fit <- function(x, t, y) list(
      score = matrix(y), effect = 2, effect_draws = rbind(y, 2 * y), rules = character(),
      parameters = data.frame(name = "b", mean = 1), average_effect = data.frame(mean = 5),
      importance = matrix(1:6))""")
    assert (fit.effect.tolist(), fit.effect_draws.shape, fit.rules) == ([2] * 8, (2, 8), ())
    assert (fit.parameters["b"].mean, fit.average_effect.mean) == (1, 5)
    assert list(fit.importance.values()) == [1, 2 + 3 + 4, 5 + 6]


def test_warnings_are_kept_and_seconds_cover_the_function(fit_script):
    fit = fit_script("""paste <- c <- format <- NULL
    fit <- function(x, t, y) {
      start <- Sys.time()
      for (i in 1:3) warning("few\\nevents")
      suppressWarnings(log(-1))
      list(effect = y, Warnings = "own", inner = as.numeric(Sys.time() - start, "secs"))
    }""")
    assert fit.warnings == ("own", "few events")
    assert fit.seconds >= fit.extras["inner"] > 0


def test_error_has_the_call_stack(fit_script):
    with pytest.raises(InputError) as caught:
        fit_script(
            "inner <- function(a) {\nstop('singular')\n}\nfit <- function(x, t, y) {\ninner(y)}"
        )
    assert str(caught.value).splitlines() == [
        "Rscript exited with status 1: singular",
        "R call stack:",
        "1: fit(x, treatment, outcome)",
        "2: inner(y) at mine.R:5",
        '3: stop("singular") at mine.R:2',
        "singular",
    ]


def test_method_can_be_not_applicable(fit_script):
    with pytest.raises(NotApplicable, match="Binary outcomes only"):
        fit_script("fit <- function(x, t, y) list(not_applicable = 'Binary outcomes only.')")


@pytest.mark.parametrize(
    ("parameter", "options", "is_known", "expected"),
    [
        ("propensity", {}, True, 1 / 9),
        ("propensity = NULL", {}, True, 1 / 9),
        ("propensity", {}, False, None),
        ("propensity = 'glm'", {}, True, "glm"),
        ("propensity = NULL", {"propensity": 0.3}, True, 0.3),
    ],
)
def test_propensity_is_passed_on_request(fit_script, trial, parameter, options, is_known, expected):
    data = trial if is_known else dataclasses.replace(trial, propensity=None)
    source = f"fit <- function(x, t, y, {parameter}) list(effect = y, first = propensity[1])"
    assert fit_script(source, options, data).extras["first"] == expected


def test_factors_are_passed_on_request_in_the_c_locale(fit_script, trial, monkeypatch):
    monkeypatch.setenv("LC_ALL", "C")
    source = """fit <- function(x, t, y, ...) list(
      effect = x$âge, x = x, levels = levels(x$site), is_missing = is.na(x$dose), rest = list(...))
    """
    plain = fit_script(source).extras
    assert (tuple(plain["x"]), len(plain["rest"])) == (trial.names, 0)
    extras = fit_script(f"FACTORS <- TRUE\n{source}", {"größe": "é"}).extras
    assert (list(extras["x"]), extras["rest"]) == (["âge", "site", "dose"], {"größe": "é"})
    assert extras["levels"] == ["Zürich", "NA", 'a,"b']
    assert extras["x"]["site"] == ["Zürich", "NA", 'a,"b', "NA"] * 2
    assert extras["is_missing"].tolist() == [True] + [False] * 7


@needs_r("grf")
def test_grf_example_finds_the_effects():
    example = Path(__file__).parents[3] / "docs" / "examples" / "grf_forest.R"
    rng = np.random.default_rng(4)
    sample = configure_scenario("B").value.sample(rng)
    fit = fit_method(configure_method(example, {"trees": 100}).value, sample.data, rng)
    assert np.std(fit.effect - sample.truth.effect) < np.std(sample.truth.effect) / 3
    assert (fit.lower < fit.upper).all()


def install_package(project, version):
    source = project / "tiny"
    source.mkdir(parents=True, exist_ok=True)
    (project / "library").mkdir(exist_ok=True)
    (source / "DESCRIPTION").write_text(f"Package: tiny\nVersion: {version}\n")
    (source / "NAMESPACE").touch()
    command = ["R", "CMD", "INSTALL", "--no-test-load", "-l", "library", "tiny"]
    subprocess.run(command, cwd=project, check=True, capture_output=True)


def test_versions_are_tracked_in_the_library_of_the_profile(tmp_path):
    def run(project):
        arguments = {"scenarios": "B", "replicates": 1, "jobs": 1, "no_report": True}
        return tehbench.run(**arguments, methods=project / "mine.R", out=project / "out")

    original, copy = tmp_path / "original", tmp_path / "copy"
    install_package(original, "1.0")
    (original / ".Rprofile").write_text('.libPaths("library")\n')
    (original / "mine.R").write_text("""library(tiny)
    fit <- function(x, t, y) list(effect = splines::bs(y)[, 1], pid = Sys.getpid(),
                                  version = format(packageVersion("tiny")))""")
    first = run(original)
    extras = first.load_fit("B", "mine", 0).extras
    expected = subprocess.check_output(["Rscript", "-e", "cat(format(getRversion()))"], text=True)
    assert first.manifest["versions"]["R:splines"] == expected
    assert first.manifest["versions"]["R:tiny"] == "1.0"
    assert first.replay_fit("B", "mine", 0)[1].extras["version"] == "1.0"

    shutil.copytree(original, copy)
    assert run(copy).load_fit("B", "mine", 0).extras == extras
    install_package(copy, "1.1")
    assert run(copy).load_fit("B", "mine", 0).extras["version"] == "1.1"


def test_profile_in_the_working_directory_is_read(tmp_path, fit_script, monkeypatch):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    Path(".Rprofile").write_text("options(answer = 7)\n")
    assert fit_script("fit <- function(x, t, y) rep(getOption('answer'), 8)").effect[0] == 7


def test_example_in_the_manual_selects_the_responding_level(fit_script):
    page = Path(__file__).parents[3] / "docs" / "external-methods.md"
    source = page.read_text(encoding="utf-8").split("```r\n")[1].split("```")[0]
    site, treatment = pd.Series(list("abc") * 4), np.arange(12) % 2
    data = tehbench.Data(site.to_frame("site"), treatment, 3.0 * treatment * (site == "b"))
    assert str(fit_script(source, data=data).selected) == "site is b"
