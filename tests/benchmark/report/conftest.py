from dataclasses import dataclass

import numpy as np
import pytest

import tehbench


@pytest.fixture(scope="session")
def factorial_run(tmp_path_factory):
    """A study of gap × n whose scores are known in closed form.

    A method's effects are off by `scale` * 100 / n, so that is its root PEHE. Its interval for the
    average effect misses if the first outcome exceeds 1, and it rejects if that is below `cutoff`.
    """

    @dataclass(frozen=True)
    class Step:
        n: int = tehbench.option(100, "Sample size")
        gap: float = 0.0

        def sample(self, rng):
            outcome = rng.normal(size=self.n)
            side = np.resize([-1, -1, 1, 1], self.n)
            # The sum has rounding errors, as a difference of two expected outcomes would.
            effect = (outcome + (0.1 + self.gap * side)) - outcome
            covariates = np.c_[self.gap * side, rng.normal(size=(self.n, 4))]
            data = tehbench.Data(covariates, np.arange(self.n) % 2, outcome)
            return tehbench.Sample(data, tehbench.Truth(effect))

    @dataclass(frozen=True)
    class Offset:
        scale: float = 1.0
        cutoff: float = -100.0

        def fit(self, data, rng):
            first, center = data.outcome[0], 0.1 + max(data.outcome[0], -0.5)
            return tehbench.Fit(
                0.1 + data.covariates[:, 0] + self.scale * 100 / data.n,
                heterogeneity_p=float(first >= self.cutoff),
                average_effect=tehbench.Estimate(center, center - 1, center + 1),
                importance=[1, 0, 0, 0, 0],
            )

    return tehbench.run(
        scenarios=[{"name": Step, "label": "step", "sweep": {"gap": [0, 2], "n": [100, 200, 400]}}],
        methods=[
            {"name": Offset, "label": "liberal", "options": {"scale": 3, "cutoff": 0.5}},
            {"name": Offset, "label": "US$ to US$", "sweep": {"scale": [1, 2]}},
        ],
        replicates=10,
        jobs=1,
        out=tmp_path_factory.mktemp("factorial"),
        no_report=True,
    )
