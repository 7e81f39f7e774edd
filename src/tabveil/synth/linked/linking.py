"""Learn how a table hangs on its parent: how many rows each has, when, and what they hold."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from tabveil.columns.encode.column import Bin
from tabveil.columns.encode.window import Feature, Kind, Rows
from tabveil.measurements.evidence import Marginal, nearest_counts
from tabveil.measurements.queries import View
from tabveil.privacy.linked import LinkedCurator
from tabveil.privacy.windows import WindowCurator
from tabveil.runtime.arrays import Array
from tabveil.synth.budget import Extent, Link
from tabveil.synth.linked import ends, offers, scales
from tabveil.synth.linked.chain import Chain, Outcome
from tabveil.synth.linked.fit import ChainFitter
from tabveil.synth.linked.member import Member, population
from tabveil.synth.linked.own_terms import add_own_terms
from tabveil.synth.linked.select import Selection
from tabveil.synth.linked.timeline import Timeline, ranges_of
from tabveil.synth.linked.walk import Walk

_EXACT = {"count": 0.6, "step": 0.3, "span": 0.06}
"""The share of a scale's cells that hold one small number each."""
_FOR_STEP_CELLS = 2.5
"""Steps get fewer cells, as first rows have none and a person's are often alike."""
_FOR_ZOOMING = 400
"""From so many rows for each deviation of noise, common steps are counted again more finely."""
_DRAWN_ROWS = 50_000
_BIAS_COST = 0.08
"""See `MarginalCurator.bias_cost`. It is low, as the model corrects for what clipping takes."""

Done = Callable[[float], None]


