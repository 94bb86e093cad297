"""Repeating one fit of a stored run in the calling process, for debugging."""

from tehbench.core.errors import InputError, StorageError
from tehbench.core.fit import Fit
from tehbench.core.sample import Sample
from tehbench.core.seeding import make_rng
from tehbench.core.validation import draw_sample, fit_method
from tehbench.plugins import ConfiguredComponent
from tehbench.runner.tasks import make_method_rng
from tehbench.storage.summary import RunSummary
from tehbench.studies.plan import Variant, make_plan


def replay_fit(run: RunSummary, scenario: str, method: str, replicate: int) -> tuple[Sample, Fit]:
    """Return the sample and the fit of one replicate, from the run's snapshot and streams."""
    run.check_labels(scenario, method)
    if replicate < 0:
        raise InputError(f"replicate must be non-negative; got {replicate}.")
    if "study_file" not in run.manifest:
        raise StorageError(f"{run.directory} has no snapshot, since version 0.1 stored it.")
    plan = make_plan(run.directory / run.manifest["study_file"], {})
    component = _prepare_component(plan.scenarios, scenario)
    key = (plan.study.seed, component.name, replicate)
    sample = draw_sample(component.value, make_rng(*key))
    component = _prepare_component(plan.methods, method)
    return sample, fit_method(component.value, sample.data, make_method_rng(key, component.name))


def _prepare_component(variants: list[Variant], label: str) -> ConfiguredComponent:
    for component, *_ in variants:
        if component.label == label:
            component.activate_plugin()
            if hasattr(component.value, "prepare"):
                component.value.prepare()
            return component
    raise StorageError(f"The snapshot has no '{label}', since a later command replaced the study.")
