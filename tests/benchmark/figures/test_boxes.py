import numpy as np
from matplotlib.figure import Figure

from tehbench.figures.boxes import add_boxes


def test_box_and_whiskers_end_at_the_quantiles_of_few_values():
    axes = Figure().subplots()
    add_boxes(axes, [(1, np.array([0.0, np.nan, 100.0]))], [0.5])
    ends = np.unique(
        np.concatenate([path.vertices[:, 0] for x in axes.collections for path in x.get_paths()])
    )
    np.testing.assert_allclose(ends, [2.5, 25, 50, 75, 97.5])
