"""Match the marginals of drawn rows to a mixture's, by greedy descent on a weighted squared error.

A row is taken as a set of *items*: its codes, but for a column's commonest. The counts of all
sets of up to three items determine the marginals of up to three columns, and a row is in several
times fewer of those sets than of the marginals' cells.

Items are numbered from the commonest. The sets lie end to end: single items, pairs a < b at
C(b, 2) + a, and triples a < b < c at C(c, 3) + C(b, 2) + a.
"""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from tabveil.runtime.arrays import Array
from tabveil.runtime.compiled import kernel

if TYPE_CHECKING:
    from tabveil.synth.generate.mixture.model import Mixture

F, U, V = np.float32, np.uint64, np.uint32
_IMPORTANCE = np.array([64, 6, 1], F)
"""Of a set of one, two and three items. A judgement, as the limits below are."""
_COMMON = 0.4
"""A column's commonest code is no item if it has more than this share of the rows."""
_LEAST_ROWS, _MOST_PAIRED, _TRIPLED = (3, 20), 2800, (110, 280)
"""Of the items that enter pairs, and triples. So there are under 4 million sets of each kind.
Within its limits the last allows ten triples for each row: more hardly lower the error."""
_PAIRED_WIDTH, _TRIPLED_COLUMNS = 100, 16
"""So many of a row's items enter pairs, on average, and a table of more columns has no triples
matched. These keep the time linear in the columns."""


class Items:
    def __init__(self, model: "Mixture") -> None:
        domain, shares = model.domain, model.shares @ model.weights
        modes = domain.starts[:-1] + [x.argmax() for x in np.split(shares, domain.starts[1:-1])]
        order = np.argsort(-shares, kind="stable")
        order = order[~np.isin(order, modes[shares[modes] > _COMMON])]
        columns = np.repeat(np.arange(len(domain)), domain.sizes)[order]
        self.numbers = np.full((len(domain), 256), order.size, V)
        """Each code's item; or the number of items, for a code that is none."""
        self.numbers[columns, order - domain.starts[columns]] = np.arange(order.size)
        self.shares, self._weights = shares[order], model.weights
        self._by_particle = model.shares[order[:_MOST_PAIRED]]
        self._is_narrow = len(domain.varied) <= _TRIPLED_COLUMNS
        self._last: tuple[tuple[int, int], Array] | None = None

    def matched(self, rows: int) -> tuple[int, int]:
        """How many of the first items enter pairs, and how many triples."""
        paired, tripled = (int((self.shares * rows >= least).sum()) for least in _LEAST_ROWS)
        paired = min(paired, _MOST_PAIRED, int((np.cumsum(self.shares) <= _PAIRED_WIDTH).sum()))
        tripled = min(tripled, int(np.clip(np.cbrt(60 * rows), *_TRIPLED)))
        return paired, tripled if self._is_narrow else 0

    def of_sets(self, paired: int, tripled: int) -> Array:
        """Each set's share of the rows. Sets with two codes of one column are never looked up."""
        if (last := self._last) is None or last[0] != (paired, tripled):
            own = self._by_particle[:paired]
            weighted, below = own * self._weights, np.tri(paired, k=-1, dtype=bool)
            triples, highest = np.empty(math.comb(tripled, 3), F), np.arange(tripled)[:, None]
            starts = highest * (highest - 1) * (highest - 2) // 6
            for b in range(tripled):  # By the middle item, no product is worked out in vain.
                places = starts[b + 1 :] + (math.comb(b, 2) + np.arange(b))
                triples[places] = (weighted[b + 1 : tripled] * own[b]) @ own[:b].T
            shares = np.concatenate([self.shares, (weighted @ own.T)[below], triples], dtype=F)
            self._last = last = (paired, tripled), shares
        return last[1]


class Matching:
    """Changes (columns, rows) `codes` in place."""

    def __init__(self, items: Items, codes: Array) -> None:
        (width, rows), singles = codes.shape, items.shares.size
        paired, tripled = items.matched(rows)
        shares = items.of_sets(paired, tripled)
        ends = np.cumsum([singles, math.comb(paired, 2), math.comb(tripled, 3)])
        # For each set, what one row more would add to the loss, and what one row less would.
        costs = np.zeros((shares.size, 2), F)
        # For each row: how many of its items enter pairs, and then those.
        sets = np.empty((rows, width + 2), np.uint16)
        limits = V(singles), V(paired), V(tripled), V(ends[1])
        couples = np.array(np.tril_indices(width if tripled else 0, -1), V)
        work = couples, np.empty_like(couples), np.empty(width + couples.size + 1, V)
        self._state = codes, sets, costs, items.numbers, limits, work
        _tally(*self._state)
        _price(costs, shares, ends, _IMPORTANCE, F(rows))
        held = float(items.shares[:paired].sum())
        self.lookups = rows * held * (held * (held + 1) / 2 if tripled else held)
        """About as many as a sweep makes."""

    def sweep(self, proposals: Array, stride: int) -> None:
        """Of (proposals, columns, rows) codes, each cell takes the best if it lowers the loss."""
        _sweep(*self._state, proposals, stride)


