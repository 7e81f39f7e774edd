"""A row's window: its own codes, its ancestors', its siblings', and other tables' near its time.

Every feature of a row follows from the rows under one top row, and from nothing else.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, Self

import numpy as np

from tabveil.runtime.arrays import Array
from tabveil.runtime.compiled import kernel

Kind = Literal[
    "column", "move", "due", "count", "place", "left",
    "value", "time", "since", "step", "pace", "start", "end", "span",
    "above", "back", "first", "alike", "usual", "repeat", "within",
    "opening", "closing", "has", "beside", "near", "linear", "signed", "sum", "min", "max",
]  # fmt: skip
NEW, SAME, LAST = range(MOVES := 3)
"""A row is at a new moment, at the same one as the sibling before, or first at the last one."""
_REMEMBERED = 8
"""How many siblings "alike" and "usual" look back over."""
SIBLINGS = ("back", "first", "alike", "usual", "within")
_RUN = 2048
"""So many numbers stay in the processor's nearest cache."""
_NEVER = 1e300
"""The time of a row that has none, for the kernels, which know no NaN."""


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
    values: dict[str, Array] = field(default_factory=dict)
    """The numbers in some columns, by name. A date is in seconds."""
    moments: Array | None = None
    """If several tables share a timeline: the times in its units."""
    tables: int = 1
    """More than one, in such a timeline."""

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

    @cached_property
    def moves(self) -> Array:
        """`MOVES` times the number of the row's table, plus how its time follows the one before."""
        moves = np.where(self.times == self.last, LAST, NEW).astype(np.uint8)
        moves[np.diff(self.times, prepend=np.nan) == 0] = SAME
        return np.where(self.place > 0, moves, np.uint8(NEW))

    @cached_property
    def due(self) -> Array:
        """(rows, tables): how many of the siblings from this one on belong to each table."""
        own = np.eye(self.tables, dtype=np.int32)[self.moves // MOVES]
        totals = np.cumsum(own, axis=0, dtype=np.int32)
        return totals[np.arange(len(self)) + self.left] - totals + own

    @property
    def common_times(self) -> Array:
        return self.times if self.moments is None else self.moments

    @classmethod
    def merged(cls, tables: Sequence["Rows"], name: str) -> tuple[Self, Array]:
        """Their dated rows by parent, moment and table; and the place of each among all given."""
        # NumPy sorts complex numbers by one part and then the other, and merges sorted runs.
        stamps = np.concatenate([x.up for x in tables], dtype=complex)
        stamps.imag = np.fmin(np.concatenate([x.common_times for x in tables]), np.inf)
        order = np.argsort(stamps, kind="stable")
        order = order[np.isfinite(stamps.imag[order])]
        rows = cls.blank(stamps.real[order].astype(np.int64), 0, tables[0].parent)
        rows.times, rows.tables = stamps.imag[order], len(tables)
        rows.join(name)
        rows.moves += (
            MOVES * np.arange(len(tables), dtype=np.uint8).repeat([*map(len, tables)])[order]
        )
        return rows, order

    def join(self, name: str) -> None:
        """Show these rows to their parents, as the table `name`."""
        assert self.parent is not None
        ends = np.full((2, len(self.parent)), np.nan)
        np.fmin.at(ends[0], self.up, self.times)
        np.fmax.at(ends[1], self.up, self.times)
        self.parent.children[name], self.parent.ends[name], self.last = self, ends, ends[1, self.up]
        self.parent.counts[name] = np.bincount(self.up, minlength=len(self.parent))

    def take(self, at: Array) -> "Rows":
        moments = None if self.moments is None else self.moments[at]
        codes = self.codes.take(at, axis=1)
        return Rows(self.up[at], codes, self.times[at], self.parent, moments=moments)

    def head(self, count: int) -> "Rows":
        """A copy of the first whole families, with about so many rows."""
        if count < len(self):
            count = int(np.searchsorted(self.up, self.up[count]) or count + self.left[count] + 1)
        rows = self.take(at := np.arange(min(count, len(self))))
        if self.tables > 1:
            rows.tables, rows.moves = self.tables, self.moves[at]
        return rows

    @property
    def person(self) -> Array:
        return self.up if self.parent is None else self.parent.person[self.up]

    @cached_property
    def by_person(self) -> "Rows":
        """The same rows, as if all those of a person were siblings."""
        return Rows.blank(self.person, 0)

    def below(self, name: str) -> "list[Rows]":
        """The tables on the way down from one of its children to `name`, if that is below."""
        if name in self.children:
            return [self.children[name]]
        ways = ([x, *way] for x in self.children.values() if (way := x.below(name)))
        return next(ways, [])


def aggregated(function: str, numbers: Array, up: Array, parents: int) -> Array:
    """Each parent's "sum", "min" or "max". As in SQL, it is NaN where no child has a number."""
    found, known = np.full(parents, np.nan), ~np.isnan(numbers)
    found[up[known]] = 0 if function == "sum" else numbers[known]
    with np.errstate(all="ignore"):
        {"sum": np.add, "min": np.fmin, "max": np.fmax}[function].at(
            found, up[known], numbers[known]
        )
    return found


@dataclass(frozen=True)
class Feature:
    """A code for each row. Where a row may have no such thing, the last code says so.

    - "column": that at `number`. "count": the rows in the table `child`. "place" and "left": the
      siblings before and after. "move": `Rows.moves`, where with a `number` of 1, `LAST` is `NEW`.
      "due": the rows that the table `number` has still to get, over those of the first and a half.
    - "value": the number in `column`. "time": the row's. "since": its time less `of`. "step": the
      time since the sibling before. "pace": the time that was left for each remaining row.
    - "start", "end" and "span": the first time in the table `child`; and if it has several rows,
      the last time and the time between. With `of`, the first or the last time less that.
    - "above": `of`, in the parent. "back": in the sibling `number` places before. "first": in the
      first sibling. "alike": in the last sibling with the same code in the column at `number`.
      "usual": its mean over the last siblings. "repeat": whether an earlier sibling had it too.
      "within": in the sibling before, if that is within `reach`.
    - "opening" and "closing": `of`, in the first and last row in the table `child`. "has": whether
      any of those rows has the code `number`.
    - "beside": the parent's rows in the table `child` that are within `reach`. "near": the
      highest rank that `of` has among those. A grandchild of the parent has its own parent's time.
    - "linear": grid[0] plus the sum of `terms`, each a factor on a feature's numbers. "sum", "min"
      and "max": of the numbers `of`, over the rows in the table `child`. "signed": `of`, or 0 where
      it is blank, times the one of `edges` for the row's code in the column at `number`.
    """

    kind: Kind
    size: int
    ordered: int = 0
    """How many of the leading codes stand in order."""
    of: "Feature | None" = None
    number: int = 0
    child: str = ""
    edges: tuple[float, ...] = ()
    """The least number that each code stands for. Of "repeat" and "near", a rank for each code."""
    reach: tuple[float, float] = (0.0, 0.0)
    """The least and the greatest time after the row's own."""
    column: str = ""
    grid: tuple[float, float] = (0.0, 1.0)
    """A "value" is the floor of (number + grid[0]) / grid[1], so that it compares with times."""
    terms: tuple[tuple[float, "Feature"], ...] = ()
    by_person: bool = False
    """Whether the siblings that it reads are all of the person's rows, under any parent."""

    def __post_init__(self) -> None:
        if not np.isfinite(self.reach).all():  # The kernels know no infinity.
            raise ValueError("a feature's reach must be finite")

    def numbers(self, rows: Rows, at: Array) -> Array:
        """What is binned, for the kinds that are a time. NaN where a row has none."""
        match self.kind:
            case "value":
                return np.floor((rows.values[self.column][at] + self.grid[0]) / self.grid[1] + 1e-6)
            case "above":
                assert self.of is not None and rows.parent is not None
                return self.of.numbers(rows.parent, rows.up[at])
            case "linear":
                with np.errstate(all="ignore"):
                    return sum(
                        (k * x.numbers(rows, at) for k, x in self.terms), 0 * at + self.grid[0]
                    )
            case "back" | "first":
                assert self.of is not None
                earlier = at - (rows.place[at] if self.kind == "first" else 1)
                return np.where(rows.place[at] > 0, self.of.numbers(rows, earlier), np.nan)
            case "signed":
                assert self.of is not None
                signs = np.array(self.edges)[rows.codes[self.number, at]]
                return signs * np.nan_to_num(self.of.numbers(rows, at))
            case "count":
                return rows.counts[self.child][at]
            case "sum" | "min" | "max":
                assert self.of is not None
                below = rows.children[self.child]
                numbers = self.of.numbers(below, np.arange(len(below)))
                return aggregated(self.kind, numbers, below.up, len(rows))[at]
            case "step":
                return np.where(rows.place[at] > 0, rows.times[at] - rows.times[at - 1], np.nan)
            case "pace":
                assert rows.last is not None
                paces = (rows.last[at] - rows.times[at - 1]) / (rows.left[at] + 1)
                return np.where(rows.place[at] > 0, paces, np.nan)
            case "start" | "end" | "span":
                start, end = rows.ends[self.child][:, at]
                end = end if self.of else np.where(rows.counts[self.child][at] > 1, end, np.nan)
                times = {"start": start, "end": end, "span": end - start}[self.kind]
            case _:
                times = rows.common_times[at]
        return times - self.of.numbers(rows, at) if self.of else times

    def values(self, rows: Rows, at: Array) -> Array:
        """For the rows `at`."""
        match self.kind:
            case "column":
                return rows.codes[self.number, at]
            case "move":
                moves = rows.moves[at]
                return moves - LAST * (moves % MOVES == LAST) * np.uint8(self.number)
            case "due":
                return self._binned(rows.due[at, self.number] / (rows.due[at, 0] + 0.5))
            case "count":
                return self._binned(self.numbers(rows, at))
            case "place" | "left":
                return self._binned(getattr(rows, self.kind)[at])
            case "value" | "time" | "since" | "step" | "pace" | "start" | "end" | "span" | "linear":
                numbers = self.numbers(rows, at)
                return self._or_none(~np.isnan(numbers), self._binned(numbers))
            case "beside" | "near":
                return self._within_reach(rows, at)
        assert self.of is not None
        if self.kind == "above":
            assert rows.parent is not None
            return self.of.values(rows.parent, np.arange(len(rows.parent))).take(rows.up[at])
        if self.child:
            return self._of_children(self.of, rows.children[self.child], len(rows))[at]
        return self.of_siblings(self.of.values(rows, np.arange(len(rows))), rows, at)

    def families(self, rows: Rows) -> Rows:
        return rows.by_person if self.by_person else rows

    def of_siblings(self, codes: Array, rows: Rows, at: Array) -> Array:
        """From the `codes` that all rows have in `of`."""
        assert self.of is not None
        place, none = self.families(rows).place[at], self.size - 1
        match self.kind:
            case "back" | "first":
                steps = max(self.number, 0) if self.kind == "back" else np.maximum(place, 1)
                return self._or_none(place >= steps, codes[at - np.minimum(steps, place)])
            case "within":
                lag = rows.common_times[at - 1] - rows.common_times[at]
                is_near = (self.reach[0] <= lag) & (lag <= self.reach[1])
                return self._or_none(is_near & (place > 0), codes[at - np.minimum(place, 1)])
            case "alike":
                by = np.ascontiguousarray(rows.codes[self.number])
                return _alike(np.ascontiguousarray(codes), by, at, place, none)
            case "usual":
                return _usual(np.ascontiguousarray(codes), at, place, self.of.ordered, none)
        groups = np.unique(self.edges, return_inverse=True)[1][codes]
        repeats = np.ones(len(rows), np.uint8)
        cells = self.families(rows).up * len(self.edges) + groups
        repeats[np.unique(cells, return_index=True)[1]] = 0
        return repeats[at]

    def _within_reach(self, rows: Rows, at: Array) -> Array:
        assert rows.parent is not None
        way = rows.parent.below(self.child)
        others, up, times = way[-1], way[0].up, way[0].common_times
        for lower in way[1:]:
            up, times = up[lower.up], times[lower.up]
        ranks = np.zeros(len(others), np.uint8)
        if self.of:
            ranks = np.array(self.edges, np.uint8)[self.of.values(others, np.arange(len(others)))]
        starts = np.cumsum(np.bincount(up + 1, minlength=len(rows.parent) + 1))
        own, theirs = np.fmin(rows.common_times[at], _NEVER), np.fmin(times, _NEVER)
        reach = np.array(self.reach, float)
        counts, highest = _near(rows.up[at], own, reach, starts, theirs, ranks)
        return self._or_none(counts > 0, highest) if self.of else self._binned(counts)

    def _of_children(self, of: "Feature", children: Rows, parents: int) -> Array:
        found = np.full(parents, 0 if self.kind == "has" else self.size - 1, np.uint8)
        if self.kind == "has":
            found[children.up[of.values(children, np.arange(len(children))) == self.number]] = 1
        else:
            at = np.flatnonzero((children.place if self.kind == "opening" else children.left) == 0)
            found[children.up[at]] = of.values(children, at)
        return found

    def _binned(self, numbers: Array) -> Array:
        return _codes(np.array(self.edges[1:], float), np.fmin(numbers, _NEVER, dtype=float))

    def _or_none(self, present: Array | np.bool, codes: Array) -> Array:
        return present * codes + ~present * np.uint8(self.size - 1)  # As `where`, with no branch.


@kernel
def _codes(edges: Array, numbers: Array) -> Array:
    """How many `edges` each number reaches. With few, counting is quicker than a search."""
    found = np.zeros(numbers.size, np.uint8)
    for start in range(0, numbers.size, _RUN):
        some, counts = numbers[start : start + _RUN], found[start : start + _RUN]
        for edge in edges:
            for row in range(some.size):
                counts[row] += np.uint8(some[row] >= edge)
    return found


@kernel
def _alike(codes: Array, by: Array, at: Array, place: Array, none: int) -> Array:
    found = np.empty(at.size, np.uint8)
    for i, row in enumerate(at):
        code = none
        for earlier in range(row - min(place[i], _REMEMBERED), row):
            code = codes[earlier] if by[earlier] == by[row] else code
        found[i] = code
    return found


@kernel
def _usual(codes: Array, at: Array, place: Array, ordered: int, none: int) -> Array:
    found = np.empty(at.size, np.uint8)
    for i, row in enumerate(at):
        count = total = 0
        for earlier in range(row - min(place[i], _REMEMBERED), row):
            count += codes[earlier] < ordered
            total += codes[earlier] * (codes[earlier] < ordered)
        found[i] = np.rint(total / count) if count else none
    return found


@kernel
def _near(
    up: Array, times: Array, reach: Array, starts: Array, theirs: Array, ranks: Array
) -> tuple[Array, Array]:
    """How many of its parent's rows in another table are within reach, and their highest rank.

    Those rows run from starts[parent] up to the next, in order of time.
    """
    counts, highest = np.zeros(up.size), np.zeros(up.size, np.uint8)
    low = 0
    for i, parent in enumerate(up):
        if not (i and parent == up[i - 1] and times[i] >= times[i - 1]):
            low = starts[parent]
        while low < starts[parent + 1] and theirs[low] < times[i] + reach[0]:
            low += 1
        for row in range(low, starts[parent + 1]):
            if theirs[row] > times[i] + reach[1] or theirs[row] >= _NEVER:
                break
            counts[i], highest[i] = counts[i] + 1, max(highest[i], ranks[row])
    return counts, highest
