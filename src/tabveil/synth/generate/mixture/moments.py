"""The second moments, laid out for the fit. The loss is a Gaussian likelihood times `unit`.

Within a particle the columns are independent. So the mean product of two columns' features is the
weighted sum, over the particles, of the products of their means. That of two features of one column
is linear in its shares.

Clipped moments have no such closed form, so they are approximated about the model so far. Each
code's scores are scaled by how hard the model's rows with that code are clipped, and the
target is shifted by what that leaves out. Without the scaling, the fit would meet the target by
moving a few extreme rows, which the measurement hardly sees.
"""

from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from tabveil.measurements.embedding import Embedding
from tabveil.measurements.evidence import Evidence
from tabveil.measurements.queries import Domain
from tabveil.runtime.arrays import Array
from tabveil.synth.generate.mixture.losses import LEAST_NOISE

F = np.float32
_UNSEEN = 0.3
"""The factor of a code that the pool lacks. It is rare, and so would be clipped hard."""
_CHUNK = 4096


class _Block(NamedTuple):
    """One measurement, with a radius of 1. Its first three are (1 + features, 1 + features)."""

    whitening: Array
    target: Array
    precision: Array
    places: Array
    """For two features of one column, their row in `MomentLoss.products`; else -1."""
    within: Array
    """Those entries, counted along the rows."""


class MomentLoss(NamedTuple):
    scores: Any
    """(features of all blocks, codes + 1), sparse. The last column is for the table's ones."""
    products: Any
    """The same for each product of two features of one column."""
    transposed: tuple[Any, Any]
    blocks: tuple[_Block, ...]

    @classmethod
    def of(cls, evidence: Evidence, pool: Array, unit: float) -> "MomentLoss":
        """`pool` is (columns, rows) codes drawn from the model so far."""
        scores, products, blocks, start = [], [], [], 0
        for moments in evidence.moments:
            embedding, within = moments.embedding, ~moments.embedding.across
            clipping = _Clipping.of(embedding, evidence.domain, pool)
            scores.append(own := _scores(embedding, evidence.domain.starts, clipping.scales))
            first, second = np.nonzero(within)
            products.append(own[first].multiply(own[second]))
            places = np.full(within.shape, -1)
            places[within], start = start + np.arange(first.size), start + first.size
            total = evidence.rows * float(embedding.radius) ** 2
            noise = max(np.hypot(moments.sigma / total, clipping.error), LEAST_NOISE)
            target, precision = moments.sums / total - clipping.shift, ~within * unit / noise**2
            dense = embedding.matrix.astype(F), target.astype(F), precision.astype(F)
            blocks.append(_Block(*dense, places, np.flatnonzero(within)))
        a, b = (sparse.vstack(x, format="csr", dtype=F) for x in (scores, products))
        return cls(a, b, (a.T.tocsr(), b.T.tocsr()), tuple(blocks))

    @property
    def entries(self) -> int:
        return sum(block.places.size for block in self.blocks)

    def dense(self) -> "MomentLoss":
        """For a GPU."""
        scores, products = self.scores.toarray(), self.products.toarray()
        return MomentLoss(scores, products, (scores.T, products.T), self.blocks)

    def gradients(self, rows: Any, weights: Any, xp: ModuleType = np) -> tuple[Any, Any]:
        """In `rows`, which are the table's codes and its row of ones, and in the weights."""
        means, products = self.scores @ rows, self.products @ (rows @ weights)
        in_means, in_products, start = [], [], 0
        for whitening, target, precision, places, within in self.blocks:
            own = means[start : (start := start + len(places))]
            raw = xp.where(places < 0, (own * weights) @ own.T, products[places])
            residual = (whitening @ raw @ whitening.T - target) * precision
            in_raw = whitening.T @ residual @ whitening
            in_means.append(xp.where(places < 0, in_raw, 0) @ own)
            in_products.append(in_raw.ravel()[within] / 2)
        across = xp.concatenate(in_means)
        in_shares = self.transposed[1] @ xp.concatenate(in_products)
        in_rows = self.transposed[0] @ across + in_shares[:, None]
        return in_rows, xp.einsum("ik,ik->k", across, means) / 2 + in_shares @ rows


class _Clipping(NamedTuple):
    """Clipped moments ≈ `shift` + the plain moments of scaled features, for a radius of 1."""

    scales: Array
    """For each code, and last for the constant."""
    shift: Array
    error: float
    """That of an entry of `shift`, as the pool is a sample."""

    @classmethod
    def of(cls, embedding: Embedding, domain: Domain, pool: Array) -> "_Clipping":
        count, starts = pool.shape[1], domain.starts
        parts = np.array_split(pool, -(-count // _CHUNK), axis=1)
        found, (clipped, scaled) = [], np.zeros((2, *embedding.across.shape))
        for codes in parts:
            vectors = embedding.vectors(codes)
            found.append(embedding.factors(vectors))
            vectors *= found[-1] / embedding.radius
            clipped += vectors @ vectors.T
        factors = np.concatenate(found)
        scales, mean = np.full(starts[-1] + 1, factors.mean()), factors.mean()
        for j in set(embedding.columns):
            sums, rows = (np.bincount(pool[j], x, domain.sizes[j]) for x in (factors, None))
            own = (sums + _UNSEEN) / (rows + 1)
            # A product takes the factor twice, and the other feature brings only the mean one.
            scales[starts[j] : starts[j + 1]] = own**2 / mean
        scales /= embedding.radius
        for codes in parts:
            features = embedding.features(codes) * scales[-1]
            for row, j in zip(features[1:], embedding.columns, strict=True):
                row *= (scales[starts[j] : starts[j + 1]] / scales[-1]).take(codes[j])
            scaled += features @ features.T
        shift = (clipped - embedding.matrix @ scaled @ embedding.matrix.T) / count
        # Clipping takes a length of about 1 - factor² from a row's products, spread over them all.
        error = np.linalg.norm(1 - factors**2) / count / np.sqrt(embedding.across.sum() / 2)
        return cls(scales, shift, float(error))


def _scores(embedding: Embedding, starts: Array, scales: Array) -> sparse.csr_array:
    own = [starts[-1:], *(np.arange(starts[j], starts[j + 1]) for j in embedding.columns)]
    codes, ends = np.concatenate(own), np.cumsum([0, *map(len, own)])
    values = np.concatenate([[embedding.constant], *embedding.scores]) * scales[codes]
    return sparse.csr_array((values, codes, ends), shape=(len(own), scales.size))