Limits = tuple[Any, Any, Any, Any]
"""The number of items, of those in pairs and of those in triples; and where the triples start."""
Work = tuple[Array, Array, Array]
"""All pairs of places in a row's set, and room for `_contexts` and for `_places`."""


@kernel
def _contexts(sets: Array, row: int, limits: Limits, couples: Array, found: Array) -> int:
    """Put in (2, many) `found` the pairs of a row's items that enter triples, the lower first."""
    count, held = 0, np.int64(sets[row, 0])
    for i in range(held * (held - 1) // 2 if limits[2] else 0):
        a, b = sets[row, couples[0, i] + U(1)], sets[row, couples[1, i] + U(1)]
        found[0, U(count)], found[1, U(count)] = min(a, b), max(a, b)
        count += max(a, b) < limits[2]
    return count


@kernel
def _places(
    item: Any, sets: Array, row: int, limits: Limits, found: Array, contexts: int, places: Array
) -> int:
    """Put in `places` the sets that a row would enter with one more item. Returns how many."""
    singles, paired, tripled, triples = limits
    places[0], held = item, np.int64(sets[row, 0]) if item < paired else 0
    for i in range(held):
        a, b = min(V(sets[row, i + 1]), item), max(V(sets[row, i + 1]), item)
        places[i + 1] = singles + (V(b * V(b - 1)) >> V(1)) + a
    contexts = contexts if item < tripled else 0
    for i in range(contexts):
        low, high = found[0, i], found[1, i]
        a, b, c = min(low, item), max(low, min(high, item)), max(high, item)
        before = V(V(c * V(c - 1)) * V(c - 2)) // V(6)
        places[U(held + 1 + i)] = triples + before + (V(b * V(b - 1)) >> V(1)) + a
    return (item < singles) + held + contexts


@kernel
def _tally(
    codes: Array, sets: Array, costs: Array, numbers: Array, limits: Limits, work: Work
) -> None:
    """Fill `sets`, and count the rows of each set in `costs[:, 0]`."""
    couples, found, places = work
    for row in range(codes.shape[1]):
        sets[row, 0] = 0
        for column in range(len(codes)):
            item = numbers[column, codes[column, row]]
            if item < limits[0]:
                contexts = _contexts(sets, row, limits, couples, found)
                for i in range(_places(item, sets, row, limits, found, contexts, places)):
                    costs[places[i], 0] += F(1)
                sets[row, sets[row, 0] + U(1)] = item
                sets[row, 0] += item < limits[1]


@kernel
def _price(costs: Array, shares: Array, ends: Array, importance: Array, rows: np.float32) -> None:
    """The loss is the sum of weight * excess ** 2 / 2. With a weight of one over the deviation of
    an independent draw, it is close to the absolute error."""
    for i in range(shares.size):
        expected, kind = shares[i] * rows, (i >= ends[0]) + (i >= ends[1])
        weight, excess = importance[U(kind)] / (np.sqrt(expected) + F(0.3)), costs[i, 0] - expected
        costs[i, 0], costs[i, 1] = weight * (F(0.5) + excess), weight * (F(0.5) - excess)


@kernel
def _sweep(
    codes: Array,
    sets: Array,
    costs: Array,
    numbers: Array,
    limits: Limits,
    work: Work,
    proposals: Array,
    stride: int,
) -> None:
    couples, found, places = work
    for column in range(len(codes)):
        for row in range(column % stride, codes.shape[1], stride):
            old = best = codes[column, row]
            differs = False
            for k in range(len(proposals)):
                differs |= proposals[k, column, row] != old
            if not differs:
                continue
            # The old item leaves the row's set, and the last takes its place.
            was, last = numbers[column, old], sets[row, sets[row, 0]]
            sets[row, 0] -= was < limits[1]
            for i in range(1, sets[row, 0] + 1):
                sets[row, i] = last if sets[row, i] == was else sets[row, i]
            contexts, least = _contexts(sets, row, limits, couples, found), F(0)
            for k in range(-1, len(proposals)):
                code = old if k < 0 else proposals[U(k), column, row]
                if (k >= 0) & ((code == old) | (code == best)):
                    continue
                item, cost = numbers[column, code], F(0)
                for i in range(_places(item, sets, row, limits, found, contexts, places)):
                    cost += costs[places[i], U(k < 0)]
                if k < 0:
                    least = -cost
                elif cost < least:
                    least, best = cost, code
            codes[column, row], now = best, numbers[column, best]
            for k in range(2 if best != old else 0):
                item, sign = now if k else was, F(2 * k - 1)
                for i in range(_places(item, sets, row, limits, found, contexts, places)):
                    step = sign * (costs[places[i], 0] + costs[places[i], 1])
                    costs[places[i], 0] += step
                    costs[places[i], 1] -= step
            sets[row, sets[row, 0] + U(1)] = now
            sets[row, 0] += now < limits[1]
