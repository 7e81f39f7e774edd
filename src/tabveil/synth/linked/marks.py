"""The ancestors' columns that a history's times hang on: a birth, a registration, a death."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from tabveil.columns.encode.column import Bin, Column
from tabveil.columns.encode.window import Feature
from tabveil.measurements.significance import HINT, LIKELY, threshold
from tabveil.runtime.arrays import Array
from tabveil.synth.linked import offers, scales, times
from tabveil.synth.linked.member import Member
from tabveil.synth.linked.tallies import Tallies

_MOST_MARKS = 4
_STRAYS, _TELLING = 0.01, 0.05
"""A column is a bound if the parents with a row beyond it are no more than the noise or `_STRAYS`,
and the noise is under `_TELLING`. Both are shares of those who have the column and a row."""
_MOST_FOR_A_BOUND = 2.0
"""Times the allowance of one candidate."""
_NARROWER = 0.5
"""In nats of entropy: what an origin must explain of a history's first time."""
_DATES = ("date", "datetime")


class Candidate(NamedTuple):
    table: str
    column: Column
    depth: int
    """How many generations it stands above the parent."""

    @property
    def bins(self) -> list[Bin]:
        """Of its values, in seconds if they are dates."""
        return _values(self.column)

    def feature(self, tick: float, last: bool = False) -> Feature:
        """Of the parent. A day that bounds finer times does so by its `last` moment."""
        rest = max(times.tick_of(self.column) - tick, 0) if self.column.kind in _DATES else 0
        found = Feature("value", 1, column=self.column.name, grid=(float(rest * last), tick))
        for _ in range(self.depth):
            found = offers.above(found)
        return found


@dataclass
class Marks:
    """As features of the parent."""

    origin: Feature | None = None
    ages: tuple[float, float] = (0, 0)
    """The least and the greatest time since the origin that there can be."""
    earliest: list[Feature] = field(default_factory=list)
    latest: list[Feature] = field(default_factory=list)


def on_one_axis(first: Column | None, second: Column | None) -> bool:
    """Both hold dates, or both hold numbers whose ranges overlap much."""
    if not (first and second and first.bins and second.bins):
        return False
    if first.notation.temporal or second.notation.temporal:
        return first.kind in _DATES and second.kind in _DATES
    (a, b), (c, d) = (scales.quantiles(_values(x), [0.05, 0.95]) for x in (first, second))
    return min(b, d) - max(a, c) > (max(b, d) - min(a, c)) / 5


def candidates(members: Mapping[str, Member], member: Member) -> list[Candidate]:
    found, name, depth = list[Candidate](), member.parent, 0
    while name and member.time:
        columns = [x for x in members[name].columns if on_one_axis(x, member.time)]
        found += [Candidate(name, x, depth) for x in columns]
        name, depth = members[name].parent, depth + 1
    return found[:_MOST_MARKS]


def measured(
    tallies: Tallies,
    member: Member,
    offered: Sequence[Candidate],
    calendar: Sequence[Bin],
    tick: float,
    rho: float,
) -> Marks:
    """For `rho` on each candidate. Every count is of parents, by their first and last time."""
    marks, parent = Marks(), str(member.parent)

    def counts(kind: str, edges: Array, of: Feature | None, share: float) -> tuple[Array, float]:
        feature = offers.binned(
            "start" if kind == "start" else "end", edges.tolist(), member.name, of
        )
        noisy = tallies.counts(parent, feature, rho * share)
        return noisy.counts[:-1], noisy.sigma

    def entropy(edges: Array, of: Feature | None) -> tuple[float, float]:
        """Of the first times less `of`, and the number of parents who have both."""
        noisy, sigma = counts("start", edges[:-1], of, 0.3)
        seen = np.where(noisy > threshold(sigma, HINT), noisy, 0)
        cells = zip(edges[:-1], edges[1:], seen, strict=True)
        return scales.entropy([Bin(a, b - 1, 0, n) for a, b, n in cells]), float(seen.sum())

    def is_bound(kind: str, of: Feature) -> bool:
        """A first look refutes most. A second has just enough budget to tell, within a limit."""
        edges, share = np.array([-1, 0] if kind == "start" else [0, 1]), 0.1
        for _ in range(2):
            noisy, sigma = counts(kind, edges, of, share)
            beyond, filled, noise = noisy[int(kind == "end")], noisy.sum(), threshold(sigma, LIKELY)
            if beyond > max(noise, _STRAYS * filled) or filled < noise:
                return False
            if noise < _TELLING * filled:
                return True
            share = min(share * (1.5 * noise / (_TELLING * filled)) ** 2, _MOST_FOR_A_BOUND)
        return bool(noise < 3 * _TELLING * filled)

    if not offered:
        return marks
    low, high = calendar[0].low, calendar[-1].high
    plain, parents = entropy(
        np.unique(scales.quantiles(calendar, np.linspace(0, 1, 13) ** 2).round()), None
    )
    best = _NARROWER
    for candidate in offered:
        first, last = candidate.feature(tick), candidate.feature(tick, last=True)
        least, most = low - candidate.bins[-1].high // tick, high - candidate.bins[0].low // tick
        if is_bound("start", first):
            marks.earliest.append(first)
            least = 0
        elif is_bound("end", last):
            marks.latest.append(last)
            continue
        powers = 3.0 ** np.arange(30)
        edges = np.unique(np.clip([*-powers, 0, *powers], min(least, 0), max(most, 0) + 1))
        own, filled = entropy(edges, first)
        if (gain := (plain - own) * min(filled / max(parents, 1), 1)) > best:
            best, marks.origin, marks.ages = gain, first, (min(least, 0), max(most, 1))
    return marks


def _values(column: Column) -> list[Bin]:
    step = column.notation.step
    bins = column.anchor.own_bins if column.anchor else column.bins
    return [replace(b, low=b.low * step, high=b.high * step) for b in bins]
