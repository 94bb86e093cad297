"""What a worker does for one replicate: sample, fit and score, or score a stored fit."""

import time
from collections.abc import Iterator
from compression import zstd
from typing import Any, NamedTuple

import numpy as np

from tehbench.core.derivation import derive_fields
from tehbench.core.errors import ExecutionError, NotApplicable
from tehbench.core.files import escape_surrogates
from tehbench.core.grouping import GroupedFit, form_groups
from tehbench.core.process_state import restore_process_state
from tehbench.core.rules import Rule
from tehbench.core.sample import Sample
from tehbench.core.seeding import make_rng, seed_global_generators
from tehbench.core.validation import draw_sample, fit_method
from tehbench.metrics import Metric, get_built_in_metrics
from tehbench.metrics.evaluation import evaluate_fit
from tehbench.runner.components import activate_component, create_instance
from tehbench.runner.dependencies import TRACKER
from tehbench.storage.fit_codec import compute_checksum, decode_fit, encode_fit
from tehbench.storage.records import Record


class Replicate(NamedTuple):
    """One data set, and the loaded components that generate and score it."""

    key: tuple[int, str, int]
    """The study's seed, the scenario's name and the replicate's index."""
    scenario_digest: str
    metric_digests: tuple[str, ...]
    """Of the metrics that are not built in."""


class FitTask(NamedTuple):
    replicate: Replicate
    method_name: str
    method_digest: str
    group_count: int
    store_fit: bool


class ScoreTask(NamedTuple):
    replicate: Replicate
    encoded_fit: bytes


def run_fit_task(task: FitTask) -> Record:
    """Fit the method, and score the stored form of its fit, as `run_score_task` would later."""
    sample = _draw_replicate(task.replicate)
    try:
        encoded = encode_fit(_compute_fit(task, sample), sample.data)
    except NotApplicable as error:
        content = {"cause": escape_surrogates(str(error))}
        return Record("not applicable", content, dependencies=TRACKER.collect_versions())
    fit, _ = decode_fit(encoded)
    return Record(
        "done",
        _score_fit(fit, sample, task.replicate),
        zstd.compress(encoded, level=1) if task.store_fit else None,
        None if fit.loo_log_density is None else fit.loo_log_density.astype("<f4").tobytes(),
        TRACKER.collect_versions(),
    )


def run_score_task(task: ScoreTask) -> Record:
    """Score a stored fit on its regenerated data set."""
    sample = _draw_replicate(task.replicate)
    fit, checksum = decode_fit(zstd.decompress(task.encoded_fit))
    if checksum != compute_checksum(sample.data):
        raise ExecutionError(
            f"Scenario '{task.replicate.key[1]}' no longer generates the data of the stored fit. "
            "Take all of its randomness from rng, and use `refit=True`."
        )
    return Record("done", _score_fit(fit, sample, task.replicate))


def _draw_replicate(replicate: Replicate) -> Sample:
    with restore_process_state():
        return draw_sample(create_instance(replicate.scenario_digest), make_rng(*replicate.key))


def _compute_fit(task: FitTask, sample: Sample) -> GroupedFit:
    key = task.replicate.key
    rng = make_method_rng(key, task.method_name)
    with restore_process_state():
        method = create_instance(task.method_digest)
        start = time.perf_counter()
        fit = fit_method(method, sample.data, rng)
        seconds = time.perf_counter() - start
        activate_component(task.replicate.scenario_digest)
        test = sample.test if fit.predict or isinstance(fit.selected, Rule) else None
        activate_component(task.method_digest)
        fields = derive_fields(fit, sample.data, None if test is None else test.data, key)
    groups = form_groups(fit, sample.data, task.group_count, rng)
    fields["seconds"] = seconds if fit.seconds is None else float(fit.seconds)
    return GroupedFit(
        **fields, groups=groups, requested_group_count=task.group_count, replicate_key=key
    )


def make_method_rng(replicate_key: tuple[int, str, int], method_name: str) -> np.random.Generator:
    """Return the stream that a method receives for one data set."""
    return make_rng(*replicate_key, "method", method_name)


def _score_fit(fit: GroupedFit, sample: Sample, replicate: Replicate) -> dict[str, Any]:
    def iter_metrics() -> Iterator[Metric]:
        activate_component(replicate.scenario_digest)
        yield from get_built_in_metrics().values()
        for digest in replicate.metric_digests:
            rng = make_rng(*replicate.key, "metric")
            with restore_process_state(), seed_global_generators(rng):
                yield create_instance(digest)

    return evaluate_fit(fit, sample, iter_metrics())
