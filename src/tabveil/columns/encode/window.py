"""A row's window: its own codes, its ancestors', and those of the siblings before it.

Every feature of a row follows from the rows under one top row, and from nothing else.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, Self

import numpy as np

from tabveil.runtime.arrays import Array

Kind = Literal[
    "column", "step", "count", "place", "left", "start", "end", "span", "pace",
    "above", "back", "first", "alike", "usual", "repeat", "opening", "closing", "has",
]  # fmt: skip
_REMEMBERED = 8
"""How many siblings "alike" and "usual" look back over."""
_BLOCK_ROWS = 100_000


@dataclass(eq=False)
class Rows:
    """A table's rows, real or synthetic. Siblings stand together, in their order."""

    up: Array
    """Each row's parent, ascending. In the top table, the row itself."""
    codes: Array
    """(columns, rows)."""
    times: Array
    """In the units of the order column's grid, or NaN."""
    parent: "Rows | None" = None
    children: dict[str, "Rows"] = field(default_factory=dict)
    counts: dict[str, Array] = field(default_factory=dict)
    """Each row's number of rows in a table below."""
    ends: dict[str, Array] = field(default_factory=dict)
    """(2, rows): the first and the last time of its children there, or NaN."""
    last: Array | None = None
    """For each row, the last time among its siblings."""

    @classmethod
    def blank(cls, up: Array, columns: int, parent: "Rows | None" = None) -> Self:
        return cls(up, np.zeros((columns, up.size), np.uint8), np.full(up.size, np.nan), parent)

    def __len__(self) -> int:
        return self.up.size

    @cached_property
    def place(self) -> Array:
        """How many siblings stand before each row."""
        sizes = np.bincount(self.up)
        return np.arange(len(self)) - (np.cumsum(sizes) - sizes)[self.up]

    @cached_property
    def left(self) -> Array:
        """And how many after it."""
        return np.bincount(self.up)[self.up] - 1 - self.place

    def first_and_last(self) -> Array:
        """For the parents' `ends`."""
        ends = np.full((2, len(self.parent or ())), np.nan)
        np.fmin.at(ends[0], self.up, self.times)
        np.fmax.at(ends[1], self.up, self.times)
        return ends

    @property
    def person(self) -> Array:
        return self.up if self.parent is None else self.parent.person[self.up]


@dataclass(frozen=True)
class Feature:
    """A code for each row. Where a row may have no such thing, the last code says so.

    - "column": that at `number`. "step": the time since the sibling before. "count": the rows in
      the table `child`. "place" and "left": the siblings before and after.
    - "start", "end" and "span": the first time in the table `child`; and if it has several rows,
      the last time and the time between. "pace": the time that was left for each remaining row.
    - "above": `of`, in the parent. "back": in the sibling `number` places before. "first": in the
      first sibling. "alike": in the last sibling with the same code in the column at `number`.
      "usual": its mean over the last siblings. "repeat": whether an earlier sibling had it too.
    - "opening" and "closing": `of`, in the first and last row in the table `child`. "has": whether
      any of those rows has the code `number`.
    """

    kind: Kind
    size: int
    ordered: int = 0
    """How many of the leading codes stand in order."""
    of: "Feature | None" = None
    number: int = 0
    child: str = ""
    edges: tuple[float, ...] = ()
    """The least number that each code stands for; of "repeat", each code's group."""

    def values(self, rows: Rows, at: Array) -> Array:
        """For the rows `at`."""
        match self.kind:
            case "column":
                return rows.codes[self.number, at]
            case "step":
                steps = np.where(rows.place[at] > 0, rows.times[at] - rows.times[at - 1], np.nan)
                return self._or_none(~np.isnan(steps), self._binned(steps))
            case "count":
                return self._binned(rows.counts[self.child][at])
            case "place":
                return self._binned(rows.place[at])
            case "left":
                return self._binned(rows.left[at])
            case "start" | "end" | "span":
                start, end = rows.ends[self.child][:, at]
                end = np.where(rows.counts[self.child][at] > 1, end, np.nan)
                times = {"start": start, "end": end, "span": end - start}[self.kind]
                return self._or_none(~np.isnan(times), self._binned(times))
            case "pace":
                assert rows.last is not None
                paces = (rows.last[at] - rows.times[at - 1]) / (rows.left[at] + 1)
                return self._or_none((rows.place[at] > 0) & ~np.isnan(paces), self._binned(paces))
        assert self.of is not None
        if self.kind == "above":
            assert rows.parent is not None
            return self.of.values(rows.parent, rows.up[at])
        if self.child:
            return self._of_children(self.of, rows.children[self.child], len(rows))[at]
        return self._of_siblings(self.of, rows, at)

    def _of_siblings(self, of: "Feature", rows: Rows, at: Array) -> Array:
        place = rows.place[at]

        def back(steps: Array | int) -> Array:
            return at - np.clip(steps, 0, place)

        if self.kind in ("back", "first"):
            steps = self.number if self.kind == "back" else np.maximum(place, 1)
            return self._or_none(place >= steps, of.values(rows, back(steps)))
        if self.kind == "repeat":
            ranks = np.unique(self.edges, return_inverse=True)[1]
            groups = ranks[of.values(rows, np.arange(len(rows)))]
            repeats = np.ones(len(rows), np.uint8)
            repeats[np.unique(rows.up * len(self.edges) + groups, return_index=True)[1]] = 0
            return repeats[at]
        if at.size > _BLOCK_ROWS:
            blocks = np.array_split(at, -(-at.size // _BLOCK_ROWS))
            return np.concatenate([self._of_siblings(of, rows, block) for block in blocks])
        reach = np.arange(1, _REMEMBERED + 1)[:, None]
        earlier, real = back(reach), reach <= place
        if self.kind == "alike":
            real &= rows.codes[self.number][earlier] == rows.codes[self.number, at]
            return self._or_none(real.any(axis=0), of.values(rows, back(real.argmax(axis=0) + 1)))
        codes = of.values(rows, earlier)
        real &= codes < of.ordered
        means = (codes * real).sum(axis=0) / np.maximum(real.sum(axis=0), 1)
        return self._or_none(real.any(axis=0), np.rint(means))

    def _of_children(self, of: "Feature", children: Rows, parents: int) -> Array:
        found = np.full(parents, 0 if self.kind == "has" else self.size - 1, np.uint8)
        if self.kind == "has":
            found[children.up[of.values(children, np.arange(len(children))) == self.number]] = 1
        else:
            at = np.flatnonzero((children.place if self.kind == "opening" else children.left) == 0)
            found[children.up[at]] = of.values(children, at)
        return found

    def _binned(self, numbers: Array) -> Array:
        return np.searchsorted(self.edges[1:], numbers, side="right").astype(np.uint8)

    def _or_none(self, present: Array | np.bool, codes: Array) -> Array:
        return np.where(present, codes, self.size - 1).astype(np.uint8)
