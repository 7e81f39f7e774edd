"""Draw a chain's rows. Siblings come one after another, so that each sees those before it."""

from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache, reduce

import numpy as np

from tabveil.columns.encode.window import SIBLINGS, Feature, Rows
from tabveil.measurements.queries import Query, View, clique_of, offset_table, offsets_of
from tabveil.runtime.arrays import Array
from tabveil.runtime.compiled import kernel
from tabveil.runtime.executor import in_slices
from tabveil.runtime.randomness import evenly_spread
from tabveil.runtime.simd import (
    LANES,
    full,
    larger,
    largest,
    load,
    padded,
    plus,
    smaller,
    store,
    times,
)
from tabveil.synth.linked import clock, scales
from tabveil.synth.linked.chain import Chain, Outcome, Term

F = np.float32
_MOST_WAITED = 100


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
        self._numbers = {chain.features[x.feature]: x.feature for x in chain.outcomes}
        self._kept = {x for feature, x in self._numbers.items() if feature.kind != "column"}
        """The features whose `values` are up to date in all rows that are drawn."""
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
                shape = int(self._families(term).up.max(initial=-1)) + 1, term.drawn.size
                self._onsets[term.given[0].column] = np.full(shape, len(self.rows), np.int32)
        given = (view for x in self.chain.outcomes for term in x.terms for view in term.given)
        by_person = any(self.chain.features[view.column].by_person for view in given)
        self.redraw(turns(self.rows, by_person), self.chain.outcomes)

    def redraw(self, turns: Iterable[Array], outcomes: list[Outcome]) -> None:
        """No two rows of a turn may be siblings."""
        together, terms = self.chain.clock, {x: _Terms(self.chain, x) for x in outcomes}
        of_clock = self._of_clock() if set(together) & set(outcomes) else []
        for at in turns:
            known = set[int]()
            for outcome in outcomes:
                self.refresh(terms[outcome].features - known, at)
                known |= terms[outcome].features
                if outcome not in together:
                    self._put(outcome, at, self._drawn(terms[outcome], at))
                elif self._clock and outcome is together[-1]:
                    free = at[self._clock.is_free(at)]
                    odds = self._odds(of_clock, free)
                    self._clock.draw(at, free, odds, self._rng)
                    self._keep(together, at)

    def chances(self, outcome: Outcome, at: Array) -> dict[Outcome, Array]:
        """`padded` (rows, codes) for it and those drawn with it, given all that comes before."""
        together = self.chain.clock
        if not (self._clock and outcome in together):
            return {outcome: _normalised(self._weights(_Terms(self.chain, outcome), at))}
        free, found = np.flatnonzero(self._clock.is_free(at)), {}
        odds = self._odds(self._of_clock(), at[free])
        for x, own in zip(together, self._clock.chances(at[free], odds), strict=False):
            codes = self.chain.features[x.feature].values(self.rows, at)
            found[x] = np.eye(own.shape[1], dtype=F).take(codes, axis=0)
            found[x][free] = own
        return found

    def refresh(self, features: Iterable[int], at: Array) -> None:
        for number in (x for x in features if x not in self._kept):
            feature = self.chain.features[number]
            if feature.of and feature.kind in SIBLINGS:
                self.values[number, at] = feature.of_siblings(
                    self._codes(feature.of), self.rows, at
                )
            elif feature.kind in ("column", "due", "pace", "repeat"):
                self.values[number, at] = feature.values(self.rows, at)
            else:
                self.values[number] = feature.values(self.rows, np.arange(len(self.rows)))
                self._kept.add(number)

    def _codes(self, feature: Feature) -> Array:
        """Of all rows. Rules may change a column's between one draw and the next."""
        if feature.kind == "column":
            return self.rows.codes[feature.number]
        if feature not in self._numbers:
            self._numbers[feature] = number = self.chain.features.index(feature)
            self.refresh([number], np.arange(len(self.rows)))
        return self.values[self._numbers[feature]]

    def _keep(self, outcomes: Iterable[Outcome], at: Array) -> None:
        for number in (x.feature for x in outcomes if x.feature in self._kept):
            self.values[number, at] = self.chain.features[number].values(self.rows, at)

    def cells(self, query: Query) -> Array:
        """Of all rows."""
        self.refresh(clique_of(query), np.arange(len(self.rows)))
        moves = zip(query, offsets_of(query), strict=True)
        return reduce(np.add, (x.take(self.values[view.column]) for view, x in moves))

    def scale_repeats(self, term: Term, at: Array, weights: Array, factors: Array) -> Array:
        """Multiply (rows, codes) `weights` by factors[1] where a code repeats, else by [0]."""
        rows, number = self._families(term), term.given[0].column
        groups = np.array(term.drawn.cells)
        if number not in self._onsets:
            onsets = np.full((rows.up[-1] + 1, term.drawn.size), len(rows), np.int32)
            codes = self.rows.codes[self._column(term.drawn.column)]
            np.minimum.at(onsets, (rows.up, groups[codes]), rows.place.astype(np.int32))
            self._onsets[number] = onsets
        onsets = self._onsets[number]
        _scale_repeats(weights, onsets, rows.up[at], rows.place[at], groups, padded(factors))
        return weights

    def _families(self, repeat: Term) -> Rows:
        return self.chain.features[repeat.given[0].column].families(self.rows)

    def _column(self, feature: int) -> int:
        return self.chain.features[feature].number

    def _of_clock(self) -> "list[_Terms | None]":
        """In the order of `hazard.chances`. The `Timing` has the shares, and may have no ages."""
        chain, (time, step, *ages) = self.chain, self.chain.clock

        def part(outcome: Outcome, is_tilt: bool) -> _Terms:
            terms = [x for x in outcome.terms if chain.is_tilt(x) == is_tilt]
            return _Terms(chain, replace(outcome, shares=np.ones(outcome.shares.size), terms=terms))

        steps = _Terms(chain, replace(step, shares=np.ones(step.shares.size)))
        by_age, tilts = (part(ages[0], x) if ages else None for x in (False, True))
        return [part(time, False), by_age, part(time, True), steps, tilts]

    def _odds(self, terms: "list[_Terms | None]", at: Array) -> list[Array]:
        return [self._weights(x, at) if x else np.ones((at.size, 1), F) for x in terms]

    def _weights(self, terms: "_Terms", at: Array) -> Array:
        weights = np.empty((at.size, terms.tables.shape[1]), F)

        def weigh(some: slice) -> None:
            _add_up(
                self.values, at[some], terms.columns, terms.offsets, terms.tables, weights[some]
            )

        in_slices(weigh, at.size)
        for term, factors in terms.repeats.items():
            self.scale_repeats(term, at, weights, factors)
        feature = self.chain.features[terms.outcome.feature]
        if self._clock and feature.kind in ("move", "start"):
            weights[:, : feature.size] *= self._clock.possible(feature.kind, at)
        return weights

    def _drawn(self, terms: "_Terms", at: Array) -> Array:
        outcome = terms.outcome
        if not outcome.constant:
            return self._picked(self._weights(terms, at))
        codes = self.rows.codes[self._column(outcome.feature), at - 1]
        if (is_first := self.rows.place[at] == 0).any():
            codes[is_first] = self._picked(self._weights(terms, at[is_first]))
        return codes

    def _picked(self, weights: Array) -> Array:
        """A code for each row, by stratified sampling: similar rows get evenly spread uniforms."""
        rng, lots = self._rng, np.empty(len(weights))
        likeness = weights @ rng.random(weights.shape[1], F) / (totals := _totals(weights))
        order = rng.permutation(len(weights))
        lots[order[likeness[order].argsort()]] = evenly_spread(lots.size, rng.random())
        return _pick(weights, lots * totals)

    def _put(self, outcome: Outcome, at: Array, codes: Array) -> None:
        feature, rows = self.chain.features[outcome.feature], self.rows
        if feature.kind == "count":
            rows.counts[feature.child][at] = scales.numbers(self.chain.scale, codes, self._rng)
        elif self._clock and feature.kind in ("move", "start"):
            self._clock.put(feature, at, codes, self._rng)
        else:
            rows.codes[feature.number, at] = codes
        self._keep([outcome], at)
        for term in filter(self.chain.is_repeat, outcome.terms):
            families, onsets = self._families(term), self._onsets[term.given[0].column]
            cells = families.up[at], np.array(term.drawn.cells)[codes]
            onsets[cells] = np.minimum(onsets[cells], families.place[at])


