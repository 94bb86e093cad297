"""Average treatment effect estimates and the global heterogeneity test."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol, runtime_checkable

import numpy as np

from tehbench.core.capabilities import get_capabilities
from tehbench.core.data import Data
from tehbench.core.errors import NotApplicable
from tehbench.core.fit import SIGNIFICANCE_LEVEL, Estimate, Fit, Method
from tehbench.core.grouping import compute_arm_differences
from tehbench.core.validation import fit_method
from tehbench.methods.honest import Assessment
from tehbench.methods.honest.assessment import assess_data
from tehbench.methods.honest.effects import estimate_average_effect
from tehbench.methods.honest.nuisance import Nuisance
from tehbench.methods.numerics.instrument import (
    FirstStage,
    estimate_complier_effect,
    estimate_first_stage,
)

EXTREME_PROPENSITY = 0.05


@runtime_checkable
class AssessedMethod(Protocol):
    """A method that forms cross-fitted groups from an `Assessment`, which the analysis shares."""

    def fit_assessed(self, data: Data, assessment: Assessment, rng: np.random.Generator) -> Fit: ...


@dataclass(frozen=True, eq=False)
class OverallEffects:
    """The estimates of `fit_and_assess`.

    Attributes
    ----------
    unadjusted : Estimate
        The difference of the arms' means.
    average_effect : Estimate or None
        Doubly robust or, with an instrument, by two-stage least squares.
    heterogeneity_p : float or None
        None with an instrument, or if `test_error` is set.
    is_own_test : bool
        Whether `heterogeneity_p` is the method's own.
    assessment : Assessment or None
        The cross-fitting and the honest test.
    first_stage : FirstStage or None
        The instrument's effect on the treatment.
    test_error : NotApplicable or None
        Why cross-fitting does not apply.
    """

    unadjusted: Estimate
    average_effect: Estimate | None = None
    heterogeneity_p: float | None = None
    is_own_test: bool = False
    assessment: Assessment | None = None
    first_stage: FirstStage | None = None
    test_error: NotApplicable | None = None

    @property
    def is_heterogeneous(self) -> bool:
        """Whether the test rejects a constant effect."""
        return self.heterogeneity_p is not None and self.heterogeneity_p < SIGNIFICANCE_LEVEL

    @property
    def nuisance(self) -> Nuisance | None:
        """The held-out predictions, or None with an instrument or if `test_error` is set."""
        return None if self.assessment is None else self.assessment.cross_fit.nuisance

    @property
    def extreme_propensity_count(self) -> int:
        """The number of propensities that are within `EXTREME_PROPENSITY` of 0 or 1."""
        if self.assessment is None:
            return 0
        return int(np.sum(np.abs(self.assessment.propensity - 0.5) > 0.5 - EXTREME_PROPENSITY))


def estimate_unadjusted_difference(data: Data) -> Estimate:
    """Return the difference of the arms' means."""
    if data.cluster is not None:
        zeros = np.zeros(data.n)
        return estimate_average_effect(data, Nuisance(zeros + 0.5, zeros, zeros))
    return Estimate(*compute_arm_differences(data, np.zeros(data.n, dtype=np.int64))[:, 0].tolist())


def remove_invalid_inference(fit: Fit, data: Data, method: Method) -> Fit:
    """Return `fit` without its intervals and p-value, if they ignore the clusters of `data`."""
    if is_inference_valid(data, method):
        return fit
    group_effects = fit.group_effects and [Estimate(item.mean) for item in fit.group_effects]
    parameters = {
        name: item._replace(lower=np.nan, upper=np.nan) for name, item in fit.parameters.items()
    }
    return replace(
        fit,
        lower=None,
        upper=None,
        predict_interval=None,
        effect_draws=None,
        group_effects=group_effects,
        parameters=parameters,
        average_effect=fit.average_effect and Estimate(fit.average_effect.mean),
        heterogeneity_p=None,
    )


def is_inference_valid(data: Data, method: Method) -> bool:
    """Return whether `data` has no clusters, or `method` declares cluster-robust inference."""
    return data.cluster is None or get_capabilities(method).cluster_robust


def fit_and_assess(
    data: Data,
    method: Method,
    fit_rng: np.random.Generator,
    test_rng: np.random.Generator,
    on_step: Callable[[], None] | None = None,
    check_fit: Callable[[Fit], None] = lambda fit: None,
) -> tuple[Fit, OverallEffects]:
    """Fit `method`, estimate the average effect, and test whether the effect is constant.

    `on_step` is called after the fit, and after each fold of the cross-fitting. `check_fit` can
    raise an error about the fit before the cross-fitting takes its time.
    """
    unadjusted = estimate_unadjusted_difference(data)
    if isinstance(method, AssessedMethod):
        assessment = assess_data(data, test_rng, on_step)
        fit = method.fit_assessed(data, assessment, fit_rng)
        check_fit(fit)
        estimates = assessment.average_effect, assessment.heterogeneity_p
        return fit, OverallEffects(unadjusted, *estimates, assessment=assessment)

    fit = remove_invalid_inference(fit_method(method, data, fit_rng), data, method)
    check_fit(fit)
    if on_step is not None:
        on_step()
    if data.instrument is not None:
        effect, first_stage = estimate_complier_effect(data), estimate_first_stage(data)
        return fit, OverallEffects(unadjusted, effect, first_stage=first_stage)
    p_value, is_own_test = fit.heterogeneity_p, fit.heterogeneity_p is not None
    try:
        assessment = assess_data(data, test_rng, on_step)
    except NotApplicable as error:
        return fit, OverallEffects(unadjusted, None, p_value, is_own_test, test_error=error)
    p_value = p_value if is_own_test else assessment.heterogeneity_p
    return fit, OverallEffects(
        unadjusted, assessment.average_effect, p_value, is_own_test, assessment
    )
