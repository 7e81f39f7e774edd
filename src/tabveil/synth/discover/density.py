"""A column's distribution on a fine grid, fitted to noisy counts of any sets of its cells.

The log density is taken to bend little from cell to cell. So a thin tail goes on as the counts
before it fall, and noise in an empty range raises nothing. The prior has heavy tails, which lets a
real edge or heap stand.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from tabveil.columns.encode.column import Bin
from tabveil.measurements.significance import CLEAR, HINT, LIKELY, SURE, threshold
from tabveil.runtime.arrays import Array
from tabveil.synth.discover.grouping import FILLER

_GROWTH = 0.5
"""Outside the known values, a cell is at most half as wide as it is far from them."""
_REACH = 60
"""How many times the known values' span the grid goes beyond them."""
_BEND, _BEND_WITH_SLOPE, _FREEDOM = 0.02, 0.12, 2.0
"""The prior's scale, its growth with the slope, and its degrees of freedom. Chosen on the number
columns of the benchmark tables."""
_THINNING = 3.0
"""The power by which the heaviest tail that still has a variance falls."""
_LEAST_FALL = 0.25
"""How far along the axis a normal tail goes while its rows fall to a third, near its last 5%."""
_STEPS, _RIDGE = 12, 1e-3
_DENSE_CELLS = 300
"""A large budget makes a cell for each of thousands of values. Past this, sparse is quicker."""
_FEW = 32
"""So few numbers may be codes, of which one can be common and the next absent."""


