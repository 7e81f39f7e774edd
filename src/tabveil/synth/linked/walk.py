"""Draw a chain's rows. Siblings come one after another, so that each sees those before it."""

from collections.abc import Callable, Iterable
from functools import cached_property

import numpy as np

from tabveil.columns.encode.window import Rows
from tabveil.measurements.queries import Query, clique_of, offset_table, offsets_of
from tabveil.runtime.arrays import Array
from tabveil.runtime.compiled import kernel
from tabveil.runtime.executor import in_slices
from tabveil.runtime.randomness import evenly_spread
from tabveil.synth.linked import scales
from tabveil.synth.linked.chain import Chain, Outcome, Term
from tabveil.synth.linked.timeline import TimeLimits

F = np.float32
_SHORT = 0.02
"""The share of its length by which a history may end early."""
_TRIES = 24
"""Times that are drawn for a row, of which its hour and weekday choose one."""


class Walk:
    """Draws a chain's outcomes into `rows`, and tells their chances."""

    def __init__(self, chain: Chain, rows: Rows, rng: np.random.Generator) -> None:
        self.chain, self.rows, self._rng = chain, rows, rng
        self.values = np.zeros((len(chain.features), len(rows)), np.uint8)
        self.bounds: tuple[Array, Array] | None = None
        """Each row's earliest and latest time."""
        self.habits: Callable[[Array], Array] | None = None
        """How likely each time is, by its place in the calendar."""
        self._due: Array | None = None
        """For the last rows of a history, the time that they should have reached."""
        self._fixed: set[int] = set()
        self._onsets: dict[int, Array] = {}
        """For a "repeat": the place at which each family first had each group."""

    def keep_within(self, ends: Array) -> None:
        """A history runs from its parent's first time to the last, as far as `bounds` allow."""
        assert self.chain.timeline is not None
        rows, timeline = self.rows, self.chain.timeline
        low, high = self.bounds or np.full((2, len(rows)), np.nan)
        low, high = np.fmax(low, timeline.moments[0, 0]), np.fmin(high, timeline.moments[-1, 1])
        (start, end), least = ends[:, rows.up], timeline.steps[0, 0]
        # One that does not fit moves as a whole, and is squeezed if that is not enough.
        length = np.fmax(end - start, least * (rows.place + rows.left))
        start = np.maximum(np.minimum(start, high - length), low)
        rows.last = end = np.fmin(start + length, high)
        self.bounds = (
            np.fmax(start, low),
            np.where(rows.place > 0, end, np.fmin(start + least * rows.left, high)),
        )
        ties = sum(b.weight for b in self.chain.scale if b.high == 0)
        together = self._rng.geometric(np.full(ends.shape[1], max(1 - ties, 0.05)))[rows.up]
        self._due = np.where(rows.left < together, end - np.floor(_SHORT * length), np.nan)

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
        clock, terms = self.chain.clock, {x.feature: _Terms(self.chain, x) for x in outcomes}
        for at in turns:
            known = set[int]()
            for outcome in outcomes:
                if outcome not in clock:
                    self._put(outcome, at, self._drawn(terms[outcome.feature], at, known))
                elif outcome is clock[0]:
                    by_time, by_step = (self._weights(terms[x.feature], at, known) for x in clock)
                    self._draw_time(at, by_time, by_step)

    def chances(self, outcome: Outcome, at: Array) -> Array:
        """(rows, codes), with all that was drawn before as it is."""
        clock = self.chain.clock
        if outcome not in clock or self.chain.timeline is None:
            return _normalised(self._weights(_Terms(self.chain, outcome), at, set()))
        weights = (self._weights(_Terms(self.chain, x), at, set()) for x in clock)
        both = self.chain.timeline.chances(self._span(at), *weights)
        return _normalised(both[clock.index(outcome)])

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
        if feature.kind in ("start", "span"):
            has = self.rows.counts[feature.child][at] > (feature.kind == "span")
            weights[:, -1] = ~has
            weights[:, :-1] *= has[:, None]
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
        if feature.kind == "start":
            times = scales.numbers(self.chain.times, np.minimum(codes, feature.size - 2), self._rng)
            rows.ends[feature.child][0, at] = np.where(codes < feature.size - 1, times, np.nan)
            return
        rows.codes[feature.number, at] = codes
        for term in filter(self.chain.is_repeat, outcome.terms):
            cells = rows.up[at], np.array(term.drawn.cells)[codes]
            onsets = self._onsets[term.given[0].column]
            onsets[cells] = np.minimum(onsets[cells], rows.place[at])

    def _span(self, at: Array) -> TimeLimits:
        assert self.chain.timeline is not None
        if child := self.chain.features[self.chain.clock[0].feature].child:
            start = np.where(self.rows.counts[child][at] > 1, self.rows.ends[child][0, at], np.nan)
            return self.chain.timeline.span(start, 0 * at, None)
        before = np.where(self.rows.place[at] > 0, self.rows.times[at - 1], -np.inf)
        bounds = self.bounds and (self.bounds[0][at], self.bounds[1][at])
        span = self.chain.timeline.span(before, self.rows.left[at], bounds)
        return span if self._due is None else self.chain.timeline.hurried(span, self._due[at])

    def _draw_time(self, at: Array, by_time: Array, by_step: Array) -> None:
        timeline, span, rng = self.chain.timeline, self._span(at), self._rng
        assert timeline is not None
        codes = self._picked(timeline.chances(span, by_time, by_step)[0])
        uniforms = rng.random((_TRIES if self.habits else 1, at.size))
        tries = timeline.times(span, codes, by_step, uniforms)
        best = self._picked(self.habits(tries).T.astype(F, order="C")) if self.habits else 0
        times = tries[best, np.arange(at.size)]
        if child := self.chain.features[self.chain.clock[0].feature].child:
            self.rows.ends[child][1, at] = np.fmax(times, self.rows.ends[child][0, at])
            return
        self.rows.times[at] = times
        self._put(self.chain.clock[0], at, np.where(np.isnan(times), codes, timeline.codes(times)))


class _Terms:
    """An outcome's terms, laid out for `_add_up`."""

    def __init__(self, chain: Chain, outcome: Outcome) -> None:
        self.outcome, self.repeats = outcome, list(filter(chain.is_repeat, outcome.terms))
        plain = [term for term in outcome.terms if term not in self.repeats]
        self.features = {view.column for term in plain for view in term.given}
        self.columns = np.zeros((len(plain), 2), np.int64)
        self.offsets = np.zeros((len(plain), 2, 256), np.int64)
        # The timeline has the shares of a time and its step.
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
