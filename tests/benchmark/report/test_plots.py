import io
import subprocess
import sys

import matplotlib
import numpy as np
import pytest
from scipy.stats import binomtest

import tehbench
from tehbench.report.bands import compute_proportion_band

SIZES = np.array([100, 200, 400])


def get_series(axes):
    """Return the lines of `axes` that are not reference lines."""
    return [line for line in axes.lines if line.get_transform() is axes.transData]


def get_references(axes):
    return [line.get_ydata()[0] for line in axes.lines if line not in get_series(axes)]


def test_default_plot_has_a_line_per_method_and_a_panel_per_level(factorial_run):
    figure = factorial_run.plot("pehe", size=3.3)
    assert [axes.get_title() for axes in figure.axes] == ["gap = 0", "gap = 2"]
    assert (figure.get_figwidth(), figure.get_supxlabel()) == (3.3, "Sample size (n)")
    assert figure.axes[0].get_ylim() == figure.axes[1].get_ylim()
    for axes in figure.axes:
        for line, scale in zip(get_series(axes), (3, 1, 2), strict=True):
            np.testing.assert_allclose(line.get_xydata().T, [SIZES, scale * 100 / SIZES], 1e-5)


def test_method_that_does_not_sweep_x_is_a_horizontal_line(factorial_run):
    figure = factorial_run.plot("pehe", x="scale", rows="gap", where={"n": [100, 400]})
    assert len(figure.axes) == 4
    baseline, swept = (line.get_xydata() for line in get_series(figure.axes[1]))
    np.testing.assert_allclose(
        [baseline, swept], [[[1, 0.75], [2, 0.75]], [[1, 0.25], [2, 0.5]]], 1e-5
    )


def test_proportion_has_wilson_bands_and_a_reference(factorial_run):
    axes = factorial_run.plot("heterogeneity_claimed", methods="US$ to US$").axes[0]
    heights = axes.collections[0].get_paths()[0].vertices[:, 1]
    expected = binomtest(0, 10).proportion_ci(method="wilson")
    np.testing.assert_allclose([heights.min(), heights.max()], expected, atol=1e-12)
    for name, reference in [("heterogeneity_claimed", 0.05), ("average_effect_coverage", 0.95)]:
        assert get_references(factorial_run.plot(name).axes[0]) == [reference]


def test_wilson_interval_of_fractions_counts_equivalent_trials():
    # The variance is a quarter of that of 0 and 1, so 10 values count as 40 trials.
    for values, trial_count in (([0, 1] * 5, 10), ([0.25, 0.75] * 5, 40)):
        expected = binomtest(trial_count // 2, trial_count).proportion_ci(method="wilson")
        np.testing.assert_allclose(compute_proportion_band(np.array(values)), expected)


def test_keys_are_a_factor(factorial_run):
    figure = factorial_run.plot("top_modifier", where={"n": 100, "gap": 0}, methods="liberal")
    (axes,) = figure.axes
    assert [label.get_text() for label in axes.get_xticklabels()] == [f"x{k}" for k in range(1, 6)]
    assert list(get_series(axes)[0].get_ydata()) == [1, 0, 0, 0, 0]


def test_nested_loop_orders_scenarios_by_x(factorial_run):
    axes, strip = factorial_run.plot("pehe", kind="nested-loop", x="n", methods="liberal").axes
    np.testing.assert_allclose(axes.lines[0].get_ydata(), np.repeat(300 / SIZES, 4), 1e-5)
    assert [x.get_text() for x in strip.texts] == ["n: 100, 200, 400", "gap: 0, 2"]


def test_zip_plot_has_the_misses_on_top(factorial_run):
    cell = "step (gap=2, n=100)", "liberal"
    errors = [factorial_run.load_fit(*cell, k).average_effect.mean - 0.1 for k in range(10)]
    errors = np.array(sorted(errors, key=abs))
    assert 0 < np.sum(errors > 1) < 10
    (axes,) = factorial_run.plot(
        "average_effect_coverage", kind="zip", methods="liberal", where={"gap": 2, "n": 100}
    ).axes
    (bars,) = axes.collections
    limits = np.array(bars.get_segments())[:, :, 0]
    np.testing.assert_allclose(limits, np.c_[errors - 1, errors + 1], atol=1e-9)
    assert list((bars.get_colors() != bars.get_colors()[0]).any(axis=1)) == list(errors > 1)


def test_line_does_not_join_specificity_to_sensitivity(run_study, noisy_method):
    scenarios = [
        {"name": "A", "label": "design", "sweep": {"n": [100, 200]}},
        {"name": "B", "label": "design", "sweep": {"n": [300, 400]}},
    ]
    (axes,) = run_study(noisy_method, scenarios).plot("sensitivity").axes
    assert [list(line.get_xdata()) for line in axes.lines] == [[100, 200], [300, 400]]
    assert [text.xy[0] for text in axes.texts] == [100, 200]
    assert axes.figure.legends[0].get_title().get_text() == "* specificity"


def test_study_without_a_sweep_has_a_point_per_scenario(run_study, noisy_method):
    run = run_study(noisy_method, ["A", "B"])
    (axes,) = run.plot("pehe").axes
    np.testing.assert_array_equal(axes.lines[0].get_ydata(), run.table("pehe").iloc[0])
    assert [label.get_text() for label in axes.get_xticklabels()] == ["A", "B"]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", ["lines", "nested-loop", "zip"])
def test_style_is_the_callers_and_labels_stay_text(factorial_run, kind):
    settings = {
        "axes.prop_cycle": "cycler(color=['red', 'blue', 'green'])",
        "font.size": 11,
        "axes.formatter.use_mathtext": True,
        "svg.fonttype": "none",
    }
    with matplotlib.rc_context(settings):
        before = dict(matplotlib.rcParams.copy())
        figure = factorial_run.plot("average_effect_coverage", kind=kind, where={"gap": 0})
        figure.savefig(image := io.StringIO(), format="svg")
        assert dict(matplotlib.rcParams.copy()) == before
    assert "US$ to US$" in image.getvalue()
    assert "mathdefault{" not in image.getvalue().replace("<!-- $\\mathdefault{", "")
    assert figure.legends[0].get_lines()[0].get_color() == "red"
    assert figure.legends[0].get_texts()[0].get_size() == 11


def test_plot_does_not_import_pyplot(factorial_run):
    script = (
        "import sys, tehbench; image = tehbench.load(sys.argv[1]).plot('pehe')._repr_png_(); "
        "assert image[1:4] == b'PNG' and 'matplotlib.pyplot' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, factorial_run.directory], check=True)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"x": "size"}, "`x`.*'size'"),
        ({"x": "n", "rows": "scenario.n"}, "only one role"),
        ({"where": {"n": 150}}, r"\[100, 200, 400\]; got 150"),
        ({"methods": ["liberall"]}, "liberall"),
        ({"size": (3, 0)}, "`size`"),
        ({"kind": "bars"}, "bars"),
        ({"kind": "zip"}, "average_effect_coverage.*got 'pehe'"),
        ({"kind": "nested-loop", "rows": "n"}, "no `rows`"),
        ({"metric": "loo_ppd"}, "No cell.*loo_ppd"),
    ],
)
def test_bad_keyword_is_named(factorial_run, keywords, message):
    with pytest.raises(tehbench.InputError, match=message):
        factorial_run.plot(**{"metric": "pehe"} | keywords)
