"""Draw a chain's rows. Siblings come one after another, so that each sees those before it."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np

from tabveil.columns.encode.window import Rows
from tabveil.measurements.queries import Query, clique_of, offset_table, offsets_of
from tabveil.runtime.arrays import Array
from tabveil.runtime.compiled import kernel
from tabveil.runtime.executor import in_slices
from tabveil.runtime.randomness import evenly_spread
from tabveil.synth.linked import clock, scales
from tabveil.synth.linked.chain import Chain, Outcome, Term

F = np.float32


class Walk:
    """Draws a chain's outcomes into `rows`, and tells their chances."""

    def __init__(
        self,
        chain: Chain,
        rows: Rows,
        rng: np.random.Generator,
        ruled: clock.Bounds | None = None,
        ends: Array | None = None,
    ) -> None:
        """A row whose time is NaN keeps it. `ends` has each parent's first and last time."""
        self.chain, self.rows, self._rng = chain, rows, rng
        self.values = np.zeros((len(chain.features), len(rows)), np.uint8)
        self._clock = chain.timing and clock.Clock(chain, rows, ruled, ends)
        self._fixed: set[int] = set()
        self._onsets: dict[int, Array] = {}
        """For a "repeat": the place at which each family first had each group."""

    def widen(self) -> None:
        """Make room for the features that the chain has gained."""
        more = len(self.chain.features) - len(self.values)
        self.values = np.pad(self.values, ((0, more), (0, 0)))

    def draw(self) -> None:
        self._onsets.clear()
        for outcome in self.chain.outcomes:
            for term in filter(self.chain.is_repeat, outcome.terms):
                shape = int(self.rows.up.max(initial=-1)) + 1, term.drawn.size
                self._onsets[term.given[0].column] = np.full(shape, len(self.rows), np.int32)
        self.redraw(self._places, self.chain.outcomes)

    def redraw(self, turns: Iterable[Array], outcomes: list[Outcome]) -> None:
        """No two rows of a turn may be siblings."""
        together, terms = self.chain.clock, {x: _Terms(self.chain, x) for x in outcomes}
        for at in turns:
            known = set[int]()
            for outcome in outcomes:
                if outcome not in together:
                    self._put(outcome, at, self._drawn(terms[outcome], at, known))
                elif self._clock and outcome is together[0]:
                    odds = [self._weights(terms[x], at, known) for x in together]
                    self._clock.draw(at, odds, self._rng)

    def chances(self, outcome: Outcome, at: Array) -> dict[Outcome, Array]:
        """(rows, codes) for it and those that are drawn with it, given all that comes before."""
        together = self.chain.clock if outcome in self.chain.clock else (outcome,)
        odds = [self._weights(_Terms(self.chain, x), at, set()) for x in together]
        if self._clock and len(odds) > 1:
            odds = self._clock.chances(at, odds)
        return dict(zip(together, map(_normalised, odds), strict=True))

    def refresh(self, features: Iterable[int], at: Array) -> None:
        for number in (x for x in features if x not in self._fixed):
            feature = self.chain.features[number]
            is_drawn = any(x.feature == number for x in self.chain.outcomes)
            if feature.kind in ("above", "place", "left") or (feature.child and not is_drawn):
                self.values[number] = feature.values(self.rows, np.arange(len(self.rows)))
                self._fixed.add(number)
            else:
                self.values[number, at] = feature.values(self.rows, at)

    def cells(self, query: Query, at: Array) -> Array:
        moves = zip(query, offsets_of(query), strict=True)
        return sum((x.take(self.values[v.column].take(at)) for v, x in moves), 0 * at)

    def seen(self, term: Term, at: Array) -> Array:
        """(rows, codes): whether it would be a repeat."""
        rows, number = self.rows, term.given[0].column
        if number not in self._onsets:
            groups = np.array(term.drawn.cells)[rows.codes[self._column(term.drawn.column)]]
            onsets = np.full((rows.up[-1] + 1, term.drawn.size), len(rows), np.int32)
            np.minimum.at(onsets, (rows.up, groups), rows.place)
            self._onsets[number] = onsets
        return (self._onsets[number][rows.up[at]] < rows.place[at, None])[:, term.drawn.cells]

    @cached_property
    def _places(self) -> list[Array]:
        order = np.argsort(self.rows.place, kind="stable")
        return np.split(order, np.cumsum(np.bincount(self.rows.place))[:-1]) if order.size else []

    def _column(self, feature: int) -> int:
        return self.chain.features[feature].number

    def _weights(self, terms: "_Terms", at: Array, known: set[int]) -> Array:
        self.refresh(terms.features - known, at)
        known |= terms.features
        weights = np.empty((at.size, terms.tables.shape[1]), F)
        repeats = [(self.seen(x, at), x.logs[::-1, x.drawn.cells]) for x in terms.repeats]

        def weigh(some: slice) -> None:
            logs = weights[some]
            _add_up(self.values, at[some], terms.columns, terms.offsets, terms.tables, logs)
            for seen, odds in repeats:
                logs += np.where(seen[some], *odds)
            np.exp(logs - logs.max(axis=1, keepdims=True) if repeats else logs, out=logs)

        in_slices(weigh, at.size)
        feature = self.chain.features[terms.outcome.feature]
        if self._clock and feature.kind in ("move", "start"):
            weights *= self._clock.possible(feature.kind, at)
        return weights

    def _drawn(self, terms: "_Terms", at: Array, known: set[int]) -> Array:
        outcome = terms.outcome
        if outcome.constant and self.rows.place[at[0]]:
            return self.rows.codes[self._column(outcome.feature), at - 1]
        return self._picked(self._weights(terms, at, known))

    def _picked(self, weights: Array) -> Array:
        """A code for each row, by stratified sampling: similar rows get evenly spread uniforms."""
        rng, lots = self._rng, np.empty(len(weights))
        likeness = weights @ rng.random(weights.shape[1], F) / _totals(weights)
        order = rng.permutation(len(weights))
        lots[order[likeness[order].argsort()]] = evenly_spread(lots.size, rng.random())
        return _pick(weights, lots)

    def _put(self, outcome: Outcome, at: Array, codes: Array) -> None:
        feature, rows = self.chain.features[outcome.feature], self.rows
        if feature.kind == "count":
            rows.counts[feature.child][at] = scales.numbers(self.chain.scale, codes, self._rng)
            return
        if self._clock and feature.kind in ("move", "start"):
            self._clock.put(feature, at, codes, self._rng)
            return
        rows.codes[feature.number, at] = codes
        for term in filter(self.chain.is_repeat, outcome.terms):
            cells = rows.up[at], np.array(term.drawn.cells)[codes]
            onsets = self._onsets[term.given[0].column]
            onsets[cells] = np.minimum(onsets[cells], rows.place[at])


