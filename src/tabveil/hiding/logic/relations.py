"""The three kinds of relation. Each is enforced by setting one column, given its `inputs`."""

import graphlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from tabveil.columns.encode.expressions import Expressions, Value, numbers_of
from tabveil.hiding.field import RealColumn, Rows
from tabveil.io.read.cells import positions
from tabveil.rules.parse import Rule
from tabveil.runtime.arrays import Array


class _OnRows(Expressions):
    def __init__(self, fields: Sequence[RealColumn], rows: Rows, zeros: bool = False) -> None:
        self._fields, self._rows, self._zeros = {f.name: f for f in fields}, rows, zeros

    def column(self, name: str) -> Value:
        field, cells = self._fields[name], self._rows[name]
        count, notation = len(field.values), field.reading.notation
        words = np.maximum(cells - count + 1, 0)
        texts = [None, *(None if field.reading.is_missing(t) else t for t in field.texts[count:])]
        missing = np.array([False, *(text is None for text in texts[1:])])[words]

        def labels() -> pl.Series:
            return pl.Series(texts, dtype=pl.String).gather(words)

        if notation is None:
            is_text = field.reading.holds == "text"
            return Value(
                "text" if is_text else "number", numbers_of(*texts)[words], labels, missing
            )
        numbers = field.numbers_in(self._rows)
        numbers = np.nan_to_num(numbers) if self._zeros else numbers
        return Value("moment" if notation.temporal else "number", numbers, labels, missing)


@dataclass(frozen=True, eq=False)
class Derived:
    """A column that is worked out from others, to its own last digit.

    One that was found has a `gap`: what the real value exceeds the formula by. That is a column of
    its own to a solver, since the rows in which a total does not add up may be one group's.
    """

    field: RealColumn
    expression: Rule
    inputs: tuple[RealColumn, ...]
    gap: RealColumn | None = None
    zeros: bool = False
    """Whether a missing input counts as 0. If not, it makes the result missing."""

    @property
    def declared(self) -> bool:
        return self.gap is None

    def _value(self, rows: Rows) -> Value:
        return _OnRows(self.inputs, rows, self.zeros).value(self.expression.tree)

    def ticks(self, rows: Rows) -> Array:
        """The expression in steps of the column's last digit; NaN where it is unknown."""
        notation = self.field.reading.notation
        assert notation is not None
        numbers = self._value(rows).read("moment" if notation.temporal else "number")
        return np.broadcast_to(notation.ticks(numbers), len(rows[self.field.name]))

    def differences(self, rows: Rows) -> Array:
        """The real gaps, in steps; NaN where either side is no number."""
        assert self.field.reading.notation is not None
        return self.field.reading.notation.ticks(self.field.numbers_in(rows)) - self.ticks(rows)

    def gaps(self, rows: Rows) -> Rows:
        """The cells of `gap` for some true rows. Its labels, if it has any, are the column's."""
        if (gap := self.gap) is None:
            return {}
        found, count = self.differences(rows), len(gap.values)
        cells = np.where(np.isnan(found), gap.counts[:count].argmax(), gap.closest(found))
        label = rows[self.field.name] - len(self.field.values)
        return {gap.name: np.where((label >= 0) & (len(gap.texts) > count), count + label, cells)}

    def enforce(self, rows: Rows) -> Rows:
        field, notation, own = self.field, self.field.reading.notation, rows[self.field.name]
        otherwise = field.blanked(own)
        if notation is None or not len(field.values):
            found = np.broadcast_to(self._label(rows), len(own))
            return {field.name: np.where(found < 0, otherwise, found)}
        ticks = self.ticks(rows)
        if self.gap is not None:
            ticks = ticks + self.gap.numbers[rows[self.gap.name]]
            label = rows[self.gap.name] - len(self.gap.values)
            otherwise = np.where(label >= 0, len(field.values) + label, otherwise)
        numbers, unknown = notation.values(ticks), np.isnan(ticks)
        return {
            field.name: np.where(unknown, otherwise, field.closest(numbers)),
            field.exact: np.where(unknown, field.numbers[otherwise], numbers),
        }

    def _label(self, rows: Rows) -> Array:
        value, texts = self._value(rows), self.field.texts
        known = pl.Series(numbers_of(*texts), nan_to_null=True)
        found = positions(pl.Series(value.numbers, nan_to_null=True), known)
        if value.labels:
            found = np.where(found < 0, positions(value.labels(), pl.Series(texts)), found)
        return found

    def __str__(self) -> str:
        loose = self.gap is not None and len(self.gap.values) > 1
        return f"{self.field.name} = {self.expression.text}" + (", plus a gap" if loose else "")


