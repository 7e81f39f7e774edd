"""Exact sums of clipped vectors, in integers. Those of a table's parts add up."""

from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np

from tabveil.columns.encode.fields import Terms, Variables
from tabveil.columns.encode.scores import RowVectors, lengths
from tabveil.io.read.cells import Table
from tabveil.io.read.source import Source
from tabveil.privacy.raw import coins
from tabveil.runtime.arrays import Array

GRID = 1 << 24
"""The most that a row's vector measures, in steps. Its square is exact in a float."""
_BLOCK_CELLS = 200_000


class ExactSums:
    """The variables of a held table are worked out once for each analysis."""

    def __init__(self) -> None:
        self._held: dict[tuple[Source, Terms], Variables] = {}

    def total(self, source: Source, terms: Terms, question: RowVectors, radius: float) -> Array:
        if source.table is None:
            parts = source.map(partial(_of_table, terms, question, radius), terms.columns)
            return sum(parts, np.zeros(question.size, np.int64))
        if (source, terms) not in self._held:
            self._held = {(source, terms): terms.of_table(source.table)}
        return _total(self._held[source, terms], question, radius)


class PersonSums:
    """Each person adds the mean of their complete rows' clipped vectors, however many they are.

    A mean is no longer than the longest of its vectors, so a person moves a sum as one row would.
    """

    def __init__(self, source: Source, owners: Array) -> None:
        """`owners` has a number from 0 up for the person of each row."""
        self._source, self._owners = source, owners
        self._people = int(owners.max(initial=0)) + 1
        self._terms: Terms | None = None
        self._counts = np.zeros(0, np.int64)
        """Each person's rows that are complete for those terms."""
        self._held: dict[int, list[tuple[Variables, Array]]] = {}

    def total(self, terms: Terms, question: RowVectors, radius: float, subsampling: int) -> Array:
        """Of about one person in `subsampling`."""
        parts = self._parts(terms, subsampling)
        sums = (_total(rows, question, radius, self._counts[owners]) for rows, owners in parts)
        return sum(sums, np.zeros(question.size, np.int64))

    def _parts(self, terms: Terms, subsampling: int) -> Iterable[tuple[Variables, Array]]:
        """A sample is held, and so are the variables of a held table."""
        is_held = subsampling > 1 or self._source.table is not None
        if terms is not self._terms or (is_held and subsampling not in self._held):
            chosen, parts = coins(self._people, subsampling), []
            self._terms, self._counts = terms, np.zeros(self._people, np.int64)
            for rows, owners in self._complete(terms):
                np.add.at(self._counts, owners, 1)
                if is_held:
                    parts.append((rows.take(chosen[owners]), owners[chosen[owners]]))
            self._held = {subsampling: parts}
        return self._held[subsampling] if is_held else self._complete(terms)

    def _complete(self, terms: Terms) -> Iterator[tuple[Variables, Array]]:
        start = 0
        for rows, complete in self._source.map(terms.of_rows, terms.columns):
            yield rows, self._owners[start : (start := start + complete.size)][complete]


def _of_table(terms: Terms, question: RowVectors, radius: float, table: Table) -> Array:
    return _total(terms.of_table(table), question, radius)


def _total(
    rows: Variables, question: RowVectors, radius: float, divisors: Array | None = None
) -> Array:
    """Of the clipped vectors, each divided by its row's divisor if there are any."""
    total, size = np.zeros(question.size, np.int64), max(_BLOCK_CELLS // question.size, 500)
    for block in (slice(start, start + size) for start in range(0, rows.rows, size)):
        with np.errstate(all="ignore"):  # A warning would depend on the rows.
            steps = on_grid(question.vectors(rows.take(block)), radius)
        if divisors is not None:  # Rounded towards zero, a row's part of a mean gets no longer.
            steps = np.sign(steps) * (abs(steps) // divisors[block])
        total += steps.sum(axis=1)
    return total


def on_grid(vectors: Array, radius: float) -> Array:
    """Each column clipped to `radius` if it is longer, in steps of radius / GRID.

    Whatever went before, a column that ends longer than GRID, or is no number, becomes zero.
    """
    room = 1 - len(vectors) ** 0.5 / GRID  # For the rounding.
    steps = np.rint(vectors * (GRID / np.maximum(lengths(vectors) / room, radius)))
    # Whole numbers below 2^53 are added exactly, in any order, and larger sums fail anyway.
    return np.where((steps * steps).sum(axis=0) <= GRID**2, steps, 0).astype(np.int64)
