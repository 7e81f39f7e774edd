"""PrivPGD's penalty for domain constraints, from the columns' own units to the unit cube."""

from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from tabveil.columns.encode.column import Column
from tabveil.runtime.arrays import Array
from tabveil.runtime.errors import SettingError
from tabveil.synth.release.conditions import column_number

Penalty = Callable[[Mapping[str, Array]], Mapping[str, Array]]
"""From each column's values at the particles to the penalty's gradient in some of them."""


def centres(column: Column) -> Array:
    """The mean value of each ordered code. A category's value is its place in the schema's list."""
    if not column.bins:
        return np.arange(column.ordered_codes or column.spare or column.size, dtype=float)
    middles = column.notation.values(np.array([(b.low + b.high) / 2 for b in column.bins]))
    codes, weights = column.codes[: middles.size], column.weights[: middles.size]
    ranked = slice(column.ordered_codes)
    return np.bincount(codes, middles * weights)[ranked] / np.bincount(codes, weights)[ranked]


class Force:
    """What the descent calls: positions in, the penalty's gradient in them out."""

    def __init__(self, penalty: Penalty, columns: Sequence[Column]) -> None:
        self._penalty, self._columns = penalty, columns
        self._curves: dict[int, tuple[Array, Array]] = {}

    def __call__(self, positions: Array) -> Array:
        result, particles = np.zeros_like(positions), positions.shape[1]
        for name, gradient in self._penalty(_Points(self, self._columns, positions)).items():
            j = column_number(name, self._columns)
            if np.shape(gradient) not in ((), (particles,)) or not np.isfinite(gradient).all():
                raise SettingError(
                    f"The penalty's gradient for {name!r} must be finite, with one number for each "
                    "particle. Check the penalty function.",
                    "penalty",
                )
            result[j] = self.curve(j, positions[j])[1] * gradient * particles
        return result

    def curve(self, j: int, positions: Array) -> tuple[Array, Array]:
        """The value of each position's code, and the slope from there to the codes beside it.

        Values between the codes would let particles meet the penalty without leaving their bins.
        """
        if j not in self._curves:
            column = self._columns[j]
            count = column.size - (column.spare is not None)
            if column.anchor or column.formula or (not column.ordered_codes and count > 2):
                raise SettingError(
                    f"A penalty cannot use {column.name!r}: it needs a number, an ordered category "
                    "or a column with two values.",
                    "penalty",
                )
            values = centres(column)
            slopes = np.gradient(values) * column.size if values.size > 1 else np.zeros(1)
            labels = (0, column.size - values.size)
            self._curves[j] = np.pad(values, labels, constant_values=np.nan), np.pad(slopes, labels)
        values, slopes = self._curves[j]
        codes = np.minimum((positions * values.size).astype(np.intp), values.size - 1)
        return values[codes], slopes[codes]


class _Points(Mapping[str, Array]):
    """Works out only the columns that the penalty looks at."""

    def __init__(self, force: Force, columns: Sequence[Column], positions: Array) -> None:
        self._force, self._columns, self._positions = force, columns, positions

    def __getitem__(self, name: str) -> Array:
        j = column_number(name, self._columns)
        return self._force.curve(j, self._positions[j])[0]

    def __iter__(self) -> Iterator[str]:
        return (column.name for column in self._columns if not column.aspect)

    def __len__(self) -> int:
        return sum(not column.aspect for column in self._columns)
