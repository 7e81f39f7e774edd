"""Questions about raw cells. Each puts a row in at most one class, by that row alone."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Literal

import numpy as np
import polars as pl

from tabveil.columns.encode.aspects import CALENDAR, boxes_of, calendar_classes
from tabveil.columns.encode.codes import Values, match, pieces_of
from tabveil.columns.encode.column import MAX_DECIMALS, Column, Notation
from tabveil.columns.encode.relations import Breaks, Gaps
from tabveil.columns.encode.weighted import Lengths
from tabveil.io.read import decimals, durations, numbers
from tabveil.io.read.cells import Cells, Table, positions
from tabveil.runtime.arrays import Array

SEPARATORS = ("; ", ";", "|", ", ", ",", " / ", " + ")
"""Of a list of boxes."""
_WITH_UNIT = f"^[-+]?[0-9][0-9.,]*( ?{numbers.UNIT})$"
_IS_MISSING = pl.first().str.to_lowercase().is_in(numbers.MISSING_WORDS)
_IS_PADDED = pl.first().str.contains(r"^(0[0-9]+(\.[0-9]*)?|[-+]?[0-9]{16,})$")
_SHAPES = (
    pl.first().str.contains(_WITH_UNIT),
    *(pl.first().str.contains(mark, literal=True) for mark in SEPARATORS),
)


class Form(IntEnum):
    """What a cell looks like."""

    MISSING = 0
    TEXT = 1
    MOMENT = 2
    PACKED_DATE = 3
    """20200131, which is an integer too."""
    PADDED = 4
    """00501, or more digits than a float holds."""
    INTEGER = 5
    DECIMAL = 6
    AMOUNT = 7
    """A number with a currency or a percent sign."""
    POINT_ZERO = 8
    """3.0, as whole numbers are written once a missing cell has made their column real."""


class Order(IntEnum):
    """What a date says about the place of its day."""

    DAY_FIRST = 0
    MONTH_FIRST = 1
    EITHER = 2


def _forms(cells: Cells) -> Array:
    texts, number = cells.texts.str.strip_chars(), ~np.isnan(cells.numbers)
    moment, absent = cells.moments.found, False if cells.absent is None else cells.absent
    missing, padded = _fits(texts, _IS_MISSING, _IS_PADDED)
    tests = {
        Form.MISSING: missing | absent,
        Form.PACKED_DATE: moment & number,
        Form.MOMENT: moment,
        Form.TEXT: ~number,
    }
    if number.any():  # Else every cell has its form already.
        tests |= {
            Form.PADDED: padded,
            Form.AMOUNT: (numbers.affixes(texts) != "{}").to_numpy(),
            Form.DECIMAL: cells.numbers % 1 > 0,
            Form.POINT_ZERO: (numbers.places(cells.spelled) > 0).to_numpy(),
        }
    return np.select(list(tests.values()), list(tests), Form.INTEGER)


def _fits(texts: pl.Series, *tests: pl.Expr) -> Array:
    """(tests, texts), in one query. With few texts, starting one is most of the time."""
    named = (test.alias(str(i)) for i, test in enumerate(tests))
    return texts.to_frame().select_seq(named).to_numpy().T


def _places(cells: Cells) -> Array:
    places = np.minimum(numbers.places(cells.spelled).to_numpy(), MAX_DECIMALS)
    return np.where(np.isnan(cells.numbers), -1, places)


def _orders(cells: Cells) -> Array:
    day, month = (~np.isnan(cells.moments.seconds(first)) for first in (True, False))
    tests = [cells.moments.order_free, day & month, day, month]
    return np.select(tests, [-1, Order.EITHER, Order.DAY_FIRST, Order.MONTH_FIRST], -1)


def _objects(cells: Cells) -> Array:
    assert cells.objects is not None
    return np.where((cells.texts == "").to_numpy(), -1, cells.objects)


def _shapes(cells: Cells) -> Array:
    """The first of `SEPARATORS` in a cell; else a number with a unit; else any other value."""
    missing, unit, *marks = _fits(cells.texts, _IS_MISSING, *_SHAPES)
    tests = [*(mark & ~unit for mark in marks), unit, ~missing]
    return np.select(tests, list(range(len(tests))), -1)


_FACETS: dict[str, tuple[int, Callable[[Cells], Array]]] = {
    "form": (len(Form), _forms),
    "places": (MAX_DECIMALS + 1, _places),
    "order": (len(Order), _orders),
    "object": (2, _objects),
    "shape": (len(SEPARATORS) + 2, _shapes),
    "mark": (len(decimals.SHOWN), decimals.classes),
    "clock": (2 * len(durations.LEADS), lambda cells: durations.classes(cells.texts)),
}


class _OfCells:
    column: str

    @property
    def columns(self) -> list[str]:
        return [self.column]


class _OfValues:
    values: "Values"

    @property
    def columns(self) -> list[str]:
        return [self.values.column, *(self.values.base or ())[:1]]


@dataclass(frozen=True)
class Facet(_OfCells):
    """Rows by how their cell is spelled."""

    column: str
    facet: Literal["form", "places", "order", "object", "mark", "shape", "clock"]
    unit: str = ""
    """A word to take off the end of each cell first."""

    @property
    def size(self) -> int:
        return _FACETS[self.facet][0]

    def classes(self, table: Table) -> Array:
        cells = table.cells[self.column]
        return _FACETS[self.facet][1](cells.without(self.unit))[cells.index]


@dataclass(frozen=True)
class Listed(_OfCells):
    """Rows by their place in `texts`; those with none are in the last class."""

    column: str
    texts: tuple[str, ...]
    holds: str = "text"

    @property
    def size(self) -> int:
        return len(self.texts) + 1

    def classes(self, table: Table) -> Array:
        cells = table.cells[self.column]
        return (match(cells, self.texts, self.holds) % self.size)[cells.index]


@dataclass(frozen=True)
class Ranges(_OfValues):
    """Rows by which of the disjoint, ascending `ranges` their value is in."""

    values: Values
    ranges: tuple[tuple[float, float], ...]
    sets: tuple[int, ...] = ()
    """Each range's class, if some share one."""

    @property
    def size(self) -> int:
        return max(self.sets) + 1 if self.sets else len(self.ranges)

    def classes(self, table: Table) -> Array:
        return self.of_ticks(self.values.ticks(table))

    def of_ticks(self, ticks: Array) -> Array:
        lows, highs = np.array(self.ranges).T
        found = np.searchsorted(lows, ticks, side="right") - 1
        found = np.where(ticks <= highs[found], found, -1)
        return np.append(self.sets, -1)[found] if self.sets else found


