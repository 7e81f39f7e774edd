"""What lies inside the codes of a column of numbers: its tails are counted, then its mean."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from tabveil.columns.asking import Answer
from tabveil.columns.encode.codes import values_of
from tabveil.columns.encode.column import Bin, Column
from tabveil.columns.encode.questions import Ranges
from tabveil.columns.encode.relations import Among
from tabveil.measurements.evidence import Evidence
from tabveil.measurements.significance import LIKELY, SURE, threshold
from tabveil.runtime.arrays import Array
from tabveil.synth.discover.asking import PrivateAsker
from tabveil.synth.discover.density import Density
from tabveil.synth.discover.grouping import FILLER
from tabveil.synth.discover.spares import Subcode, parts_of
from tabveil.synth.discover.survey import Discovery
from tabveil.synth.discover.top_codes import Heaps, with_heaps

_ROUNDS = (0.25, 0.4)
"""Parts of the allowance, whose rest is for the means. Chosen on benchmarks/studies.py."""
_CLIPPED = 0.004
"""The share of rows at each end that count for a mean as if they were no further out."""
_SIDES = (-1, -2)
"""In place of a code, for the parts below and above a column's edges."""


def has_shape(column: Column) -> bool:
    """Whether some code stands for several values."""
    bins = column.regular_bins
    several = len(bins) > len({b.code for b in bins}) or any(b.low < b.high for b in bins)
    return several and not column.formula


class Shapes:
    """The columns that `heaps` names, each on a fine grid."""

    def __init__(
        self,
        heaps: Mapping[str, Heaps],
        found: Discovery,
        evidence: Mapping[str, Evidence],
        rows: float,
    ) -> None:
        self._shapes = [_Shape(found.columns[x], heaps[x], found, evidence[x]) for x in heaps]
        self._found, self._rows = found, rows

    def questions(self) -> list[Ranges]:
        """Those that are asked later have no other ends."""
        return [shape.finest for shape in self._shapes]

    def count(self, asker: PrivateAsker) -> dict[str, Answer]:
        """The same histograms count each spare code's ranges, for nothing. Returns those."""
        needs = np.array([max(x.density.rows.sum(), self._rows / 10) ** -0.5 for x in self._shapes])
        outside = {}
        for shape, share in zip(self._shapes, needs / needs.sum(), strict=True):
            counts = np.array([shape.count(asker.scaled(part * share)) for part in _ROUNDS])
            mean = np.average(counts, axis=0, weights=_ROUNDS)
            outside[shape.column.name] = Answer(mean, asker.sigma(sum(_ROUNDS) * share))
        return outside

    def unconfirmed(self) -> Iterator[tuple[Subcode, Answer]]:
        """The ranges beyond sharp edges, where the fit may have only noise, with its rows there."""
        return (x for shape in self._shapes for x in shape.unconfirmed())

    def settle(self, parts: Mapping[str, Sequence[Subcode]]) -> None:
        for shape in self._shapes:
            shape.settle([part for part in parts[shape.column.name] if part.code in _SIDES])

    def finish(self, asker: PrivateAsker) -> Iterator[tuple[Column, dict[int, float]]]:
        """Spends all on the means. Each column in fine bins, with the rows of each of its codes."""
        # The worst mean is least when a column's rho grows as the square of its error for one rho.
        needs = np.array([shape.reach(self._rows) ** 1.5 for shape in self._shapes])
        for shape, share in zip(self._shapes, needs / needs.sum(), strict=True):
            name = shape.column.name
            shape.average(asker.scaled(share))
            yield shape.result(self._found.columns[name], self._found.sketches[name].spec.is_full)


