"""Draws that follow their weights more closely than independent ones."""

import numpy as np

from tabveil.measurements import Array


def systematic(weights: Array, count: int, rng: np.random.Generator) -> Array:
    """`count` indices in random order. Each occurs as often as expected, to within one."""
    cumulative = np.cumsum(weights, dtype=float)
    points = (np.arange(count) + rng.random()) * (cumulative[-1] / max(count, 1))
    last = np.flatnonzero(weights)[-1]
    return rng.permutation(np.minimum(np.searchsorted(cumulative, points, side="right"), last))
