"""Columns as Stata and SPSS hold them: numbers with labels and formats, or strings."""

import itertools
import math
import re
import string
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import polars as pl

from tabveil.io.read.cells import Code

_MOST_LABELS = 1000
"""A judgement: past it a column is more likely an id or free text than a category."""
_SPSS_LABEL_BYTES, _STATA_LABEL_BYTES = 120, 32_000
_LONG, _DOUBLE = 2_147_483_620, 8.98e307
"""Stata keeps the values above these for its kinds of missing."""
_DAY, _SPSS_DAYS, _STATA_DAYS = 86_400, 141_428, 3653
"""The days from the start of each calendar to 1970."""


@dataclass(frozen=True, eq=False)
class Variable:
    """Some rows of a column. Each has a value, a word or neither."""

    name: str
    values: pl.Series
    """In their type. A category has none, and the type `Null`."""
    words: pl.Series
    levels: Sequence[str] = ()
    """The words, in the order in which they are numbered. No row need hold them."""
    codes: Mapping[str, Code] = field(default_factory=dict)
    """For the words that come with one."""
    label: str = ""
    ordered: bool = False
    labels: Mapping[str, str] = field(default_factory=dict)
    """For the words that are not their own label, as two codes may share one."""


@dataclass(frozen=True, eq=False)
class Stored:
    """A whole column, as it is written."""

    cells: pl.Series
    shown: str = ""
    """Its display format."""
    labels: Mapping[float | str, str] = field(default_factory=dict)
    missing: Sequence[float | str] = ()
    """The codes that are kinds of missing: letters in Stata, and numbers in SPSS."""


def joined(pages: Sequence[Variable]) -> Variable:
    first = pages[0]
    if any(page.levels != first.levels for page in pages):
        first = replace(first, levels=sorted({x for page in pages for x in page.levels}))
    return replace(
        first,
        values=pl.concat(page.values for page in pages),
        words=pl.concat(page.words for page in pages),
        codes={word: code for page in pages for word, code in page.codes.items()},
    )


def stored(variable: Variable, stata: bool) -> Stored:
    """Only the words that some row holds get a label."""
    values, words = variable.values, variable.words
    if values.dtype == pl.String and variable.labels and not stata:
        return _labelled_strings(variable)
    if values.dtype == pl.String or _is_too_long(values):
        return _strings(variable)
    plain = _numbers(values, stata)
    if not words.count():
        return plain
    codes, missing = _codes(variable, plain.cells, stata)
    held = set(words.drop_nulls().unique())
    room = _STATA_LABEL_BYTES if stata else _SPSS_LABEL_BYTES
    texts = {word: variable.labels.get(word, word) for word in codes}
    if not codes or any(len(text.encode()) > room for text in texts.values()):
        return _strings(variable)
    labels = {_whole(code): texts[word] for word, code in codes.items() if word in held}
    numeric = {word: float(code) for word, code in codes.items() if not isinstance(code, str)}
    cells = plain.cells.cast(pl.Float64).fill_null(
        words.replace_strict(numeric, default=None, return_dtype=pl.Float64)
    )
    whole = _numbers(cells, stata)
    cells, shown = (
        (cells, plain.shown) if values.dtype.is_temporal() else (whole.cells, whole.shown)
    )
    if stata and missing:  # The library takes them as letters among the numbers.
        mixed = [codes.get(word) if x is None else x for x, word in zip(cells, words, strict=True)]
        cells = pl.Series(mixed, dtype=pl.Object)
    return Stored(cells, shown, labels, missing)


def _whole(code: float | str) -> float | str:
    """The library refuses 1.0 as a code of a column of integers."""
    return code if isinstance(code, str) or code % 1 else int(code)


def _is_too_long(values: pl.Series) -> bool:
    """Both formats would round such integers."""
    return values.dtype.is_integer() and bool((values.cast(pl.Float64).abs() >= 2**53).any())


def _strings(variable: Variable) -> Stored:
    values = variable.values
    values = values.dt.to_string() if values.dtype.is_temporal() else values.cast(pl.String)
    return Stored(values.fill_null(variable.words.replace(variable.labels)).fill_null(""))


def _labelled_strings(variable: Variable) -> Stored:
    """Only SPSS has labels for strings."""
    codes = {word: str(variable.codes[word].value) for word in variable.levels}
    cells = variable.values.fill_null(variable.words.replace(codes)).fill_null("")
    return Stored(cells, labels={code: variable.labels[word] for word, code in codes.items()})