@dataclass(frozen=True)
class Pieces:
    """Rows by the class in `sets` of their cell's piece. `base` is the column's anchor."""

    column: Column
    sets: tuple[int, ...]
    size: int
    base: Column | None

    @classmethod
    def of(cls, column: Column, columns: Mapping[str, Column]) -> "Pieces":
        """By their code."""
        base = columns[column.anchor.column] if column.anchor else None
        return cls(column, tuple(column.codes.tolist()), column.size, base)

    @property
    def columns(self) -> list[str]:
        return self.column.sources

    def classes(self, table: Table) -> Array:
        bases = {self.base.name: self.base} if self.base else {}
        return np.array(self.sets)[pieces_of(table, self.column, bases)]


@dataclass(frozen=True)
class Roundness(_OfValues):
    """Rows by the last of `units` that their ticks are a multiple of."""

    values: Values
    units: tuple[float, ...]

    @property
    def size(self) -> int:
        return len(self.units)

    def classes(self, table: Table) -> Array:
        ticks = self.values.ticks(table)
        found = np.where(np.isnan(ticks), -1, 0)
        for i, unit in enumerate(self.units):
            found[ticks % unit == 0] = i
        return found


@dataclass(frozen=True)
class Calendar(_OfValues):
    """Rows by their hour, weekday, day of the month or month."""

    values: Values
    aspect: str

    @property
    def size(self) -> int:
        return len(CALENDAR[self.aspect])

    def classes(self, table: Table) -> Array:
        return calendar_classes(self.values.notation.values(self.values.ticks(table)), self.aspect)


@dataclass(frozen=True)
class Boxes(_OfCells):
    """Rows that tick one of the `known` boxes, several of them, or some other."""

    column: str
    separator: str
    known: tuple[str, ...]
    size = 3

    def classes(self, table: Table) -> Array:
        cells = table.cells[self.column]
        boxes = boxes_of(cells.texts, self.separator)
        others = boxes.list.eval(~pl.element().is_in(self.known)).list.any().to_numpy()
        return np.where(others, 2, np.minimum(boxes.list.len().to_numpy(), 2).astype(int) - 1)[
            cells.index
        ]


