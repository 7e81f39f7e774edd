"""The chance of each time at which the next row of a history may fall.

A time has three codes: in the calendar, since the row before, and since an origin such as a birth.
Its chance is the product of their odds, so each range in which all three stay the same is one
choice.

Steps that are drawn one after another add up to a drift. So in a history that spreads over its
time, the odds of calendar and age are an intensity, and the next of n moments is the earliest of n
draws from it: P(later than t) = (1 - u)^n, where u is the share of the intensity before t. The
step's odds then say only how the history differs from such a Poisson process.
"""

from typing import NamedTuple

import numpy as np

from tabveil.runtime.arrays import Array
from tabveil.runtime.compiled import kernel
from tabveil.runtime.executor import in_slices
from tabveil.synth.linked.timing import FAR, Timing, placed

_NEGLIGIBLE = 1e-5


class Limits(NamedTuple):
    """For each of some rows."""

    low: Array
    high: Array
    last: Array
    """The time of the row before. It and the origin are `FAR` if there is none."""
    origin: Array
    draws: Array
    """The n above, or 0 if the history does not spread."""


def weighed(
    timing: Timing, limits: Limits, odds: list[Array], lots: Array
) -> tuple[list[Array], Array]:
    """The chances of each scale's codes, given their `odds`; and a time for each of `lots`."""
    has_step, has_age = limits.last < FAR, limits.origin < FAR
    # Before any fit, a time follows the first of these scales that it has: step, age, calendar.
    by_step = has_step & (not timing.spread)
    leads = ~by_step & ~has_age, by_step, ~by_step & has_age
    table = np.ones((lots.size, 3, max(x.shape[1] for x in odds) + 1), np.float32)
    for scale, (own, lead, levels) in enumerate(zip(odds, leads, timing.levels, strict=False)):
        table[:, scale, : own.shape[1]] = own
        table[:, scale, : levels.shape[1]] *= levels[lead.astype(int)]
    chances, picks = np.zeros_like(table), np.zeros((lots.size, 3))
    rows, given = np.arange(lots.size), (limits, timing.ranges, timing.measure, table, lots)
    in_slices(lambda some: _weigh(rows[some], *given, chances, picks), rows.size)
    found = []
    for scale, (own, has) in enumerate(zip(odds, (lots >= 0, has_step, has_age), strict=False)):
        found.append(chances[:, scale, : own.shape[1]].copy())
        found[-1][:, -1] += ~has
    return found, placed(timing.measure, *picks.T)


@kernel
def _weigh(
    rows: Array,
    limits: Limits,
    ranges: Array,
    measure: Array,
    odds: Array,
    lots: Array,
    chances: Array,
    picks: Array,
) -> None:
    """A row of `picks` is the range that its lot falls in, and the share of it that lies before."""
    room = 3 * ranges.shape[2]
    lows, masses, weights = np.empty(room + 1), np.empty(room), np.empty(room)
    codes, survivals = np.empty((room, 3), np.int64), np.ones(room + 1)
    for row in rows:
        count = _cut(limits, row, ranges, measure, odds, lows, codes, masses, weights)
        draws, whole, rest, total = limits.draws[row], 1e-300, 1.0, 1e-300
        for i in range(count):
            whole += masses[i]
        for i in range(count):
            if draws > 0:
                rest = max(rest - masses[i] / whole, 1e-300) if i < count - 1 else 1e-300
                survivals[i + 1] = np.exp(draws * np.log(rest))
            weights[i] *= survivals[i] - survivals[i + 1] if draws > 0 else masses[i]
            total += weights[i]
            if draws > 0 and survivals[i + 1] < _NEGLIGIBLE * total:
                count = i + 1
                break
        lot = lots[row] * total
        picks[row, 0] = picks[row, 1] = limits.high[row]
        for i in range(count):
            for scale in range(3):
                chances[row, scale, codes[i, scale]] += weights[i] / total
            if 0 <= lot < weights[i]:
                share = lot / weights[i]
                if draws > 0:  # The inverse of (1 - u)^n within the range.
                    first, last = survivals[i], survivals[i + 1]
                    here = (first + share * (last - first)) ** (1 / draws)
                    share = (first ** (1 / draws) - here) * whole / masses[i]
                picks[row, 0], picks[row, 1], picks[row, 2] = lows[i], lows[i + 1] - 1, share
            lot -= weights[i]


@kernel
def _cut(
    limits: Limits,
    row: int,
    ranges: Array,
    measure: Array,
    odds: Array,
    lows: Array,
    codes: Array,
    masses: Array,
    weights: Array,
) -> int:
    """Fill in the row's ranges: their codes, intensity and step's weight. Returns their number."""
    low, high, last, origin = (
        limits.low[row],
        limits.high[row],
        limits.last[row],
        limits.origin[row],
    )
    i, j, k, alone = 0, 0, 0, ranges.shape[2] - 2
    j, last = (alone, 0.0) if last >= FAR else (j, last)
    k, origin = (alone, 0.0) if origin >= FAR else (k, origin)
    count, before, per_knot = 0, 0.0, 1 / (measure[0, 1] - measure[0, 0])
    while True:
        # The measure of all earlier times. Beyond the knots it goes on as between the outermost.
        place = (low - measure[0, 0]) * per_knot
        knot = int(min(max(place, 0), measure.shape[1] - 2))
        after = measure[1, knot] + (place - knot) * (measure[1, knot + 1] - measure[1, knot])
        if count:
            masses[count - 1] *= after - before
        lows[count], before = low, after
        if low > high or count == masses.size:
            return count
        while ranges[0, 0, i + 1] <= low:
            i += 1
        while ranges[1, 0, j + 1] + last <= low:
            j += 1
        while ranges[2, 0, k + 1] + origin <= low:
            k += 1
        a, b, c = int(ranges[0, 1, i]), int(ranges[1, 1, j]), int(ranges[2, 1, k])
        codes[count, 0], codes[count, 1], codes[count, 2] = a, b, c
        masses[count] = ranges[0, 2, i] * odds[row, 0, a] * ranges[2, 2, k] * odds[row, 2, c]
        weights[count] = ranges[1, 2, j] * odds[row, 1, b]
        low = min(ranges[0, 0, i + 1], ranges[1, 0, j + 1] + last, ranges[2, 0, k + 1] + origin)
        low, count = min(low, high + 1), count + 1
