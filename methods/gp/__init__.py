"""Gaussian processes for the baseline and the effect."""

from tehbench.methods.gp.estimator import GaussianProcess

__all__ = ["METHODS", "GaussianProcess"]

METHODS = {"gp": GaussianProcess()}
