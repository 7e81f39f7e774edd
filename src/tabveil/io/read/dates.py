"""Dates and times as people spell them, read cell by cell as seconds since 1970."""

import calendar
import datetime
import functools
from collections.abc import Sequence

import numpy as np
import polars as pl

from tabveil.io.read import durations
from tabveil.runtime.arrays import Array

DAY = 86_400
EARLIEST, LATEST = -62_135_596_800, 253_402_300_799
"""The years 1 and 9999."""
ISO_DATE, ISO_DATETIME, ISO_TIME = "%Y-%m-%d", "%Y-%m-%dT%H:%M:%S", "%H:%M:%S"

_NAMES = "january february march april may june july august september october november december"
MONTHS = _NAMES.split()
_MONTH_NUMBERS = {"sept": 9} | {
    name[:length]: number for number, name in enumerate(MONTHS, 1) for length in (3, 9)
}
_COMPACT = r"^((?:19|20)[0-9]{6})(T?)([0-9]{2})([0-9]{2})"
_PATTERN = (
    r"^(?:(?:(?<a>[0-9]{1,4}|[A-Za-z]{3,9})(?<ab>[-/. ]|\. )(?<b>[0-9]{1,2}|[A-Za-z]{3,9})"
    r"(?<bc>[-/. ]|[.,] )(?<c>[0-9]{1,4})"
    r"|(?<packed>(?:19|20)[0-9]{6})|(?<day>[0-9]{1,2})(?<name>[A-Za-z]{3})(?<year>[0-9]{4}))"
    r"(?<gap>~?T|~| |, |$))?"
    r"(?:(?<sign>[-+])?(?<hour>[0-9]{1,4}):(?<minute>[0-9]{2})(?::(?<second>[0-9]{2}))?"
    r"(?:[.,](?<part>[0-9]{1,9}))?"
    r"(?<half> ?[AaPp][Mm])?(?<zone> ?(?:Z|UTC|GMT|[-+][0-9]{2}(?::?[0-9]{2})?))?)?$"
)


_WITH_COLONS = (
    pl.first()
    .str.strip_chars()
    .str.replace(_COMPACT + "$", "${1}~${2}${3}:${4}")
    .str.replace(_COMPACT + "([0-9]{2}Z?)$", "${1}~${2}${3}:${4}:${5}")
)
"""A compact stamp gets its colons, and a "~" that says to take them out of its spelling."""
_DATE_FIELDS = [
    pl.coalesce("a", "day", pl.col("packed").str.slice(0, 4)),
    pl.coalesce("b", "name", pl.col("packed").str.slice(4, 2)),
    pl.coalesce("c", "year", pl.col("packed").str.slice(6, 2)),
]


def may_be_moment(texts: pl.Series) -> Array:
    """The others have no `parts`, and this is far quicker. Each spelling has a colon, or else a
    digit and at least five characters."""
    enough = (
        texts.str.contains("[0-9]:|[0-9].{4}|.{4}[0-9]").fill_null(False).to_numpy(writable=True)
    )
    if enough.any():
        fits = texts.filter(enough).to_frame().select(_WITH_COLONS.str.contains(_PATTERN))
        enough[enough] = fits.to_series().to_numpy()
    return enough


def parts(texts: pl.Series) -> pl.DataFrame:
    """Each cell's fields. The date's three are `a`, `b` and `c`, in the order written."""
    found = texts.to_frame().select(_WITH_COLONS.str.extract_groups(_PATTERN)).to_series()
    return found.struct.unnest().with_columns(_DATE_FIELDS)


def _number(name: str) -> pl.Expr:
    return pl.col(name).cast(pl.Int64, strict=False)


def _is_word(name: str) -> pl.Expr:
    return pl.col(name).str.contains("^[A-Za-z]")


_YEAR_FIRST = pl.col("a").str.contains("^[0-9]{4}$")


_IS_BARE = pl.all_horizontal(pl.col("a", "half", "zone").is_null())
"""Only such a cell can be a duration."""
_IN_MINUTES = pl.col("part").is_not_null() & pl.col("second").is_null()
"""As 1:45.3 is."""
_IS_ELAPSED = _IS_BARE & ((_number("hour") >= 24) | pl.col("sign").is_not_null())


def _month_first(day_first: bool) -> pl.Expr:
    return _is_word("a") | (~_is_word("b") & pl.lit(not day_first))


