"""From cells to codes. A row's codes depend on that row and on the public columns, nothing else."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import polars as pl

from tabveil.columns.encode.aspects import CALENDAR, boxes_of, calendar_classes
from tabveil.columns.encode.column import Column, Notation
from tabveil.io.read import numbers
from tabveil.io.read.cells import Cells, Remarks, Table, positions
from tabveil.runtime.arrays import Array

_TRUTHS = {"true": "true", "1": "true", "yes": "true", "t": "true"}
_TRUTHS |= {"false": "false", "0": "false", "no": "false", "f": "false"}


def encode(
    table: Table, columns: Sequence[Column], closed: Collection[str]
) -> tuple[Array, Remarks]:
    """(columns, rows) codes, and the exact counts of the cells that had to be changed.

    The `closed` columns have declared domains. A row with a cell that has no place in one is left
    out, as any code would be an answer that the person did not give.
    """
    from tabveil.io.read.indexing import look_up  # A draft needs no Numba.

    by_name, left_out = {column.name: column for column in columns}, []
    codes, remarks = np.empty((len(columns), table.rows), np.uint8), Remarks()
    for j, column in enumerate(columns):
        if not column.is_read:
            codes[j] = 0
            continue
        # Each text is encoded once, unless its code depends on another cell of the row.
        name, (first, *others) = column.name, column.sources
        each = table if others else table.texts_of(first)
        rows = np.arange(table.rows, dtype=np.uint32) if others else table.cells[first].index
        pieces, clamped = _pieces(each, column, by_name)
        odd = pieces < 0
        bucket, fallback = column.piece("other", "omitted"), _fallback(column)
        look_up(column.codes[np.where(odd, fallback, pieces)].astype(np.uint8), rows, codes[j])
        if clamped.any():
            fate = " cells lay outside the range and were clamped."
            remarks[f"{name}: ", fate] = int(clamped[rows].sum())
        if odd.any() and bucket is None and not column.has_role("missing").all():
            code = column.codes[fallback]
            taken = "missing" if code == column.spare else repr(column.describe([code]))
            fate = f"were counted as {taken}."
            if name in closed and column.piece("missing") is None:
                left_out.append(np.flatnonzero(odd[rows]))
                fate = 'their rows were left out. Declare them, as in missing = [""].'
            remarks[f"{name}: ", f" cells fit none of its values, and {fate}"] = int(
                odd[rows].sum()
            )
    return np.delete(codes, np.concatenate(left_out), axis=1) if left_out else codes, remarks


def pieces_of(table: Table, column: Column, by_name: Mapping[str, Column]) -> Array:
    """Each row's piece, as `encode` finds it."""
    pieces = _pieces(table, column, by_name)[0]
    return np.where(pieces < 0, _fallback(column), pieces)


def misfits(table: Table, column: Column) -> Array:
    """The rows whose cell is none of the values of a column that has no anchor."""
    return _pieces(table, column, {})[0] < 0


def own_pieces(table: Table, column: Column) -> Array:
    """Each row's label as `encode` finds it, or else any piece that is no label."""
    cells, known = table.cells[column.name], spellings(column)
    found = match(cells, list(known), "value" if column.bins else column.holds)
    bucket = column.piece("other", "omitted")
    odd = column.piece("missing") if bucket is None else bucket
    pieces = np.array([*known.values(), -1 if odd is None else odd])[found]
    if column.bins:
        pieces[(found < 0) & ~np.isnan(column.notation.read(cells))] = -1
    return pieces[cells.index]


def is_on(cells: Cells) -> Array:
    """The rows that hold 1 or true."""
    return ((cells.numbers == 1) | (cells.texts.str.to_lowercase() == "true").to_numpy())[
        cells.index
    ]


def _aspect_pieces(table: Table, column: Column, by_name: Mapping[str, Column]) -> Array:
    aspect = column.aspect
    assert aspect is not None
    cells, source = table.cells[aspect.columns[0]], by_name[aspect.columns[0]]
    if aspect.kind == "choice":
        return np.argmax([is_on(table.cells[name]) for name in aspect.columns], axis=0)
    if aspect.kind in CALENDAR:
        seconds = source.notation.values(values_of(source, by_name).ticks(table))
        return calendar_classes(seconds, aspect.kind) % column.size
    named = pl.element().is_in(aspect.boxes) == (aspect.kind == "box")
    ticked = boxes_of(cells.texts, source.boxes[0]).list.eval(named).list.any()
    return ticked.to_numpy()[cells.index].astype(int)


def _fallback(column: Column) -> int:
    """The piece of a cell that fits none."""
    for piece in (column.piece("other", "omitted"), column.piece("missing")):
        if piece is not None:
            return piece
    if column.bins:
        weights = np.cumsum(column.weights[: len(column.bins)])
        return int(np.searchsorted(weights, weights[-1] / 2))
    return int(column.weights.argmax())


def match(cells: Cells, texts: Sequence[str], holds: str) -> Array:
    """For each of `cells.texts`, its place in `texts`, or -1.

    Unless the labels are plain text, 1.0 matches 1, and TRUE matches true.
    """
    return cells.last("match", (tuple(texts), holds), lambda: _match(cells, texts, holds)).copy()


