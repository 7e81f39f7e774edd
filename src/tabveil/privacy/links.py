"""Whose rows are whose in a database. The unit is a top row with all that link to it, at any depth.

Whether a row counts depends on its own unit alone. A row that links to a key which two people share
would depend on both, so such a database is refused.

Rows meet in `Piles`, by a key or by their person. All rows of either lie in one pile, so no result
depends on the number of piles.
"""

import itertools
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from tabveil.io.read.cells import Cells, Remarks, Table
from tabveil.io.read.keys import Key, Keys, Link, keys_in
from tabveil.io.read.piles import Piles
from tabveil.io.read.source import Source, packed, unpacked
from tabveil.privacy.unit import turns
from tabveil.runtime.arrays import Array
from tabveil.runtime.errors import InputError
from tabveil.runtime.spill import Stored, store_for

Frames = Iterable[pl.DataFrame]
_FEW_ROWS = 5
_ROW, _KEY, _PERSON = pl.col("row"), pl.col("key"), pl.col("person")
_LOT = (_KEY.hash() // 2**33).cast(pl.Int32)


@dataclass(frozen=True, eq=False)
class Lineage:
    """Each `row` of a table as it was read has its parent's row in `up`, its top row in `person`,
    and a hash of that one's key in `lot`. All three are null for a row that is left out."""

    source: Source
    _parts: Sequence[Stored[pl.DataFrame]]

    @classmethod
    def of(cls, source: Source, frames: Frames) -> "Lineage":
        """From the rows that are someone's, in any order."""
        lengths, count = source.value_counts.lengths, source.piles()
        bounds, each = np.cumsum([0, *lengths]), -(-len(lengths) // count)
        by_range = pl.lit(bounds[each:-1:each]).search_sorted(_ROW, "right")
        piles = Piles((x["row", "up", "person", "lot"] for x in frames), by_range, count)
        ranges = (bounds[first : first + each + 1] for first in range(0, len(lengths), each))
        put = store_for(count).frame
        return cls(source, [put(x) for parts in map(_in_parts, piles, ranges) for x in parts])

    def parts(self) -> Iterator[pl.DataFrame]:
        """A frame for each part of the source."""
        return (read() for read in self._parts)

    def where(self, test: pl.Expr) -> list[Array]:
        """Each part's `packed` mask."""
        return [
            packed(x.select(test.fill_null(False)).to_series().to_numpy()) for x in self.parts()
        ]

    def thinned(self, most: int, among: Iterable[Array] | None = None) -> list[Array]:
        """The masks of the rows that stay if a person keeps `most`, of all or of those `among`."""
        parts = self.parts() if among is None else map(pl.DataFrame.filter, self.parts(), among)
        bounds = np.cumsum([0, *self.source.value_counts.lengths])
        bits = np.zeros(bounds[-1] // 8 + 1, np.uint8)
        for pile in Piles(parts, _PERSON, self.source.piles()):
            rows = pile["row"].to_numpy()[stays(pile, most)]
            np.add.at(bits, rows >> 3, (128 >> (rows & 7)).astype(np.uint8))
        return [
            packed(np.unpackbits(bits[start // 8 :], count=end - start // 8 * 8)[start % 8 :])
            for start, end in itertools.pairwise(bounds)
        ]

    def people(self, masks: Iterable[Array]) -> Iterator[Array]:
        """For each part, of the rows in its mask."""
        parts = zip(self.parts(), masks, strict=True)
        return (x["person"].filter(unpacked(mask)).to_numpy() for x, mask in parts)

    def whole(self, name: str) -> Array:
        """One of the columns, with -1 for null. It takes memory for each row."""
        return np.concatenate([x[name].fill_null(-1).to_numpy() for x in self.parts()])

    def sizes(self, edges: Sequence[int]) -> Array:
        """A histogram of the numbers of rows of the people who have any."""
        piles = Piles((x.select(_PERSON) for x in self.parts()), _PERSON, self.source.piles())
        rows = (x.group_by("person").len()["len"].to_numpy() for x in piles)
        return np.sum([np.histogram(x, [*edges, np.inf])[0] for x in rows], axis=0)

    def varying(self, names: Collection[str]) -> Array:
        """For each column, the people among whose siblings it varies. Last, those with siblings."""
        marks = [pl.col(str(i)) for i in range(len(names))]
        tests = [*(x.min() < x.max() for x in marks), pl.len() > 1]
        found = np.zeros(len(tests), np.int64)
        links = (x.select("up", "person") for x in self.parts())
        parts = map(pl.DataFrame.hstack, links, self.source.map(partial(_marks, names), names))
        for rows in Piles(parts, _PERSON, self.source.piles(2 * len(names))):
            families = rows.group_by("up").agg(_PERSON.first(), *tests)
            people = families.drop("up").group_by("person").agg(pl.all().any())
            found += people.drop("person").sum().row(0)
        return found


def stays(rows: pl.DataFrame, most: int) -> Array:
    """Which of some whole people's rows stay if each keeps `most`: those at equal steps."""
    turn, total = turns(rows["person"].to_numpy())
    return (rows["lot"].to_numpy() + most * turn) % total < most


def is_sampled(subsampling: int) -> pl.Expr:
    """Whether a row belongs to about one person in `subsampling`."""
    return pl.col("lot") // 2**12 % subsampling == 0


class _Index:
    """A table's rows by one of its keys."""

    def __init__(self, rows: Frames, piles: int) -> None:
        """From a lineage's columns, with each row's `key`."""
        self._piles, put = list[Stored[pl.DataFrame]](), store_for(piles).frame
        self.single = self.shared = 0
        """The keys of one row, and those of several people."""
        whose = pl.coalesce(_PERSON, -1 - _ROW)  # An orphan may be anyone's.
        for pile in Piles(rows, _KEY, piles):
            repeats = pile["key"].is_duplicated()
            single = pile.filter(~repeats).select("key", "person", "lot", up=_ROW, shared=False)
            others = pile.filter(repeats).group_by("key").agg(shared=whose.n_unique() > 1)
            self._piles.append(put(pl.concat([single, others.filter("shared")], how="diagonal")))
            self.single += len(single)
            self.shared += int(others["shared"].sum())

    def __iter__(self) -> Iterator[pl.DataFrame]:
        return (read() for read in self._piles)

    def named_by(self, rows: Frames) -> Iterator[pl.DataFrame]:
        """The `rows` that have a `key`, with the one row that it names as `up`, or null."""
        for pile, index in zip(Piles(rows, _KEY, len(self._piles)), self, strict=True):
            yield pile.join(index, "key", "left", suffix="_named")


def of_tree(
    sources: Mapping[str, Source], tree: Mapping[str, Keys]
) -> tuple[dict[str, Lineage], Remarks]:
    """Parents come before their children. Only the link to the parent says whose a row is."""
    found, remarks = dict[str, Lineage](), Remarks()
    indexes, piles = dict[tuple[str, Key], _Index](), max(sources[x].piles() for x in tree)
    for name, own in tree.items():
        source, link, rows = sources[name], own.link, sources[name].value_counts.rows
        named = {x.key for keys in tree.values() for x in keys.links if x.table == name}
        owning = [x.link.key for x in tree.values() if x.link and x.parent == name and not link]
        primary = own.primary or next(iter(owning), ())
        if link:
            found[name] = _linked(name, source, link, indexes[link.table, link.key], remarks)
        elif primary:
            keyed = (x.with_columns(person=_ROW, lot=_LOT) for x in _keyed(source, primary))
            index = indexes[name, primary] = _Index(keyed, piles)
            found[name] = Lineage.of(source, (x.drop_nulls().with_columns(row="up") for x in index))
            problem = f"have a blank or repeated {_said(primary)}. Its key must name one row."
            _check(name, rows - index.single, rows, problem)
        else:
            people = (x.with_columns(up=_ROW, person=_ROW, lot=0) for x in _numbered(source))
            found[name] = Lineage.of(source, people)
        for key in {*named, primary} if named and primary else named:
            if (name, key) not in indexes:
                indexes[name, key] = _Index(_keyed(source, key, found[name].parts()), piles)
        if (name, primary) in indexes:
            fate = ". They stay, without any children." if link else ", and were left out."
            lost = rows - indexes[name, primary].single
            remarks[f"{name}: ", f" rows have a blank or repeated key{fate}"] = lost
        for other in (x for x in owning if x != primary):
            _check_unshared(name, other, indexes[name, other])
    for name, own in tree.items():
        for link in (x for x in own.lookups if x.table in tree):
            remarks += _strangers(name, found[name], link, indexes[link.table, link.key])
    return found, remarks


def _check_unshared(name: str, key: Key, index: _Index) -> None:
    """To leave out the repeats of a second key too would let one top row remove two others."""
    if index.shared:
        raise InputError(
            f"Other tables name the people of {name!r} by {_said(key)}, which repeats there, so "
            "such a person would not be protected. Remove the duplicates."
        )


def _linked(name: str, source: Source, link: Link, index: _Index, remarks: Remarks) -> Lineage:
    """Of a lower table. Its orphans are added to the `remarks`."""
    rows, counts = source.value_counts.rows, Counter[str]()

    def owned(pile: pl.DataFrame) -> pl.DataFrame:
        counts.update(shared=int(pile["shared"].sum()), linked=pile["up"].count())
        return pile.drop_nulls("person")

    lineage = Lineage.of(source, map(owned, index.named_by(_keyed(source, link.columns))))
    if counts["shared"]:
        raise InputError(
            f"Rows of {name!r} link to a {_said(link.key)} that several people have in "
            f"{link.table!r}, so they are no one person's. Give each row there a key of its own: "
            "remove duplicates, or add its person's column to the key."
        )
    orphans, problem = rows - counts["linked"], f"link to no one row of {link.table!r}"
    remedy = f"Check that {_said(link.columns)} holds its key, spelt the same, and that no key"
    _check(name, orphans, rows, f"{problem}. {remedy} repeats.")
    remarks[f"{name}: ", f" rows {problem}, and were left out."] = orphans
    return lineage


def _strangers(name: str, lineage: Lineage, lookup: Link, index: _Index) -> Remarks:
    """Of a private lookup, only whether it is blank is measured, so it may name anyone's row."""
    keyed, lost, rows = _keyed(lineage.source, lookup.columns, lineage.parts()), 0, 0
    for pile in index.named_by(x.select("key", "person").drop_nulls() for x in keyed):
        lost += int(pile["person"].ne_missing(pile["person_named"]).sum())
        rows += len(pile)
    problem = f"name no row of their own person's in {lookup.table!r} by {_said(lookup.columns)}"
    remedy = 'Links between people cannot be released: give it type = "drop". If it is no link, '
    _check(name, lost, rows, f"{problem}. {remedy}declare its type.")
    fate = f" rows {problem}. They count as their parent's, and get such a row."
    return Remarks({(f"{name}: ", fate): lost})


def of_long_table(source: Source, person: str) -> tuple[Lineage, Lineage, Remarks]:
    """The people, for each of whom one of their rows stands; and their rows."""

    def owned(pile: pl.DataFrame) -> pl.DataFrame:
        pile = pile.select("row", person=Cells.of(pile["key"]).index, lot=_LOT)
        chosen = pile.filter(stays(pile, 1)).sort("person")["row"].gather(pile["person"])
        return pile.with_columns(up=chosen, person=chosen)

    lower = Lineage.of(source, map(owned, Piles(_keyed(source, (person,)), _KEY, source.piles())))
    top = Lineage.of(source, (x.filter(_ROW == _PERSON) for x in lower.parts()))
    lost, rows = sum(x["person"].null_count() for x in lower.parts()), source.value_counts.rows
    _check("the table", lost, rows, f"have no id in {person!r}. Name the column that holds it.")
    return top, lower, Remarks({("", " rows without an id were left out."): lost})


def owned_by(source: Source, name: str) -> Iterator[pl.DataFrame]:
    """For each part, its rows' ids in that column as their `person`."""
    return (x.select(person=_KEY) for x in _keyed(source, (name,)))


def spans(source: Source, name: str, owners: Frames) -> bool:
    """Whether some value of the column has two people. `owners` has each part's `person`."""
    rows = (
        x.select("key", "person").drop_nulls().unique() for x in _keyed(source, (name,), owners)
    )
    return any(x.unique()["key"].is_duplicated().any() for x in Piles(rows, _KEY, source.piles()))


def _numbered(source: Source) -> Iterator[pl.DataFrame]:
    """Each part's `row` numbers."""
    start = 0
    for rows in source.value_counts.lengths:
        yield pl.DataFrame({"row": np.arange(start, start := start + rows, dtype=np.int32)})


def _in_parts(pile: pl.DataFrame, bounds: Array) -> Iterator[pl.DataFrame]:
    """Every row from each of the `bounds` up to the next. Those that the pile lacks are null."""
    at = np.full(bounds[-1] - bounds[0], len(pile), np.uint32)
    at[pile["row"].to_numpy() - bounds[0]] = np.arange(len(pile))
    rows = pl.Series("row", np.arange(bounds[0], bounds[-1], dtype=np.int32))
    whole = pile.vstack(pile.clear(1))[at].replace_column(0, rows)
    return (whole[start:end] for start, end in itertools.pairwise(bounds - bounds[0]))


def _keyed(source: Source, key: Key, parts: Frames | None = None) -> Iterator[pl.DataFrame]:
    """The `parts`, or else the rows' numbers, with each row's `key`. A blank one is null."""
    for name in (x.name for x in source.layout.columns if x.name in key and x.family == "opaque"):
        raise InputError(f"The keys in {name!r} are bytes, lists or records. Make them text.")
    keys = source.map(partial(_texts, key), key)
    return (x.with_columns(key=y) for x, y in zip(parts or _numbered(source), keys, strict=True))


def _texts(key: Key, table: Table) -> pl.Series:
    cells = keys_in(key, table)
    return cells.texts.replace("", None).gather(cells.index)


def _marks(names: Collection[str], table: Table) -> pl.DataFrame:
    cells = (table.cells[name] for name in names)
    return pl.DataFrame({str(i): x.texts.hash().gather(x.index) for i, x in enumerate(cells)})


def _said(key: Key) -> str:
    return ", ".join(map(repr, key))


def _check(name: str, lost: int, rows: int, problem: str) -> None:
    """Odd rows are left out. For most of a table, that is a mistake in the schema."""
    if lost > max(rows / 2, _FEW_ROWS):
        raise InputError(f"Most rows of {name} {problem}")
