"""A scenario plug-in: designs with a constant effect, in which a test can go wrong."""

import zlib
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import expit

from tehbench import Data, Sample, Truth
from tehbench.plugins import configure_scenario

RATES = np.exp(np.linspace(5, -6, 4000))
PROBABILITIES = np.linspace(0.001, 0.999, 4000)


def draw_built_in(name: str, options: dict[str, float], rng: np.random.Generator) -> Sample:
    return configure_scenario(name, options).value.sample(rng)


def attach_truth(data: Data, effect: float) -> Sample:
    return Sample(data, Truth(np.full(data.n, effect)))


def draw_uncensored(design: str, rng: np.random.Generator) -> Sample:
    n = 100 if design == "small" else 1000
    x, noise = rng.normal(size=(n, 6)), rng.normal(size=n)
    propensity, baseline = np.full(n, 0.5), x[:, 0] + 0.5 * x[:, 1]
    if design == "interaction":
        propensity, baseline = expit(x[:, 0] * x[:, 1]), 2 * x[:, 0] * x[:, 1] + x[:, 2]
    if design in ("student-t", "small"):
        propensity = expit(0.5 * x[:, 0])
    if design == "student-t":
        noise = rng.standard_t(3, n)
    if design == "rare-event":
        propensity = expit(0.5 * x[:, 0] - 0.4)
    arm = 1 * (rng.random(n) < propensity)
    if design == "mostly-zero":
        outcome = (rng.random(n) < 0.02 + 0.01 * arm) * rng.lognormal(4, 1, n)
        return attach_truth(Data(x, arm, outcome), 0.01 * np.exp(4.5))
    if design == "rare-event":
        return attach_truth(Data(x, arm, rng.random(n) < 0.04 * expit(x[:, 0]) + 0.01 * arm), 0.01)
    return attach_truth(Data(x, arm, baseline + arm + noise), 1.0)


def draw_censored(design: str, rng: np.random.Generator) -> Sample:
    """The restricted means differ by 0.1. Censoring depends on the covariates and the arm."""
    is_confounded = design == "censored-confounded"
    n = 1000 if is_confounded else 600
    x = rng.normal(size=(n, 5))
    x[:, 4] = x[:, 4] > 0
    arm = 1 * (rng.random(n) < expit(0.6 * x[:, 0] * is_confounded))
    score = 1.5 * x[:, 0] + x[:, 1] + is_confounded * x[:, 1] * x[:, 2]
    mean = 0.3 + 0.45 * expit(score) + 0.1 * arm
    if design == "censored-ties":
        survival = np.interp(6 * mean, sum(PROBABILITIES**k for k in range(6)), PROBABILITIES)
        time = rng.geometric(1 - survival) / 6
        censoring = rng.geometric(expit(-2 + 0.6 * x[:, 0] + 0.7 * arm * x[:, 4])) / 6
    else:
        time = rng.exponential(1 / np.interp(mean, -np.expm1(-RATES) / RATES, RATES))
        if is_confounded:
            censoring = rng.lognormal(0.3 + 0.5 * x[:, 1] - 0.4 * arm + 0.3 * abs(x[:, 0]), 0.9)
        else:
            log_mean = 0.6 - 0.6 * x[:, 0] * (2 * arm - 1) - 0.5 * arm - 0.5 * x[:, 4]
            censoring = rng.exponential(np.exp(log_mean))
    data = Data(x, arm, np.minimum(time, censoring), status=time <= censoring, horizon=1)
    return attach_truth(data, 0.1)


DESIGNS = {
    "A": partial(draw_built_in, "A", {}),
    "Dstar": partial(draw_built_in, "Dstar", {"modification": False}),
    "clustered": partial(draw_built_in, "clustered", {"strength": 0}),
    **{
        design: partial(draw_uncensored, design)
        for design in ("interaction", "student-t", "mostly-zero", "rare-event", "small")
    },
    **{
        design: partial(draw_censored, design)
        for design in ("censored", "censored-confounded", "censored-ties")
    },
}


@dataclass(frozen=True)
class ConstantEffect:
    """One of `DESIGNS`."""

    design: str = "A"

    def sample(self, rng: np.random.Generator) -> Sample:
        # The points of a sweep share a stream, but pooled rates need independent data sets.
        seeds = [int(rng.integers(2**63)), zlib.crc32(self.design.encode())]
        return DESIGNS[self.design](np.random.default_rng(seeds))
