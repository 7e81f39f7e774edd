"""Exact histograms of the raw cells. Those that are announced share one pass over the rows."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

import numpy as np

from tabveil.columns.encode.codes import Values
from tabveil.columns.encode.questions import Histogram, Ranges
from tabveil.io.read.cells import Table
from tabveil.io.read.source import Source
from tabveil.runtime.arrays import Array


class ExactHistograms:
    """An answer is the same whether or not its question was announced."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._counted: dict[Histogram, Array] = {}
        self._grids: dict[Values, Ranges] = {}

    def expect(self, questions: Sequence[Histogram]) -> None:
        """Of `Ranges`, this also serves any others whose ends are among theirs."""
        dear = [x for x in questions if self._source.takes_a_pass(x.columns)]
        cuts = defaultdict[Values, set[float]](set)
        for question in dear:
            if isinstance(question, Ranges):
                cuts[question.values] |= _cuts(question)
        self._grids = {values: _grid(values, sorted(own)) for values, own in cuts.items()}
        batch = (*self._grids.values(), *(x for x in dear if not isinstance(x, Ranges)))
        names = {name for question in batch for name in question.columns}
        totals = [np.zeros(question.size, np.int64) for question in batch]
        for part in self._source.map(partial(_histograms, batch), names) if batch else ():
            totals = list(map(np.add, totals, part))
        self._counted = dict(zip(batch, totals, strict=True))

    def counts(self, question: Histogram) -> Array:
        if self._counted and question in self._counted:
            return self._counted[question]
        if isinstance(question, Ranges) and (grid := self._grids.get(question.values)):
            lows = [low for low, _ in grid.ranges]
            if _cuts(question).issubset(lows):  # Then a cell of the grid has rows of one class.
                return _tally(question.of_ticks(np.array(lows)), self._counted[grid], question.size)
        parts = self._source.summands(partial(_histograms, (question,)), question.columns)
        return sum((part[0] for part in parts), np.zeros(question.size, np.int64))


def _cuts(question: Ranges) -> set[float]:
    """The ticks that may be in another class than the float before them."""
    lows, highs = np.array(question.ranges, float).T
    return {*lows.tolist(), *np.nextafter(highs, np.inf).tolist()}


def _grid(values: Values, cuts: list[float]) -> Ranges:
    """A tick is in the last range that starts at or below it, so their ends do not matter."""
    return Ranges(values, tuple((cut, np.inf) for cut in cuts))


def _histograms(questions: Sequence[Histogram], table: Table) -> list[Array]:
    return [_tally(x.classes(table), table.weights, x.size) for x in questions]


def _tally(classes: Array, weights: Array | None, size: int) -> Array:
    # The weights are floats in NumPy's sums, which are exact below 2^53.
    return np.bincount(classes + 1, weights, size + 1)[1:].astype(np.int64)
