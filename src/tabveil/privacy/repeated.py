"""Find a column that looks like the id of people who have several rows.

It looks at the rows with no noise, so what it finds may only stop a run, or go to the steward.
"""

import enum
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from tabveil.columns import names, personal
from tabveil.io.read.keys import keys_of
from tabveil.io.read.source import Source
from tabveil.runtime.arrays import Array

_FEW, _MANY = 10, 100
"""The distinct values that a column needs if its name speaks of people, and if it does not."""
_MOST = 0.9
_NO_IDS = ("boolean", "date", "datetime", "time")
_HASH = r"^[0-9a-fA-F-]{16,}$|^[A-Za-z0-9+/_-]{20,}={0,2}$"
_DAY = r"^(19|20)\d\d(0[1-9]|1[0-2])([0-2]\d|3[01])"
_NUMBER_OR_DATE = (
    r"^[-+($€£]*[\d ]*[.,]\d[\d.,]*\D{0,8}$|\d:\d\d"
    r"|^(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.](\d\d?|[A-Za-z]{3})[-/.](\d\d){1,2})\b"
)


class Sign(enum.IntEnum):
    """How plainly a column holds ids of people."""

    NONE = 0
    LIKELY = 1
    """By its values, or by a name that speaks of an id but not whose."""
    NAMED = 2


@dataclass(frozen=True, eq=False)
class Suspect:
    """A column's distinct keys, and the rows that have each. Of very many, only the first."""

    name: str
    source: Source
    texts: pl.Series
    counts: Array

    @classmethod
    def of(cls, source: Source, name: str, least: int = 0) -> "Suspect":
        """It has no keys if the column has fewer texts than `least`."""
        cells, counts = source.texts(name)
        if counts.size < least:
            return cls(name, source, cells.texts.clear(), counts[:0])
        keys = keys_of(cells)
        counts = np.bincount(keys.index, counts, len(keys.texts))
        kept = (keys.texts != "").to_numpy()
        return cls(name, source, keys.texts.filter(kept), counts[kept])

    @cached_property
    def sign(self) -> Sign:
        name, distinct = self.name, len(self.texts)
        if not distinct:
            return Sign.NONE
        if names.is_person_id(name) and (distinct >= _FEW or names.words_of(name).endswith("id")):
            return Sign.NAMED
        if distinct < _FEW or self._share(_NUMBER_OR_DATE) > 0.5:
            return Sign.NONE
        kind = personal.kind_of(self.texts) if self._share(r"^\d+$") < 0.5 else None
        kind = "names" if names.is_person_name(name) else kind
        if names.is_person(name) and (kind or distinct >= _MANY or self._share(r"\d") > _MOST):
            return Sign.NAMED
        if kind == "e-mail addresses" or names.words_of(name) in ("id", "uid", "uuid", "guid"):
            return Sign.LIKELY
        if names.is_thing(name) or self._spread < _MANY / (2 if names.is_numbered(name) else 1):
            return Sign.NONE
        is_likely = names.is_numbered(name) or self._are_record_numbers or self._hold_people(kind)
        return Sign.LIKELY if is_likely else Sign.NONE

    @property
    def _spread(self) -> float:
        """The number of values, were each as common as the median row's. A few codes fill most
        rows, and no few people do."""
        ordered = np.sort(self.counts)
        total = np.cumsum(ordered)
        return float(total[-1] / ordered[np.searchsorted(total, total[-1] / 2)])

    def _share(self, pattern: str) -> float:
        first = self.texts.head(personal.ENOUGH_TEXTS)
        return float(first.str.contains(pattern).sum() / len(first))

    @cached_property
    def _numbers(self) -> Array:
        return _digits(self.texts)

    @property
    def _are_unrounded(self) -> bool:
        """Amounts repeat because they are round, and codes end in favourite digits."""
        last = self._numbers[~np.isnan(self._numbers)] % 10
        return last.size > _MOST * len(self.texts) and (last % 5 == 0).mean() < 0.3

    @property
    def _are_record_numbers(self) -> bool:
        """Hashes; or one pattern with many digits, as MRN000123 and 943 476 5919 have."""
        if self._share(_HASH) > _MOST and self._share(r"\d") > _MOST:
            return True
        if not self._are_unrounded or self._share(_DAY) > _MOST:
            return False
        if self._share(r"^\p{L}{1,12}[-_ ]?\d{4,}$") > _MOST:
            return self.texts.str.replace_all(r"\d", "").n_unique() < _FEW or self._are_long
        return self._are_long and self._repeat_past_chance

    @property
    def _are_long(self) -> bool:
        lengths = self.texts.str.len_chars().to_numpy()
        is_even = np.bincount(lengths).max() > _MOST * lengths.size
        return is_even and self._share(r"^(\D*\d){6}") > _MOST

    @property
    def _repeat_past_chance(self) -> bool:
        """Whether far more pairs of rows share a number than lie just beside each other's."""
        known = ~np.isnan(self._numbers)
        order = np.argsort(self._numbers[known])
        numbers, counts = self._numbers[known][order], self.counts[known][order]
        beside = (counts[1:] * counts[:-1])[np.diff(numbers) == 1].sum()
        return bool((counts * (counts - 1) / 2).sum() > 3 * beside + _FEW)

    def _hold_people(self, kind: str | None) -> bool:
        """Running numbers, names and tokens could be anything, so the rows must bear them out."""
        is_numbered = self._share(r"^\D*\d+$") > _MOST and self._are_unrounded
        if self.counts.max() < 2:
            return False
        is_panel = np.bincount(self.counts.astype(int))[2:].max() > _MOST * self.counts.size
        if not (kind or is_numbered):
            return bool(is_panel and self._share(r"^\S*\p{L}\S*$") > _MOST)
        numbers = self._numbers
        is_serial = is_numbered and _is_serial(numbers, self.counts)
        table = next(self.source.tables())
        keys = keys_of(table.cells[self.name])
        rows = np.flatnonzero((keys.texts != "").to_numpy()[keys.index])
        ranks = _digits(keys.texts) if is_numbered else keys.texts.rank().to_numpy()
        rows = rows[np.lexsort((keys.index[rows], ranks[keys.index[rows]]))]
        same = np.diff(keys.index[rows]) == 0
        if same.sum() < _MANY:
            return False
        are_together = (np.diff(rows)[same] == 1).mean() > _MOST
        is_sorted = abs(np.sign(np.diff(rows)[~same]).mean()) > _MOST
        if (are_together and not is_sorted) or ((are_together or is_panel) and (kind or is_serial)):
            return True
        others = (x.index[rows] for name, x in table.cells.items() if name != self.name)
        return any(_is_a_trait(np.diff(codes) == 0, same) for codes in others)

    def repeats(self) -> bool:
        source, name = self.source, self.name
        if source.table is None and name in source.value_counts.partial:
            return name not in source.value_counts.unique
        table = source.table or source.value_counts.table(name, source.layout, source.decimal)
        keys = keys_of(table.cells[name])
        counts = np.bincount(keys.index, table.weights, len(keys.texts))
        return bool((counts[(keys.texts != "").to_numpy()] > 1).any())


