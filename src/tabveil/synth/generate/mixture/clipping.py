"""Clipped second moments, in a form that the mixture has in closed form, about the model so far.

A row's clipping factor depends on all its columns. Here each code has a factor of its own: the mean
of those of the model's rows that have it. A constant shift makes up what that leaves out. With the
shift alone, the fit would meet its target by moving a few extreme rows, which are hardly measured.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from tabveil.measurements.embedding import Embedding
from tabveil.measurements.queries import Domain
from tabveil.runtime.arrays import Array

_UNSEEN = 0.3
"""The factor of a code that the pool lacks. It is rare, and so would be clipped hard."""
_CHUNK = 4096


class Linearised(NamedTuple):
    """For a radius of 1, the mean of the clipped v vᵀ is about `shift` + W S Wᵀ.

    W is the whitening. S has the mean products of `scores` across columns, and the means of
    `products` within them. Both have a column for each code, and a last one for the constant.
    """

    scores: sparse.csr_array
    products: sparse.csr_array
    """A row for each two features of one column, in the order of the entries of S."""
    shift: Array
    error: float
    """That of an entry of `shift`, as the pool is a sample."""


def linearised(embedding: Embedding, domain: Domain, pool: Array) -> Linearised:
    """`pool` is (columns, rows) codes, drawn from the model."""
    count, starts, within = pool.shape[1], domain.starts, ~embedding.across
    parts = np.array_split(pool, -(-count // _CHUNK), axis=1)
    factors, clipped = _clipped(embedding, parts)
    own, shares = np.full(starts[-1] + 1, factors.mean()), np.ones(starts[-1] + 1)
    for j in set(embedding.columns):
        sums, rows = (np.bincount(pool[j], x, domain.sizes[j]) for x in (factors, None))
        own[starts[j] : starts[j + 1]] = (sums + _UNSEEN) / (rows + 1)
        shares[starts[j] : starts[j + 1]] = rows / count
    # A product takes the factor twice. Across columns, the other code brings only the mean one.
    across = own**2 / factors.mean() / embedding.radius
    alone, (first, second) = _scores(embedding, starts, own / embedding.radius), np.nonzero(within)
    products, raw = alone[first].multiply(alone[second]), np.zeros(within.shape)
    for codes in parts:
        features = embedding.features(codes)
        features[0] *= across[-1]
        for row, j in zip(features[1:], embedding.columns, strict=True):
            row *= across[starts[j] :].take(codes[j])
        raw += features @ features.T / count
    raw[within] = products @ shares
    shift = clipped / count - embedding.matrix @ raw @ embedding.matrix.T
    # Clipping takes a length of about 1 - factor² from a row's products, spread over them all.
    error = np.linalg.norm(1 - factors**2) / count / np.sqrt(embedding.across.sum() / 2)
    return Linearised(_scores(embedding, starts, across), products, shift, float(error))


def _clipped(embedding: Embedding, parts: list[Array]) -> tuple[Array, Array]:
    """Each row's factor, and the sum of the clipped v vᵀ."""
    factors, sums = [], np.zeros(embedding.across.shape)
    for codes in parts:
        vectors = embedding.vectors(codes)
        factors.append(embedding.factors(vectors))
        vectors *= factors[-1] / embedding.radius
        sums += vectors @ vectors.T
    return np.concatenate(factors), sums


def _scores(embedding: Embedding, starts: Array, scales: Array) -> sparse.csr_array:
    own = [starts[-1:], *(np.arange(starts[j], starts[j + 1]) for j in embedding.columns)]
    codes, ends = np.concatenate(own), np.cumsum([0, *map(len, own)])
    values = np.concatenate([[embedding.constant], *embedding.scores]) * scales[codes]
    return sparse.csr_array((values, codes, ends), shape=(len(own), scales.size))
