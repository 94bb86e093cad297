"""The facilitating score of Su, Kang, Fan, Levine and Yan (2012), by aggregated grouping."""

from tehbench.methods.fs.estimator import FacilitatingScore

__all__ = ["METHODS", "FacilitatingScore"]

METHODS = {"fs": FacilitatingScore()}
