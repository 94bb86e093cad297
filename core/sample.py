"""What a scenario generates: the `Data` for methods, and the `Truth` that only metrics see."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol

import numpy as np

from tehbench.core.arrays import Labels, Mask, Vector
from tehbench.core.data import Data


@dataclass(frozen=True, eq=False)
class Truth:
    """What generated a data set. Every field is optional, and enables the metrics that need it.

    Parameters
    ----------
    effect : ndarray of shape (n_units,), optional
        Each unit's expected effect given its covariates.
    group : ndarray of shape (n_units,), optional
        Each unit's true group, numbered from 0.
    group_names : tuple of str, optional
        A name for each group.
    group_effects, group_shares : tuple of float, optional
        Each group's effect and population proportion, where covariates determine the groups.
        The RGB scores need them.
    parameters : mapping of str to float, optional
        True values of the parameters that a method may estimate.
    modifiers : tuple of str, optional
        The variables on which the effect depends. It is empty for a constant effect.
    selected : ndarray of shape (n_units,), optional
        A mask of the subgroup that a method should select. The default in a run is the units
        whose `effect` is better than the mean one.
    modifier_scale : str, optional
        The measure of effect to which `modifiers` refers, such as "odds ratio", if that is not the
        difference in `effect`. The difference may then vary although `modifiers` is empty.
    """

    effect: Vector | None = None
    group: Labels | None = None
    group_names: tuple[str, ...] = ()
    group_effects: tuple[float, ...] = ()
    group_shares: tuple[float, ...] = ()
    parameters: Mapping[str, float] = field(default_factory=dict)
    modifiers: tuple[str, ...] | None = None
    selected: Mask | None = None
    modifier_scale: str | None = None


@dataclass(frozen=True, eq=False, init=False)
class Sample:
    """Result of `Scenario.sample`.

    Parameters
    ----------
    data : Data
        The observations, which methods receive.
    truth : Truth, optional
        What generated them, which only metrics receive.
    test : Sample or callable, optional
        Held-out units of the same population, or a function without arguments that draws them.
    """

    data: Data
    truth: Truth

    def __init__(
        self,
        data: Data,
        truth: Truth | None = None,
        test: Sample | Callable[[], Sample | None] | None = None,
    ) -> None:
        vars(self).update(data=data, truth=truth or Truth(), _test_source=test)

    @cached_property
    def test(self) -> Sample | None:
        """The held-out sample, drawn on first use."""
        source = vars(self)["_test_source"]
        return source() if callable(source) else source


class Scenario(Protocol):
    """A data-generating design. The fields of a dataclass are its options."""

    def sample(self, rng: np.random.Generator) -> Sample: ...
