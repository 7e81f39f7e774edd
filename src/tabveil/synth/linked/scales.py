"""Bins for whole numbers that no column holds: numbers of children, and steps in time."""

import itertools
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from tabveil.columns.encode.column import Bin
from tabveil.measurements.evidence import Marginal
from tabveil.measurements.queries import MAX_CODES
from tabveil.runtime.arrays import Array
from tabveil.synth.budget import MOST_COUNT_CODES

Tally = Callable[[Array, float], Marginal]
"""Noisy counts of the numbers from each edge up to the next, for a share of some budget."""
_SURE, _RUN_SURE = 3.0, 2.5
"""Deviations of noise at which one cell, or a run of doubtful ones, is taken to hold rows."""
_BEYOND, _REACH = 4.5, 3
"""The deviations that the last sure cell needs. Doubtful cells after it reach at most `_REACH`
times as far, as a false one there would add many rows to a family."""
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
    """The cells whose counts stand out from the noise, alone or in runs. One always stays."""
    counts, sigma = noisy.counts[: edges.size].astype(float), noisy.sigma
    kept = np.where(counts > _SURE * sigma, counts, 0)
    for sure, run in itertools.groupby(range(edges.size), key=lambda i: bool(kept[i])):
        # Cell 0 (no children, or equal times) is kept only if it stands out by itself.
        for cells in () if sure else _runs(np.setdiff1d(list(run), [0]), counts, sigma):
            kept[cells] = counts[cells].mean()
    highs = np.append(edges[1:] - 1, most)
    if sizes or not kept.any():
        _trim(kept, counts / sigma, highs)
    else:  # A hole among the wide cells of a time is more likely noise than a step that none takes.
        holes = (kept == 0) & (highs > edges) & (edges < edges[kept > 0][-1]) & (counts > sigma)
        kept[holes] = counts[holes]
    return [Bin(float(edges[i]), float(highs[i]), 0, float(kept[i])) for i in np.flatnonzero(kept)]


def _trim(kept: Array, scores: Array, highs: Array) -> None:
    """The doubtful cells after the last sure one add no more rows than the cell before them."""
    last = max(np.flatnonzero(scores > _BEYOND), default=int(scores[:_FIRST].argmax()))
    kept[last] = max(kept[last], 1)
    kept[last:] *= np.cumprod((kept[last:] > 0) & (highs[last:] <= _REACH * (highs[last] + 1)))
    for i in (i for i in range(last + 1, kept.size) if scores[i] <= _SURE):
        kept[i] = min(kept[i], kept[i - 1] * (highs[i - 1] + 1) / (highs[i] + 1))


def _runs(cells: Array, counts: Array, sigma: float) -> Iterator[Array]:
    """The shortest runs whose sums stand out from their noise."""
    while cells.size:
        scores = np.cumsum(counts[cells]) / (sigma * np.sqrt(np.arange(1, cells.size + 1)))
        size = int(np.argmax(scores > _RUN_SURE + 0.5)) + 1
        size = size if scores[size - 1] > _RUN_SURE + 0.5 else int(scores.argmax()) + 1
        if scores[size - 1] <= _RUN_SURE:
            size = 1
        elif size > 1 and counts[cells[: size // 2]].sum() < counts[cells[:size]].sum() / 6:
            size //= 2
        else:
            yield cells[:size]
        cells = cells[size:]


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
