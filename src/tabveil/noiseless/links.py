"""Whose rows are whose in a database, worked out without noise, by the rules of a synthesis."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from tabveil.columns.tree import Tree
from tabveil.io.read.cells import Cells
from tabveil.io.read.implied import implied_table
from tabveil.io.read.keys import Key, keys_in, keys_of
from tabveil.io.read.source import Source
from tabveil.runtime.arrays import Array

BLANK = 0
"""The hash of no key."""
_NONE = np.int32(-1)
_AT_ONCE = 2**20  # Keys that are searched for. For memory.
Faults = dict[tuple[str, str, str], tuple[int, int]]
"""By table, columns and kind ("key", "link" or "lookup"): the faulty rows, and all the rows."""


@dataclass(frozen=True, eq=False)
class TableLinks:
    """Of one table. Each array has an entry for each row."""

    keys: Array
    """Hashes of its primary key. With none, a top row has its number, and a lower table nothing."""
    links: Array | None
    named: Array | None
    """The parent's keys that `links` name, for each of its rows."""
    parents: Array
    """The parent's row, or -1 if the link matches none or several."""
    owners: Array
    """The top row, or -1 if a synthesis leaves the row out."""


def hashed(cells: Cells) -> Array:
    """Eight bytes for each row's key, so that the keys of a large table fit in memory."""
    keys = keys_of(cells)
    blank = (keys.texts == "").to_numpy()
    return np.where(blank, np.uint64(BLANK), keys.texts.hash().to_numpy())[keys.index]


def hashes_by_part(source: Source, key: Key) -> Iterator[Array]:
    """With no `key`, all are blank."""
    if not key:
        return (np.zeros(rows, np.uint64) for rows in source.value_counts.lengths)
    return source.map(lambda part: hashed(keys_in(key, part)), key)


def key_hashes(source: Source, key: Key) -> Array:
    return np.concatenate([*hashes_by_part(source, key)])


def search(wanted: Array, keys: Array) -> Array:
    """Where each would stand in the sorted `keys`. Sought in order, they stay in the cache."""
    order, at = np.argsort(wanted), np.empty(wanted.size, np.intp)
    at[order] = np.searchsorted(keys[:-1], wanted[order])
    return at


def rows_with(wanted: Array, keys: Array) -> Array:
    """For each of `wanted`, the one row that has this key, or -1."""
    rows = np.argsort(keys := np.append(keys, np.uint64(BLANK))).astype(np.int32)
    keys.sort()
    twins = np.flatnonzero(keys[1:] == keys[:-1])
    rows[twins] = rows[0] = -1  # A search stops at the first of equal keys, and `BLANK` is least.
    found = np.empty(wanted.size, np.int32)
    for start in range(0, wanted.size, _AT_ONCE):
        part = wanted[start : start + _AT_ONCE]
        at = search(part, keys)
        found[start : start + _AT_ONCE] = np.where(keys[at] == part, rows[at], -1)
    return found


def with_top(tree: Tree, sources: Mapping[str, Source]) -> dict[str, Source]:
    """A dropped top table is made of the ids that its children link to."""
    if not (top := tree.tables[tree.top]).drop:
        return dict(sources)
    links = [(sources[x], tree.keys[x].inherited) for x in tree.children(tree.top)]
    return {tree.top: implied_table(top.keys.primary, links), **sources}


def links_of(tree: Tree, sources: Mapping[str, Source]) -> dict[str, TableLinks]:
    found: dict[str, TableLinks] = {}
    for name, own in tree.keys.items():
        source = sources[name]
        if (link := own.link) is None:
            keys = key_hashes(source, own.primary)
            keys = keys if own.primary else np.arange(1, keys.size + 1, dtype=np.uint64)
            found[name] = TableLinks(
                keys, None, None, np.full(keys.size, _NONE), rows_with(keys, keys)
            )
            continue
        links, above = key_hashes(source, link.columns), found[link.table]
        is_primary = link.key == tree.keys[link.table].primary
        named = above.keys if is_primary else key_hashes(sources[link.table], link.key)
        keys = key_hashes(source, own.primary) if own.primary else links[:0]
        parents = rows_with(links, named)
        owners = np.append(above.owners, _NONE)[parents]
        found[name] = TableLinks(keys, links, named, parents, owners)
    return found


def faults(tree: Tree, links: Mapping[str, TableLinks], sources: Mapping[str, Source]) -> Faults:
    """A lookup may be blank. One of a private table must name a row of the same person."""
    found = {}
    for name, spec in tree.tables.items():
        own, keys = links[name], spec.keys
        marks = {}
        if keys.primary and not spec.drop:
            marks[keys.primary, "key"] = rows_with(own.keys, own.keys) < 0
        if keys.link:
            marks[keys.inherited, "link"] = own.parents < 0
        for link in (x for x in keys.lookups if x.table in sources):
            held = key_hashes(sources[name], link.columns)
            named = key_hashes(sources[link.table], link.key)
            is_found = np.isin(held, named)
            if link.table in links:
                owners = np.append(links[link.table].owners, -1)[rows_with(held, named)]
                is_found &= (owners == own.owners) | (own.owners < 0)
            marks[link.columns, "lookup"] = ~is_found & (held != BLANK)
        for (columns, kind), faulty in marks.items():
            found[name, ", ".join(columns), kind] = int(faulty.sum()), faulty.size
    return found