@dataclass(frozen=True)
class Joint:
    """Rows by their class in two histograms."""

    first: Listed
    second: Ranges

    @property
    def columns(self) -> list[str]:
        return [*self.first.columns, *self.second.columns]

    @property
    def size(self) -> int:
        return self.first.size * self.second.size

    def classes(self, table: Table) -> Array:
        first, second = self.first.classes(table), self.second.classes(table)
        return np.where((first < 0) | (second < 0), -1, first * self.second.size + second)


@dataclass(frozen=True)
class Unlisted:
    """Rows by the first of `lists` that lacks their cell, so that all columns cost one count.

    As a question about keys, a row's key is that list's place, a space, and the cell.
    """

    lists: tuple[Listed, ...]
    share: float = 1
    """Of the rows: about how many are unlisted, by a noisy count."""

    @property
    def columns(self) -> list[str]:
        return [listed.column for listed in self.lists]

    @property
    def size(self) -> int:
        return len(self.lists)

    def classes(self, table: Table) -> Array:
        found = np.full(table.rows, -1)
        for place, listed in reversed(list(enumerate(self.lists))):
            lacks = listed.classes(table.texts_of(listed.column)) == len(listed.texts)
            if lacks.any():
                found[lacks.take(table.cells[listed.column].index)] = place
        return found

    def counts(self, table: Table) -> pl.DataFrame:
        first, parts = self.classes(table), []
        for place, name in enumerate(self.columns):
            own = np.flatnonzero(first == place)
            weights = None if table.weights is None else table.weights[own]
            rows = replace(table.only([name]).keep(own), weights=weights)
            parts.append(Keys(name).counts(rows).with_columns(key=f"{place} " + pl.col("key")))
        return pl.concat(parts)

    def cell_of(self, key: str) -> tuple[str, str]:
        """The column's name and the text."""
        place, _, text = key.partition(" ")
        return self.lists[int(place)].column, text


Histogram = (
    Facet
    | Listed
    | Ranges
    | Roundness
    | Calendar
    | Boxes
    | Joint
    | Breaks
    | Gaps
    | Pieces
    | Lengths
    | Unlisted
)
"""Its classes are known in advance. `classes` gives -1 for a row that is in none."""


@dataclass(frozen=True)
class Keys(_OfCells):
    """Rows by a key that is not known in advance, leaving out the keys in `known`.

    With `values`, a number's key is "#" and its ticks, and any other cell's is "'" and its text.
    With `spelling`, it is how the number or moment is spelled, and with `units` what follows the
    number. With the separator `boxes`, it is one of the cell's boxes that is not known, picked by a
    hash of the cell.
    """

    column: str
    values: Values | None = None
    spelling: Notation | None = None
    known: tuple[str, ...] = ()
    units: bool = False
    boxes: str = ""

    def counts(self, table: Table) -> pl.DataFrame:
        """The columns `key` and `count`, for the keys that occur."""
        cells = table.cells[self.column]
        counts, keys = table.counts(self.column), cells.texts
        if self.values:
            ticks = pl.Series(
                self.values.ticks(table.texts_of(self.column)) + 0.0, nan_to_null=True
            )
            keys = ("#" + ticks.cast(pl.String)).fill_null("'" + keys)
        elif notation := self.spelling:
            temporal = notation.temporal
            keys = (
                cells.moments.spellings(notation.day_first) if temporal else numbers.affixes(keys)
            )
            counts = counts * ~np.isnan(notation.read(cells))
        elif self.units:
            keys = keys.str.extract(_WITH_UNIT)
        elif self.boxes:
            new = pl.element().filter(
                ~pl.element().is_in(pl.Series(self.known, dtype=pl.String).implode())
            )
            boxes = boxes_of(keys, self.boxes).list.eval(new)
            place = (keys.hash() % boxes.list.len().clip(1)).cast(pl.Int64)
            keys = boxes.list.get(place, null_on_oob=True)
        known = positions(keys, pl.Series(self.known, dtype=pl.String)) >= 0
        wanted = pl.Series((counts > 0) & ~known) & keys.is_not_null()
        distinct = Cells.of(keys.filter(wanted))
        sums = np.bincount(distinct.index, counts[wanted.to_numpy()], len(distinct.texts))
        return pl.DataFrame({"key": distinct.texts, "count": sums.astype(np.int64)})