class _Shape:
    def __init__(self, column: Column, heaps: Heaps, found: Discovery, evidence: Evidence) -> None:
        bins = with_heaps(column.regular_bins, heaps)
        self.column, self._values = column, values_of(column, found.columns)
        self.density = density = Density.of(bins, column.unit, list(heaps))
        others = np.setdiff1d(np.arange(column.size), density.code)
        for view in evidence.views(list(found.columns).index(column.name)):
            cells = np.array(view.query[0].cells)
            sets = np.setdiff1d(cells[density.code], cells[others])
            density.observe(cells[density.code] == sets[:, None], view.counts[sets], view.sigma)
        density.fit()
        self._lows, self._highs = density.low.copy(), density.high.copy()
        self._lows[0], self._highs[-1] = bins[0].low, bins[-1].high
        self._ranges = tuple(zip(self._lows.tolist(), self._highs.tolist(), strict=True))
        self._outside = [x for x in parts_of(column) if x.ranges] if column.spare else []
        self._sigma = 0.0
        self._beyond: dict[int, Array] = {}
        self._empty, self._held = np.zeros((2, density.rows.size), bool)

    @property
    def finest(self) -> Ranges:
        outside = (ends for part in self._outside for ends in part.ranges)
        return Ranges(self._values, tuple(sorted([*self._ranges, *outside])))

    def count(self, asker: PrivateAsker) -> Array:
        """Returns the rows in each of the spare code's parts that has ranges."""
        self._sigma = asker.sigma(1)
        sets = self.density.sets(self._sigma / (1 + asker.clips))
        size = int(sets.max()) + 1
        cells = [*zip(self._ranges, sets.tolist(), strict=True)]
        cells += [(x, i) for i, part in enumerate(self._outside, size) for x in part.ranges]
        answer = asker.fine_histogram(Ranges(self._values, *zip(*sorted(cells), strict=True)), 1)
        if answer.sigma < self._sigma:  # The marginals know better how many rows there are.
            lost = np.clip(self.density.rows.sum() / max(answer.counts[:size].sum(), 1), 1, 2)
            answer = Answer(answer.counts * lost, answer.sigma * lost)
        self._sigma = answer.sigma
        self.density.observe(sets == np.arange(size)[:, None], answer.counts[:size], answer.sigma)
        self.density.fit()
        return answer.counts[size:]

    def unconfirmed(self) -> Iterator[tuple[Subcode, Answer]]:
        masks = self.density.ends(threshold(self._sigma, SURE), 0.75 * self._sigma, likely=True)
        self._beyond = dict(zip(_SIDES, masks, strict=True))
        for code, cells in self._beyond.items():
            if cells.any() and not self.column.anchor and not np.all(masks, axis=0).any():
                ends = ((float(self._lows[cells][0]), float(self._highs[cells][-1])),)
                rows = Answer(self.density.rows[cells].sum(keepdims=True), 1.2 * self._sigma)
                yield Subcode(code, Among(self.column, ends), LIKELY, ends), rows

    def settle(self, parts: Sequence[Subcode]) -> None:
        for part in parts:
            cells = self._beyond[part.code]
            self.density.recount(cells, part.rows, max(part.rows / 4, self._sigma / 10))
            (self._held if part.rows else self._empty)[cells] = True
        if parts:
            self.density.fit()

    def reach(self, rows: float) -> float:
        """The error of the mean, in the column's deviations, for noise of one row."""
        scores, weights = self._scores(), self.density.rows
        deviation = np.sqrt(np.cov(scores, aweights=weights, ddof=0)) if scores.size > 1 else 1
        return 1 / (max(float(deviation), 0.1) * max(weights.sum(), rows / 10))

    def average(self, asker: PrivateAsker) -> None:
        scores = self._scores()
        total = asker.total(Ranges(self._values, self._ranges), scores, 1)
        self.density.observe(scores[None], np.array([total]), asker.sigma(1))
        self.density.fit()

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
        density = self.density
        inside = np.where(self._held, density.inside(0), density.inside(0.75 * self._sigma))
        inside &= ~self._empty
        rows = np.bincount(density.code, density.rows * inside)
        weights = np.where(inside, np.maximum(density.rows, 2 * FILLER), FILLER / 1e3)
        # Declared bounds keep every cell, and any code its likeliest, if with next to no rows.
        for code in np.setdiff1d(density.code, density.code[inside]):
            inside[np.argmax(density.rows * (density.code == code))] = True
        is_declared = is_declared and not column.anchor
        ends = (self._lows, self._highs) if is_declared else (density.low, density.high)
        cells = zip(*(x.tolist() for x in (*ends, density.code, weights, inside)), strict=True)
        bins = [
            Bin(a, b, c, float(f"{w:.4g}")) for a, b, c, w, keep in cells if keep or is_declared
        ]
        bins += [b for b in column.bins if b.code == column.spare]
        counted = {int(code): float(rows[code]) for code in np.unique(density.code)}
        return replace(column, bins=tuple(sorted(bins, key=lambda b: b.low))), counted
