"""Fit a chain to target tables by iterative proportional fitting, on rows that it draws itself.

What a row sees of its siblings depends on the model, so drawing and fitting take turns.
"""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from tabveil.measurements.queries import Query, cells_of, shape_of
from tabveil.runtime.arrays import Array
from tabveil.runtime.compiled import kernel
from tabveil.runtime.randomness import systematic
from tabveil.synth.linked.chain import Outcome, Term, Walk

F = np.float32
_FITTED_ROWS, _FORESEEN_ROWS = 24_000, 12_000
_USUAL = 0.6
"""Of the mean number of a person's rows."""
_LEAST_ROWS, _MOST_MOVE, _MOST_LOG = 0.05, 2.5, 16.0
_TIME_PACE = 0.6
"""A change in the odds of times acts again at each step of a history, so it is taken in part."""
_RAKES = 4


class ChainFitter:
    def __init__(self, walk: Walk, max_rows: int, rng: np.random.Generator) -> None:
        """`max_rows` of each person are counted."""
        sizes = np.bincount(walk.rows.person)[walk.rows.person]
        self.walk, self._weights, self._rng = walk, np.minimum(max_rows / sizes, 1), rng
        self.usual_rows = max(_USUAL * self._weights.sum() / (1 / sizes).sum(), 1)
        """What a person counts for in a choice. With less than `max_rows` it needs less noise."""
        self._lightened = np.minimum(self.usual_rows / np.minimum(sizes, max_rows), 1).astype(F)
        self.usual_share = float(self._weights @ self._lightened / self._weights.sum())
        self._targets: dict[Term, Array] = {}
        self._chances: dict[Outcome, Array] = {}
        self.redraw()

    def redraw(self) -> None:
        self.walk.draw()
        self._chances.clear()
        self._fresh: set[int] = set()
        count = min(_FITTED_ROWS, int(self._weights.sum()) + 1)
        self._at = np.sort(systematic(self._weights, count, self._rng))

    def guesses(self, queries: list[Query]) -> Iterator[Array]:
        """The shares among the drawn rows."""
        for query in queries:
            yield (
                np.bincount(self._cells(query, self._at), minlength=cells_of(query)) / self._at.size
            )

    def foreseen(self, outcome: Outcome, queries: Sequence[Query]) -> Iterator[Array]:
        """As `expected`, but quickly, as matrices, and with people as they count in a choice."""
        some = slice(None, None, -(-self._at.size // _FORESEEN_ROWS))
        at = self._at[some]
        chances = self._chances_of(outcome)[some] * self._lightened[at, None]
        chances /= chances.sum() + F(1e-35)
        return (self._summed(Term.flat(query), chances, at) for query in queries)

    def expected(self, outcome: Outcome, term: Term) -> Array:
        """The shares that the model gives, in the shape of the term's query."""
        sums = self._summed(term, self._chances_of(outcome), self._at)
        return sums.reshape(shape_of(term.query)) / self._at.size

    def add(self, outcome: Outcome, term: Term, target: Array) -> None:
        self._chances_of(outcome)
        # The new target knows all that an earlier one of the same features did.
        for other in (x for x in outcome.terms if _clique(x) == _clique(term)):
            self._targets.pop(other, None)
        outcome.terms.append(term)
        self._targets[term] = target
        self._update(outcome, term, 1.0)
        if outcome in self.walk.chain.clock:  # A change in one of the two moves the other.
            self._chances.pop(next(x for x in self.walk.chain.clock if x is not outcome), None)

    def settle(self, pace: float = 1.0) -> None:
        """Draw the rows anew, and move each term towards its target."""
        self.redraw()
        for outcome in self.walk.chain.outcomes:
            self._chances.clear()
            for _ in range(1 if outcome in self.walk.chain.clock else 2):
                for term in sorted(outcome.terms, key=lambda term: -len(term.given)):
                    if term in self._targets:
                        self._update(outcome, term, pace)

    def _chances_of(self, outcome: Outcome) -> Array:
        if outcome not in self._chances:
            self._chances[outcome] = self.walk.chances(outcome, self._at)
        return self._chances[outcome]

    def _cells(self, query: Query, at: Array) -> Array:
        if stale := {view.column for view in query} - self._fresh:
            self.walk.refresh(stale, self._at)
            self._fresh |= stale
        return self.walk.cells(query, at)

    def _summed(self, term: Term, chances: Array, at: Array) -> Array:
        if self.walk.chain.is_repeat(term):
            seen = self.walk.seen(term, at)
            sums = np.array([(chances * x).sum(axis=0, dtype=float) for x in (~seen, seen)])
        else:
            sums = np.zeros((len(term.logs), chances.shape[1]), F)
            _tally(chances, self._cells(term.given, at), sums)
        return (sums @ term.drawn.matrix.T).astype(float)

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


def _clique(term: Term) -> set[int]:
    return {view.column for view in term.given}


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
