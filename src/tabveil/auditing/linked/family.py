"""People as the audit computes on them: a generation of rows for each table, in order."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from tabveil.auditing.rows import Points
from tabveil.columns.encode.column import Notation
from tabveil.runtime.arrays import Array


@dataclass(frozen=True, eq=False)
class Generation:
    rows: Points
    """The columns that describe people, which may be none. `owners` are rows of the top table."""
    parent: str | None
    parents: Array
    """Each row's row in the table above. In the top table, any number from 0 up."""
    times: Array | None = None
    """Of the order column, with NaN for a missing cell."""
    order: str | None = None

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def moments(self) -> Array:
        """`times`, which a release without that column has none of."""
        return np.full(len(self), np.nan) if self.times is None else self.times

    @property
    def clock(self) -> Notation | None:
        """Of the order column, if it places rows in time."""
        return next((x.notation for x in self.rows.scales if x.name == self.order), None)

    @property
    def followed(self) -> Array:
        """The rows whose next row is a sibling."""
        return np.flatnonzero(self.parents[1:] == self.parents[:-1])


@dataclass(frozen=True, eq=False)
class Family:
    """The top table is first. Siblings stand together, by their times and otherwise at random."""

    tables: Mapping[str, Generation]

    @classmethod
    def of(cls, tables: Mapping[str, Generation], rng: np.random.Generator) -> "Family":
        """Rows whose parent is -1 are left out, with their descendants."""
        settled: dict[str, Generation] = {}
        places: dict[str, Array] = {}
        for name, given in tables.items():
            parents = given.parents if given.parent is None else places[given.parent][given.parents]
            times = np.zeros(len(given)) if given.times is None else given.times
            keys = pl.DataFrame({"parent": parents, "time": times, "tie": rng.random(len(given))})
            order = keys.select(pl.arg_sort_by(keys.columns)).to_series().to_numpy()
            order = order[parents[order] >= 0]
            places[name] = np.full(len(given) + 1, -1)
            places[name][order] = owners = np.arange(order.size)
            if given.parent is not None:
                owners = settled[given.parent].rows.owners[parents[order]]
            rows = replace(given.rows.take(order), owners=owners)
            kept = None if given.times is None else times[order]
            settled[name] = replace(given, rows=rows, parents=parents[order], times=kept)
        return cls(settled)

    @property
    def top(self) -> Generation:
        return next(iter(self.tables.values()))

    @property
    def people(self) -> int:
        return len(self.top)

    @property
    def lower(self) -> dict[str, Generation]:
        return {name: x for name, x in self.tables.items() if x.parent is not None}

    def ancestors(self, name: str) -> Iterator[tuple[str, Array]]:
        """Each table above, with the row there of each row here."""
        rows = np.arange(len(self.tables[name]))
        while parent := self.tables[name].parent:
            rows, name = self.tables[name].parents[rows], parent
            yield name, rows

    def sizes(self, name: str) -> Array:
        """Each parent's number of rows in this table."""
        table = self.tables[name]
        return np.bincount(table.parents, minlength=len(self.tables[str(table.parent)]))

    def select(self, names: Mapping[str, Collection[str]]) -> "Family":
        tables = self.tables.items()
        return Family({name: replace(x, rows=x.rows.select(names[name])) for name, x in tables})

    def dealt(self, rng: np.random.Generator) -> "Family":
        """Every table as it is, and as many families of each size, but of strangers."""
        tables = dict(self.tables)
        for name, table in self.lower.items():
            others = rng.permutation(len(self.tables[str(table.parent)]))
            tables[name] = replace(table, parents=rng.permutation(others[table.parents]))
        return Family.of(tables, rng)


def no_columns(count: int) -> Points:
    return Points((), (), np.arange(count))


def is_date(notation: Notation | None) -> bool:
    return bool(notation and notation.temporal and not (notation.is_clock or notation.elapsed))


def times_of(rows: Points, order: str | None) -> Array | None:
    """A category is in the order of its labels."""
    if order is None or order not in rows.names:
        return None
    j = rows.names.index(order)
    scale, labels = rows.scales[j], rows.labels(j)
    if scale.notation:
        return rows.values(j)
    return np.where(
        np.append(scale.blanks, True)[np.minimum(labels, scale.blanks.size)], np.nan, labels
    )


def varying(rows: Points, parents: Array) -> dict[str, tuple[int, int]]:
    """For each column, the parents among whose rows it varies, and those with several rows."""
    order = np.argsort(parents, kind="stable")
    pairs = np.flatnonzero((np.diff(parents[order]) == 0) & (parents[order][1:] >= 0))
    a, b = order[pairs], order[pairs + 1]
    families = parents[a]
    cells = (rows.spread(j, column.hashes) for j, column in enumerate(rows.columns))
    counts = [np.count_nonzero(np.bincount(families[x[a] != x[b]])) for x in cells]
    several = int(np.count_nonzero(np.bincount(families)))
    return {name: (int(count), several) for name, count in zip(rows.names, counts, strict=True)}
