"""The kernels' table and its gradient, with the work on them dealt out among threads."""

import numpy as np

from tabveil.runtime.arrays import Array
from tabveil.runtime.executor import each_on_a_thread
from tabveil.synth.generate.mixture import kernels
from tabveil.synth.generate.mixture.losses import MarginalLoss
from tabveil.synth.generate.mixture.moments import MomentLoss

F = np.float32
_MOST_LANES, _WORK_FOR_A_LANE = 8, 450_000
"""In blocks of the kernel, times particles. With less, a thread gains what its waking costs."""
_WAKING, _BLOCKS_FOR_A_CODE = 90_000, 3
"""In that unit, how much later the other lanes start than the first."""


class Lanes:
    """Each thread has some of the terms, a gradient of its own for them, and some of the columns.

    After the rows of `loss`, the table has each particle's means of the moments' features.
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
        # The first lane has the moments too, which take about this long.
        head_start = 200 + self._codes + moments.entries / 15 if moments else 0
        work = (blocks.sum() + self._codes * _BLOCKS_FOR_A_CODE + head_start) * particles
        count = int(np.clip(work // _WORK_FOR_A_LANE, 1, min(threads, _MOST_LANES)))
        lead = _WAKING / particles
        self._terms = [loss.terms[own] for own in _dealt(blocks, count, head_start - lead)]
        sizes = loss.columns[:, 1] - loss.columns[:, 0]
        dealt, links = _dealt(sizes * _BLOCKS_FOR_A_CODE, count, -lead), _links(loss, moments)
        self._columns = [loss.columns[own] for own in dealt]
        self._features = slice(loss.height, int(links[:, 1].max(initial=loss.height)) + 1)
        height = self._features.stop + kernels.SPARE_ROWS
        owners = np.append(np.repeat(np.arange(sizes.size), sizes), dealt[0][:1])
        self._merges, self._gathers = [], []
        for own in dealt:
            mine = links[np.isin(owners[links[:, 0].astype(int)], own)]
            codes = np.flatnonzero(np.isin(owners[:-1], own))
            self._merges.append(_sums(mine, afresh=True))
            self._gathers.append(_sums(_gathered(codes, mine, loss.height, height, count)))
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
        for sums in self._gathers:
            kernels.add_rows(self._gradients, *sums, self._particles)
        return self._gradients[: self._codes, : self._particles].copy()

    def _weigh(self, lane: int, weights: Array) -> Array:
        loss, gradient, work, n = self._loss, self._own[lane], self._work[lane], self._particles
        gradient[:, :n], work[: kernels.WORK_ROWS] = 0, 0
        if self._moments and not lane:
            work[8, :n] = self._weigh_moments(self._moments, weights)
        flat = self._table.ravel(), weights, gradient.ravel(), work.ravel()
        kernels.add_gradients(self._terms[lane], loss.targets, loss.precisions, *flat)
        return work[8, :n]

    def _weigh_moments(self, moments: MomentLoss, weights: Array) -> Array:
        """Start the first lane's gradient with the moments', and return theirs in the weights."""
        table, gradient = (x[:, : self._particles] for x in (self._table, self._own[0]))
        rows, products = table[: self._codes + 1], moments.products
        means = table[self._features], products.times(rows @ weights).astype(F)
        gradient[self._features], within, in_weights = moments.gradients(*means, weights)
        in_shares = np.bincount(products.codes, products.values * within[products.rows]).astype(F)
        gradient[: len(rows)] = in_shares[:, None]
        return in_weights + in_shares @ rows

    def _descend(self, lane: int, state: Array, weights: Array, settings: Array) -> None:
        columns, work = self._columns[lane], self._work[lane]
        kernels.add_rows(self._gradients, *self._gathers[lane], self._particles)
        kernels.descend(columns, state, self._table, weights, self._gradients, work, settings)
        self._spread(lane, state[0])

    def _spread(self, lane: int, logits: Array) -> None:
        kernels.softmax(self._columns[lane], logits, self._table, self._work[lane])
        self._merge(lane)

    def _merge(self, lane: int) -> None:
        kernels.add_rows(self._table, *self._merges[lane], self._particles)


def _dealt(costs: Array, count: int, head_start: float) -> list[Array]:
    """Places in `costs` for each lane. The dearest that is left goes to the lane with the least."""
    loads, owners = [head_start] + [0.0] * (count - 1), np.empty(costs.size, int)
    for place in np.argsort(-costs, kind="stable").tolist():
        owners[place] = lane = loads.index(min(loads))
        loads[lane] += costs[place]
    return [np.flatnonzero(owners == lane) for lane in range(count)]


def _links(loss: MarginalLoss, moments: MomentLoss | None) -> Array:
    """(links, 3): a code's row, a later row that is a sum of such, and its factor in that sum."""
    links = np.c_[loss.merges, np.ones(len(loss.merges))]
    if moments is None:
        return links
    features, codes, values = moments.scores
    return np.r_[links, np.c_[codes, loss.height + features, values]]


def _gathered(codes: Array, links: Array, features: int, height: int, lanes: int) -> Array:
    """The links that bring all lanes' gradients to the first's rows `codes`.

    Only the first lane has any in the rows from `features` on.
    """
    back = links[:, [1, 0, 2]]
    both = np.r_[np.c_[codes, codes, np.ones(codes.size)], back[back[:, 0] < features]]
    return np.vstack([back, *(both + np.array([i * height, 0, 0]) for i in range(1, lanes))])


def _sums(links: Array, afresh: bool = False) -> tuple[Array, Array]:
    """As `kernels.add_rows` takes them. If `afresh`, what a row held before is dropped."""
    links = links[np.argsort(links[:, 1], kind="stable")]
    kept = (np.diff(links[:, 1], prepend=-1) == 0) | (not afresh)
    return links[:, :2].astype(np.int64, "C"), np.c_[links[:, 2], kept].astype(F, "C")
