"""Numbers as people spell them. Each cell is read on its own, whatever the others hold."""

import functools

import numpy as np
import polars as pl

from tabveil.runtime.arrays import Array

LARGEST = 1e30
FEW = 600
"""Up to here a loop is quicker than starting on whole columns."""
BLANKS = ("", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "<NA>", "#N/A", ".", "?")
"""How R, pandas, Stata and spreadsheets write a missing cell, in a column of any kind."""
USUAL_BLANKS = (*BLANKS, "None", "N", "-")
"""With those that may also be labels. A public list, so counting them needs no threshold."""
NO_ANSWER = frozenset(
    {*map(str.lower, BLANKS), "n.a.", "nat", "missing", "\\n", "-", "--", "\u2013", "\u2014"}
)
"""In lower case: the cells that name nothing."""
MISSING_WORDS = NO_ANSWER | {"n", "none", "nil", "unknown"}
"""They mean a missing cell among numbers and dates, and are labels elsewhere."""
NO_ID = MISSING_WORDS - {"n"}
"""They are nobody's id, and no column's name."""

UNIT = r"[A-Za-z°µμ][A-Za-z°µμ²³/%^0-9]{0,11}"
"""A word after a number, such as kg, °C or mmol/L."""

_LOOKALIKES = {"\u2212": "-"} | {chr(ord(c) + 0xFEE0): c for c in "0123456789.,-"}
"""The minus sign, and full-width forms."""
_CURRENCY = "[$€£¥₹]"
_SPACE = "[ \u00a0\u202f]"
_PREFIX = f"^[-+(]?({_CURRENCY}{_SPACE}?)"
_SUFFIX = f"({_SPACE}?(?:%|{_CURRENCY}))\\)?$"
_BARE = {".": r"^-?[0-9]+(\.[0-9]+)?$", ",": r"^-?[0-9]+$"}
"""Respelling would not change it."""
_NO_NUMBER = r"[A-DF-Za-df-z:]|^[^0-9\uff10-\uff19]*$"
"""Respelling would neither remove these marks nor bring a digit."""
_PLAIN = r"^[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,3})?$"
_PLACES = (
    pl.first().str.extract(r"\.([0-9]*)").str.len_bytes().cast(pl.Int64).fill_null(0)
    - pl.first().str.extract(r"[eE]\+?(-?[0-9]+)").cast(pl.Int64).fill_null(0)
).clip(0)
_AFFIXES = pl.concat_str(
    pl.first().str.extract(_PREFIX),
    pl.lit("{}"),
    pl.first().str.extract(_SUFFIX),
    ignore_nulls=True,
)


def plain(texts: pl.Series, decimal: str) -> pl.Series:
    """Each number respelled as Python would read it; null for the rest."""
    spelled, rest = texts.to_frame().select(_sorted(decimal))
    if not rest.any():
        return spelled.alias(texts.name)
    return spelled.scatter(rest.arg_true(), _respelled(texts.filter(rest), decimal)).alias(
        texts.name
    )


def _respelled(texts: pl.Series, decimal: str) -> pl.Series:
    bare, pointed, checked = _respelling(decimal)
    return texts.to_frame().select(bare).select(pointed).select(checked).to_series()


@functools.cache
def _sorted(decimal: str) -> list[pl.Expr]:
    """The texts that are plain already, and whether each other one may be a number."""
    text = pl.first()
    bare = text.str.contains(_BARE[decimal])
    return [
        pl.when(bare).then(text).alias("bare"),
        (~bare & ~text.str.contains(_NO_NUMBER)).alias("rest"),
    ]


