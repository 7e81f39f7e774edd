"""What a chain expects of each marginal, over rows that it has drawn itself."""

from collections.abc import Iterator, Sequence

import numpy as np

from tabveil.measurements.queries import Query, View, cells_of, clique_of, shape_of
from tabveil.runtime.arrays import Array
from tabveil.runtime.compiled import kernel
from tabveil.runtime.randomness import systematic
from tabveil.runtime.simd import LANES, full, load, padded, plus, store, times, total
from tabveil.synth.linked.chain import Outcome, Term
from tabveil.synth.linked.walk import Walk, offsets_for

F = np.float32
_FITTED_ROWS, _FORESEEN_ROWS = 16_000, 8_000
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
        self._person = walk.rows.person
        sizes = np.bincount(self._person)[self._person]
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
        self._codes: dict[int, Array] = {}
        count = min(_FITTED_ROWS, int(self._weights.sum()) + 1)
        self._at = np.sort(systematic(self._weights, count, self._rng))

    def guesses(self, queries: list[Query]) -> Iterator[Array]:
        """The shares of single views among the drawn rows."""
        for (view,) in queries:
            counts = np.bincount(self._codes_of(view.column), minlength=len(view.cells))
            yield view.matrix @ counts / self._at.size

    def foreseen(self, outcome: Outcome, queries: Sequence[Query]) -> Iterator[Array]:
        """As `expected`, but quickly, as matrices, and with people as they count in a choice."""
        step = -(-self._at.size // _FORESEEN_ROWS)
        chances = self._chances_of(outcome)[::step] * self._choice_weights[self._at[::step], None]
        chances /= chances.sum() + F(1e-35)
        return (self._summed(Term.flat(query), chances, step) for query in queries)

    def expected(self, outcome: Outcome, term: Term) -> Array:
        """The shares that the model gives, in the shape of the term's query."""
        sums = self._summed(term, self._chances_of(outcome), 1)
        return sums.reshape(shape_of(term.query)) / self._at.size

    def clipping(self, query: Query, price: float, among: View | None) -> tuple[float, Array]:
        """A radius for each person's counts, and the share of each cell's rows that it leaves.

        It has the least share of rows lost plus `price` times itself, but cuts no more than
        `_MOST_CUT` of the people. Only the rows in the cell 1 of `among` count.
        """
        person, size, cells = self._person, cells_of(query), self.walk.cells(query)
        weights = self._weights * (self.walk.cells((among,)) if among else 1) + 1e-12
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

    def _codes_of(self, feature: int) -> Array:
        if feature not in self._codes:
            self.walk.refresh([feature], self._at)
            self._codes[feature] = self.walk.values[feature].take(self._at)
        return self._codes[feature]

    def _given(self, given: Query) -> tuple[Array, Array, Array]:
        """For the kernels: the codes of two features, and their offsets in a table."""
        first, second = (clique_of(given) * 2 or (0, 0))[:2]
        return self._codes_of(first), self._codes_of(second), offsets_for(given)

    def _summed(self, term: Term, chances: Array, step: int) -> Array:
        """`chances` are of one in `step` of the rows."""
        sums = np.zeros((len(term.logs), chances.shape[1]), F)
        if self.walk.chain.is_repeat(term):
            for cell, kept in enumerate(np.eye(2)[:, :, None].repeat(sums.shape[1], axis=2)):
                own = self.walk.scale_repeats(term, self._at[::step], chances.copy(), kept)
                sums[cell] = np.ones(len(own), F) @ own
        else:
            _tally(chances, step, *self._given(term.given), sums)
        return (sums[:, : len(term.drawn.cells)] @ term.drawn.matrix.T).astype(float)

    def _move(self, outcome: Outcome, term: Term, move: Array) -> None:
        logs = (term.logs + move.reshape(term.logs.shape)).clip(-_MOST_LOG, _MOST_LOG).astype(F)
        ratios, term.logs = np.exp(logs - term.logs).take(term.drawn.cells, axis=1), logs
        chances, given = self._chances[outcome], term.given
        if self.walk.chain.is_repeat(term):
            self.walk.scale_repeats(term, self._at, chances, ratios)
            ratios, given = np.ones_like(ratios), ()
        _tilt(chances, *self._given(given), padded(ratios))


@kernel
def _tally(
    chances: Array, step: int, first: Array, second: Array, offsets: Array, sums: Array
) -> None:
    for row in range(len(chances)):
        cell = offsets[0, first[row * step]] + offsets[1, second[row * step]]
        for code in range(0, sums.shape[1], LANES):
            store(sums, cell, code, plus(load(sums, cell, code), load(chances, row, code)))


@kernel
def _tilt(chances: Array, first: Array, second: Array, offsets: Array, ratios: Array) -> None:
    """Multiply each row's chances by its cell's `ratios`, and make them add up to 1 again."""
    for row in range(len(chances)):
        cell, sums = offsets[0, first[row]] + offsets[1, second[row]], full(1e-36)
        for code in range(0, ratios.shape[1], LANES):
            sums = plus(sums, times(load(chances, row, code), load(ratios, cell, code)))
        scale = full(1 / total(sums))
        for code in range(0, ratios.shape[1], LANES):
            tilted = times(load(chances, row, code), load(ratios, cell, code))
            store(chances, row, code, times(tilted, scale))
