"""Histograms of several columns as one vector for each row, so that they share one noise.

Rare classes get large weights and common ones small weights. Few rows are rare in several ways, so
the vectors are far shorter than the root of the number of columns, which separate histograms pay.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple, Protocol

import numpy as np

from tabveil.io.read.cells import Table
from tabveil.runtime.arrays import Array


class Classes(Hashable, Protocol):
    @property
    def columns(self) -> list[str]: ...

    def classes(self, table: Table) -> Array: ...


class Keyed(NamedTuple):
    """Row i has the class `classes[keys[i]]`, which is -1 for none."""

    classes: Array
    keys: Array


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

    def classes(self, table: Table) -> list[Keyed]:
        own = cache(partial(_keyed, table=table))
        rows = cache(lambda histogram: np.take(*own(histogram)).astype(np.uint32))

        def crossed(x: Crossed) -> Keyed:
            cells, sets = rows(x.first) * len(x.sets[0]) + rows(x.second), np.ravel(x.sets)
            return Keyed(sets, np.minimum(cells, sets.size - 1))

        return [crossed(x) if isinstance(x, Crossed) else own(x) for x in self.histograms]

    def lengths(self, classes: Sequence[Keyed]) -> Array:
        """Each row's L2 norm, rounded up."""
        from tabveil.io.read.indexing import add_up  # A draft needs no Numba.

        squares = np.zeros(classes[0].keys.size, np.int64)
        for weights, own in zip(self.weights, classes, strict=True):
            add_up((np.array([*weights, 0], np.int64) ** 2)[own.classes], own.keys, squares)
        return np.ceil(np.sqrt(squares)).astype(np.int64)

    def sums(self, radius: int, table: Table) -> Array:
        """Of the rows' vectors, each clipped to `radius` and rounded down, end to end."""
        classes = self.classes(table)
        lengths, parts = self.lengths(classes), []
        clipped = np.flatnonzero(lengths > radius)
        for weights, (own, keys) in zip(self.weights, classes, strict=True):
            whole, cut = np.array([*weights, 0])[own], keys[clipped]
            lost = whole[cut] - whole[cut] * radius // lengths[clipped]
            sums = whole * np.bincount(keys, None, own.size) - np.bincount(cut, lost, own.size)
            parts.append(np.bincount(own + 1, sums, len(weights) + 1)[1:].astype(np.int64))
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


def _keyed(histogram: Classes, table: Table) -> Keyed:
    """Each text is classed once, unless its class depends on another cell of the row."""
    name, *others = histogram.columns
    if others:
        classes = histogram.classes(table)
        return Keyed(np.arange(-1, classes.max(initial=0) + 1), (classes + 1).astype(np.uint32))
    cells, work = table.cells[name], partial(histogram.classes, table.texts_of(name))
    return Keyed(cells.last("classes", histogram, work), cells.index.astype(np.uint32, copy=False))
