"""Relations between the cells of one row. Each row keeps one, breaks it or leaves it open."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from tabveil.columns.encode import ages
from tabveil.columns.encode.codes import is_on, match, own_pieces, spellings, text_values
from tabveil.columns.encode.column import Column, Reckoning
from tabveil.io.read import dates
from tabveil.io.read.cells import Cells, Table
from tabveil.runtime.arrays import Array

BROKEN, KEPT = -1, 1
"""A row that leaves a relation open has 0."""
_COUNTED = 50
"""A factor of so few ticks is taken as exact, so that rounding never excuses over 1% of it."""


def _ticks(table: Table, column: Column, then: Callable[[Array], Array] = np.asarray) -> Array:
    """Each row's value in steps, or a function of that, which is worked out once for each text."""
    cells, notation = table.cells[column.name], column.notation
    ticks = notation.ticks(text_values(cells, notation, list(spellings(column))))
    return then(ticks).take(cells.index, axis=-1)


def _verdicts(known: Array, kept: Array) -> Array:
    return (2 * kept.view(np.int8) - 1) * known


class _Arithmetic(ABC):
    @abstractmethod
    def _judged(self, table: Table) -> tuple[Array, Array]:
        """The ticks by which each row's result is too high, and whether rounding excuses that."""

    def gaps(self, table: Table) -> Array:
        """0 if it does, NaN where a row is left open, and elsewhere at least one whole tick."""
        gaps, kept = self._judged(table)
        return np.where(kept, 0, np.sign(gaps) * np.maximum(np.rint(abs(gaps)), 1))

    def verdicts(self, table: Table) -> Array:
        gaps, kept = self._judged(table)
        return _verdicts(~np.isnan(gaps), kept)


@dataclass(frozen=True)
class Among:
    """The rows whose cell lies in one of `ranges` of ticks, or is one of the label `pieces`."""

    column: Column
    ranges: tuple[tuple[float, float], ...] = ()
    pieces: tuple[int, ...] = ()

    @property
    def columns(self) -> list[str]:
        return [self.column.name]

    def rows(self, table: Table) -> Array:
        cells = table.cells[self.column.name]
        return self.holds(table.texts_of(self.column.name)).take(cells.index)

    def holds(self, table: Table) -> Array:
        inside = np.zeros(table.rows, bool)
        if self.pieces:
            inside = np.isin(own_pieces(table, self.column), self.pieces)
        ticks = _ticks(table, self.column) if self.ranges else np.nan
        for low, high in self.ranges:
            inside |= (ticks >= low) & (ticks <= high)
        return inside


@dataclass(frozen=True)
class Never:
    """No row is among both."""

    first: Among
    second: Among

    @property
    def columns(self) -> list[str]:
        return [*self.first.columns, *self.second.columns]

    def verdicts(self, table: Table) -> Array:
        return _verdicts(self.first.rows(table), ~self.second.rows(table))


@dataclass(frozen=True, eq=False)
class Copy:
    """The column `name` holds what a public table has for the key in `lookup`."""

    name: str
    lookup: Column
    place: tuple[str, str]
    """That table, and its column."""
    listed: Cells
    """With a row for each key."""

    @property
    def columns(self) -> list[str]:
        return [self.name, self.lookup.name]

    def verdicts(self, table: Table) -> Array:
        cells, texts = table.cells[self.name], self.listed.texts.to_list()
        keys = np.minimum(own_pieces(table, self.lookup), self.listed.index.size)
        wanted = np.append(self.listed.index.astype(int), -2)[keys]
        is_blank = (cells.texts == "").to_numpy()[cells.index]
        is_open = is_blank & np.append(self.listed.texts == "", [True, True])[wanted]
        return _verdicts(~is_open, match(cells, texts, "value")[cells.index] == wanted)


