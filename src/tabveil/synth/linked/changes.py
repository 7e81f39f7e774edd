"""Columns that are drawn as a change from a base: the row before, or an ancestor's column.

A copy is a change of zero, and so is a balance from the one before plus the row's amount.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tabveil.columns.decode import DecodedRows, draw_values
from tabveil.columns.encode.column import Bin, Column
from tabveil.columns.encode.window import Feature, Rows
from tabveil.rules import formulas
from tabveil.rules.parse import columns_of
from tabveil.runtime.arrays import Array
from tabveil.synth.linked import scales
from tabveil.synth.linked.walk import turns

_TRIES = 6


@dataclass(frozen=True)
class Change:
    column: str
    base: Feature
    """A "linear" one, in steps of the column's grid."""
    text: str
    """The base in words. For a column of labels it is the ancestor's, as "table.column"."""
    scale: tuple[Bin, ...] = (Bin(0, 0, 0),)
    """Of the column less the base. A label is copied where this gives 0."""
    cuts: tuple[float, ...] = ()
    """Where the base reaches k of these, the scale's bins of code k apply."""
    dithered: bool = False
    """Whether a family adds a random fraction before rounding down, as a birthday does to ages."""

    @property
    def is_exact(self) -> bool:
        return all(b.low == b.high == 0 for b in self.scale)

    @property
    def is_carried(self) -> bool:
        """Whether it reads an earlier sibling."""
        return any(x.kind == "back" for _, x in self.base.terms)

    @property
    def note(self) -> str:
        is_copy = self.is_exact and len(self.base.terms) == 1
        return f"{'copied from' if is_copy else 'follows'} {self.text}"

    def reads(self, kind: str) -> list[str]:
        """The table's columns in the terms of that kind."""
        return [(x.of or x).column for _, x in self.base.terms if x.kind == kind]

    def drawn(self, base: Array, rng: np.random.Generator) -> Array:
        return scales.numbers(self.scale, np.searchsorted(self.cuts, base, side="right"), rng)


def held(changes: Sequence[Change], columns: Sequence[Column]) -> set[str]:
    """The changed columns, and all that they are made from. The others are drawn given these."""
    terms = [x for change in changes for _, x in change.base.terms if x.kind != "above"]
    names = {y.column for x in terms for y in (x, x.of or x) if y.column}
    names |= {change.column for change in changes}
    for name, tree in reversed(formulas.in_order(columns) if names else ()):
        names |= {*columns_of(tree)} if name in names else set()
    return names | {x for column in columns if column.name in names for x in column.sources}


def put_ticks(decoded: DecodedRows, column: Column, at: Array, ticks: Array) -> None:
    decoded.values[column.name][at] = column.notation.values(ticks)
    decoded.pieces[column.name][at] = np.searchsorted(
        [b.low for b in column.bins[1:]], ticks, side="right"
    )


