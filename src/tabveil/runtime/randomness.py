"""Draws that follow their weights more closely than independent ones."""

import numpy as np

from tabveil.runtime.arrays import Array
from tabveil.runtime.errors import SettingError, is_count

_GOLDEN = (5**0.5 - 1) / 2


def evenly_spread(count: int, start: float = 0.0) -> Array:
    """Points in [0, 1), in steps of the golden ratio, so that any run of them covers it evenly."""
    return (np.arange(count) * _GOLDEN + start) % 1


def allotted(weights: Array, count: int, rng: np.random.Generator) -> Array:
    """How many of `count` each weight gets by systematic sampling: as expected, to within one."""
    cumulative = np.cumsum(weights, dtype=float)
    ends = np.minimum((cumulative / cumulative[-1] * count + rng.random()).astype(np.int64), count)
    ends[1:] -= ends[:-1].copy()
    return ends


def systematic(weights: Array, count: int, rng: np.random.Generator) -> Array:
    """`count` indices in random order. Each occurs as often as expected, to within one."""
    indices = np.repeat(np.arange(len(weights)), allotted(weights, count, rng))
    rng.shuffle(indices)
    return indices


def seeded(seed: int | None) -> np.random.Generator:
    """For post-processing only. Privacy noise never comes from here."""
    if seed is not None and not is_count(seed):
        raise SettingError(f"The seed must be a whole number from 0 up, not {seed!r}.", "seed")
    return np.random.default_rng(seed)