class _Terms:
    """An outcome's terms, laid out for `_add_up`."""

    def __init__(self, chain: Chain, outcome: Outcome) -> None:
        self.outcome, repeats = outcome, filter(chain.is_repeat, outcome.terms)
        self.repeats = {x: np.exp(x.logs[:, x.drawn.cells]) for x in repeats}
        # Terms on the same features share a table, by the features' codes.
        tables: dict[Query, Array] = {(): np.log(outcome.shares + 1e-30)[None]}
        for term in (x for x in outcome.terms if x not in self.repeats):
            given, logs = term.given, term.logs.take(term.drawn.cells, axis=1)
            if len(given) == 1:
                (view,), logs = given, logs.take(given[0].cells, axis=0)
                given = (View.whole(view.column, len(view.cells)),)
            tables[given] = tables.get(given, 0) + logs
        self.features = {view.column for given in tables for view in given}
        self.columns = np.zeros((len(tables), 2), np.uint32)
        self.offsets = np.array([offsets_for(given) for given in tables])
        for i, given in enumerate(tables):
            self.columns[i, : len(given)] = clique_of(given)
        self.offsets[1:, 0] += np.cumsum([*map(len, tables.values())], dtype=np.uint32)[:-1, None]
        self.tables = padded(np.concatenate([*tables.values(), np.ones((1, outcome.shares.size))]))
        self.tables[0, outcome.shares.size :] = -1e30


