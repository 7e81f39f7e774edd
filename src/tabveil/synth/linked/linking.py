"""Learn how a table hangs on its parent: how many rows each has, when, and what they hold."""

from collections.abc import Collection, Mapping, Sequence
from functools import partial

import numpy as np

from tabveil.columns.encode.column import Bin
from tabveil.columns.encode.window import MOVES, Feature
from tabveil.io.read.keys import Keys
from tabveil.measurements.queries import View
from tabveil.privacy.linked import LinkedCurator
from tabveil.runtime.arrays import Array
from tabveil.synth.budget import Extent, Link
from tabveil.synth.linked import changes, exclusions, histories, marks, offers, scales, times
from tabveil.synth.linked.chain import Chain, Outcome, Term
from tabveil.synth.linked.fit import ChainFitter
from tabveil.synth.linked.histories import History, Shares
from tabveil.synth.linked.member import Member
from tabveil.synth.linked.own_terms import add_own_terms, own_shares
from tabveil.synth.linked.population import Population
from tabveil.synth.linked.select import Selection
from tabveil.synth.linked.tallies import Tallies
from tabveil.synth.linked.timing import Timing
from tabveil.synth.linked.walk import Walk

_PERIODS, _CALENDAR_NOISE = 8, 0.003


class Linker:
    """Each step spends its `rho`, and needs those of the tables before it to be done."""

    def __init__(
        self,
        curator: LinkedCurator,
        members: Mapping[str, Member],
        extents: Mapping[str, Extent],
        rng: np.random.Generator,
    ) -> None:
        self._curator, self._members, self._extents = curator, dict(members), dict(extents)
        self._tallies, self._rng = Tallies(curator, self._extents), rng
        rows = {name: extents[name].rows for name in members}
        self._population = Population.for_fits(self._members, rows, rng)
        self._kept = 0.0
        """The rho that the present step must leave."""

    def sizes(self, member: Member, cap: int, rho: float) -> Chain:
        """The model of how many rows of `member` a parent has, up to `cap`."""
        self._allow(rho)
        parent = self._members[str(member.parent)]
        rows = self._population.draw()[parent.name]
        context = offers.surroundings(self._members, parent.name, rows) if len(rows) else []
        count, first = Feature("count", 1, child=member.name), rho * (Link.COUNTS if context else 1)
        scale, sigma = self._tallies.scale(parent.name, count, cap, first)
        feature = offers.binned("count", scales.edges_of(scale), member.name)
        chain = Chain([feature], [outcome := Outcome(0, scales.shares_of(scale))], scale)
        if context and feature.size > 1:
            rows.counts[member.name] = np.zeros(len(rows), np.int64)
            offered = offers.offered(chain, context, min(parent.cap, 2))
            fitter = ChainFitter(Walk(chain, rows, self._rng), parent.max_rows, self._rng)
            fitter.add_shares(outcome, outcome.shares, sigma)
            self._select(parent, Selection(fitter, offered, self._rng), self._left)
        return chain

    def timeline(self, tables: Sequence[Member], rho: float) -> None:
        """Give tables whose sizes are learnt one model of which has the next row, and when."""
        self._allow(rho)
        timeline, tick = self._merged(tables)
        rows = [self._extents[x.name].rows for x in tables]
        calendar, shares = histories.common_calendar(tables, timeline.ticks, rows)
        feature = offers.binned("time", scales.edges_of(calendar))
        chain = Chain([feature], [time := Outcome(0, np.append(scales.shares_of(calendar), 0))])
        measured = self._add_clock(timeline, chain, calendar, tables[int(np.argmax(rows))], tick)
        if len(drawn := self._population.blank(timeline.name)):
            context = offers.inherited(self._members, timeline.name, drawn) + offers.dues(drawn)
            offered = offers.offered(chain, context, 3)
            move = chain.outcomes[0].feature  # For this, the tables' own counts are finer.
            offered[time] = [x for x in offered[time] if x != move]
            fitter = ChainFitter(
                timeline.walk(chain, drawn, self._rng), timeline.max_rows, self._rng
            )
            _add_shares(fitter, measured)
            _add_calendars(fitter, time, shares)
            fitter.settle()
            self._select(timeline, Selection(fitter, offered, self._rng), self._left)
        timeline.chain = chain
        del self._members[timeline.name]

    def chain(self, member: Member, constant: Collection[str], rho: float) -> Chain:
        """The model of the rows of `member`, whose sizes and any shared times are learnt."""
        assert member.own is not None
        self._allow(rho)
        columns, chain, measured = member.columns, Chain([], []), Shares()
        order = [columns.index(member.time)] if member.time else []
        given = order if member.timeline else []
        drawn = sorted({*member.modelled, *order})
        held = changes.held(member.changes, columns)
        drawn.sort(key=lambda j: columns[j].name not in held)
        drawn.sort(key=lambda j: (j not in given, columns[j].name not in constant, j not in order))
        chain.features += [offers.column_feature(columns, j) for j in drawn]
        for number, j in list(enumerate(drawn))[len(given) :]:
            shares = own_shares(member.own, j, columns[j].name in member.keys.columns)
            chain.outcomes.append(Outcome(number, shares, constant=columns[j].name in constant))
            if member.time and j in order:
                calendar, tick = histories.own_calendar(member)[0], times.tick_of(member.time)
                measured = self._add_clock(member, chain, calendar, member, tick)
        if not (chain.outcomes and len(rows := self._population.blank(member.name))):
            return chain
        context = offers.inherited(self._members, member.name, rows)
        if member.timeline:
            context += [*chain.features[:1], *offers.concurrent(self._members, member, rows)]
        by_person = self._members[str(member.parent)].max_rows > 1
        offered = offers.offered(chain, context, member.cap, by_person)
        fitter = ChainFitter(member.walk(chain, rows, self._rng), member.max_rows, self._rng)
        # Where an age tells what a row holds, the table's own model of its date would blur that.
        by_age = any(x.kind == "since" for x in context)
        for outcome in (x for x in chain.outcomes if x not in measured):
            add_own_terms(fitter, outcome, member.own, drawn, int(by_age))
        _add_shares(fitter, measured)
        fitter.settle()
        families = [x for x, is_one in ((False, member.cap > 1), (True, by_person)) if is_one]
        excluded = partial(exclusions.found, self._members, member, chain.features)
        selection = Selection(fitter, offered, self._rng, families, excluded)
        self._select(member, selection, self._left)
        member.logic += tuple(selection.logic)
        return chain

    def _merged(self, tables: Sequence[Member]) -> tuple[Member, float]:
        """Their timeline, with its sizes as they come out in a draw; and its unit of time."""
        first, ticks = tables[0], {x.name: times.tick_of(x.time) for x in tables if x.time}
        tick, name = max(ticks.values()), " + ".join(ticks)
        while name in self._members:
            name += "+"
        timeline = Member(name, first.layout, first.suffix, Keys(link=first.keys.link))
        timeline.max_rows = sum(x.max_rows for x in tables)
        timeline.ticks = {table: tick / own for table, own in ticks.items()}
        for table in tables:
            table.timeline = timeline
        self._curator.merge(name, timeline.ticks)
        self._members[name] = timeline
        self._extents[name] = Extent(
            timeline.max_rows, sum(self._extents[x].rows for x in ticks), 0
        )
        rows = self._population.blank(name)
        assert rows.parent is not None
        counts, parents = np.unique(np.append(rows.parent.counts[name], 0), return_counts=True)
        bins = [Bin(float(x), float(x), 0, float(n)) for x, n in zip(counts, parents, strict=True)]
        timeline.sizes = Chain([], [], scales.coded(bins))
        return timeline, tick

    def _add_clock(
        self, member: Member, chain: Chain, calendar: tuple[Bin, ...], lead: Member, tick: float
    ) -> Shares:
        """And a long history's ends. `lead` is the table whose order column stands for all."""
        assert lead.time and lead.own
        history, offered = (
            History(self._tallies, member, calendar),
            marks.candidates(self._members, lead),
        )
        found = marks.measured(
            self._tallies, member, offered, calendar, tick, self._left * Link.MARK
        )
        timing = Timing(
            calendar, (), habits=times.habits(lead.time, lead.columns, tick, lead.own.evidence)
        )
        measured = history.add_clock(chain, found, timing, self._left)
        if not chain.is_long:
            return measured
        parent, rho = self._members[str(member.parent)], self._left * Link.ENDS
        rows = self._population.draw(next(iter(member.ticks), member.name))[parent.name]
        ends, shares = history.ends(found, timing.habits, rho * Link.EACH_END)
        if len(rows):
            rows.ends[member.name] = np.full((2, len(rows)), np.nan)
            context = offers.surroundings(self._members, parent.name, rows)
            offered_ends = offers.offered(ends, context, 1)
            fitter = ChainFitter(Walk(ends, rows, self._rng), parent.max_rows, self._rng)
            _add_shares(fitter, shares)
            fitter.settle()
            self._select(
                parent, Selection(fitter, offered_ends, self._rng), rho * (1 - 4 * Link.EACH_END)
            )
        member.ends = ends
        return measured

    def _select(self, member: Member, selection: Selection, rho: float) -> None:
        selection.run(self._tallies.window(member.name, selection.features, rho))

    def _allow(self, rho: float) -> None:
        self._kept = self._curator.accountant.rho_left - rho

    @property
    def _left(self) -> float:
        return (self._curator.accountant.rho_left - self._kept) * (1 - 1e-9)


