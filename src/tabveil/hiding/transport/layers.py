"""What the transport's small networks share: a sparse first layer, and Adam.

They are trained in NumPy and Numba, as they are done sooner than JAX could compile them.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tabveil.hiding.inputs import Weights
from tabveil.runtime.adam import Adam, adam_step
from tabveil.runtime.arrays import Array
from tabveil.runtime.compiled import kernel


class Design(NamedTuple):
    """A matrix with as many entries in each row. Both are (rows, entries)."""

    places: Array
    values: Array

    @classmethod
    def of(cls, entries: Sequence[tuple[Array | int, Array | float]], rows: int) -> "Design":
        """From each entry's place and value, which are the same in all rows or one for each."""
        places, values = (np.empty((len(entries), rows), x) for x in (np.uint32, np.float32))
        for i, entry in enumerate(entries):
            places[i], values[i] = entry
        return cls(places.T.copy(), values.T.copy())

    def rows(self, which: Array) -> "Design":
        return Design(self.places.take(which, 0), self.values.take(which, 0))

    def times(self, table: Array) -> Array:
        return np.asarray(_product(*self, np.ascontiguousarray(table, np.float32)))

    def slopes(self, errors: Array, size: int) -> Array:
        """Those of a table of `size` rows, from the slopes of its product."""
        return np.asarray(_transposed_product(*self, np.ascontiguousarray(errors), size))


@kernel
def _product(places: Array, values: Array, table: Array) -> Array:
    result = np.zeros((len(places), table.shape[1]), np.float32)
    for row in range(len(places)):
        for entry in range(places.shape[1]):
            place, value = places[row, entry], values[row, entry]
            if place >= len(table):
                raise ValueError("The weights do not fit their columns.")
            for unit in range(table.shape[1]):
                result[row, unit] += value * table[place, unit]
    return result


@kernel
def _transposed_product(places: Array, values: Array, errors: Array, size: int) -> Array:
    result = np.zeros((size, errors.shape[1]), np.float32)
    for row in range(len(places)):
        for entry in range(places.shape[1]):
            place, value = places[row, entry], values[row, entry]
            for unit in range(errors.shape[1]):
                result[place, unit] += value * errors[row, unit]
    return result


class Descent:
    """Adam on `weights`, in place, and their running `mean`, which is far less noisy."""

    def __init__(self, weights: Weights, adam: Adam) -> None:
        self.weights, self.steps = weights, 0
        self.mean = {name: array.copy() for name, array in weights.items()}
        self._adam = Adam(*np.array(adam, np.float32))
        self._moments = {name: np.zeros((2, x.size), np.float32) for name, x in weights.items()}

    def step(self, slopes: Weights, rate: float, forgetting: float = 1.0) -> None:
        """The mean goes the share `forgetting` of the way to the new weights."""
        self.steps += 1
        first, second = (1 - (1 - float(x)) ** self.steps for x in self._adam[:2])
        rates = np.array([*self._adam, rate / first, 1 / second, forgetting], np.float32)
        for name, slope in slopes.items():
            flat = self.weights[name].reshape(-1), self.mean[name].reshape(-1)
            _descend(*flat, self._moments[name], slope.ravel(), rates)


@kernel
def _descend(values: Array, mean: Array, moments: Array, slopes: Array, rates: Array) -> None:
    adam = Adam(rates[0], rates[1], rates[2], rates[3])
    rate, correction, forgetting = rates[4], rates[5], rates[6]
    for i in range(len(values)):
        state = values[i], moments[0, i], moments[1, i]
        value, moments[0, i], moments[1, i] = adam_step(adam, state, slopes[i], rate, correction)
        values[i] = value
        mean[i] += forgetting * (value - mean[i])
