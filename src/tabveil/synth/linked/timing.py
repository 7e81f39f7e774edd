"""What is known of when a history's rows fall, apart from the odds that a chain fits."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tabveil.columns.encode.aspects import calendar_classes
from tabveil.columns.encode.column import Bin
from tabveil.columns.encode.window import Feature
from tabveil.runtime.arrays import Array

FAR = 1e200
"""The kernels take it that no number is infinite or NaN."""
_UNSEEN = 1e-9
"""The weight of a time that no scale holds. It is drawn only where nothing else is possible."""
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
            return np.array([[low, high + 1], [0, high + 1 - low]])
        knots = np.arange(low // width, high // width + 2) * width
        weights = np.ones(knots.size - 1)
        for aspect, shares in self.shares:
            weights *= np.array(shares)[calendar_classes(knots[:-1] * self.tick, aspect)]
        return np.array(
            [knots, np.append(0, np.cumsum(weights)) * width / (weights.mean() + 1e-12)]
        )


def placed(measure: Array, low: Array, high: Array, shares: Array) -> Array:
    """The times from `low` to `high` that have those `shares` of its measure before them."""
    start, end = np.interp([low, high + 1], *measure)
    shares = np.nan_to_num(shares).clip(0, 1)  # A range with no measure has no shares.
    return np.floor(np.interp(start + shares * (end - start), *measure[::-1])).clip(low, high)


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
    def ranges(self) -> Array:
        """(3 scales, 3, ranges): the low end, the code, and the density beside its code's level.

        They cover all numbers. The last but one stands alone, for a row with no such number.
        """
        tables = [_covering(*x) for x in self._densities]
        found = np.full((3, 3, max(x.shape[1] for x in tables) + 3), FAR)
        for own, table in zip(found, tables, strict=True):
            own[:, : table.shape[1]], own[:, -2] = table, (-FAR, -1, 1)
        return found

    @cached_property
    def levels(self) -> list[Array]:
        """For each scale (2, codes): even odds, and those of its rows."""
        levels = [_levels(*x) for x in self._densities if x[0]]
        found = [np.array([np.ones(x.size), x / x.max()], np.float32) for x in levels]
        # A code of the calendar that holds next to no rows stays rare in any case.
        found[0][0] = np.minimum(10 * levels[0] / np.median(levels[0][levels[0] > 0]), 1)
        return found

    @cached_property
    def _densities(self) -> list[tuple[Sequence[Bin], Array]]:
        """Each scale's bins with their rows for each tick, which in the calendar habits weigh."""
        found: list[tuple[Sequence[Bin], Array]] = []
        for bins in (self.times, self.steps, self.ages):
            ends = np.reshape([(b.low, b.high + 1) for b in bins], (-1, 2))
            widths = np.diff(np.interp(ends, *self.measure) if bins is self.times else ends)[:, 0]
            found.append((bins, np.array([b.weight for b in bins]) / np.maximum(widths, 1)))
        return found


def _levels(bins: Sequence[Bin], densities: Array) -> Array:
    """For each code, the density that its rows have on average."""
    codes, weights = np.array([b.code for b in bins], int), np.array([b.weight for b in bins])
    return np.bincount(codes, densities * weights) / (np.bincount(codes, weights) + 1e-300)


def _covering(bins: Sequence[Bin], densities: Array) -> Array:
    levels, found = _levels(bins, densities), [(-FAR, bins[0].code if bins else 0, _UNSEEN)]
    for b, density in zip(bins, densities, strict=True):
        if found[-1][0] >= b.low:
            found.pop()
        found += [(b.low, b.code, density / levels[b.code]), (b.high + 1, b.code, _UNSEEN)]
    return np.array(found).T
