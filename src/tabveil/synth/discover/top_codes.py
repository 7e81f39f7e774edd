"""Heaps in an upper tail that were too small for the survey, such as all ages past 80 given as 80.

Top codes are round numbers or nines. Those are a public list, so they need no threshold, and one
count serves several columns, as few rows are at the top of two.
"""

import itertools
from collections.abc import Sequence

import numpy as np

from tabveil.columns.encode.column import Bin, Column
from tabveil.columns.encode.relations import Among, FirstAmong
from tabveil.measurements.significance import CLEAR
from tabveil.synth.discover.asking import PrivateAsker
from tabveil.synth.discover.crowding import MOST_ROWS_TOGETHER, Crowding
from tabveil.synth.discover.grouping import FILLER

_FAR = {10**k - less for k in range(2, 10) for less in (0, 1)}
_NEAR = {m * 10**k // 10 for m in range(10, 100, 5) for k in range(1, 10)} | {12, 24, 52, 364, 365}
_TAIL, _TOGETHER = 0.15, 12
"""The share of rows that are looked among, and the columns in one count. Judgements."""
_TALL = 2.5
"""A heap has at least so many times the rows that its bin would give it."""


Heaps = dict[float, float]
"""The rows at each tick."""


def heaps_of(
    columns: Sequence[Column], rows: float, asker: PrivateAsker, crowding: Crowding
) -> dict[str, Heaps]:
    tried = [
        candidates for column in columns if asker.rho > 0 and (candidates := _candidates(column))
    ]
    groups = len(tried) if rows > MOST_ROWS_TOGETHER else -(-len(tried) // _TOGETHER)
    found: dict[str, Heaps] = {column.name: {} for column in columns}
    # Neighbours are often asked alike, and so are at their tops in the same rows.
    for first in range(groups):
        # A row counts for its first set alone, so those that should have few rows go first.
        group = sorted(itertools.chain(*tried[first::groups]), key=lambda pair: pair[0])
        question = FirstAmong(tuple(among for _, among in group))
        answer = crowding.about(asker, *question.columns).histogram(question, 1 / groups)
        noise = answer.threshold(CLEAR, len(group) // len(tried[first::groups]))  # For each column.
        for (usual, among), count in zip(group, answer.counts.tolist(), strict=True):
            if count > max(usual + noise, _TALL * usual):
                found[among.column.name][among.ranges[0][0]] = count
    return found


def _candidates(column: Column) -> list[tuple[float, Among]]:
    """Each value with the rows that it would have, were it no heap."""
    bins = column.regular_bins
    known, step = [b for b in bins if b.weight > FILLER], column.notation.step
    if column.notation.temporal or column.anchor or not known:
        return []
    above = np.cumsum([b.weight for b in known][::-1])
    start, top = known[-1 - int(np.searchsorted(above, _TAIL * above[-1]))].low, known[-1].high
    values = [x for x in _NEAR if x <= 2 * top * step] + [x for x in _FAR if x <= 100 * top * step]
    ticks = sorted({float(round(x / step)) for x in values})
    wide = [b for b in bins if start <= b.low < b.high]
    spread = [b for b in known if b.low < b.high] or known
    middles = [*((b.low + b.high) / 2 for b in spread), top + 1]
    heights = [*(b.weight * min(column.unit / (b.high - b.low + 1), 1) for b in spread), 0]
    return [
        (float(np.interp(x, middles, heights)), Among(column, ((x, x),)))
        for x in ticks
        if any(b.low <= x <= b.high for b in wide)
    ]


def with_heaps(bins: Sequence[Bin], heaps: Heaps) -> list[Bin]:
    """Each heap in a bin of its own, with the code that it had."""
    result = list(bins)
    for tick, rows in heaps.items():
        at, host = next((i, b) for i, b in enumerate(result) if b.low <= tick <= b.high)
        height = max(host.weight - rows, host.weight / 10) / max(host.high - host.low, 1)
        result[at : at + 1] = [
            Bin(low, high, host.code, max(weight, FILLER))
            for low, high, weight in (
                (host.low, tick - 1, height * (tick - host.low)),
                (tick, tick, rows),
                (tick + 1, host.high, height * (host.high - tick)),
            )
            if low <= high
        ]
    return result