def _match(cells: Cells, texts: Sequence[str], holds: str) -> Array:
    if not texts:
        return np.full(len(cells.texts), -1)
    known = pl.Series(texts, dtype=pl.String)
    found = positions(cells.texts, known)
    if (found >= 0).all():
        return found
    if holds == "boolean":
        spellings = [
            s.str.to_lowercase().replace_strict(_TRUTHS, default=None) for s in (cells.texts, known)
        ]
        return np.where(found < 0, positions(*spellings), found)
    if holds == "text":
        return found
    own, places = _numbers_among(tuple(texts))
    if not own.size:
        return found
    at = np.searchsorted(own, cells.numbers).clip(max=own.size - 1)
    return np.where((found < 0) & (own[at] == cells.numbers), places[at], found)


@lru_cache(256)
def _numbers_among(texts: tuple[str, ...]) -> tuple[Array, Array]:
    """The distinct ones that a float holds exactly, ascending, and the first place of each."""
    values = numbers.values(numbers.plain(pl.Series(texts, dtype=pl.String), "."))
    places = np.flatnonzero(abs(values) < 2**53)
    own, firsts = np.unique(values[places], return_index=True)
    return own, places[firsts]


def row_ticks(table: Table, name: str, notation: Notation, labels: Sequence[str]) -> Array:
    """Each row's value in steps. NaN where a cell is no value, or is one of `labels`."""
    cells = table.cells[name]
    return notation.ticks(text_values(cells, notation, labels)).take(cells.index)


@dataclass(frozen=True)
class Values:
    """A column's values in ticks, clamped to its bounds, leaving out `labels` and `spikes`."""

    column: str
    notation: Notation
    labels: tuple[str, ...] = ()
    spikes: tuple[float, ...] = ()
    low: float | None = None
    high: float | None = None
    base: tuple[str, Notation, tuple[str, ...]] | None = None
    """The name, notation and labels of a column to subtract."""
    scales: tuple[tuple[str, float], ...] = ()
    """To divide by instead, for each of that column's labels."""

    def ticks(self, table: Table) -> Array:
        ticks = row_ticks(table, self.column, self.notation, self.labels)
        if self.base and self.scales:
            (texts, factors), cells = zip(*self.scales, strict=True), table.cells[self.base[0]]
            ticks = np.rint(
                ticks / np.append(factors, np.nan)[match(cells, texts, "text")][cells.index]
            )
        elif self.base:
            cells = table.cells[self.base[0]]
            ticks -= self.notation.ticks(text_values(cells, *self.base[1:])).take(cells.index)
        ticks = np.clip(ticks, self.low, self.high)
        return np.where(np.isin(ticks, self.spikes), np.nan, ticks) if self.spikes else ticks


def values_of(column: Column, by_name: Mapping[str, Column]) -> Values:
    """What the column's bins are of."""
    own = column.name, column.notation, tuple(spellings(column))
    if column.anchor is None:
        return Values(*own, low=column.low, high=column.high)
    base = by_name[column.anchor.column]
    return Values(
        *own,
        low=column.anchor.least,
        base=(base.name, base.notation, tuple(spellings(base))),
        scales=column.anchor.scales,
    )


def text_values(cells: Cells, notation: Notation, labels: Sequence[str]) -> Array:
    """For each of `cells.texts`. NaN where it is no value, or is one of `labels`."""

    def read() -> Array:
        return np.where(match(cells, labels, "value") < 0, notation.read(cells), np.nan)

    return cells.last("values", (notation, tuple(labels)), read)


def spellings(column: Column) -> dict[str, int]:
    """The piece for each text that a cell may match."""
    pieces = enumerate(column.labels, len(column.bins))
    known = {label.text: i for i, label in pieces if label.role in ("value", "missing")}
    missing = column.piece("missing")
    return known if missing is None else dict.fromkeys(column.missing, missing) | known


def _pieces(table: Table, column: Column, by_name: Mapping[str, Column]) -> tuple[Array, Array]:
    """Each row's piece or -1, and whether its value is outside the declared bounds."""
    if column.aspect:
        return _aspect_pieces(table, column, by_name), np.zeros(table.rows, bool)
    cells, known = table.cells[column.name], spellings(column)
    found = match(cells, list(known), "value" if column.bins else column.holds)
    pieces = np.array([*known.values(), -1], dtype=np.int32)[found][cells.index]
    if not column.bins:
        return pieces, np.zeros(pieces.size, bool)
    own = ticks = row_ticks(table, column.name, column.notation, list(known))
    if column.anchor:
        ticks = values_of(column, by_name).ticks(table)
        loose = column.piece("loose")
        pieces[~np.isnan(own)] = -1 if loose is None else loose
    # A value between two bins goes to the nearer one.
    lows, highs = np.array([(b.low, b.high) for b in column.bins]).T
    bins = np.searchsorted(highs[:-1] + (lows[1:] - highs[:-1]) / 2, ticks)
    low, high = (
        (-np.inf if column.low is None else column.low),
        (np.inf if column.high is None else column.high),
    )
    return np.where(np.isnan(ticks), pieces, bins), (own < low) | (own > high)
