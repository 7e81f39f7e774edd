"""Give drawn rows their keys and links, so that every key is unique and every link is true.

A link's columns are copied from the row that it names. A row that can have no such row, or no key
of its own, is left out with its descendants.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from tabveil.columns import render
from tabveil.columns.decode import DecodedRows
from tabveil.columns.encode.column import Bin, Column, Label
from tabveil.io.read.cells import positions
from tabveil.io.read.keys import Key, Link, as_keys
from tabveil.runtime.arrays import Array
from tabveil.synth.linked.drawing import Block
from tabveil.synth.linked.member import Member
from tabveil.synth.linked.record import TreeRecord

NEW_KEYS = (Bin(1, 2.0**52, 0),)
_TRIES = 8


class Field(NamedTuple):
    """One column of a block, as in `DecodedRows`."""

    column: Column
    pieces: Array
    values: Array

    @classmethod
    def of_numbers(cls, name: str, numbers: Array) -> "Field":
        pieces = np.zeros(numbers.size, np.uint8)
        return cls(Column(name, "integer", NEW_KEYS), pieces, numbers.astype(float))

    def at(self, rows: Array, name: str) -> "Field":
        return Field(replace(self.column, name=name), self.pieces[rows], self.values[rows])

    def with_blank(self) -> "Field":
        """With one more row, so that the row -1 is blank."""
        column = replace(self.column, labels=(*self.column.labels, Label("", 0, role="missing")))
        pieces = np.append(self.pieces, len(column.pieces) - 1)
        return Field(column, pieces, np.append(self.values, np.nan))

    @property
    def is_blank(self) -> Array:
        return self.column.has_role("missing")[self.pieces]

    @property
    def texts(self) -> pl.Series:
        if self.column.bins == NEW_KEYS:
            return pl.Series(self.values, nan_to_null=True).cast(pl.Int64).cast(pl.String)
        name = self.column.name
        return render.spelled(self.column, DecodedRows({name: self.pieces}, {name: self.values}))


Fields = dict[str, Field]


def fields_of(columns: Sequence[Column], decoded: DecodedRows) -> Fields:
    return {x.name: Field(x, decoded.pieces[x.name], decoded.values[x.name]) for x in columns}


class Keying:
    """For the blocks of one sample, in turn."""

    def __init__(self, record: TreeRecord) -> None:
        self._record, self._rng = record, np.random.default_rng(0)
        self.written, self.lost = Counter[str](), Counter[str]()
        self._seen: dict[tuple[str, Key], Array] = {}

    def of(self, block: Block) -> dict[str, Fields]:
        self._block, self._fields, self._kept = block, dict[str, Fields](), dict[str, Array]()
        late = [(x, link) for x in self._record.members.values() for link in self._add(x)]
        for member, link in late:
            self._point(member, link, self._rows_for(member, link))
        return {
            table: {name: x.at(self._kept[table], name) for name, x in fields.items()}
            for table, fields in self._fields.items()
        }

    def _add(self, member: Member) -> list[Link]:
        """Returns the lookups that must wait: of the table itself, or of one that comes later."""
        name, keys, drawn = member.name, member.keys, self._block[member.name]
        up = drawn.rows.up
        fields = self._fields[name] = fields_of(member.columns, drawn.decoded)
        kept = self._kept[keys.link.table][up] if keys.link else np.ones(up.size, bool)
        if keys.link:
            above = self._fields[keys.link.table]
            fields |= {
                x: above[y].at(up, x) for x, y in zip(keys.inherited, keys.link.key, strict=True)
            }
        offered, settled = int(kept.sum()), {*keys.inherited, member.order}
        for link in (x for x in keys.lookups if x.table in self._record.public):
            kept &= self._look_up(fields, link, [x for x in link.columns if x not in settled])
            settled.update(link.columns)
        private = [x for x in keys.lookups if x.table in self._record.members]
        chosen = {x: self._rows_for(member, x) for x in private if x.table in self._kept}
        for link, rows in chosen.items():
            kept &= self._point(member, link, rows)
        numbered = {x for key in keys.candidates for x in key if _is_new(fields.get(x))}
        for key in (x for x in keys.candidates if not (numbered & {*x} or x == keys.inherited)):
            kept &= ~self._repeats(member, key, kept, chosen)
        for column in numbered:
            owners = (key for key in keys.candidates if column in key)
            is_local = keys.link and all({*keys.inherited} <= {*key} for key in owners)
            before = np.append(0, np.cumsum(kept))[np.searchsorted(up, up)]
            start = -before if is_local else self.written[name]
            fields[column] = Field.of_numbers(column, start + np.cumsum(kept))
        self._kept[name] = kept
        self.written[name] += int(kept.sum())
        self.lost[name] += offered - int(kept.sum())
        return [x for x in private if x not in chosen]

    def _look_up(self, fields: Fields, link: Link, free: Sequence[str]) -> Array | bool:
        """Make the columns name one public row, by changing as few of the last `free` as can be.

        Each of those is drawn from the public table's values. Returns the rows that now name one.
        """
        if (len(link.columns) == 1 and free) or any(_is_new(fields.get(x)) for x in link.columns):
            return True
        table = self._record.public[link.table]
        theirs = {x: table.column(y) for x, y in zip(link.columns, link.key, strict=True)}
        pieces = {x: _pieces(fields[x].column, theirs[x]) for x in free}
        weights = np.ones(table.rows)
        for name, at in pieces.items():
            weights *= np.append(fields[name].column.weights, 0)[at]
        usable = np.flatnonzero(weights)
        by = [x for x in link.columns if x not in free] + [*free]
        own, offered = [fields[x].texts for x in by], [theirs[x].gather(usable) for x in by]
        waiting = ~np.any([fields[x].is_blank for x in by], axis=0)
        for size in range(len(by), len(by) - len(free) - 1, -1):
            groups = _groups(own[:size], offered[:size], waiting.size, usable.size)
            rows = _latest(
                groups, self._rng.random(waiting.size), _starts(groups[1], weights[usable])
            )
            found = waiting & (rows >= 0)
            for name, at in pieces.items():
                fields[name].pieces[found] = at[usable[rows[found]]]
            waiting &= ~found
        return ~waiting

    def _rows_for(self, member: Member, link: Link, at_random: bool = False) -> Array:
        """Each row's row in a private table, or -1: one under the same nearest common ancestor.

        It is the latest at or before the row's own time, or else the first. With no times, the
        rows are shared out in order. In the table itself, it is the row before.
        """
        other, names = self._record.members[link.table], self._record.names
        is_own = link.table == member.name
        line = names.line(member.parent or member.name if is_own else member.name)
        common = next(x for x in line if x in names.line(link.table))
        usable = np.flatnonzero(self._kept[link.table])
        fields, theirs = self._fields[member.name], self._fields[link.table]
        shared = [
            x for x in zip(link.columns, link.key, strict=True) if x[0] not in member.keys.own(link)
        ]
        groups = _groups(
            [self._above(member, common), *(fields[x].texts for x, _ in shared)],
            [
                x.gather(usable)
                for x in (self._above(other, common), *(theirs[y].texts for _, y in shared))
            ],
        )
        times, their_times = _times((member, fields), (other, theirs))
        if is_own:
            order = (
                np.arange(groups[0].size)
                if times is None
                else times.argsort(kind="stable").argsort()
            )
            rows = _latest(groups, order - 0.5, order[usable] + 0.0)
            return np.where(
                (rows < 0) & link.required, np.arange(rows.size), np.append(usable, -1)[rows]
            )
        starts = _starts(groups[1], np.ones(usable.size))
        if at_random:
            rows = _latest(groups, self._rng.random(groups[0].size), starts)
        elif times is None or their_times is None:
            rows = _latest(groups, _starts(groups[0], np.ones(groups[0].size)) + 1e-9, starts)
        else:
            rows = _latest(groups, times, their_times[usable])
            rows = np.where(rows < 0, _latest(groups, -times, -their_times[usable]), rows)
        return np.append(usable, -1)[rows]

    def _point(self, member: Member, link: Link, rows: Array) -> Array:
        """Fill in a private lookup, where it is not drawn blank. Returns the rows that may stay."""
        own, decoded = member.keys.own(link), self._block[member.name].decoded
        drawn = fields_of([x for x in member.columns if x.name in own], decoded).values()
        may_be_blank = any(x.column.has_role("missing").any() for x in drawn)
        for field in drawn:
            rows = np.where(field.is_blank, -1, rows)
        for name, key in zip(link.columns, link.key, strict=True):
            if name in own:
                self._fields[member.name][name] = (
                    self._fields[link.table][key].with_blank().at(rows, name)
                )
        return (rows >= 0) | may_be_blank

    def _repeats(self, member: Member, key: Key, kept: Array, chosen: dict[Link, Array]) -> Array:
        """The rows whose key an earlier row has, after its lookups have tried other rows."""
        fields, place = self._fields[member.name], (member.name, key)
        movable = [x for x in chosen if {*member.keys.own(x)} & {*key}]
        seen = self._seen.get(place, np.zeros(0, np.uint64))
        for tries_left in range(_TRIES if movable else 0, -1, -1):
            frame = pl.DataFrame({str(i): fields[x].texts for i, x in enumerate(key)})
            blank = np.any([fields[x].is_blank for x in key], axis=0)
            hashes = np.where(kept, frame.hash_rows().to_numpy(), 0)
            repeats = ~blank & (
                ~pl.Series(hashes).is_first_distinct().to_numpy() | np.isin(hashes, seen)
            )
            for link in movable if tries_left else ():
                chosen[link] = np.where(repeats, self._rows_for(member, link, True), chosen[link])
                self._point(member, link, chosen[link])
        if not any(fields[x].column.bins == NEW_KEYS for x in key):  # It spans the blocks.
            self._seen[place] = np.union1d(seen, hashes)
        return repeats | (blank & (not movable))

    def _above(self, member: Member, table: str) -> pl.Series:
        """Each row's row in `table`: its own, or an ancestor."""
        at = np.arange(len(self._block[member.name].rows))
        for name in self._record.names.line(member.name):
            if name == table:
                break
            at = self._block[name].rows.up[at]
        return pl.Series(at)


