"""The kernels' table and its gradient, with the work on them dealt out among threads."""

from collections.abc import Iterable

import numpy as np

from tabveil.runtime.arrays import Array
from tabveil.runtime.executor import each_on_a_thread
from tabveil.synth.generate.mixture import kernels
from tabveil.synth.generate.mixture.losses import MarginalLoss
from tabveil.synth.generate.mixture.moments import MomentLoss

_MOST_LANES, _WORK_FOR_A_LANE = 8, 150_000
"""In blocks of the kernel, times particles. Less takes little longer than waking a thread."""


class Lanes:
    """Each thread has some of the terms, a gradient of its own for them, and some of the columns.

    No sum depends on which thread is quicker.
    """

    def __init__(
        self, loss: MarginalLoss, moments: MomentLoss | None, particles: int, threads: int
    ) -> None:
        if particles > kernels.W:
            raise ValueError(f"a mixture has at most {kernels.W} particles")
        self._loss, self._moments, self._particles = loss, moments, particles
        _, a, _, b, _, c, _ = loss.terms.T
        blocks, self._codes = -(-a * b // 4) * (1 - (-c // 3)), int(loss.columns[:, 1].max())
        count = int(
            np.clip(blocks.sum() * particles // _WORK_FOR_A_LANE, 1, min(threads, _MOST_LANES))
        )
        # The first lane has the moments too, which take about this long.
        head_start = 250 + self._codes + moments.entries / 20 if moments else 0
        self._terms = [loss.terms[own] for own in _dealt(blocks, count, head_start)]
        sizes, height = loss.columns[:, 1] - loss.columns[:, 0], loss.height + kernels.SPARE_ROWS
        self._columns = [loss.columns[own] for own in _dealt(sizes, count)]
        self._merges = [_pairs(loss.merges[x[3] : x[4]] for x in own) for own in self._columns]
        self._merged = [np.unique(merges[:, 1]) for merges in self._merges]
        self._gathers = [self._gather(lane, count, height) for lane in range(count)]
        self._table, self._gradients = kernels.blank(height), kernels.blank(count * height)
        self._table[self._codes] = 1
        self._own = np.split(self._gradients, count)
        self._work = [kernels.blank(max(kernels.WORK_ROWS, sizes.max() + 2)) for _ in range(count)]

    @property
    def shares(self) -> Array:
        return self._table[: self._codes, : self._particles]

    def spread(self, logits: Array) -> None:
        """Fill the table."""
        for lane in range(len(self._work)):
            self._spread(lane, logits)

    def weigh(self, weights: Array) -> Array:
        """Work out the gradient in the table for `descend`, and return that in the weights."""
        return sum(each_on_a_thread(self._weigh, len(self._work), weights))  # type: ignore[return-value]

    def descend(self, state: Array, weights: Array, settings: Array) -> None:
        """Move the logits, and fill the table again. See `kernels.descend`."""
        each_on_a_thread(self._descend, len(self._work), state, weights, settings)

    def gradient(self, shares: Array) -> Array:
        """In the (codes, particles) shares of equally weighted particles."""
        self.shares[:] = shares
        for lane in range(len(self._work)):
            self._merge(lane)
        self.weigh(np.full(self._particles, 1 / self._particles, np.float32))
        for pairs in self._gathers:
            kernels.add_rows(self._gradients, pairs, self._particles)
        return self._gradients[: self._codes, : self._particles].copy()

    def _gather(self, lane: int, count: int, height: int) -> Array:
        """Which rows of the lanes' gradients to add to the first's, for this lane's columns."""
        codes = _pairs(np.arange(*column[:2]).repeat(2) for column in self._columns[lane])
        both = np.vstack([codes, self._merges[lane][:, ::-1]])
        return _pairs(
            [both[len(codes) :], *(both + np.array([i * height, 0]) for i in range(1, count))]
        )

    def _weigh(self, lane: int, weights: Array) -> Array:
        loss, gradient, work, n = self._loss, self._own[lane], self._work[lane], self._particles
        gradient[:, :n], work[: kernels.WORK_ROWS] = 0, 0
        if self._moments and not lane:
            rows = self._table[: self._codes + 1, :n]
            gradient[: len(rows), :n], work[8, :n] = self._moments.gradients(rows, weights)
        flat = self._table.ravel(), weights, gradient.ravel(), work.ravel()
        kernels.add_gradients(self._terms[lane], loss.targets, loss.precisions, *flat)
        return work[8, :n]

    def _descend(self, lane: int, state: Array, weights: Array, settings: Array) -> None:
        columns, work = self._columns[lane], self._work[lane]
        kernels.add_rows(self._gradients, self._gathers[lane], self._particles)
        kernels.descend(columns, state, self._table, weights, self._gradients, work, settings)
        self._spread(lane, state[0])

    def _spread(self, lane: int, logits: Array) -> None:
        kernels.softmax(self._columns[lane], logits, self._table, self._work[lane])
        self._merge(lane)

    def _merge(self, lane: int) -> None:
        self._table[self._merged[lane], : self._particles] = 0
        kernels.add_rows(self._table, self._merges[lane], self._particles)


def _dealt(costs: Array, count: int, head_start: float = 0) -> list[Array]:
    """Places in `costs` for each lane. The dearest that is left goes to the lane with the least."""
    loads, owners = [head_start] + [0.0] * (count - 1), np.empty(costs.size, int)
    for place in np.argsort(-costs, kind="stable").tolist():
        owners[place] = lane = loads.index(min(loads))
        loads[lane] += costs[place]
    return [np.flatnonzero(owners == lane) for lane in range(count)]


def _pairs(parts: Iterable[Array]) -> Array:
    return np.concatenate([np.empty(0, np.int64), *map(np.ravel, parts)]).reshape(-1, 2)
