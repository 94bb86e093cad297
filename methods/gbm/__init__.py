"""Subgroups from quantiles of a boosted propensity score."""

from tehbench.methods.gbm.estimator import Gbm

__all__ = ["METHODS", "Gbm"]

METHODS = {"gbm": Gbm()}
