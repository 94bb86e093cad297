"""Real covariates with simulated outcomes, as published for comparing methods.

Each has a few fixed outcome sets. A replicate draws one at random, unless `instance` selects it.
"""

from dataclasses import field
from functools import cache
from pathlib import Path

import numpy as np

from tehbench.core.arrays import Matrix, validate_covariates
from tehbench.core.data import Data
from tehbench.core.delimited import normalize_text, read_delimited
from tehbench.core.errors import InputError, import_extra
from tehbench.core.options import configurable, option
from tehbench.core.sample import Sample, Truth

_INSTANCE_HELP = "The outcome set, numbered from 1; 0 draws one for each replicate"
_ACIC_FIRST_SEED = 42
_ACIC_TRAINING_SIZE = 4321
_IHDP_COLUMNS = ["treatment", "y_factual", "y_cfactual", "mu0", "mu1"]
_IHDP_COLUMNS += [f"x{j}" for j in range(1, 26)]


@configurable
class Acic:
    """The 2016 Atlantic Causal Inference Conference challenge (Dorie et al.; extra: acic)."""

    instance: int = option(0, _INSTANCE_HELP, at_least=0, at_most=10)
    holdout: bool = option(False, "Hold out 481 of the 4802 units as the test sample")

    def prepare(self) -> None:
        _load_acic(self.instance or 1)

    def sample(self, rng: np.random.Generator) -> Sample:
        instance = self.instance or int(rng.integers(1, 11))
        return _split_acic(instance) if self.holdout else _load_acic(instance)


def _split_acic(instance: int) -> Sample:
    """Return the training and test split that the CausalPFN paper (2025) uses for `instance`."""
    full = _load_acic(instance)
    assert full.truth.effect is not None
    order = np.random.default_rng(_ACIC_FIRST_SEED + instance - 1).permutation(full.data.n)
    training, test = order[:_ACIC_TRAINING_SIZE], order[_ACIC_TRAINING_SIZE:]
    test_sample = Sample(full.data.take(test), Truth(full.truth.effect[test]))
    return Sample(full.data.take(training), Truth(full.truth.effect[training]), test_sample)


@cache
def _load_acic(instance: int) -> Sample:
    loaded = import_extra("causallib.datasets", "acic").load_acic16(instance)
    data = Data(
        loaded.X.astype(float), loaded.a, loaded.y, loaded.X.columns, outcome_type="continuous"
    )
    return Sample(data, Truth((loaded.po["1"] - loaded.po["0"]).to_numpy()))


@configurable
class Ihdp:
    """The Infant Health and Development Program (Hill, 2011), from a directory of CSV files."""

    folder: str = option("", "The directory of the CSV files, one per outcome set")
    instance: int = option(0, _INSTANCE_HELP, at_least=0)
    # Read on construction, so that the contents enter the cache key and are sent to workers.
    tables: tuple[Matrix, ...] = field(default=(), init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        files = sorted(Path(self.folder).expanduser().glob("*.[cC][sS][vV]")) if self.folder else []
        if self.folder and len(files) < max(1, self.instance):
            raise InputError(
                f"Option 'folder' must be a directory of at least {max(1, self.instance)} "
                f"CSV files; {self.folder} has {len(files)}."
            )
        files.sort(key=lambda path: len(path.name))  # so that 10 comes after 9
        object.__setattr__(self, "tables", tuple(map(_read_ihdp, files)))

    def prepare(self) -> None:
        if not self.tables:
            raise InputError(
                "Option 'folder' of ihdp is empty. Set it to the directory of the CSV files."
            )

    def sample(self, rng: np.random.Generator) -> Sample:
        self.prepare()
        table = self.tables[self.instance - 1 if self.instance else rng.integers(len(self.tables))]
        treatment, outcome, _, control_mean, treated_mean = table[:, :5].T
        data = Data(table[:, 5:], treatment, outcome, outcome_type="continuous")
        return Sample(data, Truth(treated_mean - control_mean))


def _read_ihdp(path: Path) -> Matrix:
    """Return the columns `_IHDP_COLUMNS` of a file, which need not have a header."""
    try:
        cells = read_delimited(path, _IHDP_COLUMNS, default_header=_IHDP_COLUMNS).cells
        cells = cells.rename(columns=normalize_text)[_IHDP_COLUMNS]
        table = cells.replace(",", ".", regex=True).to_numpy(dtype=float)
        if not len(table) or table.shape[1] != len(_IHDP_COLUMNS):
            raise ValueError(f"the table has shape {table.shape}")
        return validate_covariates(table)
    except (ValueError, KeyError) as error:
        expected = f"{', '.join(_IHDP_COLUMNS[:6])} … x25"
        raise InputError(f"{path} is not an IHDP file of {expected}: {error}") from error


SCENARIOS = {"acic": Acic(), "ihdp": Ihdp()}