class _Terms:
    """An outcome's terms, laid out for `_add_up`."""

    def __init__(self, chain: Chain, outcome: Outcome) -> None:
        self.outcome, self.repeats = outcome, list(filter(chain.is_repeat, outcome.terms))
        plain = [term for term in outcome.terms if term not in self.repeats]
        self.features = {view.column for term in plain for view in term.given}
        self.columns = np.zeros((len(plain), 2), np.int64)
        self.offsets = np.zeros((len(plain), 2, 256), np.int64)
        # A `Timing` has the shares of a time's codes.
        base = 0 * outcome.shares if outcome in chain.clock else np.log(outcome.shares + 1e-30)
        tables = [base[None]]
        for i, term in enumerate(plain):
            self.columns[i, : len(term.given)] = clique_of(term.given)
            self.offsets[i] = offset_table(term.given, 2)
            self.offsets[i, 0] += sum(map(len, tables))
            tables.append(term.logs[:, term.drawn.cells])
        self.tables = np.concatenate(tables).astype(F, order="C")


def _normalised(weights: Array) -> Array:
    """In place."""
    return np.divide(weights, _totals(weights)[:, None], out=weights)


def _totals(weights: Array) -> Array:
    """Of each row, and never 0. For short rows a product is much quicker than `sum`."""
    return weights @ np.ones(weights.shape[1], F) + F(1e-35)


@kernel
def _add_up(
    values: Array, at: Array, columns: Array, offsets: Array, tables: Array, logs: Array
) -> None:
    """Each row's log odds, of which the largest is 0."""
    own = np.empty(logs.shape[1], F)
    for i, row in enumerate(at):
        for code in range(own.size):
            own[code] = tables[0, code]
        for t in range(len(columns)):
            first, second = values[columns[t, 0], row], values[columns[t, 1], row]
            table = tables[offsets[t, 0, first] + offsets[t, 1, second]]
            for code in range(own.size):
                own[code] += table[code]
        top = own[0]
        for code in range(own.size):
            top = max(top, own[code])
        for code in range(own.size):
            logs[i, code] = max(own[code] - top, F(-60))


@kernel
def _pick(weights: Array, lots: Array) -> Array:
    codes = np.zeros(lots.size, np.uint8)
    for row in range(lots.size):
        total = 0.0
        for code in range(weights.shape[1]):
            total += weights[row, code]
        rest = lots[row] * total
        for code in range(weights.shape[1]):
            if rest >= 0 and weights[row, code] > 0:
                codes[row] = code
            rest -= weights[row, code]
    return codes
