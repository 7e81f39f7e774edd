"""Exact answers about the raw cells, added up over the parts in bounded memory."""

import os
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import polars as pl

from tabveil.columns.encode.questions import Histogram, Keys, Unlisted
from tabveil.columns.encode.relations import Relation
from tabveil.io.read.cells import Table, joined, used_texts
from tabveil.io.read.source import Source, packed
from tabveil.runtime import limits
from tabveil.runtime.arrays import Array

BREAK_COST = 9
"""So a relation scores below zero once a tenth of its rows break it."""
_LEAST_ROOM = 250_000
_EMPTY = pl.DataFrame(schema={"key": pl.String, "count": pl.Int64})


def thinned(source: Source, stride: int) -> Source:
    """Each row with a chance of one in `stride`, held in memory if they fit.

    The coins are secret and independent. With the same coins for the rows that they share, two
    neighbours' samples are neighbours or equal, so no answer on a sample is more sensitive.
    """
    if source.table is not None:
        return Source.of(used_texts(source.table.keep(_coins(source.table.rows, stride))))
    counts = source.value_counts
    masks = [packed(_coins(rows, stride)) for rows in counts.lengths]
    sample = source.keeping(masks, source.layout.names)
    if counts.bulk > 3 * limits.HELD_CELLS * stride:
        return sample
    return Source.of(joined(list(sample.map(used_texts))))


def _coins(rows: int, stride: int) -> Array:
    return np.frombuffer(os.urandom(4 * rows), np.uint32) < 2**32 // stride


def histogram(source: Source, question: Histogram) -> Array:
    counts = np.zeros(question.size, np.int64)
    for part in source.summands(partial(_histogram, question), question.columns):
        counts += part
    return counts


def _histogram(question: Histogram, table: Table) -> Array:
    # The weights are floats in NumPy's sums, which are exact below 2^53.
    return np.bincount(question.classes(table) + 1, table.weights, question.size + 1)[1:].astype(
        int
    )


def scores(source: Source, relations: Sequence[Relation]) -> Array:
    """For each relation, the rows that keep it, less `BREAK_COST` for each that breaks it."""
    names = list(dict.fromkeys(name for relation in relations for name in relation.columns))
    return np.sum(list(source.map(partial(_scores, relations), names)), axis=0)


def _scores(relations: Sequence[Relation], table: Table) -> Array:
    tallies = (np.bincount(x.verdicts(table) + 1, minlength=3) for x in relations)
    return np.array([kept - BREAK_COST * broken for broken, _, kept in tallies], np.int64)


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
    summary = summary.filter(pl.col("count") + lowered >= floor)
    if lowered and len(summary):
        suspects, summary = summary, _EMPTY
        for counts in _counts(source, question):
            summary = _added(summary, counts.join(suspects, on="key", how="semi"))
    return dict(summary.filter(pl.col("count") >= floor).iter_rows())


def variety(source: Source, question: Keys, stride: int) -> int:
    """How many different keys there are, among the one in `stride` that a hash picks."""
    seen = _EMPTY
    for counts in _counts(source, question):
        seen = _added(seen, counts.filter(pl.col("key").hash() % stride == 0))
    return len(seen)


def _counts(source: Source, question: Keys | Unlisted) -> Iterator[pl.DataFrame]:
    return source.summands(question.counts, question.columns)


def _added(first: pl.DataFrame, second: pl.DataFrame) -> pl.DataFrame:
    return pl.concat([first, second]).group_by("key").sum() if len(first) else second