class Follower:
    """Redraws the changed columns of decoded rows. A cell that was drawn as a label stays one."""

    def __init__(
        self,
        changes: Sequence[Change],
        columns: Sequence[Column],
        rng: np.random.Generator,
    ) -> None:
        """`columns` has the ancestors' that are copied too."""
        self._changes, self._columns, self._rng = changes, columns, rng
        self._by_name, self.held = {x.name: x for x in columns}, held(changes, columns)
        self._formulas = [x for x in formulas.in_order(columns) if x[0] in self.held]
        self._anchored = [x.name for x in columns if x.anchor and x.name in self.held]

    def follow(self, decoded: DecodedRows, rows: Rows) -> None:
        numbers = [x for x in self._changes if self._by_name[x.column].bins]
        for change in (x for x in self._changes if x not in numbers):
            self._copy(change, decoded)
        drawn, rows.values = decoded.take(np.arange(len(rows))), decoded.values
        self._walk(numbers, decoded, rows)
        opened = {x.column for x in numbers if not x.is_carried}
        if free := [self._by_name[x.column] for x in numbers if x.column not in opened]:
            for column in free:
                _restart(column, decoded, drawn, np.flatnonzero(rows.place == 0))
            self._walk(numbers, decoded, rows)
        # Only now, so that a history carries on through its blank cells.
        for name in (x.column for x in numbers):
            labelled = np.flatnonzero(drawn.pieces[name] >= len(self._by_name[name].bins))
            decoded.put(labelled, drawn.take(labelled), [name])

    def _walk(self, changes: Sequence[Change], decoded: DecodedRows, rows: Rows) -> None:
        shape = len(changes), int(rows.up.max(initial=0)) + 1
        fractions = self._rng.random(shape) * np.array([x.dithered for x in changes])[:, None]
        for at in turns(rows) if any(x.is_carried for x in changes) else [np.arange(len(rows))]:
            for change, carry in zip(changes, fractions, strict=True):
                self._draw(change, decoded, rows, at, carry)
            self._work_out(decoded, at)

    def _copy(self, change: Change, decoded: DecodedRows) -> None:
        """An exception takes the label of a random row."""
        own = {(x.text, x.role): i for i, x in enumerate(self._by_name[change.column].labels)}
        labels = self._by_name[change.text].labels
        copies = np.array([own.get((x.text, x.role), -1) for x in labels])
        copies, pieces = copies[decoded.pieces[change.text]], decoded.pieces[change.column]
        copies = np.where(copies < 0, pieces, copies)
        is_copied = change.drawn(np.zeros(pieces.size), self._rng) == 0
        pieces[:] = np.where(is_copied, copies, self._rng.permutation(pieces))

    def _draw(
        self, change: Change, decoded: DecodedRows, rows: Rows, at: Array, carry: Array
    ) -> None:
        """Rejection by the Metropolis ratio keeps a long walk to the column's own distribution.

        A row that is rejected takes the amounts in its base from a random row.
        """
        column, inputs = self._by_name[change.column], change.reads("signed")
        for attempt in range(_TRIES):
            if attempt:
                decoded.put(at, decoded.take(self._rng.integers(len(rows), size=at.size)), inputs)
            base = change.base.numbers(rows, at) + carry[rows.up[at]]
            at, base = at[np.isfinite(base)], base[np.isfinite(base)]
            whole = np.floor(base + 1e-4)
            ticks = (whole + change.drawn(base, self._rng)) * column.unit
            put_ticks(decoded, column, at, np.clip(ticks, column.low, column.high))
            if change.is_carried and change.dithered and not attempt:
                carry[rows.up[at]] = base - whole
            at = at[self._rng.random(at.size) > _odds(change, column, ticks, whole * column.unit)]
            if not at.size or (change.is_exact and not inputs):
                return

    def _work_out(self, decoded: DecodedRows, at: Array) -> None:
        """What the next row may read, such as a closing balance."""
        if at.size and (self._anchored or self._formulas):
            draw_values(self._columns, part := decoded.take(at), self._anchored, self._rng)
            for name, tree in self._formulas:
                formulas.work_out(part, self._by_name, name, tree, self._rng)
            decoded.put(at, part)


def _restart(column: Column, walked: DecodedRows, drawn: DecodedRows, firsts: Array) -> None:
    """Move the first rows by the quantile map from all `walked` values to all `drawn` ones.

    A walk takes its distribution from the first rows, which are few and so the least well measured.
    """
    values = walked.values[column.name]
    firsts = firsts[~np.isnan(values[firsts])]
    have, wanted = (np.sort(x[~np.isnan(x)]) for x in (values, drawn.values[column.name]))
    if firsts.size and wanted.size:
        ranks = (have.searchsorted(values[firsts]) + have.searchsorted(values[firsts], "right")) / 2
        moved = wanted[(ranks / have.size * wanted.size).astype(int)]
        put_ticks(walked, column, firsts, column.notation.ticks(moved))


def _odds(change: Change, column: Column, ticks: Array, base: Array) -> Array:
    """Only a walk that goes both ways has a distribution to keep. Any other has just a range."""
    inside = (column.bins[0].low <= ticks) & (ticks <= column.bins[-1].high)
    falls, rises = any(b.low < 0 for b in change.scale), any(b.high > 0 for b in change.scale)
    if not (change.is_carried and falls and rises):
        return inside
    densities = np.array([b.weight / (b.high - b.low + 1) for b in column.bins])
    new, old = densities[np.searchsorted([b.low for b in column.bins[1:]], [ticks, base], "right")]
    return inside * new / old
