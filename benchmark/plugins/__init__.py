"""From a name, a file or a Python object to a configured method, scenario or metric."""

from tehbench.plugins.configuration import ConfiguredComponent, configure_method, configure_scenario

__all__ = ["ConfiguredComponent", "configure_method", "configure_scenario"]
