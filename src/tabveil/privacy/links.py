"""Whose rows are whose in a database. The unit is a top row with all that link to it, at any depth.

Whether a row counts depends on its own unit alone. A row that links to a key which two people share
would depend on both, so such a database is refused.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from tabveil.io.read.cells import Cells, Remarks, Table
from tabveil.io.read.keys import keys_of
from tabveil.io.read.source import Source
from tabveil.privacy.unit import Branch, found_among, numbered, turns
from tabveil.runtime.arrays import Array
from tabveil.runtime.errors import InputError

_FEW_ROWS, _SHARED = 5, -2


@dataclass(frozen=True, eq=False)
class Lineage:
    """For each row of a table as it was read. Both are -1 for a row that is left out."""

    up: Array
    """Its parent's row. In the top table, its own."""
    person: Array
    """Its top row."""
    lots: Array
    """For each top row, a hash of its key."""

    def sampled(self, subsampling: int) -> Array:
        """Which rows belong to about one person in `subsampling`."""
        return np.append((self.lots >> 12) % subsampling == 0, False)[self.person]

    def thinned(self, most: int) -> Array:
        """Which rows stay if a person keeps `most`. They are at equal steps through the rows."""
        keep = self.person >= 0
        people = self.person[keep]
        totals = np.bincount(people)[people]
        keep[keep] = (self.lots[people] + most * turns(people)) % totals < most
        return keep


def of_tree(
    sources: Mapping[str, Source], branches: Mapping[str, Branch]
) -> tuple[dict[str, Lineage], Remarks]:
    """Parents come before their children."""
    found, remarks = dict[str, Lineage](), Remarks()
    usable: dict[str, tuple[pl.Series, Array]] = {}
    """Each table's keys, and for each its one row, or -1, or `_SHARED`."""
    for name, (key, parent, link) in branches.items():
        source = sources[name]
        rows = np.arange(source.value_counts.rows)
        keys, index = _keys(source, key) if key else (pl.Series(dtype=pl.String), rows)
        named = (keys != "").to_numpy()[index] if key else rows >= 0
        single = named & (np.bincount(index)[index] == 1)
        if parent is None:
            up = np.where(single, rows, -1)
            found[name] = Lineage(up, up, _lots(keys)[index] if key else rows * 0)
            fate, person = " rows have a blank or repeated key, and were left out.", rows
            _check(name, ~single, f"have a blank or repeated {key!r}. Its key must name one row.")
        else:
            assert link is not None
            _check_readable(source, link)
            up = np.concatenate(list(source.map(partial(_linked, link, *usable[parent]), [link])))
            if (up == _SHARED).any():
                raise InputError(
                    f"Rows of {name!r} link to a {branches[parent].key!r} that several people have "
                    f"in {parent!r}, so they are no one person's. Give each row there a key "
                    "of its own: remove duplicates, or join the key with its person's."
                )
            person = np.append(found[parent].person, -1)[up]
            found[name] = Lineage(np.where(person < 0, -1, up), person, found[parent].lots)
            orphans = f" rows link to no one row of {parent!r}, and were left out."
            remarks[f"{name}: ", orphans] = int((up < 0).sum())
            remedy = f"Check that {link!r} holds its key, spelt the same, and that no key repeats."
            _check(name, up < 0, f"link to no one row of {parent!r}. {remedy}")
            fate = " rows have a blank or repeated key. They stay, without any children."
        remarks[f"{name}: ", fate] = int((~single).sum())
        if any(branch.parent == name for branch in branches.values()):
            owners = np.full(len(keys) + 1, -1)
            owners[index[single]] = rows[single]
            # An orphan may be anyone's.
            whose = np.where(person < 0, -1 - rows, person)
            owners[index[shared(np.where(named, index, -1), whose)]] = _SHARED
            usable[name] = keys, owners
    return found, remarks


def of_long_table(source: Source, person: str) -> tuple[Lineage, Lineage, Remarks]:
    """The people, for each of whom one of their rows stands; and their rows."""
    keys, index = _keys(source, person)
    named = (keys != "").to_numpy()[index]
    _check("the table", ~named, f"have no id in {person!r}. Name the column that holds it.")
    chosen = Lineage(index, np.where(named, index, -1), _lots(keys)).thinned(1)
    owners, lots = np.full(len(keys), -1), _lots(keys)[index]
    owners[index[chosen]] = np.flatnonzero(chosen)
    top, up = np.where(chosen, np.arange(index.size), -1), owners[index]
    remarks = Remarks({("", " rows without an id were left out."): int((~named).sum())})
    return Lineage(top, top, lots), Lineage(up, up, lots), remarks


def varying(source: Source, lineage: Lineage, names: Collection[str]) -> Array:
    """For each column, the people among whose siblings it varies. Last, those with siblings."""
    rows = np.flatnonzero(lineage.up >= 0)
    rows = rows[np.argsort(lineage.up[rows], kind="stable")]
    follows = np.diff(lineage.up[rows]) == 0
    before, after, people = rows[:-1][follows], rows[1:][follows], list[int]()
    for name in names:
        marks = np.concatenate(list(source.map(partial(_marks, name), [name])))
        people.append(np.unique(lineage.person[after[marks[before] != marks[after]]]).size)
    return np.array([*people, np.unique(lineage.person[after]).size])


def shared(ids: Array, owners: Array) -> Array:
    """Some rows of each id that two owners have. -1 is no id."""
    one = np.zeros(ids.max(initial=0) + 2, owners.dtype)
    one[ids] = owners
    return (one[ids] != owners) & (ids >= 0)


def _marks(name: str, table: Table) -> Array:
    return table.cells[name].texts.hash().to_numpy()[table.cells[name].index]


def _keys(source: Source, name: str) -> tuple[pl.Series, Array]:
    _check_readable(source, name)
    return numbered(source.map(partial(keys_in, name), [name]))


def keys_in(name: str, table: Table) -> Cells:
    return keys_of(table.cells[name])


def _linked(link: str, keys: pl.Series, owners: Array, table: Table) -> Array:
    cells = keys_of(table.cells[link])
    return owners[found_among(cells.texts, keys)][cells.index]


def _lots(keys: pl.Series) -> Array:
    return (keys.hash().to_numpy() >> 33).astype(np.int64)


def _check_readable(source: Source, name: str) -> None:
    if any(x.name == name and x.family == "opaque" for x in source.layout.columns):
        raise InputError(f"The keys in {name!r} are bytes, lists or records. Make them text.")


def _check(name: str, lost: Array, problem: str) -> None:
    """Odd rows are left out. For most of a table, that is a mistake in the schema."""
    if lost.sum() > max(lost.size / 2, _FEW_ROWS):
        raise InputError(f"Most rows of {name} {problem}")
