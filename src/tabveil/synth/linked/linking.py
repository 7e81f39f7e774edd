"""Learn how a table hangs on its parent: how many rows each has, and what they hold."""

import itertools
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from tabveil.columns.encode.column import Bin
from tabveil.columns.encode.window import Feature, Kind
from tabveil.measurements.evidence import Marginal, nearest_counts
from tabveil.measurements.queries import Query, View, cells_of, clique_of
from tabveil.privacy.linked import LinkedCurator
from tabveil.privacy.windows import WindowCurator
from tabveil.runtime.arrays import Array
from tabveil.synth.generate.model import Model
from tabveil.synth.linked import ends, offers, scales
from tabveil.synth.linked.budget import Extent
from tabveil.synth.linked.chain import Chain, Outcome, Term, Walk
from tabveil.synth.linked.fit import ChainFitter
from tabveil.synth.linked.member import Member, population
from tabveil.synth.linked.select import Selection
from tabveil.synth.linked.timeline import Timeline, ranges_of

_FOR_COUNTS, _FOR_STEPS = 0.3, 0.06
"""Of the rho for a table's sizes, and of that for its links."""
_DRAWN_ROWS, _DRAWN_PEOPLE = 70_000, 40_000
_MOST_PARTNERS, _MOST_CELLS = 7, 6000
_BIAS_COST = 0.3
_LONG, _FOR_ENDS, _FOR_SPANS, _FOR_EACH_END = 5.0, 0.2, 0.12, 0.08
"""Histories of more rows on average have their ends measured, for that share of the links' rho."""