@functools.cache
def _respelling(decimal: str) -> list[pl.Expr]:
    group = "[" + ("," if decimal == "." else ".") + "'\u2019 \u00a0\u202f]"
    lakhs = "|,[0-9]{2}" if decimal == "." else ""
    grouped = (
        f"^[-+]?[1-9][0-9]{{0,2}}({group}[0-9]{{3}}{lakhs})*{group}[0-9]{{3}}([{decimal}][0-9]*)?$"
    )
    bare = (
        pl.first()
        .str.strip_chars()
        .str.replace_many(_LOOKALIKES)
        .str.replace(f"^([-+(]?){_CURRENCY}{_SPACE}?", "${1}")
        .str.replace(f"{_SPACE}?(?:%|{_CURRENCY})(\\)?)$", "${1}")
        .str.replace(r"^\(([0-9].*)\)$", "-${1}")
    )
    cell = pl.first()
    ungrouped = (
        pl.when(cell.str.contains(grouped)).then(cell.str.replace_all(group, "")).otherwise(cell)
    )
    pointed = ungrouped.str.replace(",", ".", literal=True) if decimal == "," else ungrouped
    return [bare, pointed, pl.when(cell.str.contains(_PLAIN)).then(cell)]


def values(spelled: pl.Series) -> Array:
    """From `plain` spellings to floats, clamped to ±LARGEST. NaN where there is no number."""
    return spelled.cast(pl.Float64, strict=False).to_numpy().clip(-LARGEST, LARGEST) + 0.0


def places(spelled: pl.Series) -> pl.Series:
    """The digits after the point that each `plain` spelling needs, once its exponent is applied."""
    return spelled.to_frame().select(_PLACES).to_series()


def affixes(texts: pl.Series) -> pl.Series:
    """What stands around each number, as in "${}" or "{} %"."""
    return texts.to_frame().select(_AFFIXES).to_series()


def spell(value: float, decimals: int, min_decimals: int, pattern: str = "{}") -> str:
    """With zeros at the end dropped, down to `min_decimals`."""
    whole, _, fraction = f"{abs(value):.{decimals}f}".partition(".")
    fraction = fraction.rstrip("0").ljust(min_decimals, "0")
    digits = f"{whole}.{fraction}" if fraction else whole
    return ("-" if value < 0 else "") + pattern.replace("{}", digits)


def spell_all(numbers: Array, decimals: int, min_decimals: int, pattern: str) -> pl.Series:
    """As `spell`. Those that lie on the grid of their last decimal are spelled as integers."""
    scaled = np.abs(numbers) * 10.0**decimals
    on_grid = (scaled < 1e13) & (np.abs(scaled - np.rint(scaled)) < 0.01) & (decimals < 19)
    if numbers.size < FEW or pattern.count("{}") != 1 or not on_grid.any():
        return pl.Series(
            [spell(x, decimals, min_decimals, pattern) for x in numbers.tolist()], dtype=pl.String
        )
    units, (before, after) = np.rint(scaled * on_grid).astype(np.int64), pattern.split("{}")
    whole, part = np.divmod(units, 10**decimals)
    terms = [pl.col("sign"), pl.col("whole"), _fraction(decimals, min_decimals), pl.lit(after)]
    signs = pl.Series([before, "-" + before]).gather((numbers < 0).astype(np.uint32))
    parts = pl.DataFrame({"sign": signs, "whole": whole, "part": part})
    texts = parts.select(pl.concat_str(terms).alias("")).to_series()
    rest = np.flatnonzero(~on_grid)
    spelled = [spell(x, decimals, min_decimals, pattern) for x in numbers[rest].tolist()]
    return texts.scatter(rest, spelled) if spelled else texts


def _fraction(decimals: int, min_decimals: int) -> pl.Expr:
    """The point and the digits of `part`, if any are needed."""
    if not (decimals or min_decimals):
        return pl.lit("")
    digits = pl.col("part").cast(pl.String).str.zfill(decimals)
    if min_decimals != decimals:
        digits = digits.str.strip_chars_end("0").str.pad_end(min_decimals, "0")
    return "." + digits if min_decimals else ("." + digits).str.strip_suffix(".")
