"""What every solver takes, and what it gives back."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from tabveil.hiding.field import Field
from tabveil.hiding.settings import Training
from tabveil.leakage.terms import Measure
from tabveil.rules.parse import Rule
from tabveil.runtime.arrays import Array
from tabveil.runtime.errors import TabveilError

Rows = dict[str, Array]
"""Each column's cells."""


class UnsuitedMethod(TabveilError):
    """A method cannot solve this problem. Another may."""


@dataclass(frozen=True, eq=False)
class Roles:
    """In the thesis's letters, X is `secrets` and Y is `useful`. Z is Y changed, beside `kept`."""

    secrets: tuple[Field, ...]
    kept: tuple[Field, ...]
    useful: tuple[Field, ...]
    full: bool = True
    """Whether the mechanism sees the secrets."""
    rules: tuple[Rule, ...] = ()
    dropped: tuple[str, ...] = ()

    @property
    def observed(self) -> tuple[Field, ...]:
        return (*(self.secrets if self.full else ()), *self.kept, *self.useful)

    @property
    def released(self) -> tuple[Field, ...]:
        return (*self.kept, *self.useful)

    @property
    def fields(self) -> tuple[Field, ...]:
        return (*self.secrets, *self.released)

    def groups(self, rows: Rows) -> Array:
        """For each row, one code for its groups in all the secrets."""
        return combined((f.groups[rows[f.name]] for f in self.secrets), length(rows))

    def distortion(self, before: Rows, after: Rows) -> Array:
        """For each row, the mean over the changeable columns."""
        return np.mean([f.cost(before[f.name], after[f.name]) for f in self.useful], axis=0)


@dataclass(frozen=True, eq=False)
class HideProblem:
    """Minimise the leakage of X into Z, with a mean distortion of at most a budget."""

    roles: Roles
    rows: Rows
    held_out: Array
    """For each row, whether it is kept from the solver, so that an attacker can be scored on it."""
    measure: Measure = field(default_factory=Measure)
    training: Training = field(default_factory=Training)
    retain_bits: float | None = None
    """The privacy funnel's floor on I(Y;Z), which takes the place of the budget."""

    @cached_property
    def fitted(self) -> Rows:
        return take(self.rows, ~self.held_out)


@dataclass(frozen=True, eq=False)
class Channel:
    """A random map from rows to changed rows. `kind` names the function that reads `arrays`."""

    kind: str = "none"
    arrays: dict[str, Array] = field(default_factory=dict)
    strength: float = 1.0
    """It scales the distortion: the chance that a row passes through the map, and does not stay."""


def take(rows: Rows, which: Array | slice) -> Rows:
    return {name: cells[which] for name, cells in rows.items()}


def length(rows: Rows) -> int:
    return len(next(iter(rows.values())))


def resample(rows: Rows, count: int, rng: np.random.Generator) -> Rows:
    """`count` rows in random order, each as often as any other, to within one."""
    return take(rows, np.resize(rng.permutation(length(rows)), count))


def combined(codes: Iterable[Array], count: int) -> Array:
    """One code from 0 for each combination that occurs."""
    result = np.zeros(count, np.int64)
    for column in codes:
        result = np.unique(result * (column.max() + 1) + column, return_inverse=True)[1]
    return result


def choose(chances: Array, rng: np.random.Generator) -> Array:
    """One index for each row of `chances`."""
    total = np.cumsum(chances, axis=1, dtype=float)
    return (total <= rng.random((len(total), 1)) * total[:, -1:]).sum(1)
