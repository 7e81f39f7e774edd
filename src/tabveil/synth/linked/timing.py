"""What is known of when a history's rows fall, apart from the odds that a chain fits."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tabveil.columns.encode.aspects import calendar_classes
from tabveil.columns.encode.column import Bin
from tabveil.columns.encode.window import Feature
from tabveil.runtime.arrays import Array

FAR, MOST_TIME = 1e200, 1e100
"""The kernels take it that no number is infinite or NaN, and that no time comes near `FAR`."""
_UNSEEN = 1e-9
"""The weight of a gap in a scale. It is drawn only where nothing else is possible, and then a gap
in the calendar before one in a schedule, and a narrow one before a wide one."""
_MOST_CELLS, _HOUR, DAY = 400_000, 3600, 86_400


@dataclass(frozen=True)
class Habits:
    """How likely a time is by its month, day, weekday and hour."""

    tick: float = 1.0
    """The seconds in one unit of time."""
    shares: tuple[tuple[str, tuple[float, ...]], ...] = ()
    """For each aspect of the calendar, the weight of each of its classes."""

    def measure(self, low: float, high: float) -> Array:
        """(2, knots): evenly spaced times from `low`, and the total weight before each."""
        finest = _HOUR if "hour" in dict(self.shares) else DAY
        width = max(finest // self.tick, 1)
        if not self.shares or (high - low) / width > _MOST_CELLS:
            return np.array([[low, high + 1], [0, high + 1 - low]], float)
        knots = np.arange(low // width, high // width + 2) * width
        weights = np.ones(knots.size - 1)
        for aspect, shares in self.shares:
            weights *= np.array(shares)[calendar_classes(knots[:-1] * self.tick, aspect)]
        return np.array(
            [knots, np.append(0, np.cumsum(weights)) * width / (weights.mean() + 1e-12)]
        )


@dataclass(frozen=True)
class Timing:
    """A time has a code on each of these scales. Their weights are shares of the rows."""

    times: tuple[Bin, ...]
    steps: tuple[Bin, ...]
    """Of the time since the row before."""
    ages: tuple[Bin, ...] = ()
    """Of the time since `origin`."""
    origin: Feature | None = None
    earliest: tuple[Feature, ...] = ()
    latest: tuple[Feature, ...] = ()
    """These and the origin are ancestors' columns, such as a date of birth or of death."""
    spread: bool = False
    """Whether a history spreads over all the time that it has, and does not end by its steps."""
    habits: Habits = Habits()
    tilted: bool = False
    """Whether it spreads as `hazard` says. Up to format 3, all odds were the intensity's."""

    @cached_property
    def measure(self) -> Array:
        return self.habits.measure(self.times[0].low, self.times[-1].high)

    @cached_property
    def ties(self) -> float:
        """The share of the steps that are 0."""
        return sum(b.weight for b in self.steps if b.high == 0)

    @cached_property
    def least_step(self) -> float:
        return next((b.low for b in self.steps if b.high > 0), 0)

    @cached_property
    def ranges(self) -> tuple[Array, Array, Array]:
        """Of ranges that cover all numbers: (3 scales, ranges) low ends, and codes; and
        (3, 2, ranges) densities, with even odds for the codes and with those of their rows.

        The last but one stands alone, for a row with no such number.
        """
        tables = [_covering(*x, x[0] is self.steps) for x in self._densities]
        found = np.full((3, 4, max(x.shape[1] for x in tables) + 3), FAR)
        for own, table in zip(found, tables, strict=True):
            own[1], own[:, : table.shape[1]] = 0, table
            own[:, -2] = -FAR, table[1].max() + 1, 1, 1
        found[2, 1] *= bool(self.ages)
        # A code of the calendar that holds next to no rows stays rare in any case.
        levels, codes = _levels(*self._densities[0]), tables[0][1].astype(int)
        rarities = np.minimum(10 * levels / np.median(levels[levels > 0]), 1)
        found[0, 2, : codes.size] *= rarities[codes]
        return found[:, 0].copy(), found[:, 1].astype(np.uint8), found[:, 2:].copy()

    @cached_property
    def _densities(self) -> list[tuple[Sequence[Bin], Array]]:
        """Each scale's bins with their rows for each tick, which in the calendar habits weigh.

        Where a history spreads, long steps are rare by themselves. So steps have their hazard: the
        density over the share that are longer, which for a Poisson process is even.
        """
        found: list[tuple[Sequence[Bin], Array]] = []
        for bins in (self.times, self.steps, self.ages):
            ends = np.reshape([(b.low, b.high + 1) for b in bins], (-1, 2))
            widths = np.diff(np.interp(ends, *self.measure) if bins is self.times else ends)[:, 0]
            weights = np.array([b.weight for b in bins])
            densities = weights / np.maximum(widths, 1)
            if self.tilted and bins is self.steps:
                densities /= np.cumsum(weights[::-1])[::-1] - weights / 2
                densities[[b.code == bins[-1].code for b in bins]] = 1  # Noise hides its tail.
            found.append((bins, densities))
        return found


def _levels(bins: Sequence[Bin], densities: Array) -> Array:
    """For each code, the density that its rows have on average."""
    codes, weights = np.array([b.code for b in bins], int), np.array([b.weight for b in bins])
    return np.bincount(codes, densities * weights) / (np.bincount(codes, weights) + 1e-300)


def _covering(bins: Sequence[Bin], densities: Array, is_schedule: bool) -> Array:
    """(4, ranges): the low end, the code, the density within its code, and that among all."""
    if not bins:
        return np.array([[-FAR, 0, 1, 1]]).T
    levels, found = _levels(bins, densities), [(-FAR, bins[0].code, 0.0)]
    for b, density in zip(bins, densities, strict=True):
        if found[-1][0] >= b.low:
            found.pop()
        found += [(b.low, b.code, density / levels[b.code]), (b.high + 1, b.code, 0.0)]
    lows, codes, within = np.array(found).T
    widths = np.diff(lows, append=FAR).clip(1, 1e9)
    within = np.where(within > 0, within, _UNSEEN**2 / widths if is_schedule else _UNSEEN)
    return np.array([lows, codes, within, within * levels[codes.astype(int)] / levels.max()])