def _offset(zone: pl.Expr) -> pl.Expr:
    hours = zone.str.extract(r"[-+]([0-9]{2})").cast(pl.Int64).fill_null(0)
    minutes = zone.str.extract(r"[-+][0-9]{2}:?([0-9]{2})").cast(pl.Int64).fill_null(0)
    return (hours * 3600 + minutes * 60) * pl.when(zone.str.contains("-")).then(-1).otherwise(1)


def offset_of(zone: str) -> int:
    """Seconds ahead of UTC."""
    return int(offsets_of(pl.Series([zone])).item())


def offsets_of(zones: pl.Series) -> pl.Series:
    return zones.to_frame().select(_offset(pl.first())).to_series()


_READINGS = [
    *(_number(x) for x in ("a", "b", "c", "hour", "minute", "second")),
    *(pl.col(x).str.to_lowercase().replace_strict(_MONTH_NUMBERS, default=None) for x in "ab"),
    *(pl.col(x).str.len_bytes() for x in "ac"),
    ("0." + pl.col("part")).cast(pl.Float64),
    pl.col("half").str.contains("[Pp]"),
    pl.col("sign") == "-",
    pl.when(pl.col("zone").is_not_null()).then(_offset(pl.col("zone"))),
]
_READINGS = [x.cast(pl.Float64).alias(str(i)) for i, x in enumerate(_READINGS)]


