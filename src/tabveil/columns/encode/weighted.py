"""Histograms of several columns as one vector for each row, so that they share one noise.

Rare classes get large weights and common ones small weights. Few rows are rare in several ways, so
the vectors are far shorter than the root of the number of columns, which separate histograms pay.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Protocol

import numpy as np

from tabveil.io.read.cells import Table
from tabveil.runtime.arrays import Array


class Classes(Hashable, Protocol):
    @property
    def columns(self) -> list[str]: ...

    def classes(self, table: Table) -> Array: ...


@dataclass(frozen=True)
class Crossed:
    """A row of class a in `first` and b in `second` has the class `sets[a][b]`. None lacks one."""

    first: Classes
    second: Classes
    sets: tuple[tuple[int, ...], ...]

    @property
    def columns(self) -> list[str]:
        return [*self.first.columns, *self.second.columns]


@dataclass(frozen=True)
class Weighted:
    """In histogram j, a row of class k has the integer `weights[j][k]` at k, and 0 elsewhere."""

    histograms: tuple[Classes | Crossed, ...]
    weights: tuple[tuple[int, ...], ...]

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(name for x in self.histograms for name in x.columns))

    def classes(self, table: Table) -> list[Array]:
        of = cache(partial(_classes, table=table))
        return [
            np.array(x.sets, np.int16).take(of(x.first) * len(x.sets[0]) + of(x.second))
            if isinstance(x, Crossed)
            else of(x)
            for x in self.histograms
        ]

    def lengths(self, classes: Sequence[Array]) -> Array:
        """Each row's L2 norm, rounded up."""
        squares = np.zeros(len(classes[0]), np.int64)
        for weights, own in zip(self.weights, classes, strict=True):
            squares += (np.append(weights, 0) ** 2).take(own)
        return np.ceil(np.sqrt(squares)).astype(np.int64)

    def sums(self, radius: int, table: Table) -> Array:
        """Of the rows' vectors, each clipped to `radius` and rounded down, end to end."""
        classes = self.classes(table)
        lengths, parts = self.lengths(classes), []
        clipped = np.flatnonzero(lengths > radius)
        for weights, own in zip(self.weights, classes, strict=True):
            whole, cut = np.array([0, *weights]), own[clipped] + 1
            lost = whole[cut] - whole[cut] * radius // lengths[clipped]
            sums = whole * np.bincount(own + 1, minlength=whole.size)
            parts.append((sums - np.bincount(cut, lost, whole.size).astype(np.int64))[1:])
        return np.concatenate(parts)


@dataclass(frozen=True)
class Lengths:
    """Rows by the first of the ascending `radii` that would leave their vector unclipped."""

    vectors: Weighted
    radii: tuple[int, ...]

    @property
    def columns(self) -> list[str]:
        return self.vectors.columns

    @property
    def size(self) -> int:
        return len(self.radii)

    def classes(self, table: Table) -> Array:
        return np.searchsorted(self.radii[:-1], self.vectors.lengths(self.vectors.classes(table)))


def _classes(histogram: Classes, table: Table) -> Array:
    """Each text is classed once, unless its class depends on another cell of the row."""
    name, *others = histogram.columns
    if others:
        return histogram.classes(table)
    return histogram.classes(table.texts_of(name)).astype(np.int16).take(table.cells[name].index)
