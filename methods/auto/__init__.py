"""A stack of several estimators, weighted by cross-validation."""

from tehbench.methods.auto.estimator import Auto

__all__ = ["METHODS", "Auto"]

METHODS = {"auto": Auto()}
