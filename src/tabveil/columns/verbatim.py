"""Rows that are written as they were read, with every cell's value intact."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from tabveil.columns import render
from tabveil.io.read import dates
from tabveil.io.read.cells import Cells, Layout, Storage, Table
from tabveil.io.read.labelled import Coded, LabelledTable
from tabveil.io.read.sql import sqlite
from tabveil.io.variables import Variable
from tabveil.runtime.arrays import Array
from tabveil.runtime.errors import InputError

_WHOLE = "0|-?[1-9][0-9]{0,8}"
_PLAIN = {
    pl.Int64(): _WHOLE,
    pl.Float64(): rf"{_WHOLE}|-?(0|[1-9][0-9]{{0,6}})\.[0-9]{{0,6}}[1-9]",
}
"""These can be numbers, and show as they were written."""
_SQLITE_NUMBERS = {pl.Int64(): "-?[0-9]+", pl.Float64(): r"-?[0-9]{1,15}(\.[0-9]+)?"}
_CLOCK = r"[0-9]{2}:[0-9]{2}:[0-9]{2}(\.[0-9]{1,6})?"
_SPELLINGS = {
    pl.Float64(): r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?",
    pl.Date(): "[0-9]{4}-[0-9]{2}-[0-9]{2}",
    pl.Datetime("us"): f"[0-9]{{4}}-[0-9]{{2}}-[0-9]{{2}}([T ]{_CLOCK})?",
    pl.Time(): r"([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9](\.[0-9]{1,6})?",
    pl.Duration("us"): f"[0-9]{{0,2}}{_CLOCK}",
}
"""Those that have one meaning, so that a statistics file can store the value for the text."""
_UNMARKED = _SPELLINGS | {pl.Float64(): r"0|-?[1-9][0-9]{0,14}|-?(0|[1-9][0-9]*)\.[0-9]*[1-9]"}
_MARKED = _SPELLINGS | {pl.Float64(): r"-?[0-9]+(\.[0-9]+)?", pl.Boolean(): "(?i)true|false"}
"""For a sheet's cells: where the input does not mark which are no text, and where it does."""


