"""Durations as people type them: 1:45, 27:03, 102:15:00, 0:58.31, -0:15.

`dates` reads them, with the first of two parts as hours. A pattern here is strftime's, but that its
first part goes on past 23 or 59: %[H] or %[M], as in a spreadsheet, and %[-H] or %[-M] if it has no
padding. Of two patterns with a ";" between them, the second is for an hour and more.
"""

import re

import numpy as np
import polars as pl

from tabveil.runtime.arrays import Array

START = "%["
LEADS = ("one digit", "zero first", "10 to 23", "24 and more")
"""How the first part looks."""
_CELL = r"^\s*[-+]?([0-9]{1,4}):[0-9]{2}(:[0-9]{2})?([.,][0-9]{1,9})?\s*$"
_TWO_PARTS = r"^\s*[-+]?[0-9]+:[0-9]{2}\s*$"


def pattern_of(hours: bool, seconds: bool, padded: bool, digits: int = 0) -> str:
    """With `digits` after the point of the seconds."""
    first = f"{START}{'' if padded else '-'}{'H]:%M' if hours else 'M]'}"
    return first + (":%S" if seconds else "") + (f"%.{digits}f" if digits else "")


def is_in_minutes(pattern: str) -> bool:
    """Whether a cell of two parts is minutes and seconds."""
    return pattern.startswith((f"{START}M", f"{START}-M"))


def in_minutes(seconds: Array, texts: pl.Series) -> Array:
    """The `seconds` of `texts`, with the first of two parts as minutes and not as hours."""
    return np.where(texts.str.contains(_TWO_PARTS).to_numpy(), seconds / 60, seconds)


def classes(texts: pl.Series) -> Array:
    """The place in `LEADS`, which cells of three parts have after those of two. Else -1."""
    first, third, _ = texts.str.extract_groups(_CELL).struct.unnest()
    number, length = first.cast(pl.Int64).fill_null(-1).to_numpy(), first.str.len_bytes().to_numpy()
    lead = np.select([length == 1, number < 10, number < 24], [0, 1, 2], 3)
    return np.where(number < 0, -1, lead + len(LEADS) * third.is_not_null().to_numpy())


def spell(values: Array, pattern: str) -> pl.Series:
    """Null for NaN."""
    short, _, long = pattern.partition(";")
    if long:
        return spell(values, short).zip_with(pl.Series(abs(values) < 3600), spell(values, long))
    digits = int(found[1]) if (found := re.search(r"%\.([0-9])f", pattern)) else 0
    units = pl.Series(np.rint(abs(values) * 10**digits), nan_to_null=True).cast(pl.Int64)

    def text(numbers: pl.Series, width: int) -> pl.Series:
        return numbers.cast(pl.String).str.zfill(width)

    whole, hours = units // 10**digits, not is_in_minutes(pattern)
    texts = text(whole // (3600 if hours else 60), 1 if pattern.startswith(f"{START}-") else 2)
    if hours:
        texts += ":" + text(whole // 60 % 60, 2)
    if "%S" in pattern:
        texts += ":" + text(whole % 60, 2)
    if digits:
        texts += "." + text(units % 10**digits, digits)
    return pl.Series(["", "-"]).gather((values < 0).astype(np.uint32)) + texts
