"""What a chain expects of each marginal, over rows that it has drawn itself."""

from collections.abc import Iterator, Sequence

import numpy as np

from tabveil.measurements.queries import Query, View, cells_of, shape_of
from tabveil.runtime.arrays import Array
from tabveil.runtime.compiled import kernel
from tabveil.runtime.randomness import systematic
from tabveil.synth.linked.chain import Outcome, Term
from tabveil.synth.linked.walk import Walk

F = np.float32
_FITTED_ROWS, _FORESEEN_ROWS = 24_000, 12_000
_FEW_ROWS = 10
"""A cell with fewer drawn rows is taken to lose about as much in clipping as the others."""
_USUAL = 0.6
"""In a choice of marginal, a person counts for this share of the mean number of their rows."""
_MOST_CUT = 0.5
"""Each person counts by the root of their rows, lest a few with very many drown rare kinds. In one
table of a timeline, whose moves those few decide, they count by their rows."""
_MOST_LOG = 16.0


class Expectations:
    def __init__(self, walk: Walk, max_rows: int, rng: np.random.Generator) -> None:
        """`max_rows` of each person are counted."""
        sizes = np.bincount(walk.rows.person)[walk.rows.person]
        self.walk, self._weights, self._rng = walk, np.minimum(max_rows / sizes, 1), rng
        self.usual_rows = max(_USUAL * self._weights.sum() / (1 / sizes).sum(), 1)
        """The most rows that a person counts for in a choice, which sets its sensitivity."""
        self._choice_weights = np.minimum(self.usual_rows / np.minimum(sizes, max_rows), 1).astype(
            F
        )
        self.usual_share = float(self._weights @ self._choice_weights / self._weights.sum())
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
            cells = self._cells(query, self._at)
            yield np.bincount(cells, minlength=cells_of(query)) / cells.size

    def foreseen(self, outcome: Outcome, queries: Sequence[Query]) -> Iterator[Array]:
        """As `expected`, but quickly, as matrices, and with people as they count in a choice."""
        some = slice(None, None, -(-self._at.size // _FORESEEN_ROWS))
        at = self._at[some]
        chances = self._chances_of(outcome)[some] * self._choice_weights[at, None]
        chances /= chances.sum() + F(1e-35)
        return (self._summed(Term.flat(query), chances, at) for query in queries)

    def expected(self, outcome: Outcome, term: Term) -> Array:
        """The shares that the model gives, in the shape of the term's query."""
        sums = self._summed(term, self._chances_of(outcome), self._at)
        return sums.reshape(shape_of(term.query)) / self._at.size

    def clipping(self, query: Query, price: float, among: View | None) -> tuple[float, Array]:
        """A radius for each person's counts, and the share of each cell's rows that it leaves.

        It has the least share of rows lost plus `price` times itself, but cuts no more than
        `_MOST_CUT` of the people. Only the rows in the cell 1 of `among` count.
        """
        person, size = self.walk.rows.person, cells_of(query)
        everyone = np.arange(person.size)
        self.walk.refresh([view.column for view in query], everyone)
        cells = self.walk.cells(query, everyone)
        weights = self._weights * (self.walk.cells((among,), everyone) if among else 1) + 1e-12
        _, index, alike = np.unique(person * size + cells, return_inverse=True, return_counts=True)
        # Each of a person's rows was counted with the chance `_weights`.
        lengths = np.bincount(person, weights * (1 + weights * (alike[index] - 1))) ** 0.5 + 1e-12
        shares, longest = np.bincount(person, weights) / self._weights.sum(), np.argsort(-lengths)
        slopes = np.cumsum((shares / lengths)[longest])
        cut = np.cumsum(shares[longest] ** (1 if among else 0.5))
        is_enough = (slopes >= price) | (cut >= _MOST_CUT * cut[-1])
        radius = max(float(lengths[longest[is_enough.argmax()]]), 1)
        left = weights * np.minimum(radius / lengths[person], 1)
        kept, rows = (np.bincount(cells, x, size) for x in (left, weights))
        usual = left.sum() / weights.sum()
        return radius, ((kept + _FEW_ROWS * usual) / (rows + _FEW_ROWS)).reshape(shape_of(query))

    def _chances_of(self, outcome: Outcome) -> Array:
        if outcome not in self._chances:
            self._chances |= self.walk.chances(outcome, self._at)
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

    def _move(self, outcome: Outcome, term: Term, move: Array) -> None:
        logs = (term.logs + move.reshape(term.logs.shape)).clip(-_MOST_LOG, _MOST_LOG).astype(F)
        ratios, term.logs = np.exp(logs - term.logs)[:, term.drawn.cells], logs
        chances, cells = self._chances[outcome], 0 * self._at
        if self.walk.chain.is_repeat(term):
            chances *= np.where(self.walk.seen(term, self._at), ratios[1], ratios[0])
            ratios = np.ones_like(ratios)
        else:
            cells = self.walk.cells(term.given, self._at)
        _tilt(chances, cells, np.ascontiguousarray(ratios))


@kernel
def _tally(chances: Array, cells: Array, sums: Array) -> None:
    for row in range(cells.size):
        into, own = sums[cells[row]], chances[row]
        for code in range(own.size):
            into[code] += own[code]


@kernel
def _tilt(chances: Array, cells: Array, ratios: Array) -> None:
    for row in range(cells.size):
        own, factors, total = chances[row], ratios[cells[row]], F(1e-35)
        for code in range(own.size):
            total += own[code] * factors[code]
        for code in range(own.size):
            own[code] = own[code] * factors[code] / total
