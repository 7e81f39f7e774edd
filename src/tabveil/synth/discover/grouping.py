"""Which pieces of a column share a code in the model."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tabveil.columns.declared import MAX_BINS, equal_ranges
from tabveil.columns.encode.column import Bin, Column, Label
from tabveil.runtime.arrays import Array
from tabveil.synth.discover.ranges import Span, extent

_POOLS = 8
FILLER = 1e-3
"""The weight of a bin in which no rows were seen."""
SMALL = 13
"""The whole numbers below it hold yes and no, scales of ten, and months: a public list."""
_ALONE = 0.1
"""A value with this share of the rows, such as an amount of nothing, shares no code."""
_RUN, _SCALE_ENDS = 6, (10, 100)
"""A scale of five has no tail, unless it falls away from 0. Nor has one that ends at 10 or 100."""
_COUNTS = 8
"""Where nearly all values are whole numbers below it, each may be a label, and shares no code."""
_OWN_CODES = 100
"""Up to this many, a list of codes that look like numbers keeps each apart."""


@dataclass(frozen=True)
class Resolution:
    """How finely the model can tell values apart, at its noise."""

    codes: int = MAX_BINS
    light: float = 0.0
    """A code with fewer rows than this is hardly worth having."""


def seen_bins(column: Column) -> tuple[Bin, ...]:
    """Those in which rows were counted."""
    return tuple(b for b in column.bins if b.weight > FILLER)


def binned(
    column: Column,
    spans: list[Span],
    spikes: dict[float, float],
    labels: Sequence[Label],
    spare: Sequence[Label],
    resolution: Resolution,
    cuts: Sequence[float] = (),
    snapped: bool = False,
) -> Column:
    """Codes for every value, then one for each of `labels`, then the spare one with `spare`.

    `spikes` are exact values with their counts. They cut the spans, whose counts leave them out. A
    code starts at each of `cuts`. If `snapped`, a value between two spikes takes the nearer.
    """
    pieces = [Span(tick, tick, count) for tick, count in spikes.items()]
    heavy = (sum(spikes.values()) + sum(span.count for span in spans)) / resolution.codes
    for span in spans:
        inside = sorted(x for x in spikes if span.low <= x <= span.high)
        pieces += _cut(span, inside, heavy, cuts)
    pieces.sort(key=lambda piece: piece.low)
    weights = np.array([max(piece.count, 3 * FILLER) for piece in pieces])
    if all(piece.low == piece.high for piece in pieces) and len(pieces) <= (
        _OWN_CODES if snapped else resolution.codes
    ):
        groups = np.arange(len(pieces))
    else:
        middles = np.array([(piece.low + piece.high) / 2 for piece in pieces])
        small = sum(count for x, count in spikes.items() if 0 <= x < _COUNTS)
        is_count = column.notation.step == 1 and small > 0.9 * weights.sum()
        alone = [x for x, count in spikes.items() if count > _ALONE * weights.sum()]
        alone += [x for x in spikes if is_count and 0 <= x < _COUNTS]
        starts = sorted([*cuts, *alone, *(x + 1 for x in alone)])
        sides = np.searchsorted(starts, [piece.low for piece in pieces], side="right")
        groups = _merge(weights, middles, resolution.codes, resolution.light, sides)
    rounded = zip(pieces, groups.tolist(), weights.round(3).tolist(), strict=True)
    known = [Bin(piece.low, piece.high, code, weight) for piece, code, weight in rounded]
    labels = [replace(x, code=code) for code, x in enumerate(labels, known[-1].code + 1)]
    code = known[-1].code + 1 + len(labels)
    bins = sorted([*known, *fillers(column, known, code, snapped, cuts)], key=lambda b: b.low)
    has_spare = spare or any(b.code == code for b in bins)
    labels += [replace(label, code=code) for label in spare]
    return replace(
        column, bins=tuple(bins), labels=tuple(labels), spare=code if has_spare else None
    )


def fillers(
    column: Column, known: list[Bin], spare: int, snapped: bool, cuts: Sequence[float]
) -> Iterator[Bin]:
    """A gap goes with the range beside it. Among exact values, or below zero, it is the spare's."""
    low, high = (column.anchor.least, None) if column.anchor else (column.low, column.high)
    least, most = extent(column.notation, column.kind if not column.anchor else "real")
    ends = [Bin(-np.inf, (least if low is None else max(low, least)) - 1, spare)]
    ends += [Bin((most if high is None else min(high, most)) + 1, np.inf, spare)]
    signed = not column.notation.temporal or column.notation.elapsed or column.anchor
    is_run, falls = _run_of(known, column.unit)
    heap = _ALONE * sum(b.weight for b in known) if any(b.low < b.high for b in known) else np.inf
    for left, right in itertools.pairwise([ends[0], *known, ends[1]]):
        start, end = left.high + 1, right.low - 1
        goes_on = falls[0] if left is ends[0] else falls[1] if right is ends[1] else is_run
        takers = (b for b in (left, right) if b.low < b.high or (goes_on and b.weight < heap))
        codes = [b.code for b in takers if b.code != spare]
        if start > end or start <= left.high != ends[0].high or end >= right.low != ends[1].low:
            continue
        if snapped and not codes and spare not in (left.code, right.code):
            continue
        if left is ends[0] and signed and start < 0 <= end + 1:
            yield Bin(start, -1, spare, FILLER)
            start = 0
        middle = next((cut for cut in cuts if start < cut <= end), (start + end) // 2 + 1)
        if len(codes) == 2 and start < middle <= end:
            yield Bin(start, middle - 1, codes[0], FILLER)
            start = middle
        if start <= end:
            yield Bin(start, end, codes[-1] if codes else spare, FILLER)


def _run_of(known: list[Bin], unit: float) -> tuple[bool, tuple[bool, bool]]:
    """Whether nearly every value between the ends is known, as of a count or an age; and whether
    they grow so rare towards each end that they are likely to go on."""
    lows, highs, rows = np.array([(b.low, b.high, b.weight) for b in known]).T
    points = np.ceil((highs - lows + 1) / unit)
    is_run = bool(points.sum() >= max(_RUN, 0.7 * ((highs[-1] - lows[0]) / unit + 1)))
    heights = rows / points / (rows / points).max()
    top = heights[-1] < 0.5 and rows[-1] < 0.12 * rows.sum() and highs[-1] not in _SCALE_ENDS
    is_count = lows[0] == 0 and highs[-1] == rows.size - 1 > 1 and all(np.diff(rows[-3:]) < 0)
    bottom = is_run and heights[0] < 0.25 and lows[0] > unit
    return is_run, (bool(bottom), bool((is_run or is_count) and top))


def _cut(span: Span, spikes: list[float], heavy: float, cuts: Sequence[float]) -> list[Span]:
    """The span less its spikes, in parts of at most about `heavy` rows."""
    gaps = zip(
        [span.low, *(x + 1 for x in spikes)], [*(x - 1 for x in spikes), span.high], strict=True
    )
    ranges = [
        (start, after - 1)
        for low, high in gaps
        for start, after in itertools.pairwise(
            [low, *(x for x in cuts if low < x <= high), high + 1]
        )
        if low <= high
    ]
    # Density falls across a wide span, as it does when values are drawn from it.
    wide = span.low >= 10 and span.high >= 2 * span.low

    def measure(low: float, high: float) -> float:
        return math.log((high + 1) / low) if wide else high - low + 1

    density = span.count / max(sum(measure(*gap) for gap in ranges), 1e-300)
    return [
        Span(low, high, density * measure(low, high))
        for gap in ranges
        for low, high in equal_ranges(*gap, max(1, math.ceil(density * measure(*gap) / heavy)))
    ]


def _merge(weights: Array, middles: Array, codes: int, light: float, sides: Array) -> Array:
    """Ward's method on neighbours, where distance counts both rank and value.

    By rank, a spike is far from everything and so keeps its own code. By value, so does a tail.
    Neighbours on different `sides` never merge.
    """
    ranks = (np.cumsum(weights) - weights / 2) / weights.sum()
    spread = np.ptp(middles) or 1.0
    sums = np.stack([ranks, 0.7 * (middles - middles[0]) / spread], axis=1) * weights[:, None]
    mass, starts = weights.copy(), np.arange(weights.size)
    while mass.size > 1:
        steps = np.diff(sums / mass[:, None], axis=0)
        costs = (steps**2).sum(axis=1) * mass[:-1] * mass[1:] / (mass[:-1] + mass[1:])
        apart = np.diff(sides[starts]) != 0
        costs[apart] = np.inf
        if mass.size <= codes or apart.all():
            slight = (np.minimum(mass[:-1], mass[1:]) < light) & ~apart
            if not slight.any() or mass.size <= 4:
                break
            costs[~slight] = np.inf
        i = int(costs.argmin())
        mass[i] += mass[i + 1]
        sums[i] += sums[i + 1]
        mass, sums, starts = (np.delete(x, i + 1, axis=0) for x in (mass, sums, starts))
    return np.searchsorted(starts, np.arange(weights.size), side="right") - 1


def label_codes(weights: Array, codes: int, light: float, ordered: bool) -> Array:
    """At most `codes` codes for a list of labels.

    Common labels get their own. Rare ones are pooled with their neighbours in the list, where a
    code list has its related entries.
    """
    if weights.size <= min(codes, 64):
        return np.arange(weights.size)
    if ordered:
        places = np.arange(weights.size, dtype=float)
        return _merge(weights + 1e-3, places, min(codes, 64), 0, 0 * places)
    common = np.argsort(-weights, kind="stable")[: codes - _POOLS]
    own = np.isin(np.arange(weights.size), common[weights[common] >= light])
    rare = np.where(own, 0, weights + 1e-9)
    pools = int(np.clip(rare.sum() / (5 * light), 1, _POOLS))
    pool = ((np.cumsum(rare) - rare / 2) / max(rare.sum(), 1e-9) * pools).astype(int)
    keys = np.where(own, np.arange(weights.size), weights.size + np.minimum(pool, pools - 1))
    return np.unique(keys, return_inverse=True)[1]
