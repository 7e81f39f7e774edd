"""Plainly made-up values, as text, for a column that may not be empty and was not modelled."""

import re
import string

import polars as pl

from tabveil.io.conditions import Allowed
from tabveil.io.read.definition import MOMENTS, NUMBERS, SqlColumn

_YEAR_2000, _DAY = 946_684_800, 86_400
_OTHERS = {
    r".*\]$": "{}",
    "interval": "0 days",
    "(inet|cidr|inet4)$": "192.0.2.0",
    "inet6": "2001:db8::",
    "macaddr$": "00:00:00:00:00:00",
    "point$": "(0,0)",
    r"\w+multirange": "{}",
    r"\w+range": "empty",
    "time": "00:00:00+00",
    "xml": "<empty/>",
    r"tsvector|hstore|ltree|set\b|bit varying": "",
}
"""By the start of a type's name."""


def made_up(column: SqlColumn, numbers: pl.Series, allowed: Allowed, unique: bool) -> pl.Series:
    """For the rows that have these `numbers`, from 1. Null if no value of the type is known."""
    steps = numbers - 1 if unique else numbers * 0
    if allowed.values:
        return pl.Series(allowed.values).gather(steps % len(allowed.values))
    if column.kind in NUMBERS:
        start = _within(1, allowed, len(numbers) if unique else 0)
        return (steps + (start if start % 1 else int(start))).cast(pl.String)
    if column.kind in MOMENTS:
        seconds = steps * (_DAY if column.kind == "date" else 1)
        stamps = pl.from_epoch(seconds + int(_within(_YEAR_2000, allowed, 0)))
        return stamps.dt.strftime({"date": "%F", "time": "%T"}.get(column.kind, "%F %T"))
    if column.kind in ("uuid", "binary") and not re.match(
        "geom|multi|point|line|poly", column.type
    ):
        return as_key(column, numbers.cast(pl.String))
    if column.kind in ("text", "free"):
        return _words(column, numbers.cast(pl.String))
    others = (x for name, x in _OTHERS.items() if re.match(name, column.type.lower()))
    constant = {"boolean": "0", "json": "{}"}.get(column.kind, next(others, None))
    return pl.Series([constant], dtype=pl.String).gather(numbers * 0)


def _within(start: float, allowed: Allowed, count: int) -> float:
    """The nearest to `start` that leaves room for `count` more."""
    start = start if allowed.high is None else min(start, allowed.high - count)
    return start if allowed.low is None else max(start, allowed.low)


def _words(column: SqlColumn, digits: pl.Series) -> pl.Series:
    """Such as surname-17, or as much of its end as there is room for."""
    stem = re.sub(r"[\W\d]+", "_", column.name.lower()).strip("_") or "text"
    words, bare = f"{stem}-" + digits, as_key(column, digits)
    choices = [words + "@example.invalid", "u" + digits + "@x.invalid"] if "mail" in stem else []
    for choice in reversed([*choices, words, stem[0] + digits]):
        bare = choice.zip_with(choice.str.len_chars() <= (column.length or 1000), bare)
    return bare


def as_key(column: SqlColumn, cells: pl.Series) -> pl.Series:
    """New keys are 1, 2, 3 and so on. Each gets a spelling of its own in the column's type."""
    is_number = cells.str.contains("^[0-9]{1,12}$").fill_null(False)
    if column.kind == "uuid":
        return ("00000000-0000-4000-8000-" + cells.str.zfill(12)).zip_with(is_number, cells)
    if column.kind == "binary":
        size = min(column.length or 16, 16)
        if size < 6:  # Too short for decimal digits.
            return cells.map_elements(lambda x: f"{int(x) % 256**size:0{2 * size}x}", pl.String)
        return cells.str.zfill(2 * size).zip_with(is_number, cells)
    if column.length is None:
        return cells
    at = (is_number & (cells.str.len_chars() > column.length)).arg_true()
    cells = cells.clone().scatter(at, [_letters(int(x), column.length) for x in cells.gather(at)])
    return cells.str.slice(0, column.length)


def _letters(number: int, length: int) -> str:
    """For a number with too many digits."""
    return "".join(string.ascii_uppercase[number // 26**i % 26] for i in reversed(range(length)))
