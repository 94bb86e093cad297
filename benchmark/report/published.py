"""Published values, which are shown beside a run's scores and used for nothing else."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

# Table 3 of Anoke, Normand and Zigler (2019), for the scenarios A, B, C, D and Dstar.
_RGB_SCORES = {
    "bart": (95.1, 98.0, 97.9, 96.3, 61.8),
    "gbm": (98.5, 1.0, 0.6, 11.0, 1.3),
    "fs": (95.6, 42.6, 30.5, 23.3, -2.9),
}
# Section 3 of Shahn and Madigan.
_LOO_DENSITIES = {
    "sim1": {"latent-flex": 0.22, "latent-continuous": 0.12, "latent-constant": 0.12},
    "sim2": {"latent-flex": 0.2799, "latent-continuous": 0.2801, "latent-constant": 0.133},
    "gamma": {"latent-flex": 0.04, "latent-continuous": 0.03},
}

PUBLISHED_REPLICATES = 100
"""The RGB scores rise with the number of replicates, and the published ones imply this many."""

PUBLISHED: dict[tuple[str, str, str], float] = {
    (scenario, method, "specificity" if scenario == "A" else "sensitivity"): value
    for method, row in _RGB_SCORES.items()
    for scenario, value in zip(("A", "B", "C", "D", "Dstar"), row, strict=True)
} | {
    (scenario, method, "loo_ppd"): value
    for scenario, row in _LOO_DENSITIES.items()
    for method, value in row.items()
}
"""The published scores of methods that tehbench implements, by scenario, method and score."""

# Nie and Wager (2021): minima of the simulation results in github.com/xnie/rlearner, to five
# significant digits. A key is setup, n and covariates, and a row has a value for each noise.
_NIE_WAGER_NOISES = (0.5, 1, 2, 4)
_NIE_WAGER_TEST_MSE = {
    ("A", 500, 6): (0.029432, 0.060851, 0.11897, 0.25958),
    ("A", 500, 12): (0.038005, 0.061982, 0.12926, 0.27634),
    ("A", 1000, 6): (0.015439, 0.04462, 0.084259, 0.16201),
    ("A", 1000, 12): (0.025065, 0.049178, 0.082549, 0.18056),
    ("B", 500, 6): (0.052727, 0.10199, 0.33544, 0.88996),
    ("B", 500, 12): (0.087949, 0.1827, 0.46885, 1.1036),
    ("B", 1000, 6): (0.0293, 0.060071, 0.16507, 0.54209),
    ("B", 1000, 12): (0.047259, 0.091284, 0.2562, 0.7086),
    ("C", 500, 6): (0.015291, 0.034612, 0.094098, 0.26138),
    ("C", 500, 12): (0.021374, 0.044702, 0.13018, 0.32614),
    ("C", 1000, 6): (0.0060717, 0.013404, 0.037645, 0.11001),
    ("C", 1000, 12): (0.010575, 0.021397, 0.050585, 0.13569),
    ("D", 500, 6): (0.14748, 0.32099, 0.65417, 1.2682),
    ("D", 500, 12): (0.29669, 0.5272, 0.8044, 1.4093),
    ("D", 1000, 6): (0.099474, 0.19866, 0.44086, 0.87812),
    ("D", 1000, 12): (0.18275, 0.36558, 0.63751, 1.0559),
}
_NIE_WAGER_SOURCE = "the lowest value among the 17 estimators of Nie and Wager (2021)"

_ACIC_TEST_PEHE = {
    "fine-tuned TabPFN": 0.47,
    "TabPFN": 0.54,
    "bartCause": 0.68,
    "CausalPFN": 0.92,
    "grf": 1.32,
}
_ACIC_SOURCE = (
    "the lowest mean over the ten instances, with the split of the CausalPFN paper (2025): "
    + ", ".join(f"{name} {value}" for name, value in _ACIC_TEST_PEHE.items())
)


class BestPublished(NamedTuple):
    """The best published mean of a score over the run's `scenarios`, which are labels."""

    scenarios: tuple[str, ...]
    value: float
    source: str


def find_best_published(score: str, entries: Sequence[Mapping[str, Any]]) -> list[BestPublished]:
    """Return the best published values of `score` that apply to a manifest's scenario `entries`."""
    matches: list[BestPublished] = []
    for name, published_score, settings, value, source in _iter_best_values():
        if published_score != score:
            continue
        candidates = [entry for entry in entries if entry["name"] == name]
        labels = [
            [x["label"] for x in candidates if x["options"] == options] for options in settings
        ]
        matches += (BestPublished(group, value, source) for group in zip(*labels, strict=False))
    return matches


def _iter_best_values() -> Iterator[tuple[str, str, list[dict[str, Any]], float, str]]:
    """Yield scenario name, score, the settings that the value averages, value and source."""
    for (setup, n, covariates), row in _NIE_WAGER_TEST_MSE.items():
        for noise, value in zip(_NIE_WAGER_NOISES, row, strict=True):
            options = {"setup": setup, "n": n, "covariates": covariates, "noise": noise}
            yield "nie-wager", "test_mse", [options], value, _NIE_WAGER_SOURCE
    # Instance 0 draws one of the ten for each replicate, so it estimates their mean too.
    for instances in ([0], range(1, 11)):
        settings = [{"instance": instance, "holdout": True} for instance in instances]
        yield "acic", "test_pehe", settings, min(_ACIC_TEST_PEHE.values()), _ACIC_SOURCE
