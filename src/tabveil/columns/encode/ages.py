"""The days on which someone of an age can have been born. Days count from 1970, NaN for none."""

import numpy as np

from tabveil.columns.encode.column import Notation, Reckoning
from tabveil.io.read import dates
from tabveil.runtime.arrays import Array

YEAR = 365.25
YEAR_ZERO = -719_346.0
"""Its 1 July. By the years alone, the age of one born then is the year itself."""
_YEAR_2030, _CENTURY = 21_915, 36_525
_LIMIT = 4_000_000
"""Days or months. A hostile cell is brought within it, so that no calendar overflows."""


def days_of(values: Array, notation: Notation) -> Array:
    """Of dates; or of years, each of which stands as its 1 July."""
    if not notation.temporal:
        return start_of((np.rint(values) - 1970) * 12 + 6)
    days = np.floor(values / dates.DAY)
    # Two digits are read as 1969 to 2068, but one born in '52 was born in 1952.
    return days - _CENTURY * (days >= _YEAR_2030) if "%y" in notation.pattern else days


def months_of(days: Array) -> Array:
    return _converted(days, "M8[D]", "M8[M]")


def years_of(days: Array) -> Array:
    return np.floor(months_of(days) / 12) + 1970


def start_of(months: Array) -> Array:
    return _converted(months, "M8[M]", "M8[D]")


def _converted(counts: Array, unit: str, other: str) -> Array:
    whole = np.clip(np.nan_to_num(counts), -_LIMIT, _LIMIT).astype(np.int64)
    return np.where(np.isnan(counts), np.nan, whole.astype(unit).astype(other).astype(np.int64))


def moved(days: Array, months: Array) -> Array:
    """To the same day of another month, or to its last."""
    own = months_of(days)
    return np.minimum(start_of(own + months) + days - start_of(own), start_of(own + months + 1) - 1)


def length_of(reckoning: Reckoning) -> float:
    """The days in one unit of age, on average."""
    return {"months": YEAR / 12, "days": reckoning.year}.get(reckoning.by, YEAR)


def births(reckoning: Reckoning, ages: Array, step: float, on: Array) -> tuple[Array, Array]:
    """The first and the last day of birth for `ages`, which are multiples of `step`, at `on`."""

    def last(reached: Array) -> Array:
        if reckoning.by == "days":
            return np.floor(on - (reached - reckoning.rounding * step) * reckoning.year + 1e-6)
        if reckoning.by == "years":
            return start_of((years_of(on) - 1969 - reached) * 12) - 1
        return moved(on, -reached * (1 if reckoning.by == "months" else 12))

    latest = last(ages)
    return np.minimum(last(ages + step * (2 if reckoning.late else 1)) + 1, latest), latest
