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
from tabveil.measurements.queries import Query, shape_of
from tabveil.runtime.arrays import Array
from tabveil.runtime.compiled import kernel

_BLOCK = 4096
U = np.uint64
_RUN = 16_384
"""Rows whose cells are worked out together, which vectorises, before they are counted."""


def marginals(queries: Sequence[Query], codes: Array) -> Array:
    """Flat counts of (columns, rows) codes, end to end.

    A row falls in one cell of each marginal, so it moves that by 1 in both L1 and L2.
    """
    views = {view: i for i, view in enumerate(dict.fromkeys(itertools.chain(*queries)))}
    maps = np.zeros((len(views), 256), np.uint8)
    for row, view in zip(maps, views, strict=True):
        row[: len(view.cells)] = view.cells
    # Each query has three views and their sizes. One that it lacks is its first again, of size 0.
    places = np.array([[views[view] for view in (query * 3)[:3]] for query in queries])
    sizes = np.array([[*shape_of(query), 0, 0][:3] for query in queries])
    spans = np.maximum(sizes, 1)
    strides = np.c_[spans[:, 1] * spans[:, 2], spans[:, 2], np.ones(len(spans), int)] * (sizes > 0)
    starts = np.append(0, np.cumsum(spans.prod(axis=1)))
    terms, counts = np.c_[places, strides, starts[:-1]], np.zeros(starts[-1], np.uint32)
    columns = np.array([view.column for view in views])
    cells, run = np.empty((len(views), _RUN), np.uint8), np.empty(_RUN, np.uint32)
    _count(np.ascontiguousarray(codes), columns, maps, terms, cells, run, counts)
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
def _count(
    codes: Array, columns: Array, maps: Array, terms: Array, cells: Array, run: Array, counts: Array
) -> None:
    """View v takes the codes of `columns[v]` to its cells by `maps[v]`. A term is three views,
    their strides, and where its counts start."""
    for start in range(0, codes.shape[1], _RUN):
        length = _RUN if start + _RUN < codes.shape[1] else codes.shape[1] - start
        for v in range(len(columns)):
            column = U(columns[v])
            for i in range(length):
                cells[v, i] = maps[v, codes[column, U(start + i)]]
        for t in range(len(terms)):
            a, b, c, first = U(terms[t, 0]), U(terms[t, 1]), U(terms[t, 2]), U(terms[t, 6])
            x, y, z = np.uint32(terms[t, 3]), np.uint32(terms[t, 4]), np.uint32(terms[t, 5])
            for i in range(length):
                run[i] = cells[a, i] * x + cells[b, i] * y + cells[c, i] * z
            for i in range(length):
                counts[first + run[i]] += np.uint32(1)
