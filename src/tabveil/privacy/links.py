"""Whose rows are whose in a database. The unit is a top row with all that link to it, at any depth.

Whether a row counts depends on its own unit alone. A row that links to a key which two people share
would depend on both, so such a database is refused.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from tabveil.io.read.cells import Remarks, Table
from tabveil.io.read.keys import Key, Keys, Link, keys_in
from tabveil.io.read.source import Source
from tabveil.privacy.unit import found_among, numbered, turns
from tabveil.runtime.arrays import Array
from tabveil.runtime.errors import InputError

_FEW_ROWS, _BLOCK_ROWS = 5, 250_000
_SHARED, _BLANK = -2, -3


@dataclass(frozen=True, eq=False)
class Lineage:
    """For each row of a table as it was read. Both are -1 for a row that is left out.

    These 8 bytes are all that is kept of a row's keys and links.
    """

    up: Array
    """Its parent's row. In the top table, its own."""
    person: Array
    """Its top row."""
    lots: Array
    """For each top row, a hash of its key."""

    def people_of(self, rows: Array) -> Array:
        """A negative number is no row, and so no one's."""
        return np.append(self.person, np.int32(-1))[np.maximum(rows, -1)]

    def sampled(self, subsampling: int) -> Array:
        """Which rows belong to about one person in `subsampling`."""
        return np.append((self.lots >> 12) % subsampling == 0, False)[self.person]

    def thinned(self, most: int) -> Array:
        """Which rows stay if a person keeps `most`. They are at equal steps through the rows."""
        keep = self.person >= 0
        totals, places = tallied(self.person, self.lots.size), self.lots.copy()
        for block in _blocks(keep.size):
            known = keep[block]
            people = self.person[block][known]
            known[known] = (places[people] + most * turns(people)) % totals[people] < most
            np.add.at(places, people, most)
        return keep


def tallied(owners: Array, size: int) -> Array:
    """Each owner's rows. -1 is no one."""
    counts = np.zeros(size + 1, np.int32)
    np.add.at(counts, owners, np.int32(1))
    return counts[:-1]


def _blocks(rows: int) -> Iterator[slice]:
    """So that what is worked out on the way takes no memory for each row."""
    return (slice(start, start + _BLOCK_ROWS) for start in range(0, rows, _BLOCK_ROWS))


class _Index(NamedTuple):
    """A table's rows by one of its keys."""

    keys: pl.Series
    """Sorted."""
    rows: Array
    """For each of them, and last for no key: its one row, or -1, or `_SHARED` by several people."""

    @classmethod
    def of(cls, keys: pl.Series, index: Array, person: Array) -> "_Index":
        rows, named = np.arange(index.size), (keys != "").to_numpy()[index]
        found, single = np.full(len(keys) + 1, -1, np.int32), _single(keys, index)
        found[index[single]] = rows[single]
        whose = np.where(person < 0, -1 - rows, person)  # An orphan may be anyone's.
        found[index[shared(np.where(named, index, -1), whose)]] = _SHARED
        return cls(keys, found)

    def rows_of(self, source: Source, link: Link) -> Array:
        _check_readable(source, link.columns)
        return np.concatenate(list(source.map(partial(self._of_part, link.columns), link.columns)))

    def _of_part(self, columns: Key, table: Table) -> Array:
        cells = keys_in(columns, table)
        found = self.rows[found_among(cells.texts, self.keys)]
        return np.where(cells.texts == "", _BLANK, found)[cells.index]


def of_tree(
    sources: Mapping[str, Source], tree: Mapping[str, Keys]
) -> tuple[dict[str, Lineage], Remarks]:
    """Parents come before their children. Only the link to the parent says whose a row is."""
    found, remarks = dict[str, Lineage](), Remarks()
    indexes: dict[tuple[str, Key], _Index] = {}
    for name, own in tree.items():
        source, link = sources[name], own.link
        rows = source.value_counts.rows
        named = {x.key for keys in tree.values() for x in keys.links if x.table == name}
        owning = [x.link.key for x in tree.values() if x.link and x.parent == name and not link]
        own = replace(own, primary=own.primary or next(iter(owning), ()))
        primary = _keys(source, own.primary) if own.primary and (named or not link) else None
        single = _single(*primary) if primary else np.ones(rows, bool)
        if link is None:
            up = np.where(single, np.arange(rows, dtype=np.int32), -1)
            lots = _lots(primary[0])[primary[1]] if primary else np.zeros(rows, np.int64)
            found[name] = Lineage(up, up, lots)
            fate, key = " rows have a blank or repeated key, and were left out.", _said(own.primary)
            _check(name, ~single, f"have a blank or repeated {key}. Its key must name one row.")
        else:
            up = indexes[link.table, link.key].rows_of(source, link)
            remarks += _orphans(name, link, up)
            person = found[link.table].people_of(up)
            found[name] = Lineage(np.where(person < 0, -1, up), person, found[link.table].lots)
            fate = " rows have a blank or repeated key. They stay, without any children."
        remarks[f"{name}: ", fate] = int((~single).sum())
        for key_columns in named:
            keys = primary if primary and key_columns == own.primary else _keys(source, key_columns)
            indexes[name, key_columns] = _Index.of(*keys, found[name].person)
        for other in (x for x in owning if x != own.primary):
            _check_unshared(name, other, indexes[name, other])
    for name, own in tree.items():
        for link in (x for x in own.lookups if x.table in tree):
            named_rows = indexes[link.table, link.key].rows_of(sources[name], link)
            remarks += _strangers(name, link, found, named_rows)
    return found, remarks


