"""Loops over a column that NumPy would take several passes for."""

import numpy as np

from tabveil.runtime.arrays import Array
from tabveil.runtime.compiled import kernel


def distinct(keys: Array) -> tuple[Array, Array]:
    """The distinct integers, and each one's place among them. A narrow range needs no sort."""
    if keys.size > 10_000 and (span := int(keys.max()) - int(low := keys.min())) < keys.size:
        index, present = np.empty(keys.size, np.uint32), np.zeros(span + 1, np.uint8)
        _offsets(keys, low, index, present)
        if not present.all():
            look_up((np.cumsum(present) - 1).astype(np.uint32), index, index)
        return np.flatnonzero(present) + low, index
    found, places = np.unique(keys, return_inverse=True)
    return found, places.astype(np.uint32)


@kernel
def _offsets(keys: Array, low: int, index: Array, present: Array) -> None:
    for i in range(keys.size):
        index[i] = keys[i] - low
    for i in range(index.size):
        if not present[index[i]]:  # Reading is much quicker than writing again.
            present[index[i]] = 1


@kernel
def look_up(table: Array, index: Array, result: Array) -> None:
    for i in range(index.size):
        result[i] = table[index[i]]


@kernel
def add_up(table: Array, index: Array, total: Array) -> None:
    for i in range(index.size):
        total[i] += table[index[i]]
