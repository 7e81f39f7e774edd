"""Test which of a table's candidate bases hold, and measure the changes from them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tabveil.columns.encode.column import Bin, Label, Tendency
from tabveil.columns.encode.window import Feature
from tabveil.measurements.evidence import Marginal
from tabveil.measurements.queries import View
from tabveil.measurements.significance import CLEAR, LIKELY, SURE, threshold
from tabveil.rules.parse import columns_of
from tabveil.rules.tables import Place
from tabveil.runtime.arrays import Array
from tabveil.synth.budget import Extent, Link
from tabveil.synth.linked import bases, scales, times
from tabveil.synth.linked.bases import Candidate
from tabveil.synth.linked.changes import Change
from tabveil.synth.linked.member import Member, names_of, rules_across
from tabveil.synth.linked.tallies import Tallies

_SCREEN_NOISE, _SIGN_NOISE, _SCALE_NOISE = (0.02, 0.06), 0.004, 0.001
"""Shares of the people, or for a scale of the rows. A screen wants the first of its two."""
_MISSES = {True: 0.35, False: 0.12}
"""Of those that chance would give, for a base that is to be near and one that is to be exact."""
_REPEATED = 0.6
_MOST_CANDIDATES = 60
_TELLING = 0.04
"""A rule is said to have no exception only if this share of exceptions would have shown."""
_LEVEL, _LONG = 0.87, 4
"""A column keeps a level if it is so nearly as often close to the first row as to the last. That
shows only where people have more rows than `_LONG`."""
_FOR_A_STRATUM, _MOST_STRATA, _ONE = 150, 5, np.zeros(1)
"""The rows for each deviation of noise that a scale of its own takes."""


class Signs(NamedTuple):
    """Noisy numbers of people, by whether the change in one row of each is within a reach."""

    below: float
    within: float
    above: float
    sigma: float

    @property
    def filled(self) -> float:
        return max(self.below + self.within + self.above, self.sigma)


def affordable(
    members: Mapping[str, Member],
    extents: Mapping[str, Extent],
    constant: Mapping[str, Collection[str]],
    allowances: Mapping[str, float],
    rng: np.random.Generator,
) -> dict[str, list[Candidate]]:
    """For each lower table, the likeliest candidates that its allowance for links can test."""
    terms, found = {name: bases.terms_of(x, rng) for name, x in members.items()}, {}
    defined, named = _declared(members)
    # A total is worked out last, when no rule or sibling could heed it any more.
    named |= {
        (name, x) for name, y in members.items() for x in (y.order or "", *constant.get(name, ()))
    }
    for name, rho in allowances.items():
        extent, parent = extents[name], extents[str(members[name].parent)]
        each = extent.rows / parent.rows if extent.most > 1 else None
        offered = bases.candidates(members, terms, name, each, constant.get(name, ()), defined)
        offered = [x for x in offered if x.target.table == name or x.target.place not in named]
        least = _for_noise(_SCREEN_NOISE[1] * extent.rows / extent.each)
        found[name] = offered[: min(int(rho * Link.SCREEN / least), _MOST_CANDIDATES)]
    return found


class Finder:
    def __init__(
        self, tallies: Tallies, members: Mapping[str, Member], name: str, rng: np.random.Generator
    ) -> None:
        self._tallies, self._members, self._member = tallies, members, members[name]
        self._extent, self._rng = tallies.extents[name], rng
        self._people = self._extent.rows / self._extent.each

    def run(self, offered: Sequence[Candidate], rho: float) -> None:
        """What holds goes into the member. Only that costs more than `Link.SCREEN` of `rho`."""
        each = _for_noise(_SCREEN_NOISE[0] * self._people)
        each = min(each, rho * Link.SCREEN / max(len(offered), 1))
        misses = [(self._misses(x, each), i) for i, x in enumerate(offered)]
        passed = [offered[i] for x, i in sorted(misses) if x < 1]
        passed.sort(key=_precedence)
        chosen = _compatible(passed)
        each = rho * min(Link.CHANGE, Link.CHANGES / max(len(chosen), 1))
        for candidate in chosen:
            self._settle(candidate, each, next(x for x, i in misses if offered[i] is candidate))
        self._member.changes = bases.through_opening(self._member.changes)
        _share_labels(self._members, self._member)

    def _misses(self, candidate: Candidate, rho: float) -> float:
        """As a share of the most that are allowed."""
        signs = self._signs(candidate, rho, candidate.reach)
        missed = signs.below + (0 if candidate.at_least else signs.above)
        missed = min(signs.below, signs.above) if candidate.one_way else missed
        if signs.filled - missed < threshold(signs.sigma, SURE):
            return np.inf
        most = _MISSES[candidate.reach > 0] * candidate.chance * signs.filled
        return missed / (most if candidate.reach else most + 2 * signs.sigma)

    def _settle(self, candidate: Candidate, rho: float, misses: float) -> None:
        member, column = self._member, candidate.target.column
        first = min(rho / 3, _for_noise(_SIGN_NOISE * self._people))
        signs = self._signs(candidate, first, 0)
        noise = threshold(signs.sigma, LIKELY)
        # A false alarm would give a copied label exceptions that no real row has.
        bar = noise if column.bins else threshold(signs.sigma, CLEAR)
        falls, rises = signs.below > bar, signs.above > bar and not candidate.at_least
        share = (falls * signs.below + rises * signs.above) / signs.filled
        is_told = noise < _TELLING * signs.filled
        if not (is_told or candidate.at_least):
            share = max(signs.below + signs.above, signs.sigma) / signs.filled
        if candidate.one_way:
            share = min(falls * signs.below, rises * signs.above) / signs.filled
        if not candidate.reach and share > _MISSES[False] * candidate.chance:
            return
        if candidate.reach and misses > max(share, _REPEATED):
            return  # It is near only where it repeats its base, as one test of a panel may another.
        if candidate.at_least:
            is_abutting = signs.above < noise
            text = candidate.rule.replace(" >= LAG(", " = LAG(") if is_abutting else candidate.rule
            member.logic += (Tendency((text,), 0),) if is_told and not falls else ()
        elif candidate.rule:
            member.logic += (Tendency((candidate.rule,), share),)
        elif not column.bins:
            scale = (Bin(0, 0, 0, 1 - share), Bin(1, 1, 0, share))[: 1 + (share > 0)]
            member.changes += (replace(candidate.change, scale=scale),)
        elif falls or rises:
            member.changes += (self._measured(candidate, falls, rises, rho - first),)
        elif signs.within > threshold(signs.sigma, SURE):
            member.changes += (candidate.change,)

    def _measured(self, candidate: Candidate, falls: bool, rises: bool, rho: float) -> Change:
        is_walk = candidate.reach and candidate.change.is_carried and falls and rises
        if not (is_walk and self._extent.each > _LONG):
            return self._scaled(candidate, falls, rises, rho)
        walk = self._scaled(candidate, True, True, 0.45 * rho)
        bases_drawn = candidate.target.draws / times.tick_of(candidate.target.column)
        reach = float(np.median(abs(walk.drawn(bases_drawn, self._rng))))
        test = min(0.05 * rho, _for_noise(0.01 * self._people))
        last, first = (
            self._signs(x, test, reach) for x in (candidate, bases.from_first(candidate))
        )
        if first.within < _LEVEL * last.within:
            return walk
        return self._scaled(bases.mean_reverting(candidate), True, True, 0.45 * rho)

    def _scaled(self, candidate: Candidate, falls: bool, rises: bool, rho: float) -> Change:
        """Where noise allows, with a scale for each quantile of the base: large sums move more."""
        target, tick = candidate.target, times.tick_of(candidate.target.column)
        rho = min(rho, _for_noise(_SCALE_NOISE / self._extent.noise))
        most, strength = np.ptp(target.draws) // tick + 1, (2 * rho) ** 0.5 / self._extent.noise
        strata = int(
            np.clip(strength // _FOR_A_STRATUM, 1, 1 if candidate.is_exact else _MOST_STRATA)
        )
        cuts = np.unique(np.quantile(target.draws, np.arange(strata) / strata) // tick)
        sizes = scales.fine(most, strength / 2 / cuts.size / (1 + (falls and rises)), 0.1)[1:]
        edges = np.unique([-most * falls, *(-sizes * falls), 0, 1, *(sizes * rises)])
        edges = edges[edges <= most * rises]
        noisy = self._counts(candidate, edges, rho, self._extent.max_rows, cuts)
        rows = (Marginal(noisy.query[1:], x, noisy.sigma) for x in noisy.counts[: cuts.size])
        each = (scales.believed(edges, most * rises, x, sizes=False) for x in rows)
        scale = tuple(replace(b, code=code) for code, bins in enumerate(each) for b in bins)
        return replace(candidate.change, scale=scale, cuts=tuple(cuts[1:].tolist()))

    def _signs(self, candidate: Candidate, rho: float, reach: float) -> Signs:
        noisy = self._counts(candidate, np.array([-reach - 1, -reach, reach + 1]), rho, 1)
        below, within, above = noisy.counts[0, :3].tolist()
        return Signs(below, within, above, noisy.sigma)

    def _counts(
        self, candidate: Candidate, edges: Array, rho: float, max_rows: int, strata: Array = _ONE
    ) -> Marginal:
        """By the base's stratum, and by the change from each of `edges` up to the next.

        A change is rounded towards 0. On each axis, the last cell has the rows that lack it.
        """
        target, base = candidate.target, candidate.change.base
        terms = ((1 / target.column.unit, target.feature), (-1, base))
        cuts = np.where(edges > 0, edges - 1e-4, edges - 1 + 1e-4)
        features = [
            replace(base, size=strata.size + 1, edges=tuple(strata.tolist())),
            Feature("linear", edges.size + 1, edges=tuple(cuts.tolist()), terms=terms),
        ]
        curator = self._tallies.curator
        window = curator.window(target.table, features, max_rows, curator.accountant.part(rho))
        window.noisy_rows = round(self._extent.rows)
        query = tuple(View.whole(j, x.size) for j, x in enumerate(features))
        return window.marginal(query, window.accountant.rho_left, "logic")


def _precedence(x: Candidate) -> tuple[int, ...]:
    """An exact base comes before any other, and among those an ancestor before the row before."""
    return (x.change.is_carried, x.change.dithered) if x.is_exact else (2, x.one_way)


def _compatible(passed: Sequence[Candidate]) -> list[Candidate]:
    """One base for a column, and none for an amount that another column adds up.

    A near base in the row before may be joined by one in an ancestor, for the first row.
    """
    chosen = list[Candidate]()
    for x in passed:
        same = [y for y in chosen if y.target is x.target]
        is_opening = [(y.is_exact, y.change.is_carried) for y in same] == [(False, True)]
        changed = {y.change.column for y in chosen if not y.rule}
        inputs = {name for y in chosen for name in y.change.reads("signed")}
        clash = not x.rule and (x.target.name in inputs or changed & {*x.change.reads("signed")})
        if not clash and (not same or (is_opening and not x.change.is_carried)):
            chosen.append(x)
    return chosen


def _declared(members: Mapping[str, Member]) -> tuple[set[Place], set[Place]]:
    """The columns that a rule across rows or tables gives by an equation, and all it names."""
    names, defined, named = names_of(members), set[Place](), set[Place]()
    for name, member in members.items():
        places = names.seen(name) | {x: (name, x) for x in member.names}
        for part in rules_across(names, name, member.rules):
            defined |= {(name, x) for x, _ in part.rule.definitions()}
            trees = (part.rule.tree, *(call.argument for call in part.calls.values()))
            named |= {places[x] for tree in trees for x in columns_of(tree) if x in places}
    return defined, named


def _share_labels(members: Mapping[str, Member], member: Member) -> None:
    """A copy gains the labels that were found only in its source. Only copying draws them."""
    names, columns = names_of(members), {x.name: x for x in member.columns}
    parts = rules_across(names, member.name, member.rules)
    copies = [(x, y.name) for part in parts for x, y in part.rule.definitions()]
    for name, text in (*copies, *((x.column, x.text) for x in member.changes)):
        column, place = columns.get(name), names.seen(member.name).get(text)
        if member.own and place and column and not column.bins and column.spare is not None:
            source = next(x for x in members[place[0]].columns if x.name == place[1])
            known = {x.text for x in column.labels}
            new = (x.text for x in source.labels if x.role == "value" and x.text not in known)
            labels = (*column.labels, *(Label(x, column.spare, 1e-12) for x in new))
            columns[name] = replace(column, labels=labels)
            record = replace(member.own.record, columns=tuple(columns.values()))
            member.own = replace(member.own, record=record)


def _for_noise(sigma: float) -> float:
    """The rho at which a count of people has that deviation."""
    return 1 / (2 * max(sigma, 1) ** 2)
