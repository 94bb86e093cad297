import pytest

from tehbench.methods.honest import heterogeneity


@pytest.fixture
def few_flips(monkeypatch):
    """Fewer sign flips, for tests that repeat the heterogeneity test hundreds of times."""
    monkeypatch.setattr(heterogeneity, "_FLIP_COUNT", 199)
