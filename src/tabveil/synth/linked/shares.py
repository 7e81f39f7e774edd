"""An outcome's shares, pooled from the margins of all the noisy tables that hold it."""

import numpy as np

from tabveil.measurements.evidence import nearest_counts
from tabveil.measurements.queries import Query, clique_of
from tabveil.runtime.arrays import Array

_CLIPPED = 0.03
"""The relative error that clipping each person's counts adds to a share."""


class PooledShares:
    """Weighted least squares, with shares that sum to 1. It keeps the normal equations."""

    def __init__(self, feature: int, shares: Array, sigma: float) -> None:
        """The first estimate and its noise, which for a small share is at most twice the share."""
        self._feature, self._first = feature, shares
        weights = 1 / (np.minimum(sigma, 2 * shares) ** 2 + 1e-14)
        self._matrix, self._sums = np.diag(weights), weights * shares

    def add(self, query: Query, shares: Array, sigmas: Array, clipped: bool) -> bool:
        """Of noisy shares, in which NaN is unknown. Returns whether it holds the outcome."""
        axes = clique_of(query)
        if self._feature not in axes:
            return False
        view = query[axis := axes.index(self._feature)]
        others = tuple(x for x in range(len(axes)) if x != axis)
        bias = (_CLIPPED if clipped else 0) * view.matrix @ self._first
        variances, sums = (sigmas**2).sum(others), shares.sum(others)
        weights = ((variances > 0) & ~np.isnan(sums)) / (variances + bias**2 + 1e-14)
        self._matrix += view.matrix.T @ (weights[:, None] * view.matrix)
        self._sums += view.matrix.T @ (weights * np.nan_to_num(sums))
        return True

    @property
    def shares(self) -> Array:
        """A code keeps a quarter of its first share, unless that would stand out of the noise."""
        covariance = np.linalg.inv(self._matrix)
        free, spread = covariance @ self._sums, covariance.sum(axis=1)
        found = nearest_counts(free + spread * (1 - free.sum()) / spread.sum(), 1.0)
        least = np.minimum(self._first, np.sqrt(covariance.diagonal())) / 4
        return np.where(self._first > 0, np.maximum(found, least), 0)
