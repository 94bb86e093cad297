"""Whether a trial's heterogeneity is absent, continuous or discrete.

Classes can win on LOO by fitting a curved baseline alone. So tests that need no model decide
whether the effect varies at all, and the models decide only its shape. They are compared on
the log density, since the mean density, by which the paper ranks, rewards overconfidence.
"""

import math
from collections.abc import Collection, Iterable, Sequence
from typing import Literal, NamedTuple

from tehbench.core.arrays import Vector
from tehbench.core.fit import SIGNIFICANCE_LEVEL
from tehbench.inference.model_comparison import compute_paired_p_values

type Shape = Literal["absent", "continuous", "discrete", "unclear"]

# High, since classes that follow a curved baseline extrapolate to slightly different effects.
_MIN_GAP_PROBABILITY = 0.999


class ModelScore(NamedTuple):
    """What the verdict uses of a fitted latent-class model.

    `gap_probability` is the posterior probability that the effects of two classes differ.
    """

    name: str
    class_count: int
    has_modification: bool
    loo_log_density: Vector
    gap_probability: float = 0.0


class Advantage(NamedTuple):
    """The paired t test's p-value for `model` against `rival`, or 1 if its LOO score is lower."""

    model: str
    rival: str
    p: float

    @property
    def is_positive(self) -> bool:
        return self.p < 1

    @property
    def is_significant(self) -> bool:
        return self.p < SIGNIFICANCE_LEVEL


class HeterogeneityClassification(NamedTuple):
    """Result of `classify_heterogeneity`.

    Attributes
    ----------
    shape : {"absent", "continuous", "discrete", "unclear"}
        The verdict.
    p : float
        For a constant effect: the smallest p-value times the number of tests, or NaN for none.
    classes : Advantage
        The best model with two classes against the best without classes.
    slopes : Advantage
        The best model with linear effect modification against the constant effect.
    """

    shape: Shape
    p: float
    classes: Advantage
    slopes: Advantage


def classify_heterogeneity(
    p_values: Collection[float], models: Sequence[ModelScore], null_model: ModelScore
) -> HeterogeneityClassification:
    """Return the verdict from the `p_values` of tests of a constant effect, and from `models`."""
    p = min(1.0, len(p_values) * min(p_values)) if p_values else math.nan
    # Not three classes: a redundant class is not identified, and blurs a gap or invents one.
    mixture = find_best_model(models, class_count=2)
    classes = compute_advantage(mixture, find_best_model(models, class_count=1))
    sloped = find_best_model((model for model in models if model.has_modification), class_count=1)
    slopes = compute_advantage(sloped, null_model)

    shape: Shape = "unclear"
    if p >= SIGNIFICANCE_LEVEL:
        shape = "absent"
    elif p < SIGNIFICANCE_LEVEL:
        # No significant advantage is required, since each arm's flexible errors can mimic classes.
        if classes.is_positive and mixture.gap_probability >= _MIN_GAP_PROBABILITY:
            shape = "discrete"
        elif slopes.is_significant if classes.is_significant else slopes.is_positive:
            shape = "continuous"
    return HeterogeneityClassification(shape, p, classes, slopes)


def find_best_model(models: Iterable[ModelScore], class_count: int) -> ModelScore:
    """Return the model with `class_count` classes that has the highest mean LOO log density."""
    candidates = (model for model in models if model.class_count == class_count)
    return max(candidates, key=lambda model: model.loo_log_density.mean())


def compute_advantage(model: ModelScore, rival: ModelScore) -> Advantage:
    """Test whether `model` has a higher LOO log density than `rival`."""
    first, second = model.loo_log_density, rival.loo_log_density
    p = compute_paired_p_values(first, second)[0] if first.mean() > second.mean() else 1.0
    return Advantage(model.name, rival.name, p)
