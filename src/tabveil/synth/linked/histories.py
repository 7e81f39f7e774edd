"""Learn when a history's rows fall: the scales of its clock, and the ends of a long one."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tabveil.columns.encode.column import Bin
from tabveil.columns.encode.window import LAST, MOVES, NEW, Feature
from tabveil.measurements.evidence import nearest_counts
from tabveil.runtime.arrays import Array
from tabveil.synth.budget import Link
from tabveil.synth.linked import marks, offers, scales, times
from tabveil.synth.linked.chain import Chain, Outcome
from tabveil.synth.linked.denoise import denoised
from tabveil.synth.linked.marks import Marks
from tabveil.synth.linked.member import Member
from tabveil.synth.linked.tallies import Tallies, with_edges
from tabveil.synth.linked.timing import Habits, Timing

_LONG = 8.0
"""The mean number of moments from which a history is drawn between a first and a last time."""
_IRREGULAR = 2.0
"""A history has no schedule if a long step is so many times a short one, by their deciles."""
_COVERED = 0.35
"""A history spreads over its time if its steps add up to this share of what the times span."""
_TAIL, _PACES = 0.002, 12
_CALENDAR_BINS, _CALENDAR_CODES = 64, 24

Shares = dict[Outcome, tuple[Array, float]]
"""For some outcomes, the shares of their codes, and the noise on each."""


def by_timeline(members: Sequence[Member]) -> list[list[Member]]:
    """Sibling tables whose times lie on one axis form a group. Any other is a group of one."""
    groups: list[list[Member]] = []
    for member in members:
        alike = (x for x in groups if x[0].parent == member.parent)
        if group := next((x for x in alike if marks.on_one_axis(x[0].time, member.time)), None):
            group.append(member)
        else:
            groups.append([member])
    return groups


def own_calendar(member: Member) -> tuple[tuple[Bin, ...], tuple[float, ...]]:
    """`times.calendar_of`, by the table's own model."""
    assert member.own and member.time
    whole = member.own.evidence.domain.whole(member.columns.index(member.time))
    return times.calendar_of(member.time, member.own.plain.marginal(whole).astype(float))


