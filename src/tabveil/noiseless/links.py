"""Whose rows are whose in a database, worked out without noise, by the rules of a synthesis."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from tabveil.columns.tree import Tree
from tabveil.io.read.cells import Cells
from tabveil.io.read.database import Database
from tabveil.io.read.dialect import Dialect
from tabveil.io.read.implied import implied_table
from tabveil.io.read.keys import Key, keys_in, keys_of
from tabveil.io.read.source import Source
from tabveil.noiseless.reading import with_shown_decimal
from tabveil.runtime.arrays import Array

BLANK = 0
"""The hash of no key."""
_NONE = np.int32(-1)
_AT_ONCE = 2**20  # Keys that are searched for. For memory.


@dataclass(frozen=True, eq=False)
class TableLinks:
    """Of one table. Each array has an entry for each row."""

    keys: Array
    """Hashes. In a table with no key, each row has its own."""
    links: Array | None
    named: Array | None
    """The parent's keys that `links` name, for each of its rows."""
    parents: Array
    """The parent's row, or -1 if the link matches none or several."""
    owners: Array
    """The top row, or -1 if a synthesis leaves the row out."""

    @property
    def repeated(self) -> Array:
        """Whether another row has the same key."""
        return (self.keys != BLANK) & (rows_with(self.keys, self.keys) < 0)

    @property
    def orphans(self) -> int:
        return 0 if self.links is None else int((self.parents < 0).sum())


def hashed(cells: Cells) -> Array:
    """Eight bytes for each row's key, so that the keys of a large table fit in memory."""
    keys = keys_of(cells)
    blank = (keys.texts == "").to_numpy()
    return np.where(blank, np.uint64(BLANK), keys.texts.hash().to_numpy())[keys.index]


def key_hashes(source: Source, key: Key) -> Array:
    return np.concatenate([hashed(x) for x in source.map(partial(keys_in, key), key)])


def rows_with(wanted: Array, keys: Array) -> Array:
    """For each of `wanted`, the one row that has this key, or -1."""
    rows = np.argsort(keys := np.append(keys, np.uint64(BLANK))).astype(np.int32)
    keys.sort()
    twins = np.flatnonzero(keys[1:] == keys[:-1])
    rows[twins] = rows[0] = -1  # A search stops at the first of equal keys, and `BLANK` is least.
    found = np.empty(wanted.size, np.int32)
    for start in range(0, wanted.size, _AT_ONCE):
        part = wanted[start : start + _AT_ONCE]
        at = np.minimum(np.searchsorted(keys, part), keys.size - 1)
        found[start : start + _AT_ONCE] = np.where(keys[at] == part, rows[at], -1)
    return found


def links_of(tree: Tree, sources: Mapping[str, Source]) -> dict[str, TableLinks]:
    found: dict[str, TableLinks] = {}
    for name, own in tree.keys.items():
        source, rows = sources[name], sources[name].value_counts.rows
        keys = (
            key_hashes(source, own.primary) if own.primary else np.arange(1, rows + 1, dtype="u8")
        )
        if (link := own.link) is None:
            found[name] = TableLinks(keys, None, None, np.full(rows, _NONE), rows_with(keys, keys))
            continue
        links, above = key_hashes(source, link.columns), found[link.table]
        is_primary = link.key == tree.keys[link.table].primary
        named = above.keys if is_primary else key_hashes(sources[link.table], link.key)
        parents = rows_with(links, named)
        found[name] = TableLinks(
            keys, links, named, parents, np.append(above.owners, _NONE)[parents]
        )
    return found


def faults(tree: Tree, links: Mapping[str, TableLinks]) -> Iterator[str]:
    """Exact counts, for the steward's eyes only."""
    for name, spec in tree.tables.items():
        own, key = links[name], ", ".join(map(repr, spec.keys.primary))
        counts = {
            f"have no {key}": int((own.keys == BLANK).sum()),
            f"share their {key} with another": int(own.repeated.sum()),
            f"link to no row of {spec.parent!r}, or to several": own.orphans,
        }
        yield from (
            f"{count:,} rows of {name!r} {what}." for what, count in counts.items() if count
        )


def open_table(
    database: Database, tree: Tree, name: str, dialect: Dialect | None, most_cells: int
) -> Source:
    if (spec := tree.spec(name)).drop:
        below = {x: open_table(database, tree, x, dialect, most_cells) for x in tree.children(name)}
        return implied_table(
            spec.keys.primary, [(y, tree.keys[x].inherited) for x, y in below.items()]
        )
    source = database.source(name, dialect, tree.expected(name), most_cells=most_cells)
    tree.check_header(name, source.layout.names)
    return with_shown_decimal(source)
