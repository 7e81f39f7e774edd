"""What lies inside the codes of a column of numbers: its tails are counted, then its mean."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from tabveil.columns.encode.codes import values_of
from tabveil.columns.encode.column import Bin, Column
from tabveil.columns.encode.questions import Ranges
from tabveil.measurements.evidence import Evidence
from tabveil.runtime.arrays import Array
from tabveil.synth.discover.asking import PrivateAsker
from tabveil.synth.discover.density import Density
from tabveil.synth.discover.grouping import FILLER, seen_bins
from tabveil.synth.discover.rare import Counts, Wanted

_CLIPPED = 0.004
"""The share of rows at each end that count for a mean as if they were no further out."""


class Shape:
    """A column on a fine grid, with all that was counted of it."""

    def __init__(
        self,
        columns: Mapping[str, Column],
        column: Column,
        heaps: Mapping[Bin, tuple[float, float]],
        labelled: float,
        evidence: Evidence,
    ) -> None:
        """`column` has the bins that may have rows. Its spare code has `labelled` rows besides."""
        name, bins = column.name, column.bins
        self.name, self._values, self._rows = name, values_of(column, columns), evidence.rows
        self.density = density = Density.of(bins, column.unit, seen_bins(columns[name]))
        others = np.setdiff1d(np.arange(columns[name].size), density.code)
        for view in evidence.views(list(columns).index(name)):
            cells = np.array(view.query[0].cells)
            sets = np.setdiff1d(cells[density.code], cells[others])
            counts = view.counts[sets] - labelled * (sets == cells[column.spare or 0])
            density.observe(cells[density.code] == sets[:, None], counts, view.sigma)
        for heap, (rows, sigma) in heaps.items():
            density.observe((density.low == heap.low)[None], np.array([rows]), sigma)
        density.fit()
        density.split()
        self._lows, self._highs = density.low.copy(), density.high.copy()
        self._lows[0], self._highs[-1] = bins[0].low, bins[-1].high
        self.finest = Ranges(
            self._values, tuple(zip(self._lows.tolist(), self._highs.tolist(), strict=True))
        )
        """The questions that follow have no other ends."""
        self._sets = np.zeros(0, int)

    def wanted(self, sigma: float, growth: float) -> Wanted:
        """For about that noise in the tails. A set is as rare as the rows from it outwards."""
        self._sets = self.density.sets(sigma, growth)
        shares = np.zeros(self._sets.max() + 1)
        np.maximum.at(shares, self._sets, self.density.outer() / self._rows)
        return Wanted(replace(self.finest, sets=tuple(self._sets.tolist())), shares)

    def observe(self, counts: Counts, is_low: bool) -> None:
        """If clipped people make the counts low, the marginals tell how many rows there are."""
        lost = np.clip(self.density.rows.sum() / max(counts.rows.sum(), 1), 1, 2) if is_low else 1
        members = self._sets == np.arange(counts.rows.size)[:, None]
        self.density.observe(members, counts.rows * lost, counts.sigmas * lost)
        self.density.fit()

    def reach(self) -> float:
        """The error of the mean, in the column's deviations, for noise of one row."""
        scores, weights = self._scores(), self.density.rows
        deviation = np.sqrt(np.cov(scores, aweights=weights, ddof=0)) if scores.size > 1 else 1
        return 1 / (max(float(deviation), 0.1) * max(weights.sum(), self._rows / 10))

    def average(self, asker: PrivateAsker) -> None:
        scores = self._scores()
        total = asker.total(self.finest, scores, 1)
        self.density.observe_sum(scores, total, asker.sigma(1))
        self.density.refit()

    def _scores(self) -> Array:
        """Each cell's clipped value, from -1 to 1."""
        rows, middles = self.density.rows, (self.density.low + self.density.high) / 2
        ends = np.interp([_CLIPPED, 1 - _CLIPPED], np.cumsum(rows) / rows.sum(), middles)
        ends = np.clip(ends + np.ptp(ends) * np.array([-0.05, 0.05]), middles[0], middles[-1])
        # About the middle of the range a row weighs least, and about the mean their number does.
        centre = (ends.mean() + np.clip(middles, *ends) @ rows / rows.sum()) / 2
        scores = np.clip(middles, *ends) - centre
        return scores / np.abs(scores).max() if scores.any() else scores + 1

    def result(self, column: Column, is_declared: bool) -> tuple[Column, dict[int, float]]:
        """`column` in fine bins, and the rows of each of their codes."""
        density, inside = self.density, self.density.inside()
        rows = np.bincount(density.code, density.rows * inside)
        weights = np.where(inside, np.maximum(density.rows, 2 * FILLER), FILLER / 1e3)
        # Declared bounds keep every cell, and any code its likeliest, if with next to no rows.
        is_spare = density.code == column.spare
        for code in np.setdiff1d(density.code[~is_spare], density.code[inside]):
            inside[np.argmax(density.rows * (density.code == code))] = True
        is_declared = is_declared and not column.anchor
        inside |= is_declared & ~is_spare
        ends = (self._lows, self._highs) if is_declared else (density.low, density.high)
        cells = zip(*(x[inside].tolist() for x in (*ends, density.code, weights)), strict=True)
        bins = tuple(Bin(a, b, code, float(f"{weight:.4g}")) for a, b, code, weight in cells)
        labels = column.labels
        if (inside & is_spare).any():
            labels = tuple(x for x in labels if x.role != "omitted")
        counted = {int(code): float(rows[code]) for code in np.unique(density.code)}
        return replace(column, bins=bins, labels=labels), counted
