"""Exact answers about the raw cells, added up over the parts in bounded memory."""

import os
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import polars as pl

from tabveil.columns.encode.questions import Keys, Unlisted
from tabveil.columns.encode.relations import Relation
from tabveil.io.read.cells import Table, joined, used_texts
from tabveil.io.read.source import Source, packed
from tabveil.runtime import limits
from tabveil.runtime.arrays import Array

BREAK_COST = 9
"""So a relation scores below zero once a tenth of its rows break it."""
_LEAST_ROOM = 250_000
_EMPTY = pl.DataFrame(schema={"key": pl.String, "count": pl.Int64})


def thinned(source: Source, subsampling: int) -> Source:
    """Each row with a chance of one in `subsampling`, held in memory if they fit.

    The coins are secret and independent. With the same coins for the rows that they share, two
    neighbours' samples are neighbours or equal, so no answer on a sample is more sensitive.
    """
    if source.table is not None:
        return Source.of(used_texts(source.table.keep(coins(source.table.rows, subsampling))))
    counts = source.value_counts
    masks = [packed(coins(rows, subsampling)) for rows in counts.lengths]
    sample = source.keeping(masks, source.layout.names)
    if counts.bulk > 3 * limits.HELD_CELLS * subsampling:
        return sample
    return Source.of(joined(list(sample.map(used_texts))))


def coins(rows: int, subsampling: int) -> Array:
    return np.frombuffer(os.urandom(4 * rows), np.uint32) < 2**32 // subsampling


def room_taken(source: Source, name: str, room: int) -> int:
    """By a column's distinct cells, up to `room`. A long one takes up to `limits.MOST_ROOM`."""
    counts = source.value_counts
    if counts.partial.get(name, 0) >= room:
        return room
    seen = pl.DataFrame(schema={"hash": pl.UInt64, "room": pl.Int64})
    for part in source.summands(partial(_rooms, name), [name]):
        seen = pl.concat([seen, part]).unique()
        if seen["room"].sum() >= room:
            return room
    return int(seen["room"].sum())


def _rooms(name: str, table: Table) -> pl.DataFrame:
    texts = table.cells[name].texts.filter(table.counts(name) > 0)
    rooms = (texts.str.len_bytes() // limits.ROOM_BYTES + 1).clip(upper_bound=limits.MOST_ROOM)
    return pl.DataFrame({"hash": texts.hash(), "room": rooms.cast(pl.Int64)})


def scores(source: Source, relations: Sequence[Relation]) -> Array:
    """For each relation, the rows that keep it, less `BREAK_COST` for each that breaks it."""
    names = list(dict.fromkeys(name for relation in relations for name in relation.columns))
    if source.table is not None:
        return np.array(list(source.executor.map(partial(_score, source.table), relations)))
    return np.sum(list(source.map(partial(_scores, relations), names)), axis=0)


def _scores(relations: Sequence[Relation], table: Table) -> Array:
    return np.array([_score(table, relation) for relation in relations])


def _score(table: Table, relation: Relation) -> np.int64:
    verdicts = relation.verdicts(table)
    return np.int64(np.count_nonzero(verdicts > 0) - BREAK_COST * np.count_nonzero(verdicts < 0))


def frequent(source: Source, question: Keys | Unlisted, floor: int) -> dict[str, int]:
    """Every key with at least `floor` rows, and its count.

    Misra and Gries's summary finds them: whenever there are too many keys, all counts go down by
    the same amount. In all that is under rows / room, so no key at the floor is lost.
    """
    room, lowered, summary = max(_LEAST_ROOM, source.value_counts.rows // floor), 0, _EMPTY
    for counts in _counts(source, question):
        if len(summary) > room:
            cut = summary["count"].sort(descending=True)[room]
            summary = summary.filter(pl.col("count") > cut).with_columns(pl.col("count") - cut)
            lowered += cut
        summary = _added(summary, counts)
    if lowered and len(suspects := summary.filter(pl.col("count") + lowered >= floor)):
        summary = _EMPTY
        for counts in _counts(source, question):
            summary = _added(summary, counts.join(suspects, on="key", how="semi"))
    keys, rows = (column.filter(summary["count"] >= floor) for column in summary)
    return dict(zip(keys.to_list(), rows.to_list(), strict=True))


def varieties(source: Source, question: Keys, subsampling: int) -> dict[Keys, int]:
    """How many different keys there are, among the one in `subsampling` that a hash picks.

    If that takes a pass, the other columns of numbers that would need one are counted in it.
    """
    batch, counts = [question], source.value_counts
    if source.takes_a_pass(question.columns):
        others = (x for x in counts.partial if not np.isnan(source.texts(x)[0].numbers).all())
        batch += [Keys(name) for name in others if name != question.column]
    job, seen = partial(_hashes, batch, subsampling), [np.empty(0, np.uint64) for _ in batch]
    for part in source.summands(job, [x.column for x in batch]):
        seen = list(map(np.union1d, seen, part))
    return dict(zip(batch, map(len, seen), strict=True))


def _hashes(questions: Sequence[Keys], subsampling: int, table: Table) -> list[Array]:
    hashes = (question.counts(table)["key"].hash().to_numpy() for question in questions)
    return [x[x % np.uint64(subsampling) == 0] for x in hashes]


def _counts(source: Source, question: Keys | Unlisted) -> Iterator[pl.DataFrame]:
    return source.summands(question.counts, question.columns)


def _added(first: pl.DataFrame, second: pl.DataFrame) -> pl.DataFrame:
    return pl.concat([first, second]).group_by("key").sum() if len(first) else second