def turns(rows: Rows, by_person: bool = False) -> list[Array]:
    """The first rows of all families, then the second ones, and so on.

    `by_person`, a family waits for the person's earlier ones, but for no more than `_MOST_WAITED`.
    """
    turn = rows.place
    if by_person:
        turn = turn + np.minimum(rows.by_person.place - turn, _MOST_WAITED)
    order = np.argsort(turn, kind="stable")
    return np.split(order, np.cumsum(np.bincount(turn))[:-1]) if order.size else []


@lru_cache(4096)
def offsets_for(given: Query) -> Array:
    """(2, 256): for up to two features, how far each code moves in a term's table."""
    return offset_table(given, 2)


def _normalised(weights: Array) -> Array:
    """In place."""
    return np.divide(weights, _totals(weights)[:, None], out=weights)


def _totals(weights: Array) -> Array:
    """Of each row, and never 0. For short rows a product is much quicker than `sum`."""
    return weights @ np.ones(weights.shape[1], F) + F(1e-35)


@kernel
def _add_up(
    values: Array, at: Array, columns: Array, offsets: Array, tables: Array, odds: Array
) -> None:
    """Each row's odds, of which the largest is 1. The last of `tables` has a 1 for each code."""
    starts, width = np.empty(len(columns), np.uint64), odds.shape[1]
    for i in range(at.size):
        row, top = np.uint64(at[i]), full(-1e30)
        for t in range(starts.size):
            first, second = values[columns[t, 0], row], values[columns[t, 1], row]
            starts[t] = offsets[t, 0, first] + offsets[t, 1, second]
        for code in range(0, width, LANES):
            own = load(tables, starts[0], code)
            for t in range(1, starts.size):
                own = plus(own, load(tables, starts[t], code))
            store(odds, i, code, own)
            top = larger(top, own)
        shift = full(-largest(top))
        for code in range(0, width, LANES):
            # e^x is (e^(x / 256))^256, and that has a short Taylor series.
            x = times(larger(plus(load(odds, i, code), shift), full(-60)), full(1 / 256))
            own = full(1 / 24)
            for factor in (1 / 6, 1 / 2, 1.0, 1.0):
                own = plus(times(own, x), full(factor))
            for _ in range(8):
                own = times(own, own)
            store(odds, i, code, times(own, load(tables, len(tables) - 1, code)))


@kernel
def _scale_repeats(
    weights: Array, onsets: Array, up: Array, place: Array, groups: Array, factors: Array
) -> None:
    before = np.zeros((1, weights.shape[1]), F)  # Minus the onset of each code, in this family.
    for row in range(up.size):
        if row == 0 or up[row] != up[row - 1]:
            for code in range(groups.size):
                before[0, code] = -onsets[np.uint64(up[row]), np.uint64(groups[code])]
        for code in range(0, weights.shape[1], LANES):
            since = plus(load(before, 0, code), full(place[row]))
            repeats = smaller(larger(since, full(0)), full(1))
            fresh = times(plus(full(1), times(repeats, full(-1))), load(factors, 0, code))
            factor = plus(fresh, times(repeats, load(factors, 1, code)))
            store(weights, row, code, times(load(weights, row, code), factor))


@kernel
def _pick(weights: Array, lots: Array) -> Array:
    """The code at which a row's weights add up to more than its lot. It always has some weight."""
    codes = np.zeros(lots.size, np.uint8)
    for row in range(lots.size):
        rest = lots[row]
        for code in range(weights.shape[1]):
            codes[row] = code if weights[row, code] > 0 else codes[row]
            if (rest := rest - weights[row, code]) < 0:
                break
    return codes
