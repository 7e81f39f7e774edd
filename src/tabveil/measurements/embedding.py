"""Rows as short integer vectors, so that all their second moments cost one measurement."""

import itertools
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tabveil.runtime.arrays import Array

UNIT = 4096
"""What stands for 1 in a whitening. A power of two, so dividing by it is exact."""
GAIN = 4
"""A square counts for so many times less than a product across columns, and is so much noisier."""
MOST_FEATURES, MOST_WHITENING, MOST_SCORE = 1024, 16, 4096
"""Within these, a float holds each partial sum of a whitening exactly. The last bounds the radius
too, so that a sum of products fits 64 bits for up to 10^10 rows."""


@dataclass(frozen=True)
class Embedding:
    """A row's vector v is `constant`, then its whitened features.

    Feature i is `scores[i][code]`, for the row's code in `columns[i]`. What is measured are the
    products v[i] v[j] across two columns, and the squares over `GAIN`. The marginals say much of
    the squares, which would make up most of the length of a row with a rare label or an outlier.
    A row is scaled down until all these have a length of at most `radius`².
    """

    columns: tuple[int, ...]
    """Ascending. A column may have several features."""
    scores: tuple[tuple[int, ...], ...]
    constant: int
    radius: int
    whitening: tuple[tuple[int, ...], ...] = ()
    """(features, features), in steps of 1 / `UNIT`. If empty, the identity."""

    @cached_property
    def matrix(self) -> Array:
        """From the constant and the features to v."""
        matrix = np.eye(len(self.columns) + 1)
        if self.whitening:
            matrix[1:, 1:] = np.array(self.whitening, float) / UNIT
        return matrix

    @cached_property
    def across(self) -> Array:
        """A symmetric mask of the products across two columns."""
        owners = np.array([-1, *self.columns])
        return owners[:, None] != owners

    @cached_property
    def gains(self) -> Array:
        """What each product is multiplied by before noise is added. 0 if it is not measured."""
        return GAIN * self.across + np.diag([0] + [1] * len(self.columns))

    @cached_property
    def _tables(self) -> list[Array]:
        return [np.array(scores, float) for scores in ([self.constant], *self.scores)]

    def features(self, codes: Array, dtype: type = float) -> Array:
        """(1 + features, rows): the constant, then the features, of (columns, rows) codes."""
        return self.looked_up([x.astype(dtype, copy=False) for x in self._tables], codes)

    def looked_up(self, tables: list[Array], codes: Array) -> Array:
        """As `features`, with other values for the constant and for each feature's codes."""
        features = np.empty((len(tables), codes.shape[1]), tables[0].dtype)
        features[0] = tables[0]
        for row, j, table in zip(features[1:], self.columns, tables[1:], strict=True):
            table.take(codes[j], out=row, mode="clip")
        return features

    def vectors(self, codes: Array, dtype: type = float) -> Array:
        """The features, whitened but not clipped. They are exact only in double precision."""
        return self.matrix.astype(dtype, copy=False) @ self.features(codes, dtype)

    def factors(self, vectors: Array) -> Array:
        """What clipping multiplies each vector by. It goes row by row, with no subtraction."""
        before, squares = vectors[0] ** 2, np.zeros_like(vectors[0])
        rows = zip(self.columns, vectors[1:], strict=True)
        for _, group in itertools.groupby(rows, key=lambda pair: pair[0]):
            each = [row * row for _, row in group]
            own = sum(each)
            squares += own * before + sum(x * x for x in each) / GAIN**2
            before += own
        return self.radius / np.maximum(np.sqrt(np.sqrt(squares)), self.radius)
