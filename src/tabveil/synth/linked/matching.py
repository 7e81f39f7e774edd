"""Columns of drawn rows, and how rows are matched to those of another table."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from tabveil.columns import render
from tabveil.columns.decode import DecodedRows
from tabveil.columns.encode.column import Bin, Column, Label
from tabveil.io.read.cells import positions
from tabveil.io.read.keys import Link, as_keys
from tabveil.runtime.arrays import Array
from tabveil.synth.linked.member import Member
from tabveil.synth.linked.public import PublicTable

NEW_KEYS = (Bin(1, 2.0**52, 0),)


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


def look_up(
    fields: Fields, link: Link, free: Sequence[str], table: PublicTable, rng: np.random.Generator
) -> Array | bool:
    """Make the columns name one public row, by changing as few of the last `free` as can be.

    Each of those is drawn from the public table's values. Returns the rows that now name one.
    """
    if (len(link.columns) == 1 and free) or any(is_new(fields.get(x)) for x in link.columns):
        return True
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
        groups = groups_of(own[:size], offered[:size], waiting.size, usable.size)
        rows = latest(groups, rng.random(waiting.size), starts_of(groups[1], weights[usable]))
        found = waiting & (rows >= 0)
        for name, at in pieces.items():
            fields[name].pieces[found] = at[usable[rows[found]]]
        waiting &= ~found
    return ~waiting


def is_new(field: Field | None) -> bool:
    """Whether a key's column is numbered. So is one that was learnt, but came out empty."""
    return field is None or bool(field.column.has_role("missing").all())


def _pieces(column: Column, texts: pl.Series) -> Array:
    """The piece that is drawn as each text, or -1."""
    known = pl.Series(
        [x.text if x.role == "value" else None for x in column.labels], dtype=pl.String
    )
    return positions(as_keys(texts), as_keys(known))


def times_of(*tables: tuple[Member, Mapping[str, Field]]) -> Sequence[Array | None]:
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


def groups_of(own: Sequence[pl.Series], theirs: Sequence[pl.Series], *sizes: int) -> list[Array]:
    """For two tables' rows, numbers that are equal where all of these columns are."""
    if not own:
        return [np.zeros(size, np.uint64) for size in sizes]
    sides = ([as_keys(x) if x.dtype == pl.String else x for x in side] for side in (own, theirs))
    frames = (pl.DataFrame({str(i): x for i, x in enumerate(side)}) for side in sides)
    return [x.hash_rows().to_numpy() for x in frames]


def starts_of(groups: Array, weights: Array) -> Array:
    """The share of its group's weight that stands before each row."""
    weight, rows = pl.col("weight"), pl.DataFrame({"group": groups, "weight": weights})
    before = weight.cum_sum().shift(fill_value=0) / weight.sum()
    return rows.select(before.over("group")).to_series().to_numpy()


def latest(groups: Sequence[Array], times: Array, their_times: Array) -> Array:
    """For each row, the other table's last row of its group that is not later, or -1."""
    own, theirs = (
        pl.DataFrame({"group": group, "time": time}).with_row_index(name).sort("time", name)
        for name, group, time in zip(("own", "theirs"), groups, (times, their_times), strict=True)
    )
    found = own.join_asof(theirs, on="time", by="group", check_sortedness=False).sort("own")
    return found["theirs"].cast(pl.Int64).fill_null(-1).to_numpy()
