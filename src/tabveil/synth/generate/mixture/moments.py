"""The second moments, laid out for the fit. The loss is a Gaussian likelihood times `unit`.

Within a particle the columns are independent. So the mean product of two columns' features is the
weighted sum, over the particles, of the products of their means. That of two features of one column
is linear in its shares. `clipping` brings the clipped moments into that form.
"""

from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from tabveil.measurements.embedding import GAIN
from tabveil.measurements.evidence import Evidence
from tabveil.runtime.arrays import Array
from tabveil.synth.generate.mixture.clipping import Entries, linearised
from tabveil.synth.generate.mixture.losses import LEAST_NOISE

F = np.float32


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
    scores: Entries
    """A row for each feature of all blocks. The constant's code is the table's row of ones."""
    products: Entries
    """The same for each product of two features of one column."""
    blocks: tuple[_Block, ...]

    @classmethod
    def of(cls, evidence: Evidence, pool: Array, unit: float) -> "MomentLoss":
        """`pool` is (columns, rows) codes drawn from the model so far."""
        scores, products, blocks, start = [], [], [], 0
        for moments in evidence.moments:
            embedding, within = moments.embedding, ~moments.embedding.across
            clipping = linearised(embedding, evidence.domain, pool)
            scores.append(clipping.scores)
            products.append(clipping.products)
            places, count = np.full(within.shape, -1), int(within.sum())
            places[within], start = start + np.arange(count), start + count
            total = evidence.rows * float(embedding.radius) ** 2
            noise = max(np.hypot(moments.sigma / total, clipping.error), LEAST_NOISE)
            target = moments.sums / total - clipping.shift
            # An entry off the diagonal stands twice in the matrix, and one on it only once.
            precision = (1 + np.eye(len(target))) * (embedding.gains / GAIN / noise) ** 2 * unit
            dense = embedding.matrix.astype(F), target.astype(F), precision.astype(F)
            blocks.append(_Block(*dense, places, np.flatnonzero(within)))
        return cls(Entries.stacked(scores), Entries.stacked(products), tuple(blocks))

    @property
    def entries(self) -> int:
        return sum(block.places.size for block in self.blocks)

    def gradients(
        self, means: Any, products: Any, weights: Any, xp: ModuleType = np
    ) -> tuple[Any, Any, Any]:
        """In each of these, and in the means per unit of weight.

        `means` is `scores` times the particles' shares, and `products` those times the mixture's.
        """
        in_means, in_products, start = [], [], 0
        for whitening, target, precision, places, within in self.blocks:
            own = means[start : (start := start + len(places))]
            raw = xp.where(places < 0, (own * weights) @ own.T, products[places])
            residual = (whitening @ raw @ whitening.T - target) * precision
            in_raw = whitening.T @ residual @ whitening
            in_means.append(xp.where(places < 0, in_raw, 0) @ own)
            in_products.append(in_raw.ravel()[within] / 2)
        across = xp.concatenate(in_means)
        return across, xp.concatenate(in_products), xp.einsum("ik,ik->k", across, means) / 2
