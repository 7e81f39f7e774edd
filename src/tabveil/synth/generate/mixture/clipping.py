"""Clipped second moments, in a form that the mixture has in closed form, about the model so far.

A row's clipping factor depends on all its columns. Here each code has a factor of its own: the mean
of those of the model's rows that have it. A constant shift makes up what that leaves out. With the
shift alone, the fit would meet its target by moving a few extreme rows, which are hardly measured.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from tabveil.measurements.embedding import Embedding
from tabveil.measurements.queries import Domain
from tabveil.runtime.arrays import Array
from tabveil.runtime.executor import Threads

F = np.float32
_UNSEEN = 0.3
"""The factor of a code that the pool lacks. It is rare, and so would be clipped hard."""
_CHUNK = 4096


class Entries(NamedTuple):
    """A sparse matrix with a column for each code, and a last one for the constant."""

    rows: Array
    """Ascending from 0, with none left out."""
    codes: Array
    values: Array

    @classmethod
    def stacked(cls, parts: list["Entries"]) -> "Entries":
        starts = np.cumsum([0, *(part.rows[-1] + 1 for part in parts)])
        moved = (x._replace(rows=x.rows + start) for x, start in zip(parts, starts, strict=False))
        return cls(*map(np.concatenate, zip(*moved, strict=True)))

    def times(self, vector: Array) -> Array:
        return np.bincount(self.rows, self.values * vector[self.codes])


class Linearised(NamedTuple):
    """For a radius of 1, the mean of the clipped v vᵀ is about `shift` + W S Wᵀ.

    W is the whitening. S has the mean products of `scores` across columns, and the means of
    `products` within them.
    """

    scores: Entries
    products: Entries
    """A row for each two features of one column, in the order of the entries of S."""
    shift: Array
    error: float
    """That of an entry of `shift`, as the pool is a sample."""


def linearised(embedding: Embedding, domain: Domain, pool: Array) -> Linearised:
    """`pool` is (columns, rows) codes, drawn from the model."""
    count, starts, within = pool.shape[1], domain.starts, ~embedding.across
    parts = np.array_split(pool, -(-count // _CHUNK), axis=1)
    each, sums = zip(*Threads().map(partial(_clipped, embedding), parts), strict=True)
    factors, clipped = np.concatenate(each).astype(float), np.sum(sums, axis=0, dtype=float)
    own, shares = np.full(starts[-1] + 1, factors.mean()), np.ones(starts[-1] + 1)
    for j in set(embedding.columns):
        total, rows = (np.bincount(pool[j], x, domain.sizes[j]) for x in (factors, None))
        own[starts[j] : starts[j + 1]] = (total + _UNSEEN) / (rows + 1)
        shares[starts[j] : starts[j + 1]] = rows / count
    codes = [starts[-1:], *(np.arange(starts[j], starts[j + 1]) for j in embedding.columns)]
    values = [np.array(x) / embedding.radius for x in ([embedding.constant], *embedding.scores)]
    # A product takes the factor twice. Across columns, the other code brings only the mean one.
    across = [x * own[at] ** 2 / factors.mean() for at, x in zip(codes, values, strict=True)]
    products = _entries(
        [(codes[a], values[a] * values[b] * own[codes[a]] ** 2) for a, b in np.argwhere(within)]
    )
    squares = Threads().map(partial(_squares, embedding, [x.astype(F) for x in across]), parts)
    raw = np.sum(list(squares), axis=0, dtype=float) / count
    raw[within] = products.times(shares)
    shift = clipped / count - embedding.matrix @ raw @ embedding.matrix.T
    # Clipping takes a length of about 1 - factor² from a row's products, spread over them all.
    error = np.linalg.norm(1 - factors**2) / count / np.sqrt(embedding.across.sum() / 2)
    return Linearised(
        _entries(list(zip(codes, across, strict=True))), products, shift, float(error)
    )


def _clipped(embedding: Embedding, codes: Array) -> tuple[Array, Array]:
    """Each row's factor, and the sum of the clipped v vᵀ."""
    vectors = embedding.vectors(codes, F)
    factors = embedding.factors(vectors)
    vectors *= factors / embedding.radius
    return factors, vectors @ vectors.T


def _squares(embedding: Embedding, scores: list[Array], codes: Array) -> Array:
    features = embedding.looked_up(scores, codes)
    return features @ features.T


def _entries(rows: list[tuple[Array, Array]]) -> Entries:
    """From each row's codes and values."""
    codes, values = zip(*rows, strict=True)
    numbers = np.repeat(np.arange(len(rows)), list(map(len, codes)))
    return Entries(numbers, np.concatenate(codes), np.concatenate(values))
