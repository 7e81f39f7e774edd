"""What `dates` reads in each of a column's texts, found the quickest way that each text allows."""

from functools import cached_property

import numpy as np
import polars as pl

from tabveil.io.read import dates
from tabveil.runtime.arrays import Array

_ISO = (
    r"^[0-9]{4}-[0-9]{2}-[0-9]{2}"
    r"([ T][0-9]{2}:[0-9]{2}:[0-9]{2}(\.[0-9]{1,9})?(Z|[-+][0-9]{2}(:[0-9]{2})?)?)?$"
)
"""As databases write them. Each field has a fixed place, so none need be searched for."""
_PLACES = {
    "year": (0, 4),
    "month": (5, 2),
    "day": (8, 2),
    "hour": (11, 2),
    "minute": (14, 2),
}
_TAIL = pl.first().str.slice(19)
_ZONE = _TAIL.str.strip_chars_start(".0123456789")


class Moments:
    def __init__(self, texts: pl.Series) -> None:
        is_iso = texts.str.contains(_ISO).fill_null(False)
        self._count, self._iso = len(texts), np.flatnonzero(is_iso.to_numpy())
        self._stamps, rest = texts.filter(is_iso).to_frame("text"), texts.filter(~is_iso)
        fits = dates.may_be_moment(rest)
        self._others, self._other_texts = (
            np.flatnonzero(~is_iso.to_numpy())[fits],
            rest.filter(fits),
        )

    def seconds(self, day_first: bool, offset: int = 0) -> Array:
        """See `dates.seconds`."""
        found = np.full(self._count, np.nan)
        if self._iso.size:
            found[self._iso] = self._in_utc if offset == 0 else self._iso_seconds(offset)
        if self._others.size:
            found[self._others] = dates.seconds(self._fields, day_first, offset)
        return found

    @property
    def found(self) -> Array:
        """Whether each is a moment, with the day or the month first."""
        return ~np.isnan(self.seconds(True)) | ~np.isnan(self.seconds(False))

    @property
    def order_free(self) -> Array:
        """See `dates.is_order_free`."""
        free = np.ones(self._count, bool)
        if self._others.size:
            free[self._others] = dates.is_order_free(self._fields)
        return free

    def spellings(self, day_first: bool) -> pl.Series:
        """See `dates.spellings`. One ISO stamp stands for all of its length, gap and zone."""
        found = pl.repeat("|", self._count, dtype=pl.String, eager=True)
        if self._iso.size:
            text = pl.first()
            shape = pl.concat_str(text.str.len_bytes(), text.str.slice(10, 1), _ZONE)
            shapes = self._stamps.select(shape).to_series()
            firsts = shapes.arg_unique()
            spelled = dates.spellings(dates.parts(self._stamps["text"].gather(firsts)), day_first)
            found.scatter(self._iso, shapes.replace_strict(shapes.gather(firsts), spelled))
        if self._others.size:
            found.scatter(self._others, dates.spellings(self._fields, day_first))
        return found

    @cached_property
    def _fields(self) -> pl.DataFrame:
        return dates.parts(self._other_texts)

    @cached_property
    def _in_utc(self) -> Array:
        return self._iso_seconds(0)

    def _iso_seconds(self, offset: int) -> Array:
        def number(start: int, length: int) -> pl.Expr:
            return pl.first().str.slice(start, length).cast(pl.Int64, strict=False).fill_null(0)

        second, shift = number(17, 2).cast(pl.Float64), pl.lit(0)
        if (self._stamps["text"].str.len_bytes() > 19).any():  # Else these would add nothing.
            second += ("0" + _TAIL.str.strip_suffix(_ZONE)).cast(pl.Float64)
            zones = self._stamps.select(_ZONE).to_series()
            known = zones.unique()
            shifts = (offset - dates.offsets_of(known)) * (known != "")
            shift = pl.lit(zones.replace_strict(known, shifts))
        columns = self._stamps.select(
            **{name: number(*place) for name, place in _PLACES.items()},
            second=second,
            shift=shift,
            only_time=False,
            elapsed=False,
        )
        return dates.checked_seconds([column.to_numpy() for column in columns])