@dataclass
class Density:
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
    """False beyond the values that the survey saw."""
    last_known: Array
    """True for an exact value at an end of those that the survey saw. The column may end there."""
    _sigma: float = np.inf
    _sets: list[Array] = field(default_factory=list)
    _counts: list[Array] = field(default_factory=list)

    @classmethod
    def of(cls, bins: Sequence[Bin], unit: float, tall: Sequence[float] = ()) -> "Density":
        """`unit` is the step of the column's grid, in ticks. `tall` are known to be heaps."""
        known = [b for b in bins if b.weight > FILLER]
        low, high, rows = np.array([(b.low, b.high, b.weight) for b in known]).T
        heights = rows / np.maximum(high - low + 1, unit)
        beside = np.pad(heights, 1, mode="edge" if heights.size == 1 else "reflect")
        touching = np.pad(low[1:] - high[:-1] <= unit, 1)
        around = np.maximum(beside[:-2] * touching[:-1], beside[2:] * touching[1:])
        heaps = (low == high) & ((heights > 2.5 * around) | (low % unit != 0) | np.isin(low, tall))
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
        reach = _REACH * max(high[-1] - low[0], unit)
        cells = []
        for b in bins:
            ends = max(b.low, low[0] - reach), min(b.high, high[-1] + reach)
            for start, end in _cut(*ends, low[body], high[body], widths[body], unit):
                points = end // unit - math.ceil(start / unit) + 1
                if points > 0 or b.low == b.high or b.weight > FILLER:
                    share = b.weight * (end - start + 1) / (b.high - b.low + 1)
                    cells.append((start, end, b.code, share * (b.weight > FILLER), max(points, 1)))
        first, last, code, mass, points = np.array(cells).T
        smooth = ~((first == last) & np.isin(first, low[heaps]))
        for order in (np.flatnonzero(smooth), np.flatnonzero(smooth)[::-1]):
            for before, i in itertools.pairwise(order):
                mass[i] = mass[i] or 0.4 * mass[before]
        at_end = (first == last) & np.isin(first, [b.low for b in (known[0], known[-1])])
        at_end &= np.isin(first, low[low == high])
        surveyed, mass = (last >= low[0]) & (first <= high[-1]), np.maximum(mass, 1e-9)
        return cls(first, last, code.astype(int), mass, points, smooth, surveyed, at_end)

    def observe(self, members: Array, counts: Array, sigma: float) -> None:
        """Count k is the sum over the cells of their rows times `members[k]`."""
        self._sigma = min(self._sigma, sigma)
        self._sets.append(members / sigma)
        self._counts.append(counts / sigma)
        # The fit's gradient vanishes where it has no rows, so a far cluster is put in by hand.
        for inside, count in zip(members, counts, strict=True) if members.dtype == bool else ():
            is_zero = inside.sum() == 1 and self.high[inside] == 0
            if is_zero and count > self.rows[inside] + threshold(sigma, LIKELY):
                self.smooth[inside], self.rows[inside] = False, count
            if count > max(threshold(sigma, LIKELY, counts.size), 4 * self.rows[inside].sum()):
                self.rows[inside] *= count / self.rows[inside].sum()

    def sets(self, sigma: float) -> Array:
        """What to count next: each heap, and runs of cells that get lighter towards the ends."""
        sets, total = np.arange(self.rows.size), self.rows.sum()
        below = np.cumsum(self.rows) - self.rows / 2
        lower, few = below < total / 2, threshold(sigma, CLEAR)
        for side in (np.flatnonzero(lower), np.flatnonzero(~lower)[::-1]):
            outer = held = 0.0
            name, beyond = None, True
            for i in side:
                # Many rows where the survey saw none may belong further in, so they are set apart.
                if beyond and self.surveyed[i]:
                    name, beyond = None if outer > few else name, False
                empty = outer < 0.15 * sigma < outer + self.rows[i]  # Where the fit expects nobody.
                if self.smooth[i] and not (self.low[i] == self.high[i] == 0 and self.rows[i] > 2):
                    full = held + self.rows[i] / 2 > np.clip(outer / 2, 1.5 * sigma, total / 25)
                    if name is None or empty or full or self.last_known[i]:
                        name, held = i, 0.0
                    sets[i], held = name, held + self.rows[i]
                elif outer < max(few, self.rows[i]):  # Rows beyond a top code are counted apart.
                    name = None
                outer += self.rows[i]
        return np.unique(sets, return_inverse=True)[1]

    def ends(self, most: float, sigma: float, likely: bool = False) -> list[Array]:
        """For each side, the cells beyond a sharp edge, if under `most` rows lie there.

        With `likely`, a last known value is an edge too.
        """
        heights, masks = self.rows / self.points, []
        for order in (np.arange(heights.size), np.arange(heights.size)[::-1]):
            edge = (heights[order][1:] > 5 * heights[order][:-1]) & (self.rows[order][1:] > sigma)
            edge |= likely & self.last_known[order][1:]
            cuts = np.flatnonzero(edge & (np.cumsum(self.rows[order])[:-1] < most))
            masks.append(np.isin(np.arange(order.size), order[: cuts.max(initial=-1) + 1]))
        return masks

    def inside(self, sigma: float) -> Array:
        """Without the far ends that hold under a row, or only noise beyond a sharp edge."""
        outer = np.minimum(np.cumsum(self.rows), np.cumsum(self.rows[::-1])[::-1])
        keep = (outer >= 0.7) & ~np.any(self.ends(threshold(sigma, HINT), sigma), axis=0)
        keep[self.rows.argmax()] = True
        return keep

    def recount(self, cells: Array, rows: float, sigma: float) -> None:
        """A finer count of a few cells, which says nothing of how well the others are known."""
        usual = self._sigma
        self.observe(cells[None], np.array([rows]), sigma)
        self._sigma = usual

    def fit(self) -> None:
        """Gauss-Newton on the log of the rows, with the prior's weights renewed at each step."""
        if not self._sets:
            return
        sets, counts = np.vstack(self._sets), np.concatenate(self._counts)
        bends, slopes, usual, loose = self._prior()
        if self.rows.size > _DENSE_CELLS:
            from scipy.sparse import csr_array

            bends, slopes = csr_array(bends), csr_array(slopes)
        logs, offset = np.log(self.rows), np.log(self.points)
        usual = usual + bends @ offset

        def cost(logs: Array, scales: Array) -> float:
            misfit = sets @ np.exp(logs) - counts
            prior = np.log1p(((bends @ logs - usual) / scales) ** 2 / _FREEDOM).sum()
            return float(misfit @ misfit + (_FREEDOM + 1) * prior)

        for step in range(_STEPS):
            bend = bends @ logs - usual
            scales = _BEND + loose + _BEND_WITH_SLOPE * np.abs(slopes @ (logs - offset))
            scales *= 1 + 3 * 0.5**step  # From a loose prior, so that it finds the edges first.
            weights = (_FREEDOM + 1) / (_FREEDOM * scales**2 + bend**2)
            jacobian = sets * np.exp(logs)
            gradient = jacobian.T @ (jacobian.sum(axis=1) - counts) + bends.T @ (weights * bend)
            move = _solved(jacobian, (bends.T * weights) @ bends, gradient)
            before = cost(logs, scales)
            trials = (np.clip(logs - move / 2**k, -200, 30) for k in range(8))
            logs = next((x for x in trials if cost(x, scales) < before), logs)
        self.rows = np.exp(logs)
        self._thin_tails(sets)

    def _thin_tails(self, sets: Array) -> None:
        """Rows too few to be told from noise cannot lie far out, where they would move the mean."""
        middles, heights = (self.low + self.high) / 2, self.rows / self.points
        centre = np.interp(0.5, np.cumsum(self.rows) / self.rows.sum(), middles)
        for side in (-1, 1):
            order = np.flatnonzero(self.smooth & (side * (middles - centre) > 0))[::-side]
            seen = order[np.cumsum(self.rows[order]) > threshold(self._sigma, CLEAR)]
            if seen.size:
                ratios = (middles[order] - centre) / (middles[seen[0]] - centre)
                most = heights[seen[0]] * ratios**-_THINNING * self.points[order]
                self._cap(order[ratios > 2], most[ratios > 2])
            if order.size > 1:
                self._cap(order, self._continued(order, sets))

    def _cap(self, cells: Array, most: Array) -> None:
        self.rows[cells] = np.minimum(self.rows[cells], np.maximum(most, 1e-9))

    def _continued(self, order: Array, sets: Array) -> Array:
        """The most rows for one side's cells, outermost first, if it falls on as it was seen to.

        Rows are seen where they are if the counts would differ with them all one cell further in.
        """
        rows, ends = self.rows[order], self._axis(np.array([self.low - 0.5, self.high + 0.5]))
        outer, (near, far) = np.cumsum(rows), np.sort(np.abs(ends[:, order]), axis=0)
        moved = np.cumsum(sets[:, order] * rows, axis=1)[:, :-1] - sets[:, order[1:]] * outer[:-1]
        seen = outer[:-1][np.linalg.norm(moved, axis=0) > threshold(1, LIKELY, order.size)].min(
            initial=outer[-1] / 4
        )
        start, before = np.interp([seen, 3 * seen], outer, near)
        # Near the middle every distribution falls more slowly than its tail will, a light one most:
        # from a normal to a Pareto, the tail's fall is about the square of that at the last eighth.
        fall = max(start - before, _LEAST_FALL)
        fall = max(fall * min(fall, 1) ** (4 * seen / outer[-1]), _LEAST_FALL)
        beyond = seen * 3.0 ** (-np.maximum(np.array([near, far]) - start, 0) / fall)
        return np.where(near > start + fall, beyond[0] - beyond[1], np.inf)

    def _axis(self, values: Array) -> Array:
        """Linear within the quartiles, and logarithmic far from them."""
        rows, middles = self.rows[self.smooth], (self.low + self.high)[self.smooth] / 2
        ranks = (np.cumsum(rows) - rows / 2) / rows.sum()
        first, middle, third = np.interp([0.25, 0.5, 0.75], ranks, middles)
        return np.arcsinh((values - middle) / (1.5 * (third - first) + 1))

    def _prior(self) -> tuple[Array, Array, Array, Array]:
        """For each inner cell: its height over the line through its neighbours, and their slope,
        as linear maps; the height to expect; and how much further from that it may be.

        Far from the middle the axis is logarithmic. Each tail is expected to be normal on it, with
        the spread that it has between 90% and 98%: light for a height, log-normal for a cost.
        """
        middles, cells = (self.low + self.high) / 2, np.flatnonzero(self.smooth)
        bends, slopes = np.zeros((2, max(cells.size - 2, 0), middles.size))
        if cells.size <= 2:
            return bends, slopes, np.zeros(0), np.zeros(0)
        rows, at = self.rows[cells], np.arange(cells.size - 2)
        ranks = (np.cumsum(rows) - rows / 2) / rows.sum()
        axis = self._axis(middles[cells])
        before, after = np.diff(axis)[:-1], np.diff(axis)[1:]
        share = before / np.maximum(before + after, 1e-300)
        bends[at, cells[:-2]], bends[at, cells[1:-1]], bends[at, cells[2:]] = share - 1, 1, -share
        slopes[at, cells[:-2]], slopes[at, cells[2:]] = -0.5, 0.5
        spreads = np.diff(np.interp([0.02, 0.1, 0.9, 0.98], ranks, axis))[::2] / 0.77
        curvatures = np.clip(spreads, 0.3, None) ** -2.0
        outer = np.select([ranks < 0.1, ranks > 0.9], curvatures)[1:-1]
        # Single values that lie far apart, as counts do, say little of one another.
        is_common = (self.points == 1) & (self.rows > threshold(self._sigma, SURE))
        loose = np.where(is_common[cells[1:-1]], before * after, 0)
        return bends, slopes, outer * before * after / 2, loose


def _solved(jacobian: Array, prior: Array, gradient: Array) -> Array:
    """The Gauss-Newton step. A sparse `prior` keeps the counts as unknowns of their own."""
    size = gradient.size
    if isinstance(prior, np.ndarray):
        return np.linalg.solve(jacobian.T @ jacobian + prior + _RIDGE * np.eye(size), gradient)
    from scipy.sparse import block_array, csr_array, eye_array
    from scipy.sparse.linalg import spsolve

    sets, count = csr_array(jacobian), len(jacobian)
    blocks = [[prior + _RIDGE * eye_array(size), sets.T], [sets, -eye_array(count)]]
    return spsolve(block_array(blocks, format="csc"), np.r_[gradient, np.zeros(count)])[:size]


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
