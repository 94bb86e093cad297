"""Methods that run as another program: in R, or in any language."""

from tehbench.methods.external.program import Program
from tehbench.methods.external.rscript import RScript

__all__ = ["Program", "RScript"]
