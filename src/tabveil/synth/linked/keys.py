"""Give drawn rows their keys and links, so that every key is unique and every link is true.

A link's columns are copied from the row that it names. A row that can have no such row, or no key
of its own, is left out with its descendants.
"""

from collections import Counter

import numpy as np
import polars as pl

from tabveil.io.read.keys import Key, Link
from tabveil.runtime.arrays import Array
from tabveil.synth.linked.children import Block
from tabveil.synth.linked.matching import (
    NEW_KEYS,
    Field,
    Fields,
    fields_of,
    groups_of,
    is_new,
    latest,
    look_up,
    starts_of,
    times_of,
)
from tabveil.synth.linked.member import Member
from tabveil.synth.linked.record import TreeRecord

_TRIES = 8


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
            free = [x for x in link.columns if x not in settled]
            kept &= look_up(fields, link, free, self._record.public[link.table], self._rng)
            settled.update(link.columns)
        private = [x for x in keys.lookups if x.table in self._record.members]
        chosen = {x: self._rows_for(member, x) for x in private if x.table in self._kept}
        for link, rows in chosen.items():
            kept &= self._point(member, link, rows)
        numbered = {x for key in keys.candidates for x in key if is_new(fields.get(x))}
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
        groups = groups_of(
            [self._above(member, common), *(fields[x].texts for x, _ in shared)],
            [
                x.gather(usable)
                for x in (self._above(other, common), *(theirs[y].texts for _, y in shared))
            ],
        )
        times, their_times = times_of((member, fields), (other, theirs))
        if is_own:
            order = (
                np.arange(groups[0].size)
                if times is None
                else times.argsort(kind="stable").argsort()
            )
            rows = latest(groups, order - 0.5, order[usable] + 0.0)
            return np.where(
                (rows < 0) & link.required, np.arange(rows.size), np.append(usable, -1)[rows]
            )
        starts = starts_of(groups[1], np.ones(usable.size))
        if at_random:
            rows = latest(groups, self._rng.random(groups[0].size), starts)
        elif times is None or their_times is None:
            rows = latest(groups, starts_of(groups[0], np.ones(groups[0].size)) + 1e-9, starts)
        else:
            rows = latest(groups, times, their_times[usable])
            rows = np.where(rows < 0, latest(groups, -times, -their_times[usable]), rows)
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
