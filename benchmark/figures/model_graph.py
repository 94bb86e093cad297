"""Figure 1 of Shahn and Madigan: the latent-class model as a graph."""

from matplotlib.figure import Figure
from matplotlib.patches import FancyArrowPatch, Rectangle

from tehbench.figures.style import BLACK, GRAY, apply_style, create_figure

_NODES = {
    "σ_G": (0.6, 4.1, "σ_G\nshrinkage"),
    "β_G": (2.5, 4.1, "α_G, β_G\nmembership"),
    "σ_Δ": (0.6, 2.7, "σ_Δ\nshrinkage"),
    "β_Δ": (2.5, 2.7, "λ, β_Δ\nclass effects,\nmodification"),
    "σ_C": (0.6, 0.6, "σ_C\nshrinkage"),
    "β_C": (2.5, 0.6, "α_C, β_C\nbaselines"),
    "G": (4.9, 4.1, "G\nlatent class"),
    "X": (8.2, 4.1, "X\ncovariates"),
    "Δ": (6.3, 2.7, "Δ\neffect"),
    "μ0": (4.9, 0.6, "μ(0)\ncontrol mean"),
    "μ1": (8.2, 1.9, "μ(1) = μ(0) + Δ\ntreated mean"),
    "Y0": (10.5, 0.6, "Y(0)\noutcome\nif control"),
    "Y1": (10.5, 1.9, "Y(1)\noutcome\nif treated"),
    "φ0": (12.6, 0.6, "φ(0)\nerror\ndistribution"),
    "φ1": (12.6, 1.9, "φ(1)\nerror\ndistribution"),
}
_OBSERVED = ("X", "Y0", "Y1")
_STOCHASTIC = "σ_G>β_G σ_Δ>β_Δ σ_C>β_C β_G>G X>G μ0>Y0 μ1>Y1 φ0>Y0 φ1>Y1"
_DETERMINISTIC = "β_Δ>Δ β_C>μ0 G>Δ G>μ0 X>Δ X>μ0 μ0>μ1 Δ>μ1"
_CURVATURES = {"X>μ0": -0.22}


@apply_style
def draw_model_graph() -> Figure:
    """Draw the variables of the model, with an arrow for each dependence."""
    figure = create_figure("The latent-class model", 3.7)
    axes = figure.subplots()
    axes.set(xlim=(-0.3, 13.5), ylim=(-0.2, 4.8))
    axes.set_axis_off()
    axes.add_patch(Rectangle((3.75, -0.1), 7.8, 4.8, fill=False, edgecolor=GRAY))
    axes.text(11.45, 4.6, "for each unit", ha="right", va="top", color=GRAY)
    boxes = {}
    for name, (x, y, label) in _NODES.items():
        fill = "#d5e8f3" if name in _OBSERVED else "white"
        box = {"boxstyle": "round,pad=0.4", "facecolor": fill, "edgecolor": BLACK, "linewidth": 0.7}
        boxes[name] = axes.text(x, y, label, ha="center", va="center", bbox=box).get_bbox_patch()
    for edges, linestyle in ((_STOCHASTIC, "-"), (_DETERMINISTIC, (0, (3, 2)))):
        for edge in edges.split():
            start, end = edge.split(">")
            arrow = FancyArrowPatch(
                _NODES[start][:2],
                _NODES[end][:2],
                patchA=boxes[start],
                patchB=boxes[end],
                arrowstyle="-|>",
                connectionstyle=f"arc3,rad={_CURVATURES.get(edge, 0)}",
                mutation_scale=9,
                linestyle=linestyle,
                linewidth=0.8,
                color=BLACK,
                # The boxes get their size when drawn, and arrows are clipped to them after that.
                zorder=4,
            )
            axes.add_patch(arrow)
    figure.supxlabel(
        "Solid arrows are stochastic, dashed ones deterministic. "
        "Shaded: observed (one of the two outcomes for each unit)."
    )
    return figure
