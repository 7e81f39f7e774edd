"""Exact statistics of some coded rows, in integers. Those of a table's parts add up."""

from collections.abc import Sequence

import numpy as np

from tabveil.measurements.queries import (
    MAX_RADIUS,
    Embedding,
    Query,
    cells_of,
    offset_table,
    strides_of,
)
from tabveil.runtime.arrays import Array
from tabveil.runtime.compiled import kernel

_BLOCK = 1 << 16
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


def moments(embedding: Embedding, codes: Array) -> Array:
    """The upper triangle of gains * Σ v vᵀ, flat. See `moments_sensitivity`."""
    width = len(embedding.columns) + 1
    sums = np.zeros((width, width), dtype=np.int64)
    for start in range(0, codes.shape[1], _BLOCK):
        vectors = _embed(codes[:, start : start + _BLOCK], embedding).astype(float)
        # Exact: a block's sums are integers below 2^53.
        sums += (vectors @ vectors.T).astype(np.int64)
    return (sums * embedding.gains)[np.triu_indices(width)]


def moments_sensitivity(embedding: Embedding) -> int:
    """A row adds a vector of squared length 25 Σ vᵢ⁴ + 49 Σ_{i<j} vᵢ² vⱼ² <= (5 |v|²)²."""
    largest = max(abs(score) for scores in embedding.scores for score in scores)
    if not (
        0 < embedding.radius <= MAX_RADIUS and max(abs(embedding.constant), largest) <= MAX_RADIUS
    ):
        raise ValueError(f"an embedding's numbers must be at most {MAX_RADIUS}")
    return 5 * (embedding.constant**2 + embedding.radius**2)


def _embed(codes: Array, embedding: Embedding) -> Array:
    pairs = zip(embedding.columns, embedding.scores, strict=True)
    vectors = np.array([np.array(scores, dtype=np.int64)[codes[j]] for j, scores in pairs])
    squares = (vectors**2).sum(axis=0)
    # Each length is rounded up and each coordinate towards zero, so none ends outside the radius.
    lengths = np.sqrt(squares).astype(np.int64)
    lengths += lengths**2 < squares
    clipped = np.abs(vectors) * embedding.radius // np.maximum(lengths, embedding.radius)
    return np.vstack([np.full(codes.shape[1], embedding.constant), np.sign(vectors) * clipped])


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
