"""An outcome's shares, pooled from the margins of all the noisy tables that hold it."""

import numpy as np

from tabveil.measurements.evidence import Marginal, nearest_counts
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

    def add(self, noisy: Marginal, rows: float, clipped: bool) -> bool:
        """`rows` are about as many as were counted. Returns whether it holds the outcome."""
        axes = [view.column for view in noisy.query]
        if self._feature not in axes:
            return False
        view = noisy.query[axis := axes.index(self._feature)]
        counts = np.moveaxis(noisy.counts, axis, 0).reshape(view.size, -1)
        variance = counts.shape[1] * (noisy.sigma / rows) ** 2
        before = view.matrix @ self._first
        weights = 1 / (variance + ((_CLIPPED if clipped else 0) * before) ** 2)
        self._matrix += view.matrix.T @ (weights[:, None] * view.matrix)
        self._sums += view.matrix.T @ (weights * counts.sum(axis=1) / rows)
        return True

    @property
    def shares(self) -> Array:
        free, spread = np.linalg.solve(self._matrix, np.c_[self._sums, np.ones(self._sums.size)]).T
        found = nearest_counts(free + spread * (1 - free.sum()) / spread.sum(), 1.0)
        return np.where(self._first > 0, np.maximum(found, self._first / 4), 0)
