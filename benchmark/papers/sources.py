"""The numbers behind the papers' figures: stored if possible, and otherwise computed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import pandas as pd
from rich.console import Console

from tehbench.api import sampling, studies
from tehbench.api.results import Run, load
from tehbench.core.files import create_directory, write_atomically
from tehbench.core.outputs import OutputDirectory
from tehbench.core.seeding import DEFAULT_SEED
from tehbench.storage.store import FILE_NAME, open_store
from tehbench.studies.schema import read_study

_CACHE_GROUP = "tables"


@dataclass(frozen=True)
class Sources:
    """The arguments of `paper_figures`, with `out` and `run` as directories."""

    output_directory: Path
    run_directory: Path | None
    replicates: int | None
    seed: int | None
    jobs: int | None

    def load_study(self, name: str, default_replicates: int) -> Run:
        """Return the cells of the built-in study `name`, fitting those that are not stored.

        A user's run is only read: it is completed in a copy.
        """
        study = read_study(name)
        scenarios, methods = ([x.name for x in side] for side in (study.scenarios, study.methods))
        cache_directory = self.output_directory / "runs" / name
        stored_runs = self._load_stored_runs(name, cache_directory)
        manifest = stored_runs[0].manifest if stored_runs else {}
        stored_count = manifest.get("replicates", default_replicates)
        if not any(entry["name"] in scenarios for entry in manifest.get("scenarios", [])):
            # A long run of one paper's study does not request as many replicates of the other's.
            stored_count = min(stored_count, default_replicates)
        seed = manifest.get("seed") if self.seed is None else self.seed
        replicates = stored_count if self.replicates is None else self.replicates
        # A run that the user named also sets the seed and the replicates of the other runs.
        required = (seed, replicates) if self.run_directory else (self.seed, self.replicates)
        for run in stored_runs:
            if _has_all_fits(run, scenarios, methods, *required):
                return run.select_cells(scenarios, methods)

        if stored_runs and not (cache_directory / FILE_NAME).exists():
            create_directory(cache_directory)
            with (
                open_store(stored_runs[0].directory) as store,
                write_atomically(cache_directory / FILE_NAME) as copy,
            ):
                store.copy_to(copy)
        return studies.run(
            name,
            replicates=replicates,
            seed=seed,
            jobs=self.jobs,
            out=cache_directory,
            no_report=True,
        )

    def _load_stored_runs(self, name: str, cache_directory: Path) -> list[Run]:
        """Return the runs that may hold the fits of the study `name`, in order of preference."""
        if self.run_directory:
            runs, directories = [load(self.run_directory)], [cache_directory]
        else:
            defaults = Path("runs", "grid"), Path("runs", name)
            runs, directories = [], [self.output_directory, *defaults, cache_directory]
        return runs + [load(x) for x in directories if (x / FILE_NAME).is_file()]

    def load_synthetic_tables(
        self,
        scenario: str,
        names: Sequence[str],
        compute_tables: Callable[[pd.DataFrame, int], Sequence[pd.DataFrame]],
    ) -> list[pd.DataFrame]:
        """Return `compute_tables(data, seed)` for a data set of `scenario`, cached as `names`."""
        seed = DEFAULT_SEED if self.seed is None else self.seed
        cache = OutputDirectory(self.output_directory / "runs" / f"{scenario}-seed-{seed}")
        file_names, tags = [f"{name}.csv" for name in names], {"version": version("tehbench")}
        if cache.get_tags(_CACHE_GROUP) != tags or not cache.is_intact(_CACHE_GROUP):
            if not cache.has_ledger:
                cache.adopt_files(_CACHE_GROUP, file_names)
            cache.prepare(file_names)
            Console(stderr=True).print(f"Analysing the synthetic data set {scenario}, once.")
            data = sampling.sample(scenario, seed=seed).filter(regex="^(?!true_|propensity$)")
            tables = compute_tables(data, seed)
            with cache.publish(_CACHE_GROUP, tags) as staging:
                for file_name, table in zip(file_names, tables, strict=True):
                    table.to_csv(staging / file_name, index=False)
        return [pd.read_csv(cache.path / file_name) for file_name in file_names]


def _has_all_fits(
    run: Run, scenarios: list[str], methods: list[str], seed: int | None, replicates: int | None
) -> bool:
    manifest = run.manifest
    entries = [*manifest["scenarios"], *manifest["methods"]]
    standard = {x["name"] for x in entries if x["standard"] and x["label"] == x["name"]}
    return (
        seed in (None, manifest["seed"])
        and replicates in (None, manifest["replicates"])
        and standard >= {*scenarios, *methods}
        and not any(run.cells[s, method].is_incomplete for s in scenarios for method in methods)
    )
