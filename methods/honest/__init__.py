"""Subgroups, intervals and a test that do not use any unit's outcome twice."""

from tehbench.methods.honest.assessment import Assessment, assess
from tehbench.methods.honest.estimator import Honest

__all__ = ["METHODS", "Assessment", "Honest", "assess"]

METHODS = {"honest": Honest()}
