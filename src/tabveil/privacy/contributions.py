"""Exact counts in which each person's whole contribution is clipped to a radius.

A person with k rows moves a marginal by k only if all lie in one cell. Spread over k cells they
move it by √k, and Gaussian noise needs to hide no more than that length.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial, reduce
from typing import Self

import numpy as np

from tabveil.columns.encode.aligned import encode_all
from tabveil.columns.encode.column import Column
from tabveil.columns.encode.questions import Histogram
from tabveil.io.read.source import Source
from tabveil.measurements.queries import Query, View, cells_of, offset_table, offsets_of
from tabveil.runtime.arrays import Array
from tabveil.runtime.executor import Executor

STEPS = 1024
"""Counts and radii are whole numbers of so many to a row."""
PERSON = 1 << 20
"""Counts of people are whole numbers of so many to a person."""
_BLOCK_ROWS, _BATCH_CELLS = 500_000, 4_000_000

Block = tuple[dict[int, Array], Array]
"""The codes of some whole people by column, and where each person's rows end."""


class Contributions:
    def __init__(self, codes: Sequence[Array], owners: Array, executor: Executor) -> None:
        """`codes` has a row of codes for each column, and `owners` ascends."""
        self._codes, self._executor = codes, executor
        ends = np.flatnonzero(np.append(owners[1:] != owners[:-1], owners.size > 0)) + 1
        self._people = np.split(ends, np.flatnonzero(np.diff(ends // _BLOCK_ROWS)) + 1)
        self._cache: dict[tuple[Query, int], Array] = {}

    @classmethod
    def of(
        cls, source: Source, columns: Sequence[Column], closed: Collection[str], owners: Array
    ) -> Self:
        names = {name for column in columns for name in column.sources}
        parts = source.map(partial(encode_all, columns, closed), names)
        codes, fits = (np.concatenate(x, axis=-1) for x in zip(*parts, strict=True))
        order = _by_owner(fits, owners)
        return cls([row[order] for row in codes], owners[order], source.executor)

    @classmethod
    def of_classes(cls, source: Source, question: Histogram, owners: Array) -> Self:
        """With one column. A row that is in no class is left out."""
        parts = source.map(question.classes, question.columns)
        classes = np.concatenate([x.astype(np.min_scalar_type(-question.size)) for x in parts])
        order = _by_owner(classes >= 0, owners)
        return cls([classes[order]], owners[order], source.executor)

    def where(self, view: View, query: Query) -> Self:
        """The rows that lie in the cell 1 of `view`. Only `query` can be asked of them."""
        ends = np.concatenate(self._people)
        owners = np.repeat(np.arange(ends.size), np.diff(ends, prepend=0))
        kept = np.flatnonzero(np.array(view.cells, bool)[self._codes[view.column]])
        asked = {x.column for x in query}
        codes = [x.take(kept) if j in asked else x[:0] for j, x in enumerate(self._codes)]
        return type(self)(codes, owners[kept], self._executor)

    def marginals(self, queries: Sequence[Query], most: int) -> Iterator[Array]:
        """Flat counts in steps. A person adds at most `most` to all cells together."""
        if sum(counts.size for counts in self._cache.values()) > _BATCH_CELLS:
            self._cache.clear()
        if new := [query for query in dict.fromkeys(queries) if (query, most) not in self._cache]:
            counts = self._total(partial(_weighed, new, most, STEPS), new)
            parts = np.split(counts, np.cumsum([cells_of(query) for query in new])[:-1])
            self._cache |= {(query, most): x for query, x in zip(new, parts, strict=True)}
        return iter([self._cache[query, most] for query in queries])

    def of_people(self, query: Query) -> Array:
        """Flat counts. A person's rows share `PERSON`, so they move them by at most that."""
        return self._total(partial(_weighed, [query], PERSON, PERSON), [query])

    def losses(self, query: Query, radii: Sequence[int]) -> Array:
        """The rows that each radius takes away, in steps. A person adds at most their own."""
        return self._total(partial(_losses, query, radii), [query])

    def clipped(self, query: Query, radius: int) -> Array:
        """Flat counts in steps. A person moves them by at most `radius`, in L2."""
        return self._total(partial(_clipped, query, radius), [query])

    def _total(self, job: Callable[[Block], Array], queries: Sequence[Query]) -> Array:
        columns = {view.column for query in queries for view in query}
        blocks, start = list[Block](), 0
        for ends in self._people:
            end = int(ends[-1]) if ends.size else start
            blocks.append(({j: self._codes[j][start:end] for j in columns}, ends - start))
            start = end
        return sum(self._executor.map(job, blocks), np.zeros((), np.int64))


def _by_owner(kept: Array, owners: Array) -> Array:
    """An index of the rows that are kept. A file in the order of its people needs no sort."""
    if (owners[1:] >= owners[:-1]).all():
        return kept
    order = np.argsort(owners, kind="stable")
    return order[kept[order]]


def _cells(query: Query, block: Block) -> Array:
    moves = zip(query, offsets_of(query), strict=True)
    return reduce(np.add, (offsets.take(block[0][view.column]) for view, offsets in moves))


def _weighed(queries: Sequence[Query], most: int, each: int, block: Block) -> Array:
    """Flat counts, in which a row weighs at most `each`, and a person's rows at most `most`."""
    from tabveil.privacy.tallies import count_people

    weights, found = np.minimum(most // np.maximum(np.diff(block[1], prepend=0), 1), each), []
    for query in queries:
        found.append(np.zeros(cells_of(query), np.int64))
        codes = (block[0][view.column] for view in (query * 3)[:3])
        count_people(*codes, offset_table(query, 3), block[1], weights, found[-1])
    return np.concatenate(found)


def _losses(query: Query, radii: Sequence[int], block: Block) -> Array:
    squares = _squares(_cells(query, block), block[1], cells_of(query))
    squares, people = np.unique(squares, return_inverse=True)
    rows = np.bincount(people, np.diff(block[1], prepend=0)).astype(np.int64)
    return np.array([rows @ (STEPS - _weights(squares, radius)) for radius in radii])


def _clipped(query: Query, radius: int, block: Block) -> Array:
    cells = _cells(query, block)
    weights = _weights(_squares(cells, block[1], cells_of(query)), radius)
    # The sums are of floats, and exact below 2^53.
    counts = np.bincount(cells, weights.repeat(np.diff(block[1], prepend=0)), cells_of(query))
    return counts.astype(np.int64)


def _weights(squares: Array, radius: int) -> Array:
    """What each of a person's rows counts for, in steps: weight² * square <= radius²."""
    weights = np.minimum(radius / np.sqrt(squares), STEPS).astype(np.int64)
    return weights - (weights**2 * squares > radius**2)


def _squares(cells: Array, ends: Array, size: int) -> Array:
    from tabveil.privacy.tallies import squares

    return squares(cells, ends, size)
