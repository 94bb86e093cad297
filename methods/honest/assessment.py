"""The test of a constant effect and the average effect, from one repeated cross-fitting."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from tehbench.core.arrays import Vector
from tehbench.core.data import Data
from tehbench.core.fit import Estimate, Method
from tehbench.methods.honest.effects import estimate_average_effect
from tehbench.methods.honest.heterogeneity import run_heterogeneity_test
from tehbench.methods.honest.nuisance import CrossFit, cross_fit_nuisance


@dataclass(frozen=True, eq=False)
class Assessment:
    """Result of `assess`.

    Attributes
    ----------
    heterogeneity_p : float
        The p-value of the hypothesis that the effect is constant.
    adjusted_p_values : mapping of str to float
        For each variable, a p-value of that hypothesis that is adjusted for testing them all.
    average_effect : Estimate
        The doubly robust estimate for the population.
    cross_fit : CrossFit
        The folds, and the held-out predictions.
    """

    heterogeneity_p: float
    adjusted_p_values: Mapping[str, float]
    average_effect: Estimate
    cross_fit: CrossFit

    @property
    def propensity(self) -> Vector:
        """The known propensity, or else each unit's as predicted from the other folds."""
        return self.cross_fit.nuisance.propensity

    @property
    def warnings(self) -> tuple[str, ...]:
        """A warning if overlap is poor."""
        return self.cross_fit.nuisance.warnings


def assess(data: Data, base: Method, rng: np.random.Generator) -> Assessment:
    """Test whether the effect is constant, and estimate the average effect.

    Parameters
    ----------
    data : Data
        At least 5 units in each arm.
    base : Method
        Unused: since version 0.2 the test is the same for every method.
    rng : numpy.random.Generator
        The source of the folds and of all fits.

    Returns
    -------
    Assessment

    Raises
    ------
    NotApplicable
        If an arm has too few units or clusters.
    """
    return assess_data(data, rng)


def assess_data(
    data: Data, rng: np.random.Generator, on_fold: Callable[[], None] | None = None
) -> Assessment:
    """Return the result of `assess`. `on_fold` is called after each fold of the cross-fitting."""
    cross_fit = cross_fit_nuisance(data, rng, on_fold)
    p_value, adjusted_p_values = run_heterogeneity_test(data, cross_fit.nuisance, rng)
    average_effect = estimate_average_effect(data, cross_fit.nuisance)
    return Assessment(p_value, adjusted_p_values, average_effect, cross_fit)