@dataclass(frozen=True)
class Linker:
    curator: LinkedCurator
    members: Mapping[str, Member]
    """Those that are learnt so far."""
    extents: Mapping[str, Extent]
    rng: np.random.Generator

    def sizes(self, member: Member, cap: int, rho: float, done: Done) -> Chain:
        """The model of how many rows of `member` a parent has, up to `cap`."""
        parent = self.members[str(member.parent)]
        rows = self._drawn(parent.name)
        context = offers.surroundings(self.members, parent.name, rows) if len(rows) else []
        first = rho * (Link.COUNTS if context else 1)
        scale, sigma = self._scale(parent.name, "count", member.name, cap, first)
        feature = offers.binned("count", scales.edges_of(scale), member.name)
        chain = Chain([feature], [outcome := Outcome(0, scales.shares_of(scale))], scale)
        if context and feature.size > 1:
            rows.counts[member.name] = np.zeros(len(rows), np.int64)
            offered = offers.offered(chain, context, min(parent.cap, 2))
            fitter = ChainFitter(Walk(chain, rows, self.rng), parent.max_rows, self.rng)
            fitter.add_shares(outcome, outcome.shares, sigma)
            self._select(parent, Selection(fitter, offered, False, self.rng), rho - first, done)
        return chain

    def chain(self, member: Member, constant: Collection[str], rho: float, done: Done) -> Chain:
        """The model of the rows of `member`, whose sizes and own columns are already learnt."""
        assert member.own is not None
        columns, chain, sigma = member.columns, Chain([], []), 1.0
        order = [j for j, column in enumerate(columns) if column.name == member.order]
        drawn = sorted({*member.modelled, *order})
        drawn.sort(key=lambda j: (columns[j].name not in constant, j not in order))
        chain.features += [offers.column_feature(columns, j) for j in drawn]
        for number, j in enumerate(drawn):
            shares = member.own.plain.marginal(member.own.evidence.domain.whole(j)).astype(float)
            chain.outcomes.append(Outcome(number, shares, constant=columns[j].name in constant))
            if j in order:
                sigma, rho = self._add_steps(chain, member, j, rho), rho * (1 - Link.STEPS)
        if order and member.sizes and ends.is_long(member.sizes.scale, chain.scale):
            times = ends.as_scale(ranges_of(columns[order[0]]), chain.clock[0].shares)
            member.ends, rho = self._ends(member, times, rho * Link.ENDS), rho * (1 - Link.ENDS)
            if member.ends:
                chain.features.append(ends.pace_feature(chain.scale))
        rows = self._drawn(member.name, member.name)
        if not (drawn and len(rows)):
            return chain
        context = offers.inherited(self.members, member.name, rows)
        offered = offers.offered(chain, context, member.cap)
        fitter = ChainFitter(member.walk(chain, rows, self.rng), member.max_rows, self.rng)
        if member.ends:
            ends.add_pace(fitter)
        for outcome in chain.outcomes:
            if outcome.feature < len(drawn):
                add_own_terms(fitter, outcome, member.own, drawn)
            else:
                _add_times(fitter, outcome, outcome.shares[:-1], sigma)
        fitter.settle()
        self._select(member, Selection(fitter, offered, member.cap > 1, self.rng), rho, done)
        return chain

    def _add_steps(self, chain: Chain, member: Member, order: int, rho: float) -> float:
        """Add the step between siblings' times as an outcome. Returns the noise on its shares."""
        column = member.columns[order]
        most = ranges_of(column)[-1].high - ranges_of(column)[0].low
        chain.scale, sigma = self._scale(member.name, "step", "", most, rho * Link.STEPS)
        if member.sizes and ends.is_long(member.sizes.scale, chain.scale):
            chain.scale = ends.with_tail(chain.scale, most)
        chain.timeline = Timeline.of(column, chain.outcomes[-1].shares, chain.scale)
        step = offers.number_of(chain, offers.binned("step", scales.edges_of(chain.scale)))
        chain.outcomes.append(Outcome(step, np.append(scales.shares_of(chain.scale), 0)))
        return sigma

    def _ends(self, member: Member, times: tuple[Bin, ...], rho: float) -> Chain | None:
        parent, name = self.members[str(member.parent)], member.name
        rows = self._drawn(parent.name, name)
        if not (rows.counts[name] > 1).any():
            return None
        edges, most = np.array(scales.edges_of(times)), times[-1].high - times[0].low
        spans, sigma = self._scale(parent.name, "span", name, most, rho * 2 * Link.EACH_END)
        kinds: list[Kind] = ["start", "end"]
        features = [offers.binned(kind, edges.tolist(), name) for kind in kinds]
        features.append(offers.binned("span", scales.edges_of(spans), name))
        shares = (np.append(scales.shares_of(x), 1) for x in (times, times, spans))
        outcomes = [Outcome(number, x) for number, x in enumerate(shares)]
        chain = Chain(features, outcomes, spans, times, Timeline.of_ends(times, spans))
        rows.ends[name] = np.full((2, len(rows)), np.nan)
        offered = offers.offered(chain, offers.surroundings(self.members, parent.name, rows), 1)
        fitter = ChainFitter(Walk(chain, rows, self.rng), parent.max_rows, self.rng)
        for kind, outcome in zip(kinds, outcomes, strict=False):
            noisy = self._tally(parent.name, kind, name, rho * Link.EACH_END, edges, 1)
            total = max(noisy.counts[:-1].sum(), noisy.sigma)
            known = nearest_counts(noisy.counts[:-1] / total, 1) + 1e-4
            _add_times(fitter, outcome, known / known.sum(), noisy.sigma / total)
        _add_times(fitter, outcomes[-1], scales.shares_of(spans), sigma)
        fitter.settle()
        rho *= 1 - 4 * Link.EACH_END
        self._select(parent, Selection(fitter, offered, False, self.rng), rho, lambda _: None)
        return chain

    def _scale(
        self, name: str, kind: Kind, child: str, most: float, rho: float
    ) -> tuple[tuple[Bin, ...], float]:
        """The bins of a count, a step or a span, and about the noise on the share of each code."""
        tally = partial(self._tally, name, kind, child, rho)
        strength = (2 * rho) ** 0.5 / self.extents[name].noise
        for_cells = strength / _FOR_STEP_CELLS if kind == "step" else strength
        edges = scales.fine(most, for_cells, _EXACT[kind])
        zoom = kind == "step" and strength > _FOR_ZOOMING
        scale = scales.coded(scales.measured(edges, most, tally, kind == "count", zoom))
        return scale, (len(scale) / (scale[-1].code + 1)) ** 0.5 / strength

    def _tally(
        self, name: str, kind: Kind, child: str, rho: float, edges: Array, share: float
    ) -> Marginal:
        feature = offers.binned(kind, edges.tolist(), child)
        window = self._window(name, [feature], rho * share)
        purpose = "numbers of rows" if kind == "count" else "steps in time"
        whole = View.whole(0, feature.size)
        return window.marginal((whole,), window.accountant.rho_left, purpose)

    def _select(self, member: Member, selection: Selection, rho: float, done: Done) -> None:
        window = self._window(member.name, selection.features, rho)
        window.bias_cost = _BIAS_COST
        selection.run(window, member.max_rows, done)

    def _window(self, name: str, features: Sequence[Feature], rho: float) -> WindowCurator:
        extent, part = self.extents[name], self.curator.accountant.part(rho)
        window = self.curator.window(name, features, extent.max_rows, part)
        window.noisy_rows = round(extent.rows)
        return window

    def _drawn(self, name: str, blank: str = "") -> Rows:
        people = next(iter(self.extents.values())).rows
        each = {x: self.extents[x].rows / people for x in self.members}
        return drawn_rows(self.members, each, name, self.rng, blank)


def drawn_rows(
    members: Mapping[str, Member],
    each: Mapping[str, float],
    name: str,
    rng: np.random.Generator,
    blank: str,
) -> Rows:
    """Enough rows of that table, and not too many of any other. A person has `each` rows."""
    count = int(min(_DRAWN_ROWS / each[name], 6 * _DRAWN_ROWS / max(each.values()))) + 50
    return population(members, count, rng, blank)[name]


def _add_times(fitter: ChainFitter, outcome: Outcome, shares: Array, sigma: float) -> None:
    """`shares` are among the rows that have such a time or step."""
    whole = View.whole(outcome.feature, shares.size + 1)
    none = next(fitter.guesses([(whole,)]))[-1]
    fitter.add_shares(outcome, np.append(shares * (1 - none), none), sigma)