@dataclass(frozen=True)
class Sum(_Arithmetic):
    """`total` is the sum of `parts`, to its own last digit. With `at_least`, it may be more."""

    total: Column
    parts: tuple[Column, ...]
    at_least: bool = False

    @property
    def columns(self) -> list[str]:
        return [column.name for column in (self.total, *self.parts)]

    def _judged(self, table: Table) -> tuple[Array, Array]:
        total, *parts = (_ticks(table, c, c.notation.values) for c in (self.total, *self.parts))
        notation, gap, slack = self.total.notation, total - sum(parts), 0.501
        if notation.is_clock and not self.at_least:
            gap = (gap + dates.DAY / 2) % dates.DAY - dates.DAY / 2
        if notation.temporal:  # A duration may be typed with fewer parts than its ends are.
            steps = [c.notation.step / notation.step for c in (self.total, *self.parts)]
            slack = max(steps) * 0.999 if min(steps) < max(steps) else slack
        gap = gap / notation.step
        return gap, gap >= 0 if self.at_least else abs(gap) < slack


@dataclass(frozen=True)
class Product(_Arithmetic):
    """`result` is 10 ** `tens` times each of `factors` to its power, but for their rounding."""

    result: Column
    factors: tuple[tuple[Column, int], ...]
    tens: int

    @property
    def columns(self) -> list[str]:
        return [self.result.name, *(column.name for column, _ in self.factors)]

    def _judged(self, table: Table) -> tuple[Array, Array]:
        exact, slack = np.full(table.rows, 10.0**self.tens / self.result.notation.step), np.zeros(1)
        with np.errstate(all="ignore"):
            for column, power in self.factors:
                factor, error = _ticks(table, column, partial(_factor, column, power))
                exact *= factor
                slack = slack + error
            # Where files were joined, some rows have one digit fewer.
            gap, shorter = _ticks(
                table,
                self.result,
                lambda x: np.array([x, 4.5 * (x % 10 == 0) * (abs(x) > 10 * _COUNTED)]),
            )
            gap -= exact
            gap[np.isinf(exact)] = np.nan
            return gap, abs(gap) - abs(exact) * slack - shorter < 0.501


def _factor(column: Column, power: int, ticks: Array) -> Array:
    """The value to that power, and by what share rounding may have moved it."""
    error = np.where(abs(ticks) > _COUNTED, abs(power / ticks) / 2, 0)
    return np.array([column.notation.values(ticks) ** power, error])


CURVES: dict[str, Callable[[Array], Array]] = {
    "{0} * {0}": np.square,
    "{0} * {0} / 100": lambda x: x * x / 100,
    "{0} * {0} / 1000": lambda x: x * x / 1000,
    "LN({0})": np.log,
    "LN({0} + 1)": np.log1p,
    "LN({0}) / LN(10)": np.log10,
}
"""The usual transformations, by their text as a formula."""


@dataclass(frozen=True)
class Curve(_Arithmetic):
    """`result` is one of `CURVES` of `argument`, but for rounding and single precision."""

    result: Column
    argument: Column
    text: str

    @property
    def columns(self) -> list[str]:
        return [self.result.name, self.argument.name]

    def _judged(self, table: Table) -> tuple[Array, Array]:
        def curve(ticks: Array) -> Array:
            ends = np.array([ticks, ticks + np.where(abs(ticks) > _COUNTED, 0.5, 0)])
            exact, above = CURVES[self.text](values(ends)) / self.result.notation.step
            exact[np.isinf(exact)] = np.nan
            return np.array([exact, abs(above - exact) + 1e-6 * abs(exact)])

        values = self.argument.notation.values
        with np.errstate(all="ignore"):
            exact, slack = _ticks(table, self.argument, curve)
            gap = _ticks(table, self.result) - exact
            return gap, abs(gap) - slack < 0.501


@dataclass(frozen=True)
class Needs:
    """`result` has a number exactly where all of `inputs` have one."""

    result: Column
    inputs: tuple[Column, ...]

    @property
    def columns(self) -> list[str]:
        return [column.name for column in (self.result, *self.inputs)]

    def verdicts(self, table: Table) -> Array:
        result, *inputs = (_ticks(table, c, np.isnan) for c in (self.result, *self.inputs))
        return _verdicts(np.ones(table.rows, bool), result == np.any(inputs, axis=0))


