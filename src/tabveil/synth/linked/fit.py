"""Fit a chain to target tables by iterative proportional fitting, on rows that it draws itself.

What a row sees of its siblings depends on the model, so drawing and fitting take turns.
"""

import itertools
from collections.abc import Iterator

import numpy as np

from tabveil.measurements.queries import Query, cells_of, shape_of
from tabveil.runtime.arrays import Array
from tabveil.runtime.compiled import kernel
from tabveil.runtime.randomness import systematic
from tabveil.synth.linked.chain import Outcome, Term, Walk

F = np.float32
_FITTED_ROWS, _COUNTED_ROWS = 24_000, 50_000
_LEAST_ROWS, _MOST_MOVE, _MOST_LOG = 0.05, 2.5, 16.0
_TIME_PACE = 0.6
"""A change in the odds of times acts again at each step of a history, so it is taken in part."""
_RAKES = 4


class ChainFitter:
    def __init__(self, walk: Walk, weights: Array, rng: np.random.Generator) -> None:
        """`weights` are the chances that rows like these had of being counted."""
        self.walk, self._weights, self._rng = walk, weights, rng
        self._targets: dict[Term, Array] = {}
        self._chances: dict[Outcome, Array] = {}
        self.redraw()

    def redraw(self) -> None:
        self.walk.draw()
        self._chances.clear()
        self._at, self.counted = (
            np.sort(systematic(self._weights, min(most, int(self._weights.sum()) + 1), self._rng))
            for most in (_FITTED_ROWS, _COUNTED_ROWS)
        )

    def guesses(self, queries: list[Query]) -> Iterator[Array]:
        """The shares among the drawn rows."""
        self.walk.refresh({view.column for query in queries for view in query}, self.counted)
        for query in queries:
            cells = self.walk.cells(query, self.counted)
            yield np.bincount(cells, minlength=cells_of(query)) / self.counted.size

    def expected(self, outcome: Outcome, term: Term) -> Array:
        """The shares that the model gives, in the shape of the term's query."""
        if outcome not in self._chances:
            self._chances[outcome] = self.walk.chances(outcome, self._at)
        chances = self._chances[outcome]
        if self.walk.chain.is_repeat(term):
            seen = self.walk.seen(term, self._at)
            sums = np.array([(chances * x).sum(axis=0, dtype=float) for x in (~seen, seen)])
        else:
            self.walk.refresh((view.column for view in term.given), self._at)
            sums = np.zeros((len(term.logs), chances.shape[1]))
            _tally(chances, self.walk.cells(term.given, self._at), sums)
        return (sums @ term.drawn.matrix.T).reshape(shape_of(term.query)) / self._at.size

    def add(self, outcome: Outcome, term: Term, target: Array) -> None:
        if outcome in self.walk.chain.clock:  # A change in one of the two moves the other.
            self._chances.clear()
        outcome.terms.append(term)
        self._targets[term] = target
        self._update(outcome, term, 1.0)

    def settle(self, pace: float = 1.0) -> None:
        """Draw the rows anew, and move each term towards its target."""
        self.redraw()
        for outcome in self.walk.chain.outcomes:
            self._chances.clear()
            for _ in range(1 if outcome in self.walk.chain.clock else 2):
                for term in sorted(outcome.terms, key=lambda term: -len(term.given)):
                    self._update(outcome, term, pace)

    def _update(self, outcome: Outcome, term: Term, pace: float) -> None:
        now, least = self.expected(outcome, term), _LEAST_ROWS / self._at.size
        goal = self._raked(outcome, term, now)
        pace *= _TIME_PACE if outcome in self.walk.chain.clock else 1
        move = pace * np.log((goal + least) / (now + least)).clip(-_MOST_MOVE, _MOST_MOVE)
        logs = (term.logs + move.reshape(term.logs.shape)).clip(-_MOST_LOG, _MOST_LOG).astype(F)
        ratios, term.logs = np.exp(logs - term.logs)[:, term.drawn.cells], logs
        chances, cells = self._chances[outcome], 0 * self._at
        if self.walk.chain.is_repeat(term):
            chances *= np.where(self.walk.seen(term, self._at), ratios[1], ratios[0])
            ratios = np.ones_like(ratios)
        else:
            cells = self.walk.cells(term.given, self._at)
        _tilt(chances, cells, np.ascontiguousarray(ratios))

    def _raked(self, outcome: Outcome, term: Term, now: Array) -> Array:
        """The target, with the margins that are another's to decide left as they are."""
        goal = np.where(now > 0, self._targets[term] + 1e-9, 0)
        last, margins = now.ndim - 1, list[tuple[int, ...]]()
        for other in itertools.takewhile(lambda x: x is not term, outcome.terms):
            places = {view.column: axis for axis, view in enumerate(term.given)}
            if all(view.column in places for view in other.given) and len(other.given) < last:
                margins.append((*(places[view.column] for view in other.given), last))
        if not self.walk.chain.is_repeat(term):
            margins.append(tuple(range(last)))
        for margin in margins * _RAKES:
            others = tuple(axis for axis in range(now.ndim) if axis not in margin)
            goal *= now.sum(others, keepdims=True) / (goal.sum(others, keepdims=True) + 1e-300)
        return goal


@kernel
def _tally(chances: Array, cells: Array, sums: Array) -> None:
    for row in range(cells.size):
        for code in range(chances.shape[1]):
            sums[cells[row], code] += chances[row, code]


@kernel
def _tilt(chances: Array, cells: Array, ratios: Array) -> None:
    for row in range(cells.size):
        total = F(1e-35)
        for code in range(chances.shape[1]):
            chances[row, code] *= ratios[cells[row], code]
            total += chances[row, code]
        for code in range(chances.shape[1]):
            chances[row, code] /= total