def _add_shares(fitter: ChainFitter, measured: Shares) -> None:
    """Those of a time are among the rows that have one."""
    for outcome, (shares, sigma) in measured.items():
        if shares.size < outcome.shares.size:
            none = next(fitter.guesses([(View.whole(outcome.feature, shares.size + 1),)]))[-1]
            shares = np.append(shares * (1 - none), none)
        fitter.add_shares(outcome, shares, sigma)


def _add_calendars(fitter: ChainFitter, time: Outcome, shares: Array) -> None:
    """Hold each table of a timeline to its own `shares` of the calendar's codes.

    That takes two terms: the time given the table, and the table given the time of the row before.
    """
    chain, move = fitter.walk.chain, fitter.walk.chain.outcomes[0]
    tables = View(move.feature, tuple(np.arange(len(shares)).repeat(MOVES).tolist()))
    target = np.pad(shares, ((0, 0), (0, 1))) * next(fitter.guesses([(tables,)]))[:, None]
    fitter.add_shares(time, totals := target.sum(axis=0), _CALENDAR_NOISE)
    fitter.add(time, Term.flat((tables, View.whole(time.feature, totals.size))), target)
    periods = np.append(np.cumsum(totals[:-1]) * (_PERIODS - 1e-3) // 1, [_PERIODS] * 2)
    before = View.merging(
        offers.number_of(chain, offers.earlier("back", chain.features[0], 1)), periods
    )
    fitter.walk.widen()
    target = before.matrix[:, :-1] @ target.T
    target[-1] = np.nan
    fitter.add(move, Term.flat((before, tables)), target)