def _is_new(field: Field | None) -> bool:
    """Whether a key's column is numbered. So is one that was learnt, but came out empty."""
    return field is None or bool(field.column.has_role("missing").all())


def _pieces(column: Column, texts: pl.Series) -> Array:
    """The piece that is drawn as each text, or -1."""
    known = pl.Series(
        [x.text if x.role == "value" else None for x in column.labels], dtype=pl.String
    )
    return positions(as_keys(texts), as_keys(known))


def _times(*tables: tuple[Member, Mapping[str, Field]]) -> Sequence[Array | None]:
    """Each table's order, or else its first date, on the coarser grid. None if they are unlike."""
    clocks = []
    for member, fields in tables:
        dated = (x.name for x in member.columns if x.kind in ("date", "datetime"))
        clock = fields.get(member.order or next(dated, ""))
        clocks += [clock] if clock and clock.column.bins else []
    if len(clocks) < len(tables) or len({x.column.notation.temporal for x in clocks}) > 1:
        return [None] * len(tables)
    coarser = max((x.column.notation for x in clocks), key=lambda x: x.step)
    return [np.nan_to_num(coarser.ticks(x.values), nan=2.0**62) for x in clocks]


def _groups(own: Sequence[pl.Series], theirs: Sequence[pl.Series], *sizes: int) -> list[Array]:
    """For two tables' rows, numbers that are equal where all of these columns are."""
    if not own:
        return [np.zeros(size, np.uint64) for size in sizes]
    sides = ([as_keys(x) if x.dtype == pl.String else x for x in side] for side in (own, theirs))
    frames = (pl.DataFrame({str(i): x for i, x in enumerate(side)}) for side in sides)
    return [x.hash_rows().to_numpy() for x in frames]


def _starts(groups: Array, weights: Array) -> Array:
    """The share of its group's weight that stands before each row."""
    weight, rows = pl.col("weight"), pl.DataFrame({"group": groups, "weight": weights})
    before = weight.cum_sum().shift(fill_value=0) / weight.sum()
    return rows.select(before.over("group")).to_series().to_numpy()


def _latest(groups: Sequence[Array], times: Array, their_times: Array) -> Array:
    """For each row, the other table's last row of its group that is not later, or -1."""
    own, theirs = (
        pl.DataFrame({"group": group, "time": time}).with_row_index(name).sort("time", name)
        for name, group, time in zip(("own", "theirs"), groups, (times, their_times), strict=True)
    )
    found = own.join_asof(theirs, on="time", by="group", check_sortedness=False).sort("own")
    return found["theirs"].cast(pl.Int64).fill_null(-1).to_numpy()
