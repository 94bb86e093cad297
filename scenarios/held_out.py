"""Held-out test samples that leave the training data and the caller's generator unchanged."""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from tehbench.core.sample import Sample

type Sampler = Callable[[np.random.Generator], Sample]


def attach_test_sample(training: Sample, draw_test: Sampler, rng: np.random.Generator) -> Sample:
    """Return `training` with a `test` that `draw_test` draws on first use.

    The test stream is seeded by a hash of the state of `rng`. Drawing a seed or spawning a
    generator would change what `rng` returns next.
    """
    draw_lazily = partial(_draw_from_state, draw_test, rng.bit_generator.state)
    return Sample(training.data, training.truth, draw_lazily)


def _draw_from_state(draw_test: Sampler, state: Mapping[str, Any]) -> Sample:
    text = json.dumps(state, sort_keys=True, default=np.ndarray.tolist)
    seed = int.from_bytes(hashlib.sha256(text.encode()).digest())
    return draw_test(np.random.default_rng(seed))


class FixedPopulationScenario(ABC):
    """A scenario whose options determine the population, so that a second draw is a test sample."""

    def sample(self, rng: np.random.Generator) -> Sample:
        """Return a data set and its truth, with a test sample of the same size."""
        return attach_test_sample(self.draw_units(rng), self.draw_units, rng)

    @abstractmethod
    def draw_units(self, rng: np.random.Generator) -> Sample:
        """Return a data set and its truth."""
