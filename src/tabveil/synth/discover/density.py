"""A column's distribution on a fine grid, fitted to noisy counts of any sets of its cells.

The log density is taken to bend little from cell to cell. So a thin tail goes on as the counts
before it fall, and noise in an empty range raises nothing. The prior has heavy tails, which lets a
real edge or heap stand.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tabveil.measurements.significance import CLEAR, HINT, LIKELY, SURE, threshold
from tabveil.runtime.arrays import Array
from tabveil.synth.discover.grid import NO_ROWS, Grid

_STEEP = 0.04
"""A tail that is this short on the axis, a third of a normal one, may be the blur of an end."""
_BEND, _BEND_WITH_SLOPE, _FREEDOM = 0.02, 0.12, 2.0
"""The prior's scale, its growth with the slope, and its degrees of freedom. Chosen on the number
columns of the benchmark tables."""
_THINNING = 3.0
"""The power by which the heaviest tail that still has a variance falls."""
_LEAST_FALL = 0.25
"""How far along the axis a normal tail goes while its rows fall to a third, near its last 5%."""
_STEPS, _RIDGE = 12, 1e-3
_LOOSE_STEPS, _SETTLED = 5, 0.1
"""Once the prior is within a tenth of its scale, a fit ends when chi-squared falls by less."""
_DENSE_CELLS = 400
"""A large budget makes a cell for each of thousands of values. Past this, sparse is quicker."""


@dataclass
class Density(Grid):
    """Each count is kept over its noise, and with its cells' scores."""

    _sigma: float = np.inf
    _sets: list[Array] = field(default_factory=list)
    _counts: list[float] = field(default_factory=list)
    _noises: list[float] = field(default_factory=list)

    def observe(self, members: Array, counts: Array, sigma: Array | float) -> None:
        """Count k is the sum of the rows of the cells `members[k]`."""
        sigmas = np.broadcast_to(sigma, counts.shape)
        self._sigma = sigmas.min(initial=self._sigma)
        for inside, count, noise in zip(members, counts, sigmas, strict=True):
            self.observe_sum(inside, count, noise)
            # The fit's gradient vanishes where it has no rows, so a far cluster is put in by hand.
            rows = self.rows[inside].sum()
            is_zero = inside.sum() == 1 and self.high[inside] == 0
            if is_zero and count > rows + threshold(noise, LIKELY):
                self.smooth[inside], self.rows[inside] = False, count
            elif count > max(threshold(noise, LIKELY, counts.size), 4 * rows):
                self.rows[inside] *= count / rows
            elif rows > 4 * max(count, noise) and self.foreign[inside].all():  # A blind start.
                self.rows[inside] *= max(count, noise) / rows

    def observe_sum(self, scores: Array, total: float, sigma: float) -> None:
        """Of each cell's rows times its score."""
        self._sets.append(scores)
        self._counts.append(total / sigma)
        self._noises.append(sigma)

    def _scores(self) -> Any:
        """(counts, cells), each over its noise. It is sparse if there are many cells."""
        if self.rows.size <= _DENSE_CELLS:
            return np.vstack(self._sets) / np.array(self._noises)[:, None]
        from scipy.sparse import csr_array

        cells = [np.flatnonzero(x) for x in self._sets]
        values = [x[at] / s for x, at, s in zip(self._sets, cells, self._noises, strict=True)]
        ends, shape = np.cumsum([0, *map(len, cells)]), (len(cells), self.rows.size)
        return csr_array((np.concatenate(values), np.concatenate(cells), ends), shape)

    def split(self) -> None:
        """Halve the cells that the fit finds heavier than the survey did."""
        for _ in range(3):
            room = np.clip(self.outer() / 4, self.rows.sum() / 500, self.rows.sum() / 50)
            heavy = (self.rows > 1.5 * room) & (self.points > 1)
            old = np.repeat(np.arange(heavy.size), 1 + heavy)
            firsts = np.flatnonzero(np.diff(old) == 0)
            for name in ("low", "high", "code", "rows", "points", "smooth", "surveyed", "foreign"):
                setattr(self, name, getattr(self, name)[old])
            self._sets = [x[old] for x in self._sets]
            for i in firsts:
                half = self.points[i] // 2
                cut = (math.ceil(self.low[i] / self.unit) + half) * self.unit
                self.high[i], self.low[i + 1] = cut - 1, cut
                self.rows[i : i + 2] *= np.array([half, self.points[i] - half]) / self.points[i]
                self.points[i : i + 2] = half, self.points[i] - half

    def prune(self) -> None:
        """Empty the doubtful cells, unless a matched filter shows that they have rows."""
        sets = self._scores()
        misfit, empty = sets @ self.rows - self._counts, np.zeros(self.rows.size, bool)
        for cells, rate in self._doubts():
            signal = sets @ (self.rows * cells)
            bar = threshold(float(np.linalg.norm(signal)), rate)
            empty |= cells & (signal @ (signal - misfit) < bar)
        empty[self.rows.argmax()] = False
        self.smooth[empty], self.rows[empty] = False, NO_ROWS
        self.refit()

    def _doubts(self) -> Iterator[tuple[Array, float]]:
        """Sets of cells that may hold only noise, each with the rate of false alarms to allow."""
        cells = np.arange(self.rows.size)
        beside = np.convolve(self.surveyed & (self.points == 1), [1, 1, 1], "full")[1:-1] > 0
        near = LIKELY if self.surveyed.sum() == 1 else CLEAR  # Few columns have but one value.
        for i in np.flatnonzero(~self.surveyed & ~self.smooth):
            yield cells == i, near if beside[i] else SURE / 10
        stretches = np.cumsum(~self.foreign)
        for stretch in np.unique(stretches[self.foreign]):
            own = self.foreign & self.smooth & (stretches == stretch)
            yield own, near
            yield own & ~beside, SURE  # The rare 1 of a flag vouches for no 2.
        widths = np.ptp(self._axis(np.array([self.low - 0.5, self.high + 0.5])), axis=0)
        for order in (cells, cells[::-1]):
            # How far along the axis the rows outside each cell would reach at its density.
            outer = np.cumsum(self.rows[order])
            is_steep = outer[:-1] * (widths / self.rows)[order][1:] < _STEEP
            is_last = (np.cumsum(self.surveyed[order]) == 1) & self.surveyed[order]
            is_last = (is_last & (self.points[order] == 1))[1:]
            for edge in np.flatnonzero((is_steep | is_last) & (outer[:-1] < 10 * self._sigma)):
                # After a common value a tail would show well, and a heap there is likely a cap.
                end = order[edge + 1]
                is_common = is_last[edge] and self.rows[end] > 8 * self._sigma
                rate = LIKELY if is_common else HINT
                beyond = np.isin(cells, order[: edge + 1]) & (self.smooth | self.surveyed)
                yield beyond, rate if self.smooth[end] else CLEAR

    def inside(self) -> Array:
        """Without the cells that were pruned, and the far ends that are mere extrapolation."""
        keep = self.outer() >= max(0.7, self._sigma / 8)
        keep &= self.smooth | (self.rows > 100 * NO_ROWS)
        keep[self.rows.argmax()] = True
        return keep

    def fit(self, first_step: int = 0) -> None:
        """Gauss-Newton on the log of the rows, with the prior's weights renewed at each step."""
        if not self._sets:
            return
        sets, counts = self._scores(), np.array(self._counts)
        cells, bends, usual, loose = self._prior()
        logs, offset = np.log(self.rows), np.log(self.points)
        usual = usual + (bends * offset[cells]).sum(axis=0)
        pairs = (cells[:, None] * logs.size + cells).ravel()

        def cost(logs: Array, scales: Array) -> float:
            misfit, bend = sets @ np.exp(logs) - counts, (bends * logs[cells]).sum(axis=0) - usual
            return (
                misfit @ misfit + (_FREEDOM + 1) * np.log1p((bend / scales) ** 2 / _FREEDOM).sum()
            )

        for step in range(first_step, _STEPS):
            bend, heights = (bends * logs[cells]).sum(axis=0) - usual, (logs - offset)[cells]
            scales = _BEND + loose + _BEND_WITH_SLOPE * np.abs(heights[2] - heights[0]) / 2
            scales *= 1 + 3 * 0.5**step  # From a loose prior, so that it finds the edges first.
            weighted = bends * ((_FREEDOM + 1) / (_FREEDOM * scales**2 + bend**2))
            jacobian = sets * (rows := np.exp(logs))
            gradient = (sets @ rows - counts) @ jacobian
            gradient += np.bincount(cells.ravel(), (weighted * bend).ravel(), logs.size)
            move = _solved(jacobian, pairs, (weighted[:, None] * bends).ravel(), gradient)
            before = cost(logs, scales)
            trials = ((logs - move / 2**k).clip(-200, 30) for k in range(8))
            costs = ((x, cost(x, scales)) for x in trials)
            logs, after = next((x for x in costs if x[1] < before), (logs, before))
            if step >= _LOOSE_STEPS and before - after < _SETTLED:
                break
        self.rows = np.exp(logs)
        self._thin_tails(sets)

    def refit(self) -> None:
        """After a small change, which leaves the edges where they were found."""
        self.fit(_LOOSE_STEPS)

    def _thin_tails(self, sets: Any) -> None:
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
        self.rows[cells] = np.minimum(self.rows[cells], np.maximum(most, NO_ROWS))

    def _continued(self, order: Array, sets: Any) -> Array:
        """The most rows for one side's cells, outermost first, if it falls on as it was seen to.

        Rows are seen where they are if the counts would differ with them all one cell further in.
        """
        rows, ends = self.rows[order], self._axis(np.array([self.low - 0.5, self.high + 0.5]))
        outer, (near, far) = np.cumsum(rows), np.sort(np.abs(ends[:, order]), axis=0)
        own = sets[:, order]
        own = own if isinstance(own, np.ndarray) else own[np.diff(own.indptr) > 0].toarray()
        moved = np.cumsum(own * rows, axis=1)[:, :-1] - own[:, 1:] * outer[:-1]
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

    def _prior(self) -> tuple[Array, Array, Array, Array]:
        """For each inner cell: it between its neighbours, and the factors of those three that give
        its height over their line, both (3, cells); the height to expect; and how much further from
        that it may be.

        Far from the middle the axis is logarithmic. Each tail is expected to be normal on it, with
        the spread that it has between 90% and 98%: light for a height, log-normal for a cost.
        """
        middles, cells = (self.low + self.high) / 2, np.flatnonzero(self.smooth)
        if cells.size <= 2:
            return np.zeros((3, 0), int), np.zeros((3, 0)), np.zeros(0), np.zeros(0)
        rows = self.rows[cells]
        ranks = (np.cumsum(rows) - rows / 2) / rows.sum()
        axis = self._axis(middles[cells])
        before, after = np.diff(axis)[:-1], np.diff(axis)[1:]
        share = before / np.maximum(before + after, 1e-300)
        bends = np.array([share - 1, np.ones(share.size), -share])
        spreads = np.diff(np.interp([0.02, 0.1, 0.9, 0.98], ranks, axis))[::2] / 0.77
        curvatures = np.clip(spreads, 0.3, None) ** -2.0
        outer = np.select([ranks < 0.1, ranks > 0.9], curvatures)[1:-1]
        # Single values that lie far apart, as counts do, say little of one another.
        is_common = (self.points == 1) & (self.rows > threshold(self._sigma, SURE))
        loose = np.where(is_common[cells[1:-1]], before * after, 0)
        return (
            np.array([cells[:-2], cells[1:-1], cells[2:]]),
            bends,
            outer * before * after / 2,
            loose,
        )


def _solved(jacobian: Any, places: Array, prior: Array, gradient: Array) -> Array:
    """The Gauss-Newton step. The `prior`'s entries add up at their flat `places` in the Hessian."""
    size = gradient.size
    if isinstance(jacobian, np.ndarray):
        hessian = jacobian.T @ jacobian
        np.add.at(hessian.reshape(-1), places, prior)
        hessian.flat[:: size + 1] += _RIDGE
        return np.linalg.solve(hessian, gradient)
    from scipy.sparse import block_array, csr_array, eye_array
    from scipy.sparse.linalg import spsolve

    # The counts stay unknowns of their own, so that the system stays sparse.
    sets, count = csr_array(jacobian), jacobian.shape[0]
    banded = csr_array((prior, np.divmod(places, size)), (size, size)) + _RIDGE * eye_array(size)
    system = block_array([[banded, sets.T], [sets, -eye_array(count)]], format="csc")
    return spsolve(system, np.r_[gradient, np.zeros(count)])[:size]
