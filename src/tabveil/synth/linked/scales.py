"""Bins for whole numbers that no column holds: numbers of children, and lengths of time."""

import itertools
from collections.abc import Callable, Sequence

import numpy as np

from tabveil.columns.encode.column import Bin
from tabveil.measurements.evidence import Marginal
from tabveil.measurements.queries import MAX_CODES
from tabveil.measurements.significance import CLEAR, HINT, LIKELY, stands_out, threshold
from tabveil.runtime.arrays import Array
from tabveil.synth.budget import MOST_COUNT_CODES
from tabveil.synth.discover.ranges import Span, occupied

Tally = Callable[[Array, float], Marginal]
"""Noisy counts of the numbers from each edge up to the next, for a share of some budget."""
_CELLS, _ROWS_IN_A_CELL = (12, 72), 5.0
"""The range of the number of cells, and a cell's mean count in deviations of noise."""
_FIRST = 4
_ZOOMED, _SPLIT = 50, 12
"""A closer look has about so many cells of equal mass, and splits none into more than `_SPLIT`."""
_FULL, _DENSE = 1 / 3, 0.5
"""Of all rows, and of the density that a row has on average."""
_SHARP = 6
"""Merging two bins costs their mass, and this times the mass that an even density would move."""


def doubling(most: int) -> Array:
    """0, 1, 2, 3, 4, 6, 8, 12, 16 and so on."""
    edges = np.unique(np.outer(2 ** np.arange(18), [0, 1, 1.5]).astype(int))
    return edges[edges <= most]


def fine(most: float, strength: float, exact: float) -> Array:
    """Each small number, for that share of the cells, and then edges in equal ratios.

    `strength` is the rows for each deviation of noise.
    """
    cells = int(np.clip(strength / _ROWS_IN_A_CELL, *_CELLS))
    small = max(int(exact * cells), 2)
    wide = np.geomspace(small, max(most + 1, small), cells - small + 1)[:-1]
    edges = np.unique(np.concatenate([np.arange(small), np.rint(wide)]))
    return edges[edges <= most]


def measured(edges: Array, most: float, tally: Tally, sizes: bool, zoom: bool) -> list[Bin]:
    """The ranges that hold numbers, with their rows. With `zoom`, full ones are split twice.

    So they are, for more than the budget, if one holds a large share, as with a schedule.
    """
    noisy = tally(edges, 0.4 if zoom else 1)
    found = believed(edges, most, noisy, sizes)
    fullest = max((b.weight for b in found if b.high > b.low), default=0)
    for _ in range(
        2 if zoom or (not sizes and fullest > _FULL * sum(b.weight for b in found)) else 0
    ):
        least = max(sum(b.weight for b in found) / _ZOOMED, _ROWS_IN_A_CELL * noisy.sigma)
        parts = (min(int(b.weight / least) + 1, _SPLIT) for b in found)
        cuts = [np.linspace(b.low, b.high + 1, n + 1) for b, n in zip(found, parts, strict=True)]
        finer = np.unique(np.concatenate([edges[:1], *cuts]).round())
        if finer.size < MAX_CODES:
            closer = tally(finer, 0.3)
            found = [part for b in found for part in _split(b, finer, closer)]
    return found


def _split(whole: Bin, edges: Array, noisy: Marginal) -> list[Bin]:
    """Its parts that stand out; and the others evenly, unless they are empty even together."""
    at = np.flatnonzero((whole.low <= edges) & (edges <= whole.high))
    counts = noisy.counts[at].astype(float)
    faint = ~stands_out(counts, noisy.sigma, LIKELY)
    if faint.all():
        return [whole]
    rest, is_there = counts[faint].sum(), threshold(noisy.sigma * faint.sum() ** 0.5, HINT)
    counts[faint] = rest / faint.sum() if rest > is_there else 0
    parts = zip(edges[at], edges[at + 1] - 1, whole.weight * counts / counts.sum(), strict=True)
    return [Bin(float(low), float(high), 0, float(rows)) for low, high, rows in parts if rows]


def believed(edges: Array, most: float, noisy: Marginal, sizes: bool = True) -> list[Bin]:
    """The occupied cells, with their rows. If noise hides them all, one of the first stays."""
    counts, highs = noisy.counts[: edges.size].astype(float), np.append(edges[1:] - 1, most)
    spans = [Span(a, b, n, noisy.sigma) for a, b, n in zip(edges, highs, counts, strict=True)]
    runs = occupied(spans, CLEAR)
    # A false size would add many rows to a family, and a false step would break a fixed schedule.
    if not sizes and any((highs > edges)[run].any() for run in runs):
        runs = occupied(spans, LIKELY)
    kept = np.zeros(edges.size)
    for run in runs:
        kept[run] = counts[run].mean()
    densities, first = kept / (highs - edges + 1), int(np.argmax(kept > 0))
    if not sizes and first and densities[first] > _DENSE * (densities @ kept) / kept.sum():
        # The lowest cells are too narrow to stand out. They go on as the first, unless refuted.
        even = np.diff(edges[: first + 1]) * densities[first]
        if (even - counts[:first]).sum() < threshold(noisy.sigma * first**0.5, HINT):
            kept[:first] = even
    if counts[0] < threshold(noisy.sigma, CLEAR):  # No children, or no time, may be impossible.
        kept[0] = 0
    if not kept.any():
        kept[counts[:_FIRST].argmax()] = max(counts[:_FIRST].max(), 1)
    return [Bin(float(edges[i]), float(highs[i]), 0, float(kept[i])) for i in np.flatnonzero(kept)]