def suspects(source: Source, above: Sign, but: Collection[str | None] = ()) -> list[Suspect]:
    """The columns whose sign is stronger than `above`, the strongest first."""
    if above is Sign.NAMED:
        return []
    kept = (x.name for x in source.layout.columns if x.family not in _NO_IDS and x.name not in but)
    columns = (Suspect.of(source, x, 0 if names.is_person_id(x) else _FEW) for x in kept)
    found = [x for x in columns if x.sign > above]
    return sorted(found, key=lambda x: (-x.sign, names.is_event(x.name), -len(x.texts)))


def repeated_id(
    source: Source,
    but: Collection[str | None] = (),
    linked: Collection[str] = (),
    above: Sign = Sign.NONE,
) -> str | None:
    """In a table whose rows are taken for people. One plain id for each row bears that out.

    `linked` are declared to hold the keys of rows that may be people.
    """
    for column in suspects(source, above, but):
        if column.sign > above and column.repeats():
            return column.name
        if column.sign is Sign.NAMED:
            above = Sign.LIKELY
    keys = (Suspect.of(source, name) for name in linked)
    return next((x.name for x in keys if len(x.texts) >= _FEW and x.repeats()), None)


def _digits(texts: pl.Series) -> Array:
    """The last digits of each text as a number, or NaN."""
    return texts.str.replace_all(r"\D", "").str.tail(15).cast(pl.Float64, strict=False).to_numpy()


def _is_serial(numbers: Array, counts: Array) -> bool:
    """Whether they cover their range closely and evenly, where an amount has a hump or a tail."""
    known = ~np.isnan(numbers)
    low, high = np.quantile(numbers[known], [0.01, 0.99])
    rows = np.histogram(numbers[known], 5, (low, high), weights=np.minimum(counts[known], _MANY))[0]
    return bool(high - low < 4 * numbers.size and rows.max() < 3 * rows.min())


def _is_a_trait(agree: Array, same: Array) -> bool:
    """As sex is: the rows of one value agree in it, and those of the next value often do not.

    What follows from an amount or a place changes slowly along its values.
    """
    within, between = (
        np.count_nonzero(x & ~agree) / max(int(np.count_nonzero(x)), 1) for x in (same, ~same)
    )
    return bool(between > 0.2 and within < between / 50)