@dataclass(frozen=True)
class Linker:
    curator: LinkedCurator
    members: Mapping[str, Member]
    """Those that are learnt so far."""
    extents: Mapping[str, Extent]
    rng: np.random.Generator

    def tally(
        self, name: str, kind: Kind, child: str, rho: float, edges: Array, share: float
    ) -> Marginal:
        feature = offers.binned(kind, edges.tolist(), child)
        window = self._window(name, [feature], rho * share)
        window.bias_cost = 1
        purpose = "numbers of rows" if kind == "count" else "steps in time"
        return window.marginal((_whole(0, feature),), window.accountant.rho_left, purpose)

    def sizes(self, member: Member, cap: int, rho: float, done: Callable[[float], None]) -> Chain:
        """Of `member`, which is not among the members yet. No parent gets more than `cap` rows."""
        assert member.parent is not None
        parent = self.members[member.parent]
        rows = population(self.members, self._people(member.parent), self.rng)[member.parent]
        context = offers.surroundings(self.members, member.parent, rows)
        for_counts = rho * (_FOR_COUNTS if context else 1)
        tally = partial(self.tally, member.parent, "count", member.name, for_counts)
        scale = scales.coded(scales.measured(scales.fine(cap), cap, tally))
        feature = offers.binned("count", scales.edges_of(scale), member.name)
        chain = Chain([feature], [Outcome(0, scales.shares_of(scale))], scale)
        if context and feature.size > 1:
            rows.counts[member.name] = np.zeros(len(rows), np.int64)
            offered = offers.offered(chain, context, min(parent.cap, 2))
            fitter = ChainFitter(Walk(chain, rows, self.rng), parent.max_rows, self.rng)
            fitter.add(chain.outcomes[0], Term.flat((_whole(0, feature),)), scales.shares_of(scale))
            self._select(
                parent, Selection(fitter, offered, False, self.rng), chain, rho - for_counts, done
            )
        return chain

    def chain(
        self, member: Member, steady: Collection[str], rho: float, done: Callable[[float], None]
    ) -> Chain:
        """Of the last of the members, which has its sizes and its own columns."""
        assert member.own is not None
        model, columns = member.own._plain, member.columns
        order = next((j for j, c in enumerate(columns) if c.name == member.order), None)
        drawn = sorted(
            {*member.modelled} if order is None else {*member.modelled, order},
            key=lambda j: (columns[j].name not in steady, j != order, j),
        )
        chain = Chain([offers.column_feature(columns, j) for j in drawn], [])
        for number, (j, feature) in enumerate(zip(drawn, list(chain.features), strict=True)):
            shares = model.marginal((_whole(j, feature),)).astype(float)
            chain.outcomes.append(Outcome(number, shares, steady=columns[j].name in steady))
            if j == order:
                self._add_steps(chain, member, j, rho * _FOR_STEPS)
                rho *= 1 - _FOR_STEPS
                if _is_long(member, chain):
                    member.ends = self._ends(
                        member, ends.as_scale(ranges_of(columns[j]), shares), rho * _FOR_ENDS
                    )
                    offers.number_of(chain, ends.pace_feature(chain.scale))
                    rho *= 1 - _FOR_ENDS
        rows = population(self.members, self._people(member.name), self.rng, member.name)[
            member.name
        ]
        if not (drawn and len(rows)):
            return chain
        offered = offers.offered(
            chain, offers.inherited(self.members, member.name, rows), member.cap
        )
        fitter = ChainFitter(member.walk(chain, rows, self.rng), member.max_rows, self.rng)
        if member.ends:
            _add_pace(fitter, chain)
        _add_own_terms(fitter, member, model, drawn)
        for _ in range(2):
            fitter.settle()
        self._select(member, Selection(fitter, offered, member.cap > 1, self.rng), chain, rho, done)
        return chain

    def _ends(self, member: Member, times: tuple[Bin, ...], rho: float) -> Chain:
        parent, name = self.members[str(member.parent)], member.name
        rows = population(self.members, self._people(parent.name), self.rng, name)[parent.name]
        context = offers.surroundings(self.members, parent.name, rows)
        edges, most = np.array(scales.edges_of(times)), times[-1].high - times[0].low
        tally = partial(self.tally, parent.name, "span", name, rho * _FOR_SPANS)
        spans = scales.coded(scales.measured(scales.fine(most, 4), most, tally))
        kinds: list[Kind] = ["start", "end"]
        features = [offers.binned(kind, edges.tolist(), name) for kind in kinds]
        features.append(offers.binned("span", scales.edges_of(spans), name))
        shares = (np.append(scales.shares_of(x), 1) for x in (times, times, spans))
        outcomes = [Outcome(number, x) for number, x in enumerate(shares)]
        chain = Chain(features, outcomes, spans, times, Timeline.of_ends(times, spans))
        rows.ends[name] = np.full((2, len(rows)), np.nan)
        offered = offers.offered(chain, context, 1)
        fitter = ChainFitter(Walk(chain, rows, self.rng), parent.max_rows, self.rng)
        for number, outcome in enumerate(outcomes):
            known = scales.shares_of(spans)
            if number < 2:
                noisy = self.tally(parent.name, kinds[number], name, rho * _FOR_EACH_END, edges, 1)
                known = nearest_counts(noisy.counts[:-1], max(noisy.counts[:-1].sum(), 1)) + 1e-3
            _add_shares(fitter, outcome, known / known.sum())
            fitter.settle()
        rho *= 1 - _FOR_SPANS - 2 * _FOR_EACH_END
        self._select(
            parent, Selection(fitter, offered, False, self.rng), chain, rho, lambda _: None
        )
        return chain

    def _add_steps(self, chain: Chain, member: Member, order: int, rho: float) -> None:
        column = member.columns[order]
        ranges = ranges_of(column)
        most = ranges[-1].high - ranges[0].low
        tally = partial(self.tally, member.name, "step", "", rho)
        chain.scale = scales.coded(scales.measured(scales.fine(most), most, tally, zoom=True))
        chain.timeline = Timeline.of(column, chain.outcomes[-1].shares, chain.scale)
        step = offers.number_of(chain, offers.binned("step", scales.edges_of(chain.scale)))
        chain.outcomes.append(Outcome(step, np.append(scales.shares_of(chain.scale), 0)))

    def _select(
        self,
        member: Member,
        selection: Selection,
        chain: Chain,
        rho: float,
        done: Callable[[float], None],
    ) -> None:
        selection.run(self._window(member.name, chain.features, rho), member.max_rows, done)

    def _window(self, name: str, features: Sequence[Feature], rho: float) -> WindowCurator:
        extent, part = self.extents[name], self.curator.accountant.part(rho)
        window = self.curator.window(name, features, extent.max_rows, part)
        window.noisy_rows, window.bias_cost = round(extent.rows), _BIAS_COST
        return window

    def _people(self, name: str) -> int:
        """So many have enough rows in that table, and not too many in any."""
        people = next(iter(self.extents.values())).rows
        each = {x: self.extents[x].rows / people for x in self.members}
        return int(min(_DRAWN_ROWS / 1.4 / each[name], 5 * _DRAWN_ROWS / max(each.values()))) + 50


