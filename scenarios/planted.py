"""A plasmode simulation: the user's covariates with a planted subgroup, for `tehbench power`."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from tehbench.core.arrays import Labels, Mask, Vector
from tehbench.core.data import Data
from tehbench.core.errors import InputError, make_unknown_name_error
from tehbench.core.options import MAX_ROWS, configurable, option
from tehbench.core.outcomes import OutcomeType
from tehbench.core.sample import Sample, Scenario, Truth
from tehbench.scenarios.held_out import attach_test_sample
from tehbench.scenarios.planted_times import TimeSampler

GROUPS = ("others", "planted")

_RELATIVE_TOLERANCE = 0.15
_CLIPPING_STEP_COUNT, _MAX_CLIPPING_FACTOR = 5, 3.0


class _Subgroup(NamedTuple):
    column: int
    members: Mask


@configurable
class Planted:
    """Real covariates, with their fitted treatment model, baseline and noise.

    Y = baseline + T·(effect + size·[unit is in the subgroup]) + a resampled residual of its arm.
    A binary Y is drawn with that mean instead, clipped to [0, 1], and a time to event with
    that mean of the estimand. The subgroup is one tail of one covariate, drawn for each data set
    among the tails that hold about `share` of the units.
    With clusters, whole clusters are resampled, and their residuals keep their dependence.
    """

    data: Data
    propensity: Vector
    baseline: Vector
    """Each unit's expected outcome without treatment."""
    effect: float = option(0.0, "The effect outside the subgroup")
    size: float = option(0.0, "The subgroup's additional effect, in the outcome's units")
    share: float = option(0.25, "The subgroup's proportion of the units", above=0, below=1)
    modifier: str | None = option(None, "The covariate that defines the subgroup")
    n: int | None = option(None, "Number of units to resample", at_least=20, at_most=MAX_ROWS)

    def __post_init__(self) -> None:
        if abs(self.size) > (limit := self.max_size):
            scale = "risk" if self.data.has_risk_scale else "restricted mean"
            raise InputError(
                f"`sizes` must be in [−{limit:g}, {limit:g}] for a difference in {scale}; "
                f"got {self.size:g}."
            )
        self._find_subgroups()

    @property
    def max_size(self) -> float:
        """The width of the range of the outcome's mean."""
        return 1.0 if self.data.has_risk_scale else self.data.horizon or np.inf

    def sample(self, rng: np.random.Generator) -> Sample:
        subgroups = self._find_subgroups()
        rows = self._draw_rows(rng)
        subgroup = subgroups[rng.integers(len(subgroups))]
        training = self._draw_outcomes(subgroup, rows, rng)
        return attach_test_sample(training, partial(self._draw_test, subgroup), rng)

    def _draw_test(self, subgroup: _Subgroup, rng: np.random.Generator) -> Sample:
        return self._draw_outcomes(subgroup, self._draw_rows(rng), rng)

    def _draw_rows(self, rng: np.random.Generator) -> Labels:
        if self.n is None:
            return np.arange(self.data.n)
        if self.data.cluster is None:
            return rng.integers(self.data.n, size=self.n)
        index = self.data.cluster_index
        sizes = np.bincount(index)
        members = np.split(np.argsort(index, kind="stable"), sizes.cumsum()[:-1])
        drawn = rng.integers(len(sizes), size=self.n // sizes.min() + 1)
        drawn = drawn[: np.searchsorted(sizes[drawn].cumsum(), self.n) + 1]
        return np.concatenate([members[cluster] for cluster in drawn])[: self.n]

    def _label_clusters(self, rows: Labels) -> Labels:
        """Return the cluster of each of `rows`. Each copy of a resampled cluster is a new one."""
        index = self.data.cluster_index
        if self.n is None:
            return index
        return np.cumsum(np.isin(rows, np.unique(index, return_index=True)[1])) - 1

    def _draw_treatment(
        self, rows: Labels, cluster: Labels | None, rng: np.random.Generator
    ) -> Labels:
        propensity = self.propensity[rows]
        if cluster is None or not self.data.is_cluster_level(self.data.treatment):
            return rng.binomial(1, propensity)
        means = np.bincount(cluster, propensity) / np.bincount(cluster)
        return (rng.random(len(means)) < means).astype(np.int64)[cluster]

    def _draw_cluster_noise(
        self, rows: Labels, cluster: Labels, rng: np.random.Generator
    ) -> Vector:
        """Return the residuals of `rows` with a random sign for each cluster (a wild bootstrap).

        For a bounded outcome they are the clusters' means, shrunk to the residuals' covariance.
        """
        data, index = self.data, self.data.cluster_index
        residuals = data.uncensored.outcome - self.baseline
        arm_means = np.bincount(data.treatment, residuals) / np.bincount(data.treatment)
        residuals -= arm_means[data.treatment]
        if self.max_size < np.inf:
            sizes, sums = np.bincount(index), np.bincount(index, residuals)
            covariance = max(0, np.sum(sums**2) - np.sum(residuals**2))
            total = np.sum(sums**2 * (1 - 1 / sizes))
            residuals = np.sqrt(covariance / (total or 1)) * (sums / sizes)[index]
            residuals *= self._find_clipping_factor(residuals)
        signs = rng.choice([-1.0, 1.0], int(cluster.max()) + 1)
        return signs[cluster] * residuals[rows]

    def _find_clipping_factor(self, noise: Vector) -> float:
        """Return the factor after which ±`noise` keeps its variance when the means are clipped."""
        index, factor = self.data.cluster_index, 1.0
        limits = max(0, -self.effect), self.max_size - max(0, self.effect)
        target = np.linalg.norm(np.bincount(index, noise))
        for _ in range(_CLIPPING_STEP_COUNT):
            upper, lower = (np.clip(self.baseline + x * factor * noise, *limits) for x in (1, -1))
            kept = np.linalg.norm(np.bincount(index, upper - lower)) / 2
            factor = min(float(factor * target / kept), _MAX_CLIPPING_FACTOR) if kept else 1.0
        return factor

    def _draw_outcomes(self, subgroup: _Subgroup, rows: Labels, rng: np.random.Generator) -> Sample:
        is_member = subgroup.members[rows]
        cluster = None if self.data.cluster is None else self._label_clusters(rows)
        treatment = self._draw_treatment(rows, cluster, rng)
        baseline = self.baseline[rows]
        if cluster is not None:
            baseline = baseline + self._draw_cluster_noise(rows, cluster, rng)
        effect = self.effect + self.size * is_member
        outcome_type, status = self.data.outcome_type, None
        if self.data.binary_outcome:
            risk, effect = self._clip_means(baseline, effect, 0, 1)
            outcome = 1.0 * (rng.random(len(rows)) < risk + treatment * effect)
        elif self.data.status is not None:
            sampler = TimeSampler.from_data(self.data)
            mean, effect = self._clip_means(baseline, effect, *np.quantile(sampler.means, (0, 1)))
            outcome, status = sampler.draw_times(mean + treatment * effect, treatment, rng)
        else:
            outcome_type = OutcomeType.CONTINUOUS
            noise = self._draw_noise(treatment, rng) if cluster is None else 0
            outcome = baseline + treatment * effect + noise
        data = replace(
            self.data.take(rows),
            treatment=treatment,
            outcome=outcome,
            instrument=None,
            cluster=cluster,
            outcome_type=outcome_type,
            status=status,
        )
        names = tuple(x.name for x in data.variables if subgroup.column in x.all_columns)
        modifiers = names if self.size else ()
        return Sample(data, Truth(effect, is_member.astype(np.int64), GROUPS, modifiers=modifiers))

    def _clip_means(
        self, baseline: Vector, effect: Vector, lower: float, upper: float
    ) -> tuple[Vector, Vector]:
        """Keep both arms' means within limits. The effect stays constant when `size` is 0."""
        baseline = np.clip(baseline, lower - min(0, self.effect), upper - max(0, self.effect))
        return baseline, np.clip(effect, lower - baseline, upper - baseline)

    def _draw_noise(self, treatment: Labels, rng: np.random.Generator) -> Vector:
        residuals = self.data.outcome - self.baseline
        pools = [residuals[self.data.treatment == arm] for arm in (0, 1)]
        control, treated = (rng.choice(pool - pool.mean(), len(treatment)) for pool in pools)
        return np.where(treatment, treated, control)

    def _get_modifier_columns(self) -> tuple[int, ...]:
        """Return the columns that may define the subgroup. `modifier` is a column or a variable."""
        if self.modifier is None:
            return tuple(range(len(self.data.names)))
        columns = {variable.name: variable.columns for variable in self.data.variables}
        columns |= {name: (index,) for index, name in enumerate(self.data.names)}
        if self.modifier not in columns:
            raise make_unknown_name_error("covariate", self.modifier, columns)
        return columns[self.modifier]

    def _find_subgroups(self) -> list[_Subgroup]:
        """Return the tails that hold about `share` of the units. Tied units stay together."""
        tails = []
        for column in self._get_modifier_columns():
            values = self.data.covariates[:, column]
            for signed in (values, -values):
                levels, counts = np.unique(signed, return_counts=True)
                nearest = np.abs(counts.cumsum() / len(values) - self.share).argmin()
                tails.append(_Subgroup(column, signed <= levels[nearest]))
        tolerance = _RELATIVE_TOLERANCE * min(self.share, 1 - self.share)
        subgroups = [tail for tail in tails if abs(tail.members.mean() - self.share) <= tolerance]
        if not subgroups:
            proportions = [tail.members.mean() for tail in tails if not tail.members.all()]
            closest = min(proportions, key=lambda value: abs(value - self.share), default=1)
            raise InputError(
                f"No threshold on {self.modifier or 'a covariate'} gives `share={self.share:g}`. "
                f"The nearest is {closest:.2g}."
            )
        return subgroups


# `Planted` requires the user's data, so it has no registered name.
SCENARIOS: dict[str, Scenario] = {}
