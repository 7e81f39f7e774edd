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

_BLOCK = 4096


def marginals(queries: Sequence[Query], codes: Array) -> Array:
    """Flat counts of (columns, rows) codes, end to end.

    A row falls in one cell of each marginal, so it moves that by 1 in both L1 and L2.
    """
    from tabveil.privacy.tallies import RUN, count_rows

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
    cells, run = np.empty((len(views), RUN), np.uint8), np.empty(RUN, np.uint32)
    count_rows(np.ascontiguousarray(codes), columns, maps, terms, cells, run, counts)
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
