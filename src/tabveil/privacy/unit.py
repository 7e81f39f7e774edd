"""The unit of privacy: whose rows are whose, and how many of them count."""

import zlib
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import polars as pl

from tabveil.io.read import header
from tabveil.io.read.cells import Cells, Remarks, Table
from tabveil.io.read.keys import keys_of
from tabveil.io.read.source import Source, packed
from tabveil.runtime.arrays import Array
from tabveil.runtime.errors import SettingError

_OVER = ("", " rows over the cap on a person's rows were left out.")
_NAMELESS = ("", " rows without an id were left out.")


@dataclass(frozen=True)
class PrivacyUnit:
    """All rows with one id in `column`, of which `max_rows` are used. With no column, one row."""

    column: str | None = None
    max_rows: int = 1

    def ids(self, table: Table, name: object = "The table") -> Cells:
        """Each row's id. Rows with none could all be one person's, so they share the empty id."""
        assert self.column is not None
        at = header.position(name, self.column, table.layout.names)
        if table.layout.columns[at].family == "opaque":
            raise SettingError(
                f"The ids in {self.column!r} are bytes, lists or records. Turn them into text.",
                "person",
            )
        return keys_of(table.cells[self.column])

    def capped(self, source: Source) -> tuple[Source, Remarks]:
        """At most `max_rows` rows of each person, without the id column.

        Which rows are kept depends on that person's id and rows alone, wherever the parts begin.
        They are at equal steps through the person's rows, as the first few would be the earliest
        visits. Rows with no id are dropped: as one shared "person" they would displace each other.
        """
        if self.column is None:
            return source, Remarks()
        masks, remarks = self._masks(source)
        others = [name for name in source.layout.names if name != self.column]
        return source.keeping(masks, others), remarks

    def kept_owners(self, source: Source) -> list[Array]:
        """For each part, a number from 0 up for the person of each row that is kept."""
        own = [str(self.column)]
        held = list(source.keeping(self._masks(source)[0], own).map(self.ids, own))
        names = pl.concat(ids.texts.alias("") for ids in held).unique().sort().rechunk()
        return [found_among(ids.texts, names).astype(np.int32)[ids.index] for ids in held]

    def _masks(self, source: Source) -> tuple[list[Array], Remarks]:
        assert self.column is not None
        cap, masks, remarks = self.max_rows, [], Remarks()
        names, totals = _over_the_cap(source.map(self.ids, [self.column]), cap)
        # A person's place goes up by the cap with each row. A row is kept as it passes the total.
        places = np.fromiter((zlib.crc32(name.encode()) for name in names), np.int64, len(names))
        for ids in source.map(self.ids, [self.column]):
            known = (ids.texts != "").to_numpy()[ids.index]
            owners = found_among(ids.texts, names)[ids.index]
            keep, owners = owners < 0, owners[owners >= 0]
            keep[~keep] = (places[owners] + cap * turns(owners)[0]) % totals[owners] < cap
            np.add.at(places, owners, cap)
            remarks.update({_OVER: int((known & ~keep).sum()), _NAMELESS: int((~known).sum())})
            masks.append(packed(keep & known))
        return masks, remarks


def _over_the_cap(parts: Iterable[Cells], cap: int) -> tuple[pl.Series, Array]:
    """The sorted ids of the people with more rows than `cap`, and their numbers of rows."""
    frames: list[pl.DataFrame] = []
    for ids in parts:
        rows = np.bincount(ids.index, minlength=len(ids.texts))
        frames.append(pl.DataFrame({"id": ids.texts, "rows": rows}))
        if sum(map(len, frames[1:])) > len(frames[0]):  # Seldom enough for time to stay linear.
            frames = [pl.concat(frames).group_by("id").sum()]
    over = pl.concat(frames).group_by("id").sum().filter(pl.col("rows") > cap).sort("id").rechunk()
    return over["id"], over["rows"].to_numpy()


def found_among(texts: pl.Series, names: pl.Series) -> Array:
    """Where each text stands among the sorted `names`, or -1."""
    if names.is_empty():
        return np.full(len(texts), -1)
    at = names.search_sorted(texts).clip(upper_bound=len(names) - 1)
    return np.where((names.gather(at) == texts).to_numpy(), at.cast(pl.Int64).to_numpy(), -1)


def turns(owners: Array) -> tuple[Array, Array]:
    """For each row, how many earlier rows have the same owner, and how many rows in all."""
    order, found = np.argsort(owners, kind="stable"), np.empty((2, owners.size), np.int64)
    starts = np.flatnonzero(np.append(True, np.diff(owners[order]) != 0))
    sizes = np.diff(starts, append=owners.size)
    found[0, order] = np.arange(owners.size) - starts.repeat(sizes)
    found[1, order] = sizes.repeat(sizes)
    return found[0], found[1]