def _check_unshared(name: str, key: Key, index: _Index) -> None:
    """To leave out the repeats of a second key too would let one top row remove two others."""
    if (index.rows == _SHARED).any():
        raise InputError(
            f"Other tables name the people of {name!r} by {_said(key)}, which repeats there, so "
            "such a person would not be protected. Remove the duplicates."
        )


def _orphans(name: str, link: Link, up: Array) -> Remarks:
    if (up == _SHARED).any():
        raise InputError(
            f"Rows of {name!r} link to a {_said(link.key)} that several people have in "
            f"{link.table!r}, so they are no one person's. Give each row there a key of its own: "
            "remove duplicates, or add its person's column to the key."
        )
    remedy = (
        f"Check that {_said(link.columns)} holds its key, spelt the same, and that no key repeats."
    )
    _check(name, up < 0, f"link to no one row of {link.table!r}. {remedy}")
    orphans = f" rows link to no one row of {link.table!r}, and were left out."
    return Remarks({(f"{name}: ", orphans): int((up < 0).sum())})


def _strangers(name: str, lookup: Link, found: Mapping[str, Lineage], rows: Array) -> Remarks:
    """Of a private lookup, only whether it is blank is measured, so its `rows` may be anyone's."""
    person = found[name].person
    lost = (person != found[lookup.table].people_of(rows))[(person >= 0) & (rows != _BLANK)]
    problem = f"name no row of their own person's in {lookup.table!r} by {_said(lookup.columns)}"
    remedy = 'Links between people cannot be released: give it type = "drop". If it is no link, '
    _check(name, lost, f"{problem}. {remedy}declare its type.")
    fate = f" rows {problem}. They count as their parent's, and get such a row."
    return Remarks({(f"{name}: ", fate): int(lost.sum())})


def of_long_table(source: Source, person: str) -> tuple[Lineage, Lineage, Remarks]:
    """The people, for each of whom one of their rows stands; and their rows."""
    keys, index = _keys(source, (person,))
    named = (keys != "").to_numpy()[index]
    _check("the table", ~named, f"have no id in {person!r}. Name the column that holds it.")
    chosen = Lineage(index, np.where(named, index, -1), _lots(keys)).thinned(1)
    owners, lots = np.full(len(keys), -1, np.int32), _lots(keys)[index]
    owners[index[chosen]] = np.flatnonzero(chosen)
    top, up = np.where(chosen, np.arange(index.size, dtype=np.int32), -1), owners[index]
    remarks = Remarks({("", " rows without an id were left out."): int((~named).sum())})
    return Lineage(top, top, lots), Lineage(up, up, lots), remarks


def varying(source: Source, lineage: Lineage, names: Collection[str]) -> Array:
    """For each column, the people among whose siblings it varies. Last, those with siblings."""
    parents = int(lineage.up.max(initial=-1)) + 1
    owners = np.zeros(parents + 1, np.int32)
    owners[lineage.up] = lineage.person
    found = []
    for name in names:
        least, most = np.full(parents + 1, np.iinfo("u8").max, "u8"), np.zeros(parents + 1, "u8")
        start = 0
        for marks in source.map(partial(_marks, name), [name]):
            up = lineage.up[start : (start := start + marks.size)]
            np.minimum.at(least, up, marks)
            np.maximum.at(most, up, marks)
        found.append((least < most)[:-1])
    found.append(tallied(lineage.up, parents) > 1)
    return np.array([np.unique(owners[:-1][x]).size for x in found])


def shared(ids: Array, owners: Array) -> Array:
    """Some rows of each id that two owners have. -1 is no id."""
    one = np.zeros(ids.max(initial=0) + 2, owners.dtype)
    one[ids] = owners
    return (one[ids] != owners) & (ids >= 0)


def numbers_of(source: Source, key: Key) -> Array:
    """A number for each row's key, or -1."""
    keys, index = numbered(source.map(partial(keys_in, key), key))
    return np.where((keys == "").to_numpy()[index], -1, index)


def spans(source: Source, name: str, owners: Array) -> bool:
    """Whether some value of the column has two owners."""
    return bool(shared(numbers_of(source, (name,))[owners >= 0], owners[owners >= 0]).any())


def _marks(name: str, table: Table) -> Array:
    return table.cells[name].texts.hash().to_numpy()[table.cells[name].index]


def _keys(source: Source, key: Key) -> tuple[pl.Series, Array]:
    _check_readable(source, key)
    return numbered(source.map(partial(keys_in, key), key))


def _single(keys: pl.Series, index: Array) -> Array:
    """The rows with a key that no other has."""
    return ((keys != "").to_numpy() & (np.bincount(index, minlength=len(keys)) == 1))[index]


def _said(key: Key) -> str:
    return ", ".join(map(repr, key))


def _lots(keys: pl.Series) -> Array:
    return (keys.hash().to_numpy() >> 33).astype(np.int64)


def _check_readable(source: Source, key: Key) -> None:
    for name in (x.name for x in source.layout.columns if x.name in key and x.family == "opaque"):
        raise InputError(f"The keys in {name!r} are bytes, lists or records. Make them text.")


def _check(name: str, lost: Array, problem: str) -> None:
    """Odd rows are left out. For most of a table, that is a mistake in the schema."""
    if lost.sum() > max(lost.size / 2, _FEW_ROWS):
        raise InputError(f"Most rows of {name} {problem}")
