"""Exact statistics of the coded rows, in integers. They leave `privacy/` only with noise."""

import numpy as np

from tabveil.compiled import kernel
from tabveil.measurements import MAX_RADIUS, Array, Embedding, Query, cells_of, shape_of

_CACHE_CELLS = 30_000_000
_BLOCK = 1 << 16


class Tally:
    """Counts over `codes` (columns, rows). Selection asks for the same ones in every round."""

    def __init__(self, codes: Array) -> None:
        self._codes = codes
        self._cache: dict[Query, Array] = {}
        self._cached_cells = 0

    def marginal(self, query: Query) -> Array:
        """Flat counts. A row falls in one cell, so it moves them by 1 in both L1 and L2."""
        if query in self._cache:
            return self._cache[query]
        counts = np.zeros(cells_of(query), dtype=np.int64)
        strides = np.cumprod((1, *shape_of(query)[:0:-1]))[::-1]
        offsets = np.zeros((3, 256), dtype=np.uint32)
        columns = [self._codes[query[0].column]] * 3
        for axis, (view, stride) in enumerate(zip(query, strides, strict=True)):
            offsets[axis, : len(view.cells)] = np.array(view.cells) * stride
            columns[axis] = self._codes[view.column]
        _count(*columns, offsets, counts)
        if self._cached_cells + counts.size <= _CACHE_CELLS:
            self._cache[query] = counts
            self._cached_cells += counts.size
        return counts

    def moments(self, embedding: Embedding) -> Array:
        """The upper triangle of gains * Σ v vᵀ, flat. See `moments_sensitivity`."""
        width = len(embedding.columns) + 1
        sums = np.zeros((width, width), dtype=np.int64)
        for start in range(0, self._codes.shape[1], _BLOCK):
            vectors = _embed(self._codes[:, start : start + _BLOCK], embedding).astype(float)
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
    shortened = np.abs(vectors) * embedding.radius // np.maximum(lengths, embedding.radius)
    return np.vstack([np.full(codes.shape[1], embedding.constant), np.sign(vectors) * shortened])


@kernel
def _count(first: Array, second: Array, third: Array, offsets: Array, counts: Array) -> None:
    for row in range(first.size):
        counts[offsets[0, first[row]] + offsets[1, second[row]] + offsets[2, third[row]]] += 1
