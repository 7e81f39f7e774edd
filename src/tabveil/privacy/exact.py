"""Exact statistics of some coded rows, in integers. Those of a table's parts add up."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from tabveil.measurements.embedding import (
    GAIN,
    MOST_FEATURES,
    MOST_SCORE,
    MOST_WHITENING,
    Embedding,
)
from tabveil.measurements.queries import Query, cells_of, offset_table, strides_of
from tabveil.runtime.arrays import Array
from tabveil.runtime.compiled import kernel

_BLOCK = 4096
_RUN = 2048
"""Rows whose cells are worked out together, which vectorises, before they are counted."""


def marginals(queries: Sequence[Query], codes: Array) -> Array:
    """Flat counts of (columns, rows) codes, end to end.

    A row falls in one cell of each marginal, so it moves that by 1 in both L1 and L2.
    """
    counts, start = np.zeros(sum(map(cells_of, queries)), np.uint32), 0
    run = np.empty(_RUN, np.uint32)
    for query in queries:
        cells = counts[start : start + cells_of(query)]
        columns = [codes[view.column] for view in (query * 3)[:3]]
        if all(view.is_whole for view in query):
            strides = np.zeros(3, np.uint32)
            strides[: len(query)] = strides_of(query)
            _count(*columns, strides, run, cells)
        else:
            _count_merged(*columns, offset_table(query, 3), cells)
        start += cells.size
    return counts


def moments(embeddings: Sequence[Embedding], codes: Array) -> Array:
    """gains * Σ v vᵀ over the clipped rows: each upper triangle's measured entries, end to end."""
    return np.concatenate([_products(embedding, codes) for embedding in embeddings])


def moments_sensitivity(embeddings: Sequence[Embedding]) -> int:
    """The most that a row's products measure, rounded up."""
    return math.isqrt(sum(_longest(embedding) ** 2 for embedding in embeddings)) + 1


def _products(embedding: Embedding, codes: Array) -> Array:
    measured = np.triu(embedding.gains) > 0
    sums = np.zeros(measured.sum(), dtype=np.int64)
    for start in range(0, codes.shape[1], _BLOCK):
        # No sum is rounded, so a row's vector does not depend on where the row stands.
        vectors = np.rint(embedding.vectors(codes[:, start : start + _BLOCK]))
        clipped = np.trunc(vectors * embedding.factors(vectors))
        # Exact: each of these products is an integer of at most GAIN * radius² + 1.
        sums += (clipped @ clipped.T)[measured].astype(np.int64)
    return sums * embedding.gains[measured]


def _longest(embedding: Embedding) -> int:
    """The length of a clipped row's products. The 1 covers the rounding of its factor."""
    numbers = (embedding.constant, embedding.radius, *itertools.chain(*embedding.scores))
    if (
        max(map(abs, numbers)) > MOST_SCORE
        or abs(embedding.matrix).max() > MOST_WHITENING
        or len(embedding.columns) > MOST_FEATURES
        or embedding.radius < 1
        or list(embedding.columns) != sorted(embedding.columns)
    ):
        raise ValueError("this embedding cannot be clipped and summed exactly")
    return GAIN * embedding.radius**2 + 1


@kernel
def _count(a: Array, b: Array, c: Array, strides: Array, cells: Array, counts: Array) -> None:
    x, y, z = strides[0], strides[1], strides[2]
    for start in range(0, a.size, _RUN):
        length = _RUN if start + _RUN < a.size else a.size - start
        for i in range(length):
            row = np.uint64(start + i)
            cells[i] = a[row] * x + b[row] * y + c[row] * z
        for i in range(length):
            counts[cells[i]] += np.uint32(1)


@kernel
def _count_merged(first: Array, second: Array, third: Array, offsets: Array, counts: Array) -> None:
    for row in range(first.size):
        cell = offsets[0, first[row]] + offsets[1, second[row]] + offsets[2, third[row]]
        counts[cell] += np.uint32(1)