def _whole(number: int, feature: Feature) -> View:
    return View(number, tuple(range(feature.size)))


def _is_long(member: Member, chain: Chain) -> bool:
    assert member.sizes is not None
    sizes = [b for b in member.sizes.scale if b.high > 0]
    rows = sum(b.weight * (b.low + b.high) / 2 for b in sizes)
    return chain.scale[-1].code > 2 and rows > _LONG * sum(b.weight for b in sizes)


def _add_shares(fitter: ChainFitter, outcome: Outcome, shares: Array) -> None:
    """Of the rows that have such a time or step."""
    whole = (_whole(outcome.feature, fitter.walk.chain.features[outcome.feature]),)
    none = next(fitter.guesses([whole]))[-1]
    fitter.add(outcome, Term.flat(whole), np.append(shares * (1 - none), none))


def _add_pace(fitter: ChainFitter, chain: Chain) -> None:
    step = chain.clock[1]
    number = [x.kind for x in chain.features].index("pace")
    pace, steps = (_whole(x, chain.features[x]) for x in (number, step.feature))
    shares = next(fitter.guesses([(pace,)]))
    step.terms.append(
        ends.pace_term(pace, steps, chain.features[number].edges, chain.scale, shares)
    )
    fitter.redraw()


def _add_own_terms(fitter: ChainFitter, member: Member, model: Model, drawn: list[int]) -> None:
    """What the table's own model says of its columns is taken over, and not measured again."""
    chain = fitter.walk.chain
    for outcome in chain.outcomes:
        feature = chain.features[outcome.feature]
        if feature.kind == "step":
            _add_shares(fitter, outcome, outcome.shares[:-1])
            continue
        for query in _own_queries(member, model, drawn[: outcome.feature + 1]):
            views = sorted(query, key=lambda view: drawn.index(view.column))
            target = model.marginal(query).transpose([query.index(view) for view in views])
            term = Term.flat(tuple(replace(x, column=drawn.index(x.column)) for x in views))
            fitter.add(outcome, term, target.astype(float))


def _own_queries(member: Member, model: Model, drawn: list[int]) -> Iterator[Query]:
    """Those that end in the last of `drawn`: itself, its closest partners, and measured triples."""
    assert member.own is not None
    evidence, (*before, last) = member.own._evidence, drawn
    pairs = [evidence.domain.whole(*sorted((j, last))) for j in before]

    def dependence(pair: Query) -> float:
        joint = model.marginal(pair)
        return float(np.abs(joint - np.outer(joint.sum(axis=1), joint.sum(axis=0))).sum())

    yield evidence.domain.whole(last)
    yield from sorted(pairs, key=dependence, reverse=True)[:_MOST_PARTNERS]
    triples = {clique_of(x.query): x.query for x in evidence.marginals if len(x.query) == 3}
    fitting = (q for c, q in triples.items() if last in c and set(c) <= set(drawn))
    yield from itertools.islice((q for q in fitting if cells_of(q) <= _MOST_CELLS), _MOST_PARTNERS)
