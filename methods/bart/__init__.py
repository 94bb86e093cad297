"""Sums of Bayesian trees, on one compiled sampler."""

from tehbench.methods.bart.bcf import Bcf
from tehbench.methods.bart.estimator import Bart

__all__ = ["METHODS", "Bart", "Bcf"]

METHODS = {"bart": Bart(), "bcf": Bcf()}
