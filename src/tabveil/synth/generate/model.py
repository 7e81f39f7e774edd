"""What a generator is, and the model that it returns."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Protocol, Self, runtime_checkable

import numpy as np

from tabveil.measurements.evidence import Evidence
from tabveil.measurements.queries import Domain, Query, View
from tabveil.runtime.arrays import Array

Masks = Mapping[int, Array]
"""For some columns, the chance that each code is let through."""


class Model(Protocol):
    """A distribution over rows of codes."""

    def marginal(self, query: Query) -> Array:
        """Probabilities, in the shape of `query`."""

    def rows(self, count: int, rng: np.random.Generator) -> Array:
        """(columns, count) codes, closer to the model's marginals than independent draws are."""

    def draws(self, count: int, rng: np.random.Generator) -> Array:
        """(columns, count) codes, drawn quickly."""

    def given(self, masks: Masks) -> tuple[Self, float]:
        """The model of the rows that pass `masks`, and their share. At 0 the model is unusable."""

    def arrays(self) -> dict[str, Array]:
        """What `restore` needs."""

    @classmethod
    def restore(cls, domain: Domain, arrays: Mapping[str, Array]) -> Self:
        """Raises ValueError or KeyError if `arrays` is no model of `domain`."""


@runtime_checkable
class Stacked(Protocol):
    """A model whose marginal on two views is the product of a matrix for each."""

    def stack(self, views: Sequence[View]) -> Array:
        """Those matrices, one below the other. Each has a row for each cell."""


class Generator(Protocol):
    """A module or a class in this folder, named in `methods.GENERATORS`."""

    def fit(self, evidence: Evidence, rng: np.random.Generator) -> Model:
        """A model from nothing but these measurements."""


class Fitter(Protocol):
    """A fit that keeps its state while a selector adds to its evidence."""

    def update(self) -> Model:
        """A quick fit, from where the last one ended."""

    def finish(self) -> Model:
        """The last, thorough fit."""


class SteppedFitter(ABC):
    """A `Fitter` whose two fits differ only in length. The class itself is a `Generator`."""

    round_steps: int
    final_steps: int

    @abstractmethod
    def __init__(self, evidence: Evidence, rng: np.random.Generator) -> None: ...

    @abstractmethod
    def advance(self, steps: int) -> Model: ...

    @classmethod
    def fit(cls, evidence: Evidence, rng: np.random.Generator) -> Model:
        return cls(evidence, rng).finish()

    def update(self) -> Model:
        return self.advance(self.round_steps)

    def finish(self) -> Model:
        return self.advance(self.final_steps)
