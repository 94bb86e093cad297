"""Estimators of other libraries as methods: scikit-learn, EconML and bartpy."""

from tehbench.methods.adapters.bartpy import BartPy
from tehbench.methods.adapters.econml import CausalForest, DrLearner, EconML
from tehbench.methods.adapters.learners import SLearner, TLearner

__all__ = ["METHODS", "EconML", "SLearner", "TLearner"]

METHODS = {
    "s-learner": SLearner(),
    "t-learner": TLearner(),
    "bartpy": BartPy(),
    "causal-forest": CausalForest(),
    "dr-learner": DrLearner(),
}