@dataclass(frozen=True, eq=False)
class CellsPage:
    """A table's cells, as `io.write` takes them.

    Types follow from all of a column's texts, so the pages that `keep` cuts from one agree.
    """

    table: Table
    pointed: Collection[str] | None = None
    """For a part of a file, the columns that have decimal commas in the whole."""

    def __post_init__(self) -> None:
        for storage in self._columns:
            if storage.family == "opaque" and storage.dtype != "Null":
                raise InputError(
                    f"Column {storage.name!r} holds lists, records or bytes, which cannot be "
                    "copied to this output. Convert it to text, or leave it out."
                )

    @property
    def layout(self) -> Layout:
        return self.table.layout

    @property
    def _columns(self) -> list[Storage]:
        return [
            storage for storage in self.table.layout.columns if storage.name in self.table.cells
        ]

    def keep(self, rows: Array) -> "CellsPage":
        """Some rows, spelled as in the whole."""
        table = self.table
        pointed = {n for n, x in table.cells.items() if has_decimal_commas(x, table.counts(n))}
        return CellsPage(table.keep(rows), pointed)

    def spelled(self, compact: bool = False) -> pl.DataFrame:
        rows = self.table.rows if compact else 0
        each = (self._rows(x, render.compacted(self._texts(x), rows)) for x in self._columns)
        return pl.DataFrame(list(each))

    def typed(self) -> pl.DataFrame:
        return pl.DataFrame([self._rows(x, self._typed(x)) for x in self._columns])

    def for_sheet(self) -> Iterator[tuple[pl.Series, int]]:
        return ((self._rows(x, self._for_sheet(x)), 0) for x in self._columns)

    def variables(self) -> list[Variable]:
        return [self._variable(storage) for storage in self._columns]

    def _rows(self, storage: Storage, distinct: pl.Series) -> pl.Series:
        return distinct.gather(self.table.cells[storage.name].index).alias(storage.name)

    def _texts(self, storage: Storage) -> pl.Series:
        has_commas = None if self.pointed is None else storage.name in self.pointed
        texts = with_points(self.table.cells[storage.name], has_commas).alias("").replace("", None)
        if storage.family == "datetime":  # They are read in UTC, with every digit of the unit.
            texts = texts.str.replace(r"\.0+$", "") + ("Z" if storage.zone else "")
        return texts

    def _typed(self, storage: Storage) -> pl.Series:
        """Text, if a type would lose a cell: SQLite lets a word stand among integers."""
        texts = self._texts(storage)
        if storage.family not in ("free", "object"):
            values = render.from_texts(texts, render.storage_dtype(storage))
            return texts if values.count() < texts.count() else values
        plain = _SQLITE_NUMBERS if storage.native == sqlite.INTEGER else _PLAIN
        fitting = (t for t, x in plain.items() if _fit(texts.drop_nulls(), x).all())
        values = texts.cast(next(fitting, pl.String), strict=False)
        return values if 0 < values.count() == texts.count() else texts

    def _for_sheet(self, storage: Storage) -> pl.Series:
        """Each cell in its own type, or null where it is text.

        In a text file, 12345 is no number beside 01234, so all cells with digits must agree.
        """
        if storage.family not in ("free", "object"):
            return self._typed(storage)
        texts, typed = self._texts(storage), self.table.cells[storage.name].objects
        if typed is None:
            digits = texts.str.contains("[0-9]").fill_null(False)
            fitting = (t for t, x in _UNMARKED.items() if _fit(texts.filter(digits), x).all())
            dtype = next(fitting, None)
            return _parsed(texts.set(~digits, None), dtype) if dtype else texts
        values: list[object] = [None] * len(texts)
        for dtype, spelling in reversed(_MARKED.items()):
            at = np.flatnonzero(_fit(texts, spelling).to_numpy() & typed)
            for place, value in zip(at, _parsed(texts.gather(at), dtype), strict=True):
                values[place] = value
        return pl.Series(values, dtype=pl.Object)

    def _variable(self, storage: Storage) -> Variable:
        table, name = self.table, storage.name
        coded = table.coded.get(name) if isinstance(table, LabelledTable) else None
        cells, codes, labels = coded or Coded(table.cells[name], table.codes.get(name, {}), {})
        texts = cells.texts.alias("").replace("", None) if coded else self._texts(storage)
        bare = texts.set(texts.is_in(list(codes)).fill_null(False), None)
        if render.keeps_strings(storage, table.layout):
            values = bare
        elif storage.family not in ("free", "object", "text"):
            values = render.from_texts(texts, render.storage_dtype(storage))
        else:
            values = _values(bare.clear(len(bare)) if storage.family == "text" else bare)
        words = texts.set(values.is_not_null(), None)
        held = set(words.drop_nulls())
        levels = [x for x in table.levels.get(name) or sorted(held) if x in held]
        rows = values.gather(cells.index), words.gather(cells.index)
        return Variable(name, *rows, levels, codes, storage.label, storage.ordered, labels)


def _fit(texts: pl.Series, spelling: str) -> pl.Series:
    return texts.str.contains(f"^({spelling})$").fill_null(False)


def _values(texts: pl.Series) -> pl.Series:
    """In the type that at least half of the distinct texts spell. With none, they are all words."""
    fits = {t: _fit(texts, x) for t, x in _SPELLINGS.items()}
    dtype = max(fits, key=lambda dtype: fits[dtype].sum())
    if 2 * fits[dtype].sum() < max(texts.count(), 1):
        return pl.Series(dtype=pl.Null).clear(len(texts))
    return _parsed(texts.set(~fits[dtype], None), dtype)


def _parsed(texts: pl.Series, dtype: pl.DataType) -> pl.Series:
    if dtype != pl.Duration:
        return render.from_texts(texts, dtype)
    stamps = dates.stamps(dates.seconds(dates.parts(texts), True))
    return stamps.to_physical().cast(dtype)


def has_decimal_commas(cells: Cells, counts: Array) -> bool:
    """`counts` are the rows that have each text."""
    if cells.decimal == ".":
        return False
    has_digit = cells.texts.str.contains("[0-9]").to_numpy()
    return bool(2 * counts[~np.isnan(cells.numbers)].sum() > counts[has_digit].sum())


def with_points(cells: Cells, has_commas: bool | None = None) -> pl.Series:
    """Decimal commas become points, since 1,250 in a part would be read as a whole number."""
    if has_commas is None:
        has_commas = has_decimal_commas(cells, np.bincount(cells.index, minlength=len(cells.texts)))
    if not has_commas:
        return cells.texts
    swapped = Cells(cells.texts.str.replace_many([",", "."], [".", ","]), cells.index)
    return swapped.texts.zip_with(pl.Series(swapped.numbers == cells.numbers), cells.texts)