@dataclass(frozen=True)
class OneOf(_Arithmetic):
    """Exactly one of the columns is 1 or true."""

    names: tuple[str, ...]

    @property
    def columns(self) -> list[str]:
        return list(self.names)

    def _judged(self, table: Table) -> tuple[Array, Array]:
        gaps = np.sum([is_on(table.cells[name]) for name in self.names], axis=0) - 1.0
        return gaps, gaps == 0


@dataclass(frozen=True)
class Aged(_Arithmetic):
    """As `Age`, with the columns themselves. A birth may be off by `slack` days."""

    age: Column
    birth: Column | None
    on: Column | None
    day: float
    reckoning: Reckoning
    slack: float = 0.0
    from_birth: bool = False
    """Whether the age is worked out. Otherwise the birth is, if there is one."""

    @property
    def columns(self) -> list[str]:
        return [column.name for column in (self.age, self.birth, self.on) if column]

    @property
    def result(self) -> Column:
        return self.birth if self.birth and not self.from_birth else self.age

    @property
    def unit(self) -> float:
        """The ticks of `result` that surely make a step of the age."""
        if self.result is self.age or not self.result.notation.temporal:
            return 1.0
        days = math.ceil(ages.length_of(self.reckoning) * self.age.notation.step)
        return days * dates.DAY / self.result.notation.step

    def gaps(self, table: Table) -> Array:
        """They are in steps of `unit`, which need not be whole."""
        return self._judged(table)[0]

    def _judged(self, table: Table) -> tuple[Array, Array]:
        def days(column: Column | None, otherwise: float) -> Array:
            if column is None:
                return np.array(otherwise)
            return ages.days_of(column.notation.values(_ticks(table, column)), column.notation)

        stated = self.age.notation.values(_ticks(table, self.age))
        gaps = self.gaps_of(stated, days(self.birth, ages.YEAR_ZERO), days(self.on, self.day))
        return gaps, gaps == 0

    def gaps_of(self, stated: Array, born: Array, on: Array) -> Array:
        """A birth that is too late and an age that is too high are the same fault."""
        step = self.age.notation.step
        first, last = ages.births(self.reckoning, stated, step, on)
        width = ages.length_of(self.reckoning) * step
        slack = max(self.slack, 1.0 if width < 2 else 0.0)  # Such an age may count the hours too.
        days = born - np.clip(born, first - slack, last + slack)
        return np.sign(days) * np.ceil(abs(days) / max(width, 1)) * self.unit


Arithmetic = Sum | Product | Curve | OneOf | Aged
Relation = Never | Needs | Arithmetic | Copy


@dataclass(frozen=True)
class Gaps:
    """The rows that break a relation, by how many of the ascending `cuts` their gap reaches.

    The last class has those in which the column `emptied` is 0, whatever their gap.
    """

    relation: Arithmetic
    cuts: tuple[float, ...]
    emptied: Column | None = None

    @property
    def columns(self) -> list[str]:
        return self.relation.columns

    @property
    def size(self) -> int:
        return len(self.cuts) + 2

    def classes(self, table: Table) -> Array:
        gaps = self.relation.gaps(table)
        found = np.searchsorted(self.cuts, gaps, side="right")
        if self.emptied:
            found[_ticks(table, self.emptied) == 0] = self.size - 1
        return np.where(abs(gaps) > 0, found, -1)


@dataclass(frozen=True)
class Breaks:
    """Rows by the first of `groups` in which they break a relation.

    So all groups cost one count. The last class has the rows that break none and keep one.
    """

    groups: tuple[tuple[Relation, ...], ...]

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(n for group in self.groups for x in group for n in x.columns))

    @property
    def size(self) -> int:
        return len(self.groups) + 1

    def classes(self, table: Table) -> Array:
        found, kept = np.full(table.rows, -1), np.zeros(table.rows, bool)
        for number, group in reversed(list(enumerate(self.groups))):
            for relation in group:
                verdicts = relation.verdicts(table)
                found[verdicts == BROKEN] = number
                kept |= verdicts == KEPT
        return np.where((found < 0) & kept, len(self.groups), found)
