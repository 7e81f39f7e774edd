"""The variables of an analysis. A row's depend on that row and on the public terms alone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from tabveil.columns.encode.codes import match
from tabveil.columns.encode.column import Holds, Notation
from tabveil.columns.encode.expressions import Expressions, Node, Value
from tabveil.io.read import dates
from tabveil.io.read.cells import Cells, Table
from tabveil.runtime.arrays import Array

_LARGEST = 1e30
"""A larger value counts as missing, as its fourth power must fit in a float."""


@dataclass(frozen=True)
class Field:
    """How one column's cells are read."""

    name: str
    notation: Notation | None = None
    """Of numbers and moments. None for a category."""
    levels: tuple[str, ...] = ()
    """A category's values, the reference first; or the numbers of a column that has only a few."""
    missing: tuple[str, ...] = ("",)
    holds: Holds = "text"
    low: float | None = None
    high: float | None = None
    """Values are clamped to these."""
    words: tuple[str, ...] = ()
    """Those of `missing` that are values among numbers, as "<5" is. Each equals only itself."""

    def value(self, cells: Cells) -> Value:
        missing = match(cells, self.missing, "value" if self.notation else "text") >= 0
        if self.notation:
            numbers = np.clip(self.notation.read(cells), self.low, self.high)
            words = match(cells, self.words, "value")[cells.index] if self.words else None
            return self.of_numbers(np.where(missing, np.nan, numbers)[cells.index], words)
        found = match(cells, self.levels, self.holds)
        known = pl.Series([*self.levels, None], dtype=pl.String).gather(found)
        texts = known.fill_null(cells.texts).set(pl.Series(missing), None)
        truths = texts.str.to_lowercase().replace_strict({"true": 1.0, "false": 0.0}, default=None)
        numbers = np.where(truths.is_null(), cells.numbers, truths.cast(pl.Float64).to_numpy())
        return Value(
            "text" if self.holds == "text" else "number",
            np.where(missing, np.nan, numbers)[cells.index],
            lambda: texts.gather(cells.index),
            missing[cells.index],
        )

    def of_numbers(self, numbers: Array, words: Array | None = None) -> Value:
        """`words` has each row's place in this field's, or -1."""
        value = Value("moment" if self.notation and self.notation.temporal else "number", numbers)
        if words is None:
            return value
        texts = pl.Series([*self.words, None], dtype=pl.String)
        return replace(
            value, labels=lambda: texts.gather(words), missing=np.isnan(numbers) & (words < 0)
        )


class Variables(NamedTuple):
    """Of the complete rows."""

    x: Array
    """(terms, rows)."""
    y: Array
    time: Array

    @property
    def rows(self) -> int:
        return self.y.size

    def take(self, rows: Array | slice) -> "Variables":
        return Variables(self.x[:, rows], self.y[rows], self.time[rows])


@dataclass(frozen=True, eq=False)
class Terms:
    fields: tuple[Field, ...]
    y: Node
    x: tuple[Node, ...]
    where: Node
    time: Node
    support: str = "any"
    """Of y: "any", "binary" or "count". A row with another value is left out."""
    origin: tuple[float, ...] = ()
    """Taken off each term, if given."""

    @property
    def columns(self) -> list[str]:
        return [field.name for field in self.fields]

    def of_table(self, table: Table) -> Variables:
        return self.of_rows(table)[0]

    def of_rows(self, table: Table) -> tuple[Variables, Array]:
        """Also which rows are complete."""
        values = {field.name: field.value(table.cells[field.name]) for field in self.fields}
        return self.of_values(values, table.rows)

    def of_values(self, values: Mapping[str, Value], rows: int) -> tuple[Variables, Array]:
        """Also which rows are complete."""
        numbers = Lookup(values).numbers([self.where, self.y, self.time, *self.x], rows)
        where, y, time = numbers[:3]
        kept = (abs(numbers) <= _LARGEST).all(axis=0) & (where != 0) & (time >= 0)
        kept &= {"any": True, "binary": (y == 0) | (y == 1), "count": y >= 0}[self.support]
        if self.origin:
            numbers[3:] -= np.array(self.origin)[:, None]
        return Variables(numbers[3:], y, time).take(kept), kept


class Lookup(Expressions):
    def __init__(self, values: Mapping[str, Value]) -> None:
        self._values = values

    def column(self, name: str) -> Value:
        return self._values[name]

    def numbers(self, nodes: Sequence[Node], rows: int) -> Array:
        """(nodes, rows). A moment counts in days."""
        found = np.empty((len(nodes), rows))
        with np.errstate(all="ignore"):
            for row, value in zip(found, map(self.value, nodes), strict=True):
                row[:] = value.numbers / (dates.DAY if value.kind == "moment" else 1)
        return found
