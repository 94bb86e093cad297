"""Latent-class mixture models of treatment-effect heterogeneity (Shahn and Madigan)."""

from tehbench.methods.latent.estimator import LatentClass, LatentIV
from tehbench.methods.latent.posterior import Posterior

__all__ = ["METHODS", "LatentClass", "LatentIV", "Posterior"]

METHODS = {
    "latent-flex": LatentClass(),
    "latent-norm": LatentClass(errors="normal-per-arm"),
    "latent-continuous": LatentClass(classes=1),
    "latent-constant": LatentClass(classes=1, modification=False),
    "latent-iv": LatentIV(),
}
