"""Values that the survey may have missed. They are public lists, so they need no threshold."""

import numpy as np

from tabveil.columns.encode.column import Column
from tabveil.io.read.numbers import USUAL_BLANKS
from tabveil.synth.discover.grouping import SMALL, seen_bins

_STAND_INS = (-999, -99, -9, -8, -7, -1, 77, 88, 97, 98, 99, 777, 888, 998, 999, 9999, 99999)
"""Surveys' usual codes for a refusal or an unknown."""
_FAR = {10**k - less for k in range(2, 10) for less in (0, 1)}
_NEAR = {m * 10**k // 10 for m in range(10, 100, 5) for k in range(1, 10)} | {
    *range(1, 10),
    12,
    24,
    52,
    364,
    365,
}
"""Top codes are round numbers or nines, up to 100 and 2 times the greatest known value."""
_TAIL = 0.15
"""The share of the rows among which a top code is sought."""
_OPPOSITES = {"no": "yes", "n": "y", "false": "true", "f": "t", "negative": "positive"}


def ticks(column: Column) -> dict[float, float]:
    """Small whole numbers, stand-ins and top codes, each with its rows if it were no heap."""
    known, step = seen_bins(column), column.notation.step
    if column.notation.temporal or column.anchor or column.formula or not known:
        return {}
    above = np.cumsum([b.weight for b in known][::-1])
    start, top = known[-1 - int(np.searchsorted(above, _TAIL * above[-1]))].low, known[-1].high
    tops = [x for x in _NEAR if x <= 2 * top * step] + [x for x in _FAR if x <= 100 * top * step]
    listed = {*_STAND_INS, *(range(SMALL) if step == 1 and top < SMALL else ())}
    spread = [b for b in known if b.low < b.high] or known
    middles = [*((b.low + b.high) / 2 for b in spread), top + 1]
    heights = [*(b.weight * min(column.unit / (b.high - b.low + 1), 1) for b in spread), 0]
    found = {}
    for b in column.bins:
        is_spare = b.code == column.spare
        values = listed if is_spare else {*tops, *listed} if start <= b.low < b.high else set()
        for tick in (x for x in {float(round(x / step)) for x in values} if b.low <= x <= b.high):
            found[tick] = 0.0 if is_spare else float(np.interp(tick, middles, heights))
    return dict(sorted(found.items()))


def texts(column: Column, blanks: bool) -> list[str]:
    """Blanks; and the yes of a column that showed only no, in the same letters, or the reverse."""
    if column.bins or column.spare is None:
        return []
    words = blanks and column.holds == "text"
    found = [x for x in USUAL_BLANKS if (words if x else column.blank is None)]
    values = [label.text for label in column.labels if label.role == "value"]
    opposites = _OPPOSITES | {b: a for a, b in _OPPOSITES.items()}
    if len(values) == 1 and (other := opposites.get(values[0].lower())):
        case = str.upper if values[0].isupper() else str if values[0].islower() else str.title
        found.append(case(other))
    taken = {*(label.text for label in column.labels), *column.missing}
    return [x for x in dict.fromkeys(found) if x not in taken]
