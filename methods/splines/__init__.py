"""Bayesian adaptive regression splines, which `auto` uses as a candidate."""

from tehbench.methods.splines.estimator import AdaptiveSplines

__all__ = ["AdaptiveSplines"]
