"""Bins for whole numbers that no column holds: numbers of children, and steps in time."""

import itertools
from collections.abc import Callable, Sequence

import numpy as np

from tabveil.columns.encode.column import Bin
from tabveil.measurements.evidence import Marginal
from tabveil.measurements.queries import MAX_CODES
from tabveil.measurements.significance import CLEAR, LIKELY, threshold
from tabveil.runtime.arrays import Array
from tabveil.synth.budget import MOST_COUNT_CODES
from tabveil.synth.discover.ranges import Span, occupied

Tally = Callable[[Array, float], Marginal]
"""Noisy counts of the numbers from each edge up to the next, for a share of some budget."""
_CELLS, _ROWS_IN_A_CELL = (12, 72), 5.0
"""The range of the number of cells, and a cell's mean count in deviations of noise."""
_FIRST = 4
_CROWDED, _SPLIT = 0.06, 12
"""A wide cell with that share of the rows is looked at again, in so many pieces."""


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
    """The ranges that hold numbers, with their rows. With `zoom`, a common step is pinned down."""
    found = believed(edges, most, tally(edges, 0.5 if zoom else 1), sizes)
    for share in (0.3, 0.2) if zoom else ():
        total = sum(b.weight for b in found)
        crowded = [b for b in found if b.weight > _CROWDED * total and b.high > b.low][:4]
        cuts = (np.linspace(b.low, b.high + 1, _SPLIT + 1).round() for b in crowded)
        edges = np.unique(np.concatenate([[0], *([b.low, b.high + 1] for b in found), *cuts]))
        if (edges := edges[edges <= most]).size < MAX_CODES and crowded:
            found = believed(edges, most, tally(edges, share), sizes)
    return found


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
    if counts[0] < threshold(noisy.sigma, CLEAR):  # No children, or no time, may be impossible.
        kept[0] = 0
    if not kept.any():
        kept[counts[:_FIRST].argmax()] = max(counts[:_FIRST].max(), 1)
    return [Bin(float(edges[i]), float(highs[i]), 0, float(kept[i])) for i in np.flatnonzero(kept)]


def coded(bins: Sequence[Bin], from_zero: bool = True) -> tuple[Bin, ...]:
    """Weights become shares, and the lightest neighbours merge into a few codes. 0 has its own."""
    shares = np.array([b.weight for b in bins]) / sum(b.weight for b in bins)
    starts, masses = list(range(len(bins))), shares.tolist()
    first = int(from_zero and bins[0].low == 0)
    while len(starts) > MOST_COUNT_CODES:
        at = first + int(np.add(masses[first:-1], masses[first + 1 :]).argmin())
        masses[at] += masses.pop(at + 1)
        del starts[at + 1]
    codes = np.searchsorted(starts, np.arange(len(bins)), side="right") - 1
    return tuple(
        Bin(b.low, b.high, int(code), float(share))
        for b, code, share in zip(bins, codes, shares, strict=True)
    )


def edges_of(scale: Sequence[Bin]) -> tuple[float, ...]:
    """The least number of each code."""
    return tuple(next(run).low for _, run in itertools.groupby(scale, key=lambda b: b.code))


def shares_of(scale: Sequence[Bin]) -> Array:
    return np.bincount([b.code for b in scale], [b.weight for b in scale])


def numbers(scale: Sequence[Bin], codes: Array, rng: np.random.Generator) -> Array:
    """A number for each code."""
    lows, highs, weights = np.array([(b.low, b.high, b.weight) for b in scale]).T
    ends, shares = np.cumsum(weights), shares_of(scale)
    points = np.cumsum(shares)[codes] - shares[codes] * rng.uniform(1e-6, 1 - 1e-6, codes.size)
    at = np.minimum(np.searchsorted(ends, points), len(scale) - 1)
    return rng.integers(lows[at].astype(np.int64), highs[at].astype(np.int64) + 1)
