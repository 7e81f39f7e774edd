"""A column's values in fine cells: narrow where the rows are, and ever wider away from them."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from tabveil.columns.encode.column import Bin
from tabveil.measurements.significance import CLEAR, threshold
from tabveil.runtime.arrays import Array
from tabveil.synth.discover.grouping import FILLER

_GROWTH = 0.5
"""Outside the known values, a cell is at most half as wide as it is far from them."""
_REACH, _FAR = 60, 1e6
"""The grid goes so many times the known values' span beyond them, or so many steps for a code that
they say nothing of."""
NO_ROWS = 1e-9
"""The rows of an empty cell."""
_FEW = 32
"""So few numbers may be codes, of which one can be common and the next absent."""


@dataclass
class Grid:
    """Cell i has the ticks from `low[i]` to `high[i]`, the model's `code[i]`, and `rows[i]`."""

    low: Array
    high: Array
    code: Array
    rows: Array
    points: Array
    """How many values of the column's grid each cell holds."""
    smooth: Array
    """False for a frequent value that stands out from its neighbours."""
    surveyed: Array
    """False where the survey saw no rows."""
    foreign: Array
    """True in a code that the survey saw no rows in. It is taken to be empty until it shows."""
    unit: float

    @classmethod
    def of(cls, bins: Sequence[Bin], unit: float, seen: Sequence[Bin]) -> Self:
        """`unit` is the step of the column's grid, in ticks. The survey saw rows in `seen`."""
        known = [b for b in bins if b.weight > FILLER]
        low, high, rows = np.array([(b.low, b.high, b.weight) for b in known]).T
        heights = rows / np.maximum(high - low + 1, unit)
        beside = np.pad(heights, 1, mode="edge" if heights.size == 1 else "reflect")
        touching = np.pad(low[1:] - high[:-1] <= unit, 1)
        around = np.maximum(beside[:-2] * touching[:-1], beside[2:] * touching[1:])
        heaps = (low == high) & ((heights > 2.5 * around) | (low % unit != 0))
        if len(seen) == 1:  # The rare second value of a flag is no start of a tail.
            heaps |= (low == high) & (abs(low - seen[0].low) == 1)
        ranks = np.cumsum(rows) - rows / 2
        outer = np.minimum(ranks, rows.sum() - ranks)
        widths = np.clip(outer / 4, rows.sum() / 500, rows.sum() / 50) / heights
        middles = (low + high) / 2
        first, middle, third = np.interp([0.25, 0.5, 0.75], ranks / rows.sum(), middles)
        near = np.maximum(np.maximum(low - middle, middle - high), 0)
        # A wide range with few rows may have them all at one end.
        widths = np.minimum(widths, np.maximum((third - first + near) / 14, (high - low) / 40))
        if high[-1] - low[0] < _FEW * unit:
            widths[:] = unit
        body = ~heaps if (~heaps).any() else heaps
        cells, codes = [], [b.code for b in seen]
        for b in bins:
            reach = max(_REACH * (high[-1] - low[0]), (_REACH if b.code in codes else _FAR) * unit)
            ends = max(b.low, low[0] - reach), min(b.high, high[-1] + reach)
            for start, end in _cut(*ends, low[body], high[body], widths[body], unit):
                points = end // unit - math.ceil(start / unit) + 1
                if points > 0 or b.low == b.high or b.weight > FILLER:
                    share = b.weight * (end - start + 1) / (b.high - b.low + 1)
                    cells.append((start, end, b.code, share * (b.weight > FILLER), max(points, 1)))
        first, last, code, mass, points = np.array(cells).T
        smooth = ~((first == last) & np.isin(first, low[heaps]))
        for order in (np.flatnonzero(smooth), np.arange(mass.size)):
            for before, i in [*itertools.pairwise(order), *itertools.pairwise(order[::-1])]:
                mass[i] = mass[i] or 0.4 * mass[before]
        starts, ends = np.array([(b.low, b.high) for b in seen]).T
        surveyed = (last >= starts[0]) & (first <= ends[-1]) & np.isin(code, codes)
        mass, foreign = np.maximum(mass, NO_ROWS), ~np.isin(code, codes)
        return cls(first, last, code.astype(int), mass, points, smooth, surveyed, foreign, unit)

    def outer(self) -> Array:
        """The rows from each cell to the nearer end."""
        return np.minimum(np.cumsum(self.rows), np.cumsum(self.rows[::-1])[::-1])

    def sets(self, sigma: float, growth: float) -> Array:
        """What to count next: each heap, and runs of cells that get lighter towards the ends.

        A run has about `growth` times the rows outside it.
        """
        sets, total = np.arange(self.rows.size), self.rows.sum()
        below = np.cumsum(self.rows) - self.rows / 2
        lower, few = below < total / 2, threshold(sigma, CLEAR)
        kinds = self.surveyed + 2 * self.foreign
        for side in (np.flatnonzero(lower), np.flatnonzero(~lower)[::-1]):
            outer = held = 0.0
            name, is_lost = None, self.rows[side][self.foreign[side]].sum() > few
            for i in side:
                if self.smooth[i] and not (self.low[i] == self.high[i] == 0 and self.rows[i] > 2):
                    empty = outer < 0.15 * sigma < outer + self.rows[i]  # The fit expects nobody.
                    room = min(max(outer * growth, 1.5 * sigma), total / 25)
                    full = held + self.rows[i] / 2 > room
                    # Nothing says how far off the rows of a foreign code lie.
                    is_wide = name is not None and is_lost and self.foreign[i] and abs(name - i) > 2
                    if name is None or empty or full or is_wide or kinds[i] != kinds[name]:
                        name, held = i, 0.0
                    sets[i], held = name, held + self.rows[i]
                elif outer < max(few, self.rows[i]):  # Rows beyond a top code are counted apart.
                    name = None
                outer += self.rows[i]
        return np.unique(sets, return_inverse=True)[1]

    def _axis(self, values: Array) -> Array:
        """Linear within the quartiles, and logarithmic far from them."""
        cells = self.smooth if self.smooth.any() else slice(None)  # Some columns are all heaps.
        rows, middles = self.rows[cells], (self.low + self.high)[cells] / 2
        ranks = (np.cumsum(rows) - rows / 2) / rows.sum()
        first, middle, third = np.interp([0.25, 0.5, 0.75], ranks, middles)
        return np.arcsinh((values - middle) / (1.5 * (third - first) + 1))


def _cut(
    start: float, end: float, lows: Array, highs: Array, widths: Array, unit: float
) -> Iterator[tuple[float, float]]:
    """At round numbers, and nowhere much wider than the `widths` that the known ranges ask for."""
    while start <= end:
        far = np.maximum(np.maximum(lows - start, start - highs), 0)
        width = max(float((widths + _GROWTH * far).min()), abs(start) * 1e-12, (end - start) / 1e9)
        step = round_step(width / 2 / unit) * unit
        if start == 0:  # Zero is often a heap.
            width, step = unit, unit
        after = max(round((start + width) / step), start // step + 1) * step
        if after > min(end, end + 1 - width / 3):  # Past 2**53, end + 1 is end.
            yield start, end
            return
        yield start, after - 1
        start = after


def round_step(width: float) -> float:
    """The largest of 1, 2, 5, 10, 20, ... that is not above `width`, or 1."""
    power = 10.0 ** math.floor(math.log10(max(width, 1)))
    return max(power * factor for factor in (1, 2, 5) if power * factor <= max(width, 1))
