"""The chance of each time at which the next row of a history may fall.

A time has three codes: in the calendar, since the row before, and since an origin such as a birth.
Its chance is the product of their odds, so each range in which all three stay the same is one
choice.

Steps that are drawn one after another add up to a drift. So in a history that spreads over its
time, the odds of calendar and age are an intensity, and the next of n moments is the earliest of n
draws from it: P(later than t) = (1 - u)^n, where u is the share of the intensity before t.

Only the terms that hold for a whole history are in the intensity. The others, and the step's, tilt
the chances that it gives, as in any logit. As an intensity, the odds of a time that a row hardly
ever takes would still move all its chances, and proportional fitting would diverge.
"""

from typing import NamedTuple

import numpy as np

from tabveil.runtime.arrays import Array
from tabveil.runtime.compiled import kernel
from tabveil.runtime.executor import in_slices
from tabveil.synth.linked.timing import FAR, Timing

U = np.uint64
_NEGLIGIBLE, _SMALL = 1e-4, 0.25
"""Up to a `_SMALL` u, Padé's approximants of log and exp give 1 - (1 - u)^n to within 0.7%."""


class Limits(NamedTuple):
    """For each of some rows."""

    low: Array
    high: Array
    last: Array
    """The time of the row before. It and the origin are `FAR` if there is none."""
    origin: Array
    draws: Array
    """The n above, or 0 if the history does not spread."""


def chances(timing: Timing, limits: Limits, odds: list[Array]) -> list[Array]:
    """Of each scale's codes. The (rows, codes) `odds` are the intensity's in the calendar and by
    age, and then the tilts on all three scales, which are overwritten."""
    _run(timing, limits, odds, np.zeros((3, 0)))
    return odds[2:]


def drawn(timing: Timing, limits: Limits, odds: list[Array], lots: Array) -> Array:
    """Each row's time at that quantile of its distribution."""
    picks = np.array([limits.high, limits.high, lots])
    _run(timing, limits, odds, picks)
    return placed(timing.measure, *picks)


def _run(timing: Timing, limits: Limits, odds: list[Array], picks: Array) -> None:
    given = (*limits, *timing.ranges, timing.spread, timing.measure, *odds, picks)
    in_slices(lambda some: _weigh(some.start, some.stop, *given), limits.low.size)


@kernel
def _before(measure: Array, time: float) -> float:
    """The measure of all earlier times. Beyond the knots it goes on as between the outermost."""
    place = (time - measure[0, 0]) / (measure[0, 1] - measure[0, 0])
    knot = U(min(max(place, 0.0), measure.shape[1] - 2.0))
    return measure[1, knot] + (place - knot) * (measure[1, knot + U(1)] - measure[1, knot])


@kernel
def placed(measure: Array, lows: Array, highs: Array, shares: Array) -> Array:
    """The times from `lows` to `highs` that have those `shares` of its measure before them."""
    found = np.empty(lows.size)
    for row in range(lows.size):
        low, high = lows[row], highs[row]
        start = _before(measure, low)
        wanted = start + shares[row] * (_before(measure, high + 1) - start)
        for _ in range(64):  # Bisection, which floats beyond 2^53 would never end.
            if low >= high:
                break
            middle = np.ceil((low + high) / 2)
            is_later = _before(measure, middle) <= wanted
            low, high = (middle if is_later else low), (high if is_later else middle - 1)
        found[row] = low
    return found


@kernel
def _weigh(
    start: int,
    stop: int,
    lows: Array,
    highs: Array,
    lasts: Array,
    origins: Array,
    draws: Array,
    edges: Array,
    codes: Array,
    densities: Array,
    spread: bool,
    measure: Array,
    by_time: Array,
    by_age: Array,
    times: Array,
    steps: Array,
    ages: Array,
    picks: Array,
) -> None:
    """With no `picks`, the three tilts become chances. Otherwise each lot in picks[2] becomes the
    range that it falls in, and the share of that range's measure that lies before it.

    It is one function, as Numba counts references to each array that it passes on.
    """
    room, one, alone = 3 * edges.shape[1], U(1), U(edges.shape[1] - 2)
    cuts, masses, weights = np.empty(room + 1), np.empty(room), np.empty(room)
    found = np.empty((room, 3), np.uint8)
    for row in range(U(start), U(stop)):
        low, end, last, origin, n = lows[row], highs[row] + 1, lasts[row], origins[row], draws[row]
        # Before any fit, a time follows the first of these scales that it has: step, age, calendar.
        y = U(last < FAR and not spread)
        z = U(origin < FAR and not y)
        x = U(not (y or z))
        i, j, k = U(0), (U(0) if last < FAR else alone), (U(0) if origin < FAR else alone)
        last, origin = (last if last < FAR else 0.0), (origin if origin < FAR else 0.0)
        while edges[0, i + one] <= low:
            i += one
        while edges[1, j + one] + last <= low:
            j += one
        while edges[2, k + one] + origin <= low:
            k += one

        # Merge the three scales' edges. Each range gets its intensity, and its step's weight.
        count, rest, before = U(0), 1e-300, _before(measure, low)
        cuts[0] = low
        while low < end and count < room:
            a, b, c = codes[0, i], codes[1, j], codes[2, k]
            found[count, 0], found[count, 1], found[count, 2] = a, b, c
            next_time, next_step = edges[0, i + one], edges[1, j + one] + last
            next_age = edges[2, k + one] + origin
            low = min(min(next_time, next_step), min(next_age, end))
            after = _before(measure, low)
            density = densities[0, x, i] * by_time[row, a] * densities[2, z, k] * by_age[row, c]
            masses[count] = density * (after - before)
            weights[count] = densities[1, y, j] * times[row, a] * steps[row, b] * ages[row, c]
            rest += masses[count]
            i, j, k = i + U(next_time <= low), j + U(next_step <= low), k + U(next_age <= low)
            count, before = count + one, after
            cuts[count] = low

        survival, total = 1.0, 1e-300
        for at in range(count):
            chance = masses[at]
            if n > 0:  # From here on, `masses` are shares of the intensity that is left.
                masses[at] = u = min(chance / max(rest, 1e-300), 1.0)
                rest -= chance
                h = n * u / (1 - u / 2)
                is_small = h < 1 and u < _SMALL
                chance = survival * (h / (1 + h / 2 + h * h / 12) if is_small else 1 - (1 - u) ** n)
                survival -= chance
            weights[at] *= chance
            total += weights[at]
            if n > 0 and survival < _NEGLIGIBLE * total:
                count = at + one
                break

        if picks.shape[1]:
            lot = picks[2, row] * total
            for at in range(count):
                if lot < weights[at]:
                    share, u = lot / weights[at], masses[at]
                    if n > 0 and n * u > 1e-6:  # The inverse of (1 - u)^n within the range.
                        share = (1 - (1 - share * (1 - (1 - u) ** n)) ** (1 / n)) / u
                    picks[0, row], picks[1, row], picks[2, row] = (
                        cuts[at],
                        cuts[at + one] - 1,
                        share,
                    )
                    break
                lot -= weights[at]
            continue
        for code in range(times.shape[1]):
            times[row, code] = 0
        for code in range(steps.shape[1]):
            steps[row, code] = 0
        for code in range(ages.shape[1]):
            ages[row, code] = 0
        for at in range(count):
            share = np.float32(weights[at] / total)
            times[row, found[at, 0]] += share
            steps[row, found[at, 1]] += share
            ages[row, found[at, 2]] += share
