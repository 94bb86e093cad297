"""The compiled engine: find the modes, tune a chain at each, and draw in rounds."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from tehbench.core.arrays import Vector
from tehbench.methods.latent.blocks import Blocks
from tehbench.methods.latent.density import Target, convert_to_draws, make_target
from tehbench.methods.latent.diagnostics import compute_ess_and_rhat
from tehbench.methods.latent.hmc import MAX_RETRY_COUNT, Trace, concatenate_traces, run_chain
from tehbench.methods.latent.metric import Approximation, update_approximation
from tehbench.methods.latent.model import Draws, Model
from tehbench.methods.latent.modes import find_modes, fit_pilot, sample_initial_position
from tehbench.methods.latent.stopping import CHAIN_COUNT, Round, StoppingRule
from tehbench.methods.numerics.threads import map_in_threads

_METRIC_WINDOWS = (30, 60)
_STEP_WINDOW = 40
# Iterations that are held in memory before thinning.
_BATCH_SIZE = 720
# Early rounds in which the chains disagree on the log-likelihood are warm-up: some chain has yet
# to leave a minor mode.
_MAX_RETAINED_RHAT = 1.1
_MAX_DISCARDED_ROUNDS = 3


class RoundResult(NamedTuple):
    """The retained draws of all chains after one round, not yet relabelled."""

    size: Round
    draws: Draws
    log_likelihood: Vector
    divergence_count: int
    """Among all the iterations from which `draws` were thinned."""


@dataclass
class Chain:
    """The position, the tuning and the retained draws of one chain."""

    target: Target
    mode_index: int
    position: Vector
    approximation: Approximation
    path_range: tuple[float, float]
    rng: np.random.Generator
    step_size: float = 0.3
    retained: Trace | None = None
    size: Round = Round(0, 1)
    divergence_count: int = 0

    def run_iterations(self, count: int, adapt: bool) -> Trace:
        lengths = self.rng.uniform(*self.path_range, count)
        trace, self.step_size = run_chain(
            self.target, self.approximation, self.position, self.step_size, lengths, adapt, self.rng
        )
        self.position = trace.positions[-1]
        return trace

    def extend_to(self, size: Round, keep: bool) -> Trace:
        """Tune the chain again, draw until it has `size`, and return all its retained draws.

        Without `keep`, the draws of earlier rounds become warm-up.
        """
        if self.retained is not None:
            self.approximation = update_approximation(self.approximation, *self.retained[:2])
        self.run_iterations(_STEP_WINDOW, adapt=True)
        if keep and self.retained is not None:
            parts = [self.retained.thin_by(size.thinning // self.size.thinning)]
            first_iteration = self.size.iterations
        else:
            parts, first_iteration, self.divergence_count = [], 0, 0
        batch_size = size.thinning * max(1, _BATCH_SIZE // size.thinning)
        for start in range(first_iteration, size.iterations, batch_size):
            trace = self.run_iterations(min(batch_size, size.iterations - start), adapt=False)
            self.divergence_count += int(np.sum(trace.retry_count > MAX_RETRY_COUNT))
            parts.append(trace.thin_by(size.thinning))
        self.retained, self.size = concatenate_traces(parts), size
        return self.retained


def start_chains(
    model: Model, blocks: Blocks, rule: StoppingRule, rng: np.random.Generator
) -> list[Chain]:
    """Assign the chains to the main modes, each at its own draw from the approximation."""
    pilot = fit_pilot(model, blocks)
    target = make_target(model, blocks, pilot.information)
    modes = find_modes(target, pilot, rule.starts_per_class * len(model.class_names), rng)
    chains = []
    for index, stream in enumerate(rng.spawn(CHAIN_COUNT)):
        mode_index = index % len(modes)
        mode = modes[mode_index]
        position = sample_initial_position(target, mode, stream)
        approximation = Approximation(mode.position, mode.covariance_factor)
        chains.append(Chain(target, mode_index, position, approximation, rule.path_range, stream))
    return chains


def adapt_metrics(chains: list[Chain], iteration_count: int) -> None:
    """Run one window of the warm-up. The chains of a mode pool their draws, and share a metric."""
    run_window = partial(Chain.run_iterations, count=iteration_count, adapt=True)
    traces = map_in_threads(run_window, chains)
    for mode_index in {chain.mode_index for chain in chains}:
        members = [index for index, chain in enumerate(chains) if chain.mode_index == mode_index]
        pooled = concatenate_traces([traces[index] for index in members])
        approximation = update_approximation(chains[members[0]].approximation, *pooled[:2])
        for index in members:
            chains[index].approximation = approximation


def sample_rounds(
    model: Model, blocks: Blocks, rule: StoppingRule, rng: np.random.Generator
) -> Iterator[RoundResult]:
    """Extend the chains in each round, and yield all their draws since the warm-up."""
    chains, keep = start_chains(model, blocks, rule, rng), True
    for window in _METRIC_WINDOWS:
        adapt_metrics(chains, window)
    for number, size in enumerate(rule.rounds, start=1):
        traces = map_in_threads(partial(Chain.extend_to, size=size, keep=keep), chains)
        trace = concatenate_traces(traces)
        draws = convert_to_draws(chains[0].target, trace.positions)
        divergence_count = sum(chain.divergence_count for chain in chains)
        yield RoundResult(size, draws, trace.log_likelihood, divergence_count)
        (rhat,) = compute_ess_and_rhat(trace.log_likelihood[None], CHAIN_COUNT)[1]
        keep = number > _MAX_DISCARDED_ROUNDS or rhat <= _MAX_RETAINED_RHAT
