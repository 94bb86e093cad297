"""Record types and helpers of the peer benchmark."""

import math
import time
from typing import NamedTuple

import numpy as np


class Measurement(NamedTuple):
    """Seconds, or ESS per second, and the error of the result."""

    speed: float
    error: float = math.nan


class Timing(NamedTuple):
    method: str
    work: str
    peer: str
    peer_version: str
    target: float
    settings: str
    ours: Measurement
    theirs: Measurement
    error_metric: str = "root PEHE"
    unit: str = "s"


def compute_rms(errors):
    return float(np.sqrt(np.mean(np.square(errors))))


def measure_effects(sample, effect, seconds):
    return Measurement(float(seconds), compute_rms(effect - sample.truth.effect))


def time_effects(method, sample, rng):
    if hasattr(method, "prepare"):
        method.prepare()
    start = time.process_time()
    effect = method.fit(sample.data, rng).effect
    return measure_effects(sample, effect, time.process_time() - start)
