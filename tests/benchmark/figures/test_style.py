import matplotlib
import matplotlib.pyplot as plt
import pandas as pd
import pytest

from tehbench.figures.rendering import save_figure
from tehbench.figures.scores import draw_heat_map, draw_scores_against_time

TEXT = r"US$ saved, % of US$ billed \oops{"
USER_RC_PARAMS = {
    "text.usetex": True,
    "axes.formatter.use_mathtext": True,
    "font.family": "serif",
    "savefig.bbox": "tight",
    "figure.autolayout": True,
}


def draw_labeled_heat_map():
    shades = pd.DataFrame([[0.2, None]], [TEXT], ["_a", TEXT], dtype=float)
    return draw_heat_map(shades, pd.DataFrame([["1", "n/a"]]), TEXT * 5, TEXT * 5 + "\udce9")


def draw_labeled_points():
    scores = pd.DataFrame({"panel": TEXT, "method": [TEXT, "_b"], "seconds": [0.01, 5]})
    return draw_scores_against_time(scores.assign(value=[1e7, 2e7]), [TEXT, "_b"], TEXT, TEXT)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("draw", [draw_labeled_heat_map, draw_labeled_points])
def test_figure_neither_reads_nor_changes_global_settings(draw, tmp_path):
    save_figure(draw(), tmp_path / "default")
    with matplotlib.rc_context(USER_RC_PARAMS):
        before = dict(matplotlib.rcParams.copy())
        save_figure(draw(), tmp_path / "custom")
        assert dict(matplotlib.rcParams.copy()) == before
    for suffix in ("png", "pdf"):
        expected = (tmp_path / f"default.{suffix}").read_bytes()
        assert (tmp_path / f"custom.{suffix}").read_bytes() == expected
    assert not plt.get_fignums()


def test_legend_keeps_labels_with_a_leading_underscore():
    (legend,) = draw_labeled_points().legends
    assert [text.get_text() for text in legend.get_texts()] == [TEXT, "_b"]
