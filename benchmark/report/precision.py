"""How many replicates a smaller Monte Carlo error would need."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd

from tehbench.metrics.diagnostics import SECONDS
from tehbench.report.page import Block, Table
from tehbench.report.score_table import ScoreTable, get_replicate_values

_TARGET_COUNT = 3


class Requirement(NamedTuple):
    """With `replicate_count` replicates, no cell's Monte Carlo error would exceed `target`."""

    max_error: float
    target: float
    replicate_count: int


def compute_requirements(table: ScoreTable) -> list[Requirement]:
    """Return the requirements for round targets, from at most half of today's largest error."""
    scores = [x for x in table.scores.values() if 0 < x.mcse < math.inf]
    if not scores:
        return []
    max_error = max(x.mcse for x in scores)
    max_std = max(x.mcse * math.sqrt(x.replicates) for x in scores)
    exponent = math.floor(math.log10(max_error))
    round_values = [float(f"{x}e{exponent - shift}") for shift in range(3) for x in (5, 2, 1)]
    targets = [x for x in round_values if x <= max_error / 2][:_TARGET_COUNT]
    return [Requirement(max_error, x, _round_up((max_std / x) ** 2)) for x in targets]


def _round_up(count: float) -> int:
    """Round up to two significant digits, since the standard deviations are estimates."""
    unit: int = 10 ** max(0, math.floor(math.log10(count)) - 1)
    return unit * math.ceil(count / unit)


def format_precision(table: ScoreTable) -> str:
    """Return a sentence on the first requirement of `table`, or "" if it has no errors."""
    return "".join(
        f"The first score's largest Monte Carlo error is {x.max_error:.2g}, and "
        f"{x.target:g} would need about {x.replicate_count:,} replicates."
        for x in compute_requirements(table)[:1]
    )


def build_precision(headlines: list[ScoreTable]) -> list[Block]:
    """Return the report's table of the requirements of `headlines`."""
    requirements = [(table, x) for table in headlines for x in compute_requirements(table)]
    if not requirements:
        return []
    times = (get_replicate_values(x, SECONDS.name) for x in headlines[0].run.cells.values())
    minutes = sum(np.mean(seconds) for seconds in times if len(seconds)) / 60
    rows = [
        (
            table.title,
            f"{x.max_error:.2g}",
            f"{x.target:g}",
            x.replicate_count,
            math.ceil(minutes * x.replicate_count),
        )
        for table, x in requirements
    ]
    columns = ["score", "largest error now", "target", "replicates", "minutes of fits, one core"]
    note = (
        "The replicates with which every cell would meet the target, if its error falls as one "
        "over their square root. A run with more replicates reuses the stored fits. The minutes "
        "leave out sampling, scoring and the start of R or another program."
    )
    return [Table(pd.DataFrame(rows, columns=columns), notes=[note])]
