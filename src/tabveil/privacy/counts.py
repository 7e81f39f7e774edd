"""Exact counts of the coded table, in few passes. They leave `privacy/` only with noise."""

import itertools
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from tabveil.columns.encode.codes import encode
from tabveil.columns.encode.column import Column
from tabveil.io.read.cells import Remarks, Table
from tabveil.io.read.source import Source
from tabveil.measurements.embedding import Embedding
from tabveil.measurements.queries import Domain, Query, cells_of, clique_of, offsets_of
from tabveil.privacy import exact
from tabveil.runtime.arrays import Array
from tabveil.runtime.executor import cores

_CACHE_CELLS, _PASS_CELLS = 24_000_000, 8_000_000
_WHOLE_CELLS = 150_000
"""Up to this size, a marginal is counted with no codes merged, which serves all its views."""
_SPARE_TRIPLES = 600
_LEAST_ROWS = 30_000
"""In each block of codes that are held, so that several threads can count them."""

Job = Callable[[Array], Array]


class ExactCounts:
    """A held table is encoded once. Any other is read again for each pass, which is dear, so a pass
    also counts what is likely to be asked next."""

    def __init__(self, source: Source, columns: Sequence[Column], closed: Collection[str]) -> None:
        self._source = source
        self._names = {name for column in columns if column.is_read for name in column.sources}
        self._names = self._names or {source.layout.names[0]}
        self._encode = partial(encode, columns=tuple(columns), closed=closed)
        self._domain = Domain(tuple(c.size for c in columns), (0,) * len(columns))
        self._cache: dict[Query, Array] = {}
        self._counted: set[Query] = set()
        self._blocks: list[Array] | None = None
        self.remarks = Remarks()
        if source.table is not None:
            codes, self.remarks = self._encode(source.table)
            count = min(1 + codes.shape[1] // _LEAST_ROWS, cores())
            self._blocks = [x.copy() for x in np.array_split(codes, count, axis=1)]

    def marginals(self, queries: Sequence[Query]) -> Iterator[Array]:
        """Flat counts for each query."""
        bases = [self._base(query) for query in queries]
        for i, (query, base) in enumerate(zip(queries, bases, strict=True)):
            if base not in self._cache:
                self._count(bases[i:])
            counts = self._cache[base]
            yield counts.astype(np.int64) if base == query else _merged(counts, query)

    def moments(self, embeddings: Sequence[Embedding]) -> Array:
        self._cache.clear()  # No marginal is asked for after these.
        return self._total(partial(exact.moments, embeddings))

    def _base(self, query: Query) -> Query:
        if self._blocks is not None:
            return query
        whole = self._domain.whole(*clique_of(query))
        return whole if cells_of(whole) <= _WHOLE_CELLS else query

    def _count(self, asked: list[Query]) -> None:
        """The first of `asked`, and as many of the others as one pass has room for."""
        spare = self._spare(max(map(len, asked))) if self._blocks is None else ()
        batch: dict[Query, int] = {}
        cells = 0
        for query in itertools.chain(asked, spare):
            if query not in self._cache and query not in batch:
                batch[query], cells = cells, cells + cells_of(query)
            if cells > _PASS_CELLS:
                break
        if sum(counts.size for counts in self._cache.values()) + cells > _CACHE_CELLS:
            self._cache.clear()
        counts = self._total(partial(exact.marginals, tuple(batch)))
        counts = counts.astype(np.min_scalar_type(counts.max()))
        self._cache |= {q: counts[start : start + cells_of(q)] for q, start in batch.items()}
        self._counted.update(batch)

    def _spare(self, order: int) -> Iterator[Query]:
        """Single columns and pairs; and once a triple is asked for, all of them if they are few."""
        varied = self._domain.varied
        few = len(varied) ** 3 < 6 * _SPARE_TRIPLES
        for size in (1, 2, 3) if order == 3 and few else (1, 2):
            for clique in itertools.combinations(varied, size):
                query = self._domain.whole(*clique)
                if query not in self._counted and cells_of(query) <= _WHOLE_CELLS:
                    yield query

    def _total(self, job: Job) -> Array:
        if self._blocks is not None:
            parts = ((x, Remarks()) for x in self._source.executor.map(job, self._blocks))
        else:
            self.remarks = Remarks()
            parts = self._source.map(partial(_on_cells, job, self._encode), self._names)  # type: ignore[assignment]
        total: Any = 0
        for counts, remarks in parts:
            total += counts.astype(np.int64) if np.isscalar(total) else counts
            self.remarks.update(remarks)
        return total


def _on_cells(
    job: Job, coded: Callable[[Table], tuple[Array, Remarks]], table: Table
) -> tuple[Array, Remarks]:
    codes, remarks = coded(table)
    return job(codes), remarks


def _merged(counts: Array, query: Query) -> Array:
    cells = np.ravel(sum(np.ix_(*offsets_of(query))))
    return np.bincount(cells, counts, cells_of(query)).astype(np.int64)