def coded(
    bins: Sequence[Bin], from_zero: bool = True, most: int = MOST_COUNT_CODES, sharp: bool = False
) -> tuple[Bin, ...]:
    """Weights become shares, and the lightest neighbours merge into `most` codes.

    With `from_zero`, 0 keeps its own. With `sharp`, so does a spike.
    """
    shares = np.array([b.weight for b in bins]) / sum(b.weight for b in bins)
    starts, first = np.arange(len(bins)), int(from_zero and bins[0].low == 0)
    sizes = np.array([shares, [b.high - b.low + 1 for b in bins]])
    while starts.size > most:
        masses, widths = np.add.reduceat(sizes, starts, axis=1)[:, first:]
        both = masses[:-1] + masses[1:]
        moved = abs(masses[:-1] - both * widths[:-1] / (widths[:-1] + widths[1:]))
        starts = np.delete(starts, first + 1 + (both + sharp * _SHARP * moved).argmin())
    codes = np.searchsorted(starts, np.arange(len(bins)), side="right") - 1
    return tuple(
        Bin(b.low, b.high, int(code), float(share))
        for b, code, share in zip(bins, codes, shares, strict=True)
    )


def pooled(scales: Sequence[Sequence[Bin]], most: int) -> list[Bin]:
    """The sum of several histograms, in `most` bins."""
    edges = np.unique([x for scale in scales for b in scale for x in (b.low, b.high + 1)])
    masses = sum(np.diff(below(scale, edges)) for scale in scales) + np.zeros(edges.size - 1)
    cells = zip(edges[:-1].tolist(), edges[1:].tolist(), masses.tolist(), strict=True)
    fine = coded([Bin(a, b - 1, 0, x + 1e-12) for a, b, x in cells], False, most, sharp=True)
    runs = (list(run) for _, run in itertools.groupby(fine, key=lambda b: b.code))
    return [Bin(x[0].low, x[-1].high, 0, sum(b.weight for b in x)) for x in runs]


def below(scale: Sequence[Bin], numbers: Array) -> Array:
    """The weight that lies below each of `numbers`."""
    return np.interp(numbers, *_knots(scale))


def quantiles(scale: Sequence[Bin], levels: Sequence[float] | Array) -> Array:
    ends, weights = _knots(scale)
    return np.interp(np.array(levels) * weights[-1], weights, ends)


def mean_of(scale: Sequence[Bin]) -> float:
    return sum(b.weight * (b.low + b.high) / 2 for b in scale) / sum(b.weight for b in scale)


def entropy(scale: Sequence[Bin]) -> float:
    """In nats. Its exponential is the number of values that an even spread like it would cover."""
    weights, widths = np.array([(b.weight + 1e-12, b.high - b.low + 1) for b in scale]).T
    shares = weights / weights.sum()
    return float(shares @ np.log(widths / shares))


def _knots(scale: Sequence[Bin]) -> tuple[Array, Array]:
    ends = np.maximum.accumulate(np.ravel([(b.low, b.high + 1) for b in scale]))
    return ends, np.cumsum([0, *(b.weight for b in scale)]).repeat(2)[1:-1]


def edges_of(scale: Sequence[Bin]) -> tuple[float, ...]:
    """The least number of each code."""
    return tuple(next(run).low for _, run in itertools.groupby(scale, key=lambda b: b.code))


def shares_of(scale: Sequence[Bin]) -> Array:
    return np.bincount([b.code for b in scale], [b.weight for b in scale])


def numbers(scale: Sequence[Bin], codes: Array, rng: np.random.Generator) -> Array:
    """A number for each code."""
    lows, highs = ranges(scale, codes, rng).astype(np.int64)
    return rng.integers(lows, highs + 1)


def ranges(scale: Sequence[Bin], codes: Array, rng: np.random.Generator) -> Array:
    """(2, codes): for each, the ends of one of its bins."""
    bins, shares = np.array([(b.low, b.high, b.weight) for b in scale]).T, shares_of(scale)
    points = np.cumsum(shares)[codes] - shares[codes] * rng.uniform(1e-6, 1 - 1e-6, codes.size)
    return bins[:2, np.minimum(np.searchsorted(np.cumsum(bins[2]), points), len(scale) - 1)]
