"""Data-generating designs. Each module lists its scenarios by name in `SCENARIOS`."""

from tehbench.core.data import Data
from tehbench.core.sample import Sample, Truth

__all__ = ["MODULES", "Data", "Sample", "Truth"]

# The names in each built-in module, so that only the requested one is imported.
MODULES: dict[str, tuple[str, ...]] = {
    "benchtm": ("benchtm",),
    "benchtm_covariates": (),
    "clustered": ("clustered",),
    "cui": ("cui",),
    "extended": ("trial", "sparse", "smooth", "steps", "binary"),
    "held_out": (),
    "hiv_trial": ("hiv-trial",),
    "iv": ("iv",),
    "mixtures": ("sim1", "sim2", "gamma"),
    "nie_wager": ("nie-wager",),
    "planted": (),
    "planted_times": (),
    "public": ("acic", "ihdp"),
    "stents": ("stents",),
    "subgroups": ("A", "B", "C", "D", "Dstar"),
}
