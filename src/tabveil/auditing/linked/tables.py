"""People as the audit computes on them: the rows of each table, with siblings in order."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from tabveil.auditing.rows import Points
from tabveil.columns.encode.column import Notation
from tabveil.runtime.arrays import Array


@dataclass(frozen=True, eq=False)
class LinkedTable:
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

    @property
    def gaps(self) -> Array:
        """From each of those to the next. Rounded, since 0.3 - 0.2 is not 0.2 - 0.1."""
        return np.diff(self.moments)[self.followed].round(6).astype(float)


@dataclass(frozen=True, eq=False)
class People:
    """The top table is first. Siblings stand together, by their times and otherwise at random."""

    tables: Mapping[str, LinkedTable]

    @classmethod
    def of(cls, tables: Mapping[str, LinkedTable], rng: np.random.Generator) -> "People":
        """Rows whose parent is -1 are left out, with their descendants."""
        settled: dict[str, LinkedTable] = {}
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
    def top(self) -> LinkedTable:
        return next(iter(self.tables.values()))

    @property
    def persons(self) -> int:
        return len(self.top)

    @property
    def lower(self) -> dict[str, LinkedTable]:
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
        return np.bincount(table.parents, minlength=len(self.tables[str(table.parent)])).astype(
            float
        )

    def select(self, names: Mapping[str, Collection[str]]) -> "People":
        tables = self.tables.items()
        return People({name: replace(x, rows=x.rows.select(names[name])) for name, x in tables})

    def shuffled(self, rng: np.random.Generator) -> "People":
        """Every table as it is, and as many families of each size, but of strangers."""
        tables = dict(self.tables)
        for name, table in self.lower.items():
            others = rng.permutation(len(self.tables[str(table.parent)]))
            tables[name] = replace(table, parents=rng.permutation(others[table.parents]))
        return People.of(tables, rng)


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


_UNITS = {"days": 86_400, "hours": 3600, "minutes": 60, "seconds": 1}


def unit_of(seconds: float) -> tuple[str, int]:
    """The unit in which a duration reads best, and its seconds."""
    return next((x for x in _UNITS.items() if seconds >= x[1]), ("days", _UNITS["days"]))
