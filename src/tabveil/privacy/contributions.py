"""Exact counts in which each person's whole contribution is clipped to a radius.

A person with k rows moves a marginal by k only if all lie in one cell. Spread over k cells they
move it by √k, and Gaussian noise needs to hide no more than that length.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from tabveil.columns.encode.aligned import encode_all
from tabveil.columns.encode.column import Column
from tabveil.columns.encode.questions import Histogram
from tabveil.io.read.piles import Piles
from tabveil.io.read.source import Source
from tabveil.measurements.queries import Query, View, cells_of, offsets_of
from tabveil.runtime.arrays import Array
from tabveil.runtime.executor import Executor
from tabveil.runtime.spill import Stored, store_for

STEPS = 1024
"""Counts and radii are whole numbers of so many to a row."""
PERSON = 1 << 20
"""Counts of people are whole numbers of so many to a person."""
_BLOCK_ROWS, _BATCH_CELLS = 500_000, 4_000_000

Pile = tuple[Sequence[Array], Array]
"""Some whole people: a row of codes for each column, and the rows' owners, which ascend."""


class _Block(NamedTuple):
    codes: dict[int, Array]
    firsts: Array
    """1 for each person's first row, and else 0."""

    @property
    def sizes(self) -> Array:
        return np.diff(np.flatnonzero(self.firsts.view(bool)), append=self.firsts.size)

    def counts(self, query: Query, weights: Array) -> Array:
        """Flat. Each row adds its person's weight."""
        from tabveil.privacy.tallies import count_people

        return count_people(*self._rows(query), weights, cells_of(query))

    def squares(self, query: Query) -> Array:
        """The squared length of each person's counts."""
        from tabveil.privacy.tallies import squared_lengths

        return squared_lengths(*self._rows(query), cells_of(query))

    def _rows(self, query: Query) -> tuple[Array, ...]:
        """The codes of three views, how far each code moves in the flat table, and `firsts`."""
        offsets = np.zeros((3, max(256, *(len(view.cells) for view in query))), np.uint32)
        for i, own in enumerate(offsets_of(query)):
            offsets[i, : own.size] = own
        return *(self.codes[view.column] for view in (query * 3)[:3]), offsets, self.firsts


class Contributions:
    def __init__(self, piles: Iterable[Pile], executor: Executor, count: int = 1) -> None:
        """There are `count` piles. If several, they wait on disk, each column by itself."""
        self._executor, self._cache = executor, dict[tuple[Query, int], Array]()
        self._blocks, put = list[list[Stored[Array]]](), store_for(count).array
        for codes, owners in piles:
            firsts = (np.diff(owners, prepend=-1) != 0).view(np.uint8)
            cuts = np.unique(np.searchsorted(owners, owners[_BLOCK_ROWS::_BLOCK_ROWS]))
            blocks = zip(*(np.split(x, cuts) for x in (*codes, firsts)), strict=True)
            self._blocks += [[put(x) for x in block] for block in blocks]

    @classmethod
    def of(
        cls,
        source: Source,
        columns: Sequence[Column],
        closed: Collection[str],
        owners: Iterable[Array],
    ) -> Self:
        """`owners` has the people of each part."""
        names = {name for column in columns for name in column.sources}
        parts = source.map(partial(encode_all, columns, closed), names)
        return cls._dealt(source, parts, owners, len(columns))

    @classmethod
    def of_classes(cls, source: Source, question: Histogram, owners: Iterable[Array]) -> Self:
        """With one column. A row that is in no class is left out."""
        parts, kind = (
            source.map(question.classes, question.columns),
            np.min_scalar_type(question.size),
        )
        return cls._dealt(source, ([x.astype(kind)[None], x >= 0] for x in parts), owners, 1)

    @classmethod
    def _dealt(
        cls, source: Source, parts: Iterable[list[Array]], owners: Iterable[Array], width: int
    ) -> Self:
        """Each part has its codes, and which rows are kept."""
        frames = (
            pl.DataFrame([*codes, people]).filter(kept)
            for (codes, kept), people in zip(parts, owners, strict=True)
        )

        def in_order(pile: pl.DataFrame) -> Pile:
            pile = pile if pile[:, -1].is_sorted() else pile.sort(pl.last())
            *codes, people = (x.to_numpy(writable=True) for x in pile)
            return codes, people

        count = source.piles(width)
        return cls(map(in_order, Piles(frames, pl.last(), count)), source.executor, count)

    def where(self, view: View, query: Query) -> Self:
        """The rows that lie in the cell 1 of `view`. Only `query` can be asked of them."""
        asked, piles = {x.column for x in query}, list[Pile]()
        for *codes, firsts in self._blocks:
            kept = np.flatnonzero(np.array(view.cells, bool).take(codes[view.column]()))
            own = [x().take(kept) if j in asked else kept[:0] for j, x in enumerate(codes)]
            piles.append((own, firsts().cumsum(dtype=np.int32).take(kept)))
        return type(self)(piles, self._executor)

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

    def _total(self, job: Callable[[_Block], Array], queries: Sequence[Query]) -> Array:
        columns = {view.column for query in queries for view in query}
        blocks = (_Block({j: x[j]() for j in columns}, x[-1]()) for x in self._blocks)
        counts = self._executor.map(job, blocks if self._blocks[1:] else [*blocks])
        return sum(counts, np.zeros((), np.int64))


def _weighed(queries: Sequence[Query], most: int, each: int, block: _Block) -> Array:
    """Flat counts, in which a row weighs at most `each`, and a person's rows at most `most`."""
    weights = np.minimum(most // block.sizes, each)
    return np.concatenate([block.counts(x, weights) for x in queries])


def _losses(query: Query, radii: Sequence[int], block: _Block) -> Array:
    from tabveil.io.read.indexing import distinct

    squares, people = distinct(block.squares(query))
    rows = np.bincount(people, block.sizes).astype(np.int64)
    return np.array([rows @ (STEPS - _weights(squares, radius)) for radius in radii])


def _clipped(query: Query, radius: int, block: _Block) -> Array:
    return block.counts(query, _weights(block.squares(query), radius))


def _weights(squares: Array, radius: int) -> Array:
    """What each of a person's rows counts for, in steps: weight² * square <= radius²."""
    weights = np.minimum(radius / np.sqrt(squares), STEPS).astype(np.int64)
    return weights - (weights**2 * squares > radius**2)
