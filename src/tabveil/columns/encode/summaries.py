"""One value for each person, from that person's rows of a lower table and from nothing else.

The same code reads real rows, synthetic ones and the audit's.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from tabveil.columns.encode.column import Notation
from tabveil.columns.encode.expressions import Node, Value
from tabveil.columns.encode.fields import Lookup
from tabveil.io.read.cells import Cells
from tabveil.runtime.arrays import Array

Place = tuple[str, str]
MOMENTS = Notation(temporal=True, pattern="%Y-%m-%d %H:%M:%S")
_YEARS = -3e10, 2e11
"""In seconds: about 1020 to 8300. A moment beyond has no spelling, and is missing."""


@dataclass(frozen=True)
class Population:
    """Some people's tables."""

    ups: Mapping[str, Array]
    """For each table, each row's row in its parent, or -1. Of the top table, only its length."""
    read: Callable[[Place], Value]
    """A column's value in each row of its table."""


@dataclass(frozen=True, eq=False)
class Summary:
    name: str
    function: str
    line: tuple[str, ...]
    """The table whose rows it reads, and its ancestors up to the top."""
    value: Node
    where: Node
    otherwise: Node
    """Its value for a person with no such row."""
    inputs: Mapping[str, "Place | Summary"]
    """What each name in those three stands for."""

    def places(self) -> Iterator[Place]:
        """The columns that it reads, at any depth."""
        for x in self.inputs.values():
            yield from x.places() if isinstance(x, Summary) else [x]

    def tables(self) -> set[str]:
        inner = (x.tables() for x in self.inputs.values() if isinstance(x, Summary))
        return set(self.line).union(*inner)

    def of(self, people: Population) -> Value:
        """For each row of the top table."""
        at, size = self._ancestors(people), people.ups[self.line[-1]].size
        own, top, owners = {}, {}, at[self.line[-1]]
        for name, x in self.inputs.items():
            table, value = (
                (self.line[-1], x.of(people)) if isinstance(x, Summary) else (x[0], people.read(x))
            )
            own[name], top[name] = _taken(value, at[table]), value
        with np.errstate(all="ignore"):  # A warning would depend on the rows.
            value, where = map(Lookup(own).value, (self.value, self.where))
            numbers = np.broadcast_to(value.numbers, owners.shape)
            kept = np.isfinite(numbers) & (np.nan_to_num(where.numbers) != 0)
            found = _reduced(self.function, numbers[kept], owners[kept], size)
            found = np.where(np.isnan(found), Lookup(top).value(self.otherwise).numbers, found)
        if value.kind == "moment" and self.function in ("min", "max", "mean"):
            is_spelt = (_YEARS[0] < found) & (found < _YEARS[1])
            return Value("moment", np.where(is_spelt, np.floor(found), np.nan))
        return Value("number", np.where(np.isfinite(found), found, np.nan))

    def _ancestors(self, people: Population) -> dict[str, Array]:
        """For the rows that are someone's, their row in each table of the line."""
        at = {self.line[0]: np.arange(people.ups[self.line[0]].size)}
        for table, parent in zip(self.line, self.line[1:], strict=False):
            at[parent] = up = people.ups[table][at[table]]
            at = {name: rows[up >= 0] for name, rows in at.items()}
        return at


def cells_of(value: Value) -> Cells:
    """As a table would hold them. `MOMENTS` reads the moments back."""
    numbers, index = np.unique(value.numbers, return_inverse=True)
    known = np.nan_to_num(numbers)
    plain = pl.Series(known).cast(pl.String).str.strip_suffix(".0")
    texts = MOMENTS.spell(known) if value.kind == "moment" else plain
    return Cells(texts.set(pl.Series(np.isnan(numbers)), ""), index.astype(np.uint32))


def _reduced(function: str, numbers: Array, owners: Array, size: int) -> Array:
    """NaN for the least, greatest or mean of nothing."""
    if function in ("min", "max"):
        (np.fmin if function == "min" else np.fmax).at(
            found := np.full(size, np.nan), owners, numbers
        )
        return found
    counts, sums = np.bincount(owners, minlength=size), np.bincount(owners, numbers, size)
    totals: dict[str, Array] = {"any": counts > 0, "count": counts, "sum": sums}
    return sums / counts if function == "mean" else totals[function].astype(float)


def _taken(value: Value, rows: Array) -> Value:
    labels, missing = value.labels, None if value.missing is None else value.missing[rows]
    taken = replace(value, numbers=value.numbers[rows], missing=missing)
    return replace(taken, labels=lambda: labels().gather(rows)) if labels else taken