def _numbers(values: pl.Series, stata: bool) -> Stored:
    if values.dtype.is_temporal():
        return _moments(values, stata)
    if values.dtype == pl.Boolean:
        return Stored(values.cast(pl.Int32), "" if stata else "F1.0", {0: "false", 1: "true"})
    # Through its digits, so that a four-byte 27.3 does not become 27.299999.
    cells = (values.cast(pl.String) if values.dtype == pl.Float32 else values).cast(pl.Float64)
    cells = cells.set(~(cells.abs() < _DOUBLE).fill_null(True), None)
    present = cells.drop_nulls().unique()
    places = next((n for n in range(8) if (present.round(n) == present).all()), 8)
    largest = present.abs().to_numpy().max(initial=0)
    width = min(max(len(f"-{largest:.{places}f}"), 8), 40)
    if not places and largest <= _LONG:
        cells = cells.cast(pl.Int32)
    return Stored(cells, f"%{min(width + 2, 20)}.0g" if stata else f"F{width}.{places}")


def _moments(values: pl.Series, stata: bool) -> Stored:
    """Stata counts days or milliseconds, and SPSS seconds. Neither has zones, so they are UTC."""
    kind, ticks = type(values.dtype), values.to_physical().cast(pl.Int64)
    if kind is pl.Date:
        days = ticks.cast(pl.Float64) + (_STATA_DAYS if stata else _SPSS_DAYS)
        return Stored(days, "%td") if stata else Stored(days * _DAY, "SDATE10")
    each = {"ms": 10**3, "us": 10**6, "ns": 10**9}[getattr(values.dtype, "time_unit", "ns")]
    start = (_STATA_DAYS if stata else _SPSS_DAYS) * _DAY if kind is pl.Datetime else 0
    unit = 1000 if stata else 1
    cells = (ticks // each + start) * unit + ticks % each * unit / each
    if kind is pl.Datetime:
        return Stored(cells, "%tc" if stata else "DATETIME20")
    if kind is pl.Time:
        return Stored(cells, "%tcHH:MM:SS" if stata else "TIME8")
    return Stored(cells, "%15.0g" if stata else "TIME12")


def _codes(
    variable: Variable, numbers: pl.Series, stata: bool
) -> tuple[dict[str, float | str], list[float | str]]:
    """Each word's code, and those that are missing. There are none if the words are too many.

    A word among numbers that has no code of its own is missing, lest it enter a mean.
    """
    words = dict.fromkeys([*variable.levels, *variable.words.drop_nulls().unique().sort()])
    is_category = variable.values.dtype == pl.Null
    own: dict[str, float | str] = {}
    fresh, absent = list[str](), dict[str, float | str | None]()
    for word in words:
        code = variable.codes.get(word) or _spelled_code(word)
        if code.missing:
            absent[word] = code.value
        elif isinstance(x := code.value, int | float) and (not stata or _fits_stata(x)):
            own[word] = x
        elif is_category:
            fresh.append(word)
        else:
            absent[word] = None
    if len(fresh) > _MOST_LABELS or len(absent) > len(string.ascii_lowercase):
        return {}, []
    taken = {*own.values(), *absent.values()}
    own |= zip(fresh, (n for n in itertools.count(1) if n not in taken), strict=False)
    kinds = _letters(absent) if stata else _user_missing(absent, [*own.values(), *numbers.unique()])
    return own | kinds, list(kinds.values())


def _fits_stata(code: float) -> bool:
    return code % 1 == 0 and abs(code) <= _LONG


def _spelled_code(word: str) -> Code:
    """The reader spells a kind of missing that has no label by its code."""
    if re.fullmatch(r"\.[a-zA-Z]", word):
        return Code(word[1], True)
    number = re.fullmatch(r"missing \((-?[0-9]{1,9})\)", word)
    return Code(int(number[1]), True) if number else Code()


def _letters(absent: Mapping[str, float | str | None]) -> dict[str, float | str]:
    letters = set(string.ascii_lowercase)
    kept = {str(code): word for word, code in absent.items() if code in letters}
    spare = iter(sorted(letters.difference(kept)))
    return {w: str(code) if kept.get(str(code)) == w else next(spare) for w, code in absent.items()}


def _user_missing(
    absent: Mapping[str, float | str | None], used: Sequence[float | str | None]
) -> dict[str, float | str]:
    """SPSS takes three numbers, or one range. New ones lie past every value: 901, 902, ..."""
    valid = [x for x in used if isinstance(x, int | float)]
    kept = {word: code for word, code in absent.items() if isinstance(code, int | float)}
    low, high = min(kept.values(), default=0), max(kept.values(), default=0)
    clash = (x in kept.values() if len(kept) <= 3 else low <= x <= high for x in valid)
    if len(set(kept.values())) == len(absent) and not any(clash):
        return dict(kept)
    start = 9 * 10 ** max(2, math.ceil(math.log10(max([1, *valid]))))
    step = max(1, start // 10**12)
    return {word: float(start + n * step) for n, word in enumerate(absent, 1)}