def common_calendar(
    tables: Sequence[Member], ticks: Mapping[str, float], rows: Sequence[float]
) -> tuple[tuple[Bin, ...], Array]:
    """Of tables that have so many `rows`; and (tables, codes), each one's shares in it.

    A table weighs by the root of its rows, so that a spike in a small one keeps its code.
    """
    own = [
        [
            Bin(b.low // count, b.high // count, 0, b.weight * size**0.5)
            for b in own_calendar(table)[0]
        ]
        for table, count, size in zip(tables, ticks.values(), rows, strict=True)
    ]
    bins = scales.coded(scales.pooled(own, _CALENDAR_BINS), False, _CALENDAR_CODES, sharp=True)
    edges = np.append(scales.edges_of(bins), bins[-1].high + 1)
    shares = np.diff([scales.below(x, edges) for x in own]) + 1e-9
    shares /= shares.sum(axis=1, keepdims=True)
    common = np.average(shares, 0, rows)
    return bins, np.array([_shrunk(x, y, common) for x, y in zip(tables, shares, strict=True)])


def _shrunk(table: Member, shares: Array, common: Array) -> Array:
    """A table's `shares` of the calendar, towards the `common` ones as far as its noise allows."""
    assert table.own and table.time
    evidence = table.own.evidence
    counted = evidence.estimate((table.columns.index(table.time),))
    if counted is None:
        return shares
    noisy = replace(counted, counts=shares * evidence.rows)
    found = denoised(noisy, common * evidence.rows, [shares.size], evidence.rows)
    return found / found.sum()


@dataclass(frozen=True)
class History:
    """The questions about the times of one table, or of a timeline that several share."""

    tallies: Tallies
    member: Member
    calendar: tuple[Bin, ...]

    def add_clock(self, chain: Chain, found: Marks, timing: Timing, rho: float) -> Shares:
        """The chain's last outcome is the time's code in the calendar."""
        name, most = self.member.name, self.calendar[-1].high - self.calendar[0].low
        measured: Shares = {}

        def add(feature: Feature, scale: Sequence[Bin], sigma: float) -> None:
            number = offers.number_of(chain, with_edges(feature, scales.edges_of(scale)))
            chain.outcomes.append(Outcome(number, np.append(scales.shares_of(scale), 0)))
            measured[chain.outcomes[-1]] = scales.shares_of(scale), sigma

        steps, sigma = self.tallies.scale(name, Feature("step", 1), most, rho * Link.STEPS)
        timing = replace(timing, steps=steps)
        add(Feature("step", 1), steps, sigma)
        if found.origin:
            since = Feature("since", 1, of=offers.above(found.origin))
            ages, sigma = self.tallies.scale(
                name, since, found.ages[1], rho * Link.AGES, found.ages[0]
            )
            timing = replace(timing, ages=ages, origin=since.of)
            add(since, ages, sigma)
        bounds = (tuple(map(offers.above, x)) for x in (found.earliest, found.latest))
        chain.timing = replace(timing, earliest=next(bounds), latest=next(bounds))
        is_long = self._with_spread(chain)
        if is_long or timing.ties or self.member.ticks:
            move = Feature("move", MOVES * max(len(self.member.ticks), 1), number=int(not is_long))
            noisy = self.tallies.counts(name, move, rho * Link.MOVES)
            total = max(noisy.counts.sum(), noisy.sigma)
            # Where noise hides a table's ways to move, it takes those of all tables.
            counts = noisy.counts.reshape(-1, MOVES).clip(0) + 1e-9
            counts += 2 * noisy.sigma * counts.sum(axis=0) / counts.sum()
            shares, prior = counts.ravel() / counts.sum(), counts / counts.sum(axis=1)[:, None]
            prior[:, NEW] = prior[:, LAST] = prior[:, NEW] + prior[:, LAST]
            outcome = Outcome(offers.number_of(chain, move), prior.ravel())
            chain.outcomes.insert(chain.outcomes.index(chain.clock[0]), outcome)
            measured[outcome] = shares, noisy.sigma / total
        return measured

    def _with_spread(self, chain: Chain) -> bool:
        """Settle whether the history spreads over its time. Returns whether it is a long one."""
        assert chain.timing and self.member.sizes
        timing, some = chain.timing, [b for b in self.member.sizes.scale if b.high > 0]
        rows, steps = scales.mean_of(some) if some else 0, timing.steps
        width = math.exp(min(map(scales.entropy, filter(None, (timing.times, timing.ages)))))
        short, long = scales.quantiles([b for b in steps if b.high > 0] or steps, [0.1, 0.9])
        is_irregular = bool(long > _IRREGULAR * (short + 1))
        is_long = is_irregular and rows * (1 - timing.ties) > _LONG
        spread = is_long or (is_irregular and rows * scales.mean_of(steps) > _COVERED * width)
        if is_long:
            paces = np.geomspace(max(timing.least_step, 1), steps[-1].high + 1, _PACES)
            chain.features.append(offers.binned("pace", [0, *paces[1:-1]]))
        if spread:  # Steps too rare to be seen, by which a short history can reach a distant end.
            most, low = timing.times[-1].high - timing.times[0].low, steps[-1].high + 1
            steps = (*steps, Bin(low, max(most, low), steps[-1].code, _TAIL))
        chain.timing = replace(timing, steps=steps, spread=spread, tilted=spread)
        return is_long

    def ends(self, found: Marks, habits: Habits, rho: float) -> tuple[Chain, Shares]:
        """A chain of the parent's, for its first time, its last, and the span between."""
        parent, name, calendar = str(self.member.parent), self.member.name, _for_ends(self.calendar)

        def in_calendar(feature: Feature) -> tuple[Array, float]:
            noisy = self.tallies.counts(parent, feature, rho)
            total = max(noisy.counts[:-1].sum(), noisy.sigma)
            known = nearest_counts(noisy.counts[:-1] / total, 1) + 1e-4
            return known / known.sum(), noisy.sigma / total

        start, starts = offers.binned("start", scales.edges_of(calendar), name), calendar
        end, span = replace(start, kind="end"), Feature("span", 1, child=name)
        if found.origin:
            start = replace(start, of=found.origin)
            starts, sigma = self.tallies.scale(parent, start, found.ages[1], rho, found.ages[0])
            start, first = (
                with_edges(start, scales.edges_of(starts)),
                (scales.shares_of(starts), sigma),
            )
        else:
            first = in_calendar(start)
        spans, sigma = self.tallies.scale(
            parent, span, calendar[-1].high - calendar[0].low, 2 * rho
        )
        features = [start, end, with_edges(span, scales.edges_of(spans))]
        shares = first, in_calendar(end), (scales.shares_of(spans), sigma)
        outcomes = [Outcome(number, np.append(x, 1)) for number, (x, _) in enumerate(shares)]
        timing = Timing(
            calendar,
            spans,
            earliest=tuple(found.earliest),
            latest=tuple(found.latest),
            habits=habits,
        )
        return Chain(features, outcomes, starts, timing), dict(zip(outcomes, shares, strict=True))


def _for_ends(calendar: Sequence[Bin]) -> tuple[Bin, ...]:
    """Starts and ends lie in the times' tails, so ranks go through arcsin √rank."""
    ranks = np.cumsum([b.weight + 1e-9 for b in calendar])
    weights = np.diff(np.arcsin(np.sqrt(ranks / ranks[-1])), prepend=0) + 1e-9
    bins = [replace(b, weight=float(x)) for b, x in zip(calendar, weights, strict=True)]
    return scales.coded(bins, from_zero=False)