def seconds(fields: pl.DataFrame, day_first: bool, offset: int = 0) -> Array:
    """NaN where there is no date. A cell with a zone is moved to the clock at `offset`."""
    found = fields.select(_READINGS).to_numpy().T
    a, b, c, hour, minute, second, a_named, b_named, a_length, c_length, *rest = found
    part, afternoon, negative, zone = rest
    has_date, signed = a_length > 0, negative >= 0
    year_first = (a_length == 4) & (a >= 0)
    month_first = ~year_first & (np.isnan(a) | ((b >= 0) & (not day_first)))
    written, digits = np.where(year_first, [a, a_length], [c, c_length])
    year = np.where(digits == 4, written, np.where(digits == 2, (written + 31) % 100 + 1969, 0))
    month = np.where(month_first, np.fmax(a, a_named), np.fmax(b, b_named))
    day = np.where(year_first, c, np.where(month_first, b, a))
    # Only a bare cell can be a duration. One such as 1:45.3 is in minutes.
    bare, in_minutes = (
        ~has_date & np.isnan(afternoon) & np.isnan(zone),
        (part >= 0) & np.isnan(second),
    )
    only_time, elapsed = ~has_date & (hour >= 0), bare & ((hour >= 24) | signed)
    hour = np.where(afternoon >= 0, hour % 12 + 12 * afternoon, hour)
    hour, minute, second = np.where(
        in_minutes, [hour // 60, hour % 60, minute], [hour, minute, second]
    )
    *whole, second, part, shift = np.nan_to_num(
        [year, month, day, hour, minute, second, part, offset - zone]
    )
    total = checked_seconds([*np.array(whole, int), second + part, shift, only_time, elapsed])
    return (
        np.where(~bare & (in_minutes | signed), np.nan, np.where(negative > 0, -total, total)) + 0.0
    )


def checked_seconds(columns: Sequence[Array]) -> Array:
    """NaN where the calendar or the clock has no such reading."""
    year, month, day, hour, minute, second, shift, only_time, elapsed = columns
    starts, place = _month_starts(), year * 12 + month - 1
    days = starts.take(place, mode="clip") + (day - 1)
    dated = (year > 0) & (month >= 1) & (month <= 12)
    dated &= (day >= 1) & (days < starts.take(place + 1, mode="clip"))
    valid = (dated | only_time) & ((hour < 24) | elapsed) & (minute < 60) & (second < 61)
    total = np.where(dated, days, 0) * DAY + hour * 3600 + minute * 60 + second
    return np.where(valid, np.clip(total + shift, EARLIEST, LATEST), np.nan)


@functools.cache
def _month_starts() -> Array:
    """In days since 1970, from the year 0 to just after 9999."""
    return (np.arange(120_001) - 1970 * 12).astype("M8[M]").astype("M8[D]").astype(np.int64)


def seconds_in_format(texts: pl.Series, pattern: str) -> Array:
    """By a declared strftime pattern."""
    stamps = texts.str.to_datetime(pattern, time_unit="us", strict=False)
    values = np.clip(stamps.dt.epoch("us").to_numpy() / 1e6, EARLIEST, LATEST)
    return values if has_date(pattern) else values % DAY


def spellings(fields: pl.DataFrame, day_first: bool) -> pl.Series:
    """Each cell's strftime pattern, then "|" and its zone. "%-d" shows a field with no padding."""
    whole = pl.first()
    compact = pl.when(whole.str.contains("~")).then(whole.str.replace_all("[~:]", ""))
    return fields.select(_spelling(day_first)).select(compact.otherwise(whole)).to_series()


@functools.cache
def _spelling(day_first: bool) -> pl.Expr:
    def field(name: str, letter: str) -> pl.Expr:
        length = pl.col(name).str.len_bytes()
        word = pl.when(length <= 4).then(pl.lit("%b")).otherwise(pl.lit("%B"))
        digits = pl.when(length == 1).then(pl.lit(f"%-{letter}")).otherwise(pl.lit(f"%{letter}"))
        return pl.when(_is_word(name)).then(word).otherwise(digits)

    def joined(*pieces: pl.Expr | str) -> pl.Expr:
        return pl.concat_str([pl.lit(p) if isinstance(p, str) else p for p in pieces])

    ab, bc = pl.col("ab").fill_null(""), pl.col("bc").fill_null("")
    year = pl.when(pl.col("c").str.len_bytes() == 2).then(pl.lit("%y")).otherwise(pl.lit("%Y"))
    date = (
        pl.when(_YEAR_FIRST)
        .then(joined("%Y", ab, field("b", "m"), bc, field("c", "d")))
        .when(_month_first(day_first))
        .then(joined(field("a", "m"), ab, field("b", "d"), bc, year))
        .otherwise(joined(field("a", "d"), ab, field("b", "m"), bc, year))
    )
    hour = pl.when(pl.col("half").is_null()).then(field("hour", "H")).otherwise(field("hour", "I"))
    clock = (
        pl.when(_IN_MINUTES)
        .then(pl.lit(durations.pattern_of(False, True, True)))
        .when(_IS_ELAPSED)
        .then(pl.lit(durations.pattern_of(True, False, True)))
        .otherwise(joined(hour, ":%M"))
    )
    digits = pl.col("part").str.len_bytes()
    fraction = pl.when(digits > 3).then(6).when(_IS_BARE).then(digits).otherwise(3)
    pieces = [
        pl.when(pl.col("a").is_not_null()).then(joined(date, pl.col("gap"))),
        pl.when(pl.col("hour").is_not_null()).then(clock),
        pl.when(pl.col("second").is_not_null()).then(pl.lit(":%S")),
        pl.when(pl.col("part").is_not_null()).then(joined("%.", fraction, "f")),
        pl.col("half").str.replace("[AP][Mm]", "%p").str.replace("[ap][Mm]", "%P"),
        pl.lit("|"),
        pl.col("zone"),
    ]
    return pl.concat_str(pieces, ignore_nulls=True)


def is_order_free(fields: pl.DataFrame) -> Array:
    """Whether a cell is the same date with the day or the month first, as 2020-04-03 is."""
    free = _YEAR_FIRST | _is_word("a") | _is_word("b")
    return fields.select(free.fill_null(True)).to_series().to_numpy()


def has_date(pattern: str) -> bool:
    return any(f"%{letter}" in pattern for letter in "YyFDsxc+")


def stamps(values: Array) -> pl.Series:
    """Seconds as naive datetimes, and NaN as null."""
    whole = np.floor(values)
    micro = pl.Series(whole, nan_to_null=True).cast(pl.Int64) * 1_000_000
    fraction = pl.Series(np.rint((values - whole) * 1e6), nan_to_null=True).cast(pl.Int64)
    return (micro + fraction).cast(pl.Datetime("us"))


def spell(values: Array, pattern: str) -> pl.Series:
    if pattern.startswith(durations.START):
        return durations.spell(values, pattern)
    return stamps(values).dt.replace_time_zone("UTC").dt.strftime(pattern)


def seconds_of(moment: datetime.date | datetime.time) -> float:
    """A moment with no zone is read as if in UTC."""
    if isinstance(moment, datetime.time):
        moment = datetime.datetime.combine(datetime.date(1970, 1, 1), moment)
    if isinstance(moment, datetime.datetime):
        return calendar.timegm(moment.utctimetuple()) + moment.microsecond / 1e6
    return float(calendar.timegm(moment.timetuple()))
