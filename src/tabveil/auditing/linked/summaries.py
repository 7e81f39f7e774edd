"""Each person as one row: the top row's columns, and summaries of all the rows below it."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from tabveil.auditing.linked.tables import People
from tabveil.auditing.rows import Points, Readings
from tabveil.auditing.scales import Scale
from tabveil.columns.encode.column import Notation
from tabveil.runtime.arrays import Array

_FROM_A_TABLE = 24  # Summaries. A judgement, for time.
_LABELS = 6  # Of a category, each with a summary. A judgement.
_TICKS, _BINS = 1000, 8


def summarised(real: People, others: Sequence[People]) -> list[Points]:
    """The real people, and then the others on the same scales. Summaries run from 0 to `_TICKS`."""
    families = [real, *others]
    summaries = [list(_summaries(real, family)) for family in families]
    scales = [_scale(f"(summary {i})", values) for i, values in enumerate(summaries[0])]
    return [
        _joined(x.top.rows, scales, found) for x, found in zip(families, summaries, strict=True)
    ]


def _summaries(real: People, family: People) -> Iterator[Array]:
    """NaN for a person with nothing to sum up. In a wide table, each column's first comes first."""
    for name, table in family.lower.items():
        rows, truth, people = table.rows, real.tables[name].rows, family.persons
        counts = np.bincount(rows.owners, minlength=people)
        yield _ranks(counts, np.bincount(truth.owners, minlength=real.persons))
        columns = (_of_column(truth, rows, j, people) for j in range(len(rows.scales)))
        turns = (x for turn in itertools.zip_longest(*columns) for x in turn if x is not None)
        yield from itertools.islice(turns, _FROM_A_TABLE)


def _of_column(truth: Points, rows: Points, j: int, people: int) -> Iterator[Array]:
    """A number's mean, least and greatest rank; and the shares of the commonest labels."""
    bins, counts = truth.scales[j].lows.size, truth.counts([j])
    if bins:
        known = rows.labels(j) < 0
        ranks = _ranks(rows.columns[j].values, truth.values(j)[truth.labels(j) < 0])
        ranks = rows.by_row(j, ranks)[known]
        yield _mean(ranks, rows.owners[known], people)
        for extreme in (np.fmin, np.fmax):
            extreme.at(found := np.full(people, np.nan), rows.owners[known], ranks)
            yield found
    common = bins + np.argsort(-counts[bins:], kind="stable")[:_LABELS]
    for code in common[(counts[common] > 0) & (counts[common] < len(truth))]:
        yield _mean(_TICKS * (rows.codes[j] == code), rows.owners, people)


def _ranks(values: Array, real: Array) -> Array:
    """Ranks, since a few huge values would otherwise make all the rest look alike."""
    return _TICKS * np.searchsorted(np.sort(real), values, "right") / max(real.size, 1)


def _mean(values: Array, owners: Array, people: int) -> Array:
    counts = np.bincount(owners, minlength=people)
    sums = np.bincount(owners, values, people)
    return np.where(counts > 0, sums / np.maximum(counts, 1), np.nan)


def _scale(name: str, values: Array) -> Scale:
    known = values[~np.isnan(values)] if not np.isnan(values).all() else np.zeros(1)
    highs = np.unique([*np.rint(np.quantile(known, np.arange(1, _BINS) / _BINS)), _TICKS])
    tally = np.array([values.size - known.size])
    return Scale(
        name,
        Notation(),
        (),
        pl.Series([""]),
        tally,
        np.arange(1),
        lows=np.append(0, highs[:-1] + 1),
        highs=highs,
        centre=float(known.mean()),
        spread=max(float(known.std()), 1.0),
    )


def _joined(top: Points, scales: Sequence[Scale], summaries: Sequence[Array]) -> Points:
    columns = [Readings(x, y, np.isnan(y) - 1) for x, y in zip(scales, summaries, strict=True)]
    index = [np.arange(len(top), dtype=np.uint32)] * len(columns)
    return Points([*top.columns, *columns], [*top.index, *index], top.owners)
