"""What can be asked about coded rows. All of it is public."""

import math
from dataclasses import dataclass
from functools import cached_property

import msgspec
import numpy as np

from tabveil.runtime.arrays import Array

Clique = tuple[int, ...]
"""Column numbers, ascending."""
MAX_CODES = 128
"""The most codes that a column may have in the model. Within a byte, and else a judgement."""
MAX_CELLS = 2**16 - 1
"""In a measured marginal. PrivPGD numbers them in 16 bits."""


class View(msgspec.Struct, frozen=True, cache_hash=True, dict=True):
    """One column, with its codes merged into cells: code c falls in cell `cells[c]`.

    Views are looked up very often, and a Struct does that without running any Python.
    """

    column: int
    cells: tuple[int, ...]

    @classmethod
    def whole(cls, column: int, size: int) -> "View":
        """With no codes merged."""
        return cls(column, tuple(range(size)))

    @classmethod
    def merging(cls, column: int, labels: Array) -> "View":
        """Codes with equal labels share a cell, and the cells are in the labels' order."""
        return cls(column, tuple(np.unique(labels, return_inverse=True)[1].tolist()))

    @cached_property
    def size(self) -> int:
        return max(self.cells) + 1

    @cached_property
    def is_whole(self) -> bool:
        return self.size == len(self.cells)

    @cached_property
    def matrix(self) -> Array:
        """(cells, codes): multiplying by it sums codes into cells."""
        return np.eye(self.size, dtype=np.float32)[:, list(self.cells)]


Query = tuple[View, ...]
"""A marginal on one to three views of distinct columns, in ascending order."""


def clique_of(query: Query) -> Clique:
    return tuple([view.column for view in query])


def shape_of(query: Query) -> tuple[int, ...]:
    return tuple(view.size for view in query)


def cells_of(query: Query) -> int:
    return math.prod([view.size for view in query])


def strides_of(query: Query) -> Array:
    """How far one step along each axis moves in the flat table."""
    return np.cumprod((1, *shape_of(query)[::-1]))[-2::-1]


def offsets_of(query: Query) -> list[Array]:
    """For each view, how far each code moves in the flat table. Their sum is a row's cell."""
    return [np.array(v.cells) * stride for v, stride in zip(query, strides_of(query), strict=True)]


def offset_table(query: Query, axes: int) -> Array:
    """`offsets_of` for a kernel: (axes, 256), padded with zeros."""
    table = np.zeros((axes, 256), np.uint32)
    for row, offsets in zip(table, offsets_of(query), strict=False):
        row[: offsets.size] = offsets
    return table


def merge_cells(table: Array, query: Query) -> Array:
    """From a table on the codes of a query's columns to one on its cells."""
    for axis, view in enumerate(query):
        if not view.is_whole:
            table = (table.swapaxes(axis, -1) @ view.matrix.T).swapaxes(axis, -1)
    return table


@dataclass(frozen=True)
class Domain:
    """Each column's number of codes, and how many of its leading codes stand in order.

    A number column with a missing code at the end has `ordered = size - 1`; a plain category has 0.
    """

    sizes: tuple[int, ...]
    ordered: tuple[int, ...]

    def __len__(self) -> int:
        return len(self.sizes)

    @cached_property
    def starts(self) -> Array:
        """Where each column begins when all codes are laid end to end, and where the last ends."""
        return np.concatenate([[0], np.cumsum(self.sizes)]).astype(np.int64)

    @cached_property
    def varied(self) -> Clique:
        """The columns with more than one code."""
        return tuple(j for j, size in enumerate(self.sizes) if size > 1)

    def whole(self, *columns: int) -> Query:
        """The marginal on `columns` with no codes merged."""
        return tuple([self._views[column] for column in columns])

    @cached_property
    def _views(self) -> list[View]:
        return [View.whole(column, size) for column, size in enumerate(self.sizes)]