@dataclass(frozen=True, eq=False)
class Lookup:
    """Some cells of `gate` go with one cell of the column: all for a code and its name, and some
    for a question that is skipped."""

    field: RealColumn
    gate: RealColumn
    forced: Array
    """For each cell of `gate`, the column's cell, or -1 if it may be any."""
    declared = False

    @property
    def inputs(self) -> tuple[RealColumn, ...]:
        return (self.gate,)

    def enforce(self, rows: Rows) -> Rows:
        forced = self.forced[rows[self.gate.name]]
        return {self.field.name: np.where(forced < 0, rows[self.field.name], forced)}

    def __str__(self) -> str:
        if fixes(self):
            return f"{self.field.name} follows from {self.gate.name}"
        text = self.field.texts[self.forced.max()] or "empty"
        return f"{self.field.name} is {text} for some values of {self.gate.name}"


@dataclass(frozen=True, eq=False)
class Asked:
    """A column that is missing wherever a declared condition is not true."""

    field: RealColumn
    expression: Rule
    inputs: tuple[RealColumn, ...]
    declared = True

    def enforce(self, rows: Rows) -> Rows:
        truth, own = _OnRows(self.inputs, rows).value(self.expression.tree), rows[self.field.name]
        asked = np.nan_to_num(truth.numbers) != 0
        return {self.field.name: np.where(asked, own, self.field.blanked(own))}

    def __str__(self) -> str:
        return f"{self.field.name} is asked only if {self.expression.text}"


Relation = Derived | Lookup | Asked


def fixes(relation: Relation) -> bool:
    """Whether it leaves a solver nothing to choose in its column."""
    if isinstance(relation, Lookup):
        return bool(relation.forced.min() >= 0)
    return isinstance(relation, Derived)


def in_order(relations: Sequence[Relation]) -> tuple[Relation, ...]:
    """Each after those that set its inputs. It raises `graphlib.CycleError` if none can be."""
    sorter = graphlib.TopologicalSorter[str]()
    for relation in relations:
        sorter.add(relation.field.name, *(f.name for f in relation.inputs))
    places = {name: place for place, name in enumerate(sorter.static_order())}
    return tuple(sorted(relations, key=lambda relation: places[relation.field.name]))


def admits(relations: Sequence[Relation], another: Relation) -> bool:
    """Whether no column would then depend on itself."""
    try:
        in_order([*relations, another])
    except graphlib.CycleError:
        return False
    return True


def enforced(relations: Iterable[Relation], rows: Rows) -> Rows:
    for relation in relations:
        rows = rows | relation.enforce(rows)
    return rows


def gaps_in(relations: Iterable[Relation], rows: Rows) -> Rows:
    """The cells of every gap, for some true rows."""
    formulas = (relation for relation in relations if isinstance(relation, Derived))
    return {name: cells for formula in formulas for name, cells in formula.gaps(rows).items()}


def sources(relation: Relation) -> list[str]:
    """The columns whose change may change the relation's own."""
    gap = relation.gap if isinstance(relation, Derived) else None
    return [f.name for f in (*relation.inputs, *([gap] if gap else []))]
