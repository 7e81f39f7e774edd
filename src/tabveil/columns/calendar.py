"""Move drawn timestamps to the month, day, weekday and hour that the model drew for their rows."""

from collections.abc import Mapping, Sequence

import numpy as np

from tabveil.columns.encode.aspects import CALENDAR, calendar_classes
from tabveil.columns.encode.column import Column
from tabveil.io.read import dates
from tabveil.runtime.arrays import Array
from tabveil.runtime.randomness import systematic

_OTHER_DAY = CALENDAR["day"].index("other")


def with_habits(
    column: Column,
    aspects: Sequence[Column],
    pieces: Mapping[str, Array],
    ticks: Array,
    rng: np.random.Generator,
) -> Array:
    """Each move is the shortest that stays within the column's range. A frequent value stays."""
    movable = np.array([b.low < b.high for b in column.bins] + [False] * len(column.labels))
    rows, step = np.flatnonzero(movable[pieces[column.name]]), column.notation.step
    wanted = {x.aspect.kind: _drawn(x, pieces[x.name][rows], rng) for x in aspects if x.aspect}
    days, seconds = np.divmod(ticks[rows] * step, dates.DAY)
    inside = column.regular_bins
    first, last = inside[0].low * step // dates.DAY, inside[-1].high * step // dates.DAY

    def nearest(*choices: Array) -> Array:
        """For each row, the nearest of these days, and one inside the range if there is one."""
        options = np.array(choices, float)
        costs = abs(options - days) + 1e6 * ((options < first) | (options > last))
        return np.take_along_axis(options, costs.argmin(axis=0)[None], axis=0)[0]

    def day_of(months: Array, day: Array) -> Array:
        start, end = (m.astype("M8[M]").astype("M8[D]").astype(int) for m in (months, months + 1))
        return np.minimum(start + day, end - 1)

    def months_of(days: Array) -> Array:
        return days.astype(int).astype("M8[D]").astype("M8[M]").astype(int)

    if "month" in wanted:
        months = months_of(days)
        goal, day = months + (wanted["month"] - months) % 12, days - day_of(months, 0 * months)
        days = nearest(day_of(goal, day), day_of(goal - 12, day))
    fixed = np.zeros(rows.size, bool)
    if "day" in wanted:
        fixed, months = wanted["day"] != _OTHER_DAY, months_of(days)
        day = np.where(fixed, np.array([0, 14, 30, 0])[wanted["day"]], 0)
        shifts = (0,) if "month" in wanted else (-1, 0, 1)
        special = calendar_classes(days * dates.DAY, "day") != _OTHER_DAY
        ordinary = np.where(special, day_of(months, rng.integers(1, 14, rows.size)), days)
        days = np.where(fixed, nearest(*(day_of(months + x, day) for x in shifts)), ordinary)
    if "weekday" in wanted:
        ahead = days + (wanted["weekday"] - calendar_classes(days * dates.DAY, "weekday")) % 7
        days = np.where(fixed, days, nearest(ahead, ahead - 7))
    if "hour" in wanted:
        seconds = wanted["hour"] * 3600 + seconds % 3600
    ticks = ticks.copy()
    ticks[rows] = np.clip(np.rint((days * dates.DAY + seconds) / step), column.low, column.high)
    return ticks


def _drawn(aspect: Column, pieces: Array, rng: np.random.Generator) -> Array:
    """The model may say that an aspect is missing in a row that has a timestamp."""
    weights, pieces = aspect.weights * ~aspect.has_role("missing"), pieces.astype(int)
    blank = aspect.has_role("missing")[pieces]
    pieces[blank] = systematic(weights, int(blank.sum()), rng)
    return pieces
