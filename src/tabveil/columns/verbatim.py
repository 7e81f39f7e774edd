"""Rows that are written as they were read, with every cell's value intact."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from tabveil.columns import render
from tabveil.io.read import dates, sqlite
from tabveil.io.read.cells import Cells, Layout, Storage, Table
from tabveil.io.variables import Variable
from tabveil.runtime.errors import TabveilError

_WHOLE = "0|-?[1-9][0-9]{0,8}"
_PLAIN = {
    pl.Int64(): _WHOLE,
    pl.Float64(): rf"{_WHOLE}|-?(0|[1-9][0-9]{{0,6}})\.[0-9]{{0,6}}[1-9]",
}
"""A sheet can hold these as numbers, and show them as they were written."""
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


@dataclass(frozen=True, eq=False)
class CellsPage:
    """A table's cells, as `io.write` takes them.

    Types follow from all of a column's texts, so those pages agree that `Table.keep` cuts from
    one table.
    """

    table: Table

    def __post_init__(self) -> None:
        for storage in self._columns:
            if storage.family == "opaque" and storage.dtype != "Null":
                raise TabveilError(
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

    def spelled(self) -> pl.DataFrame:
        return pl.DataFrame([self._rows(x, self._texts(x)) for x in self._columns])

    def typed(self) -> pl.DataFrame:
        return pl.DataFrame([self._rows(x, self._typed(x)) for x in self._columns])

    def for_sheet(self) -> Iterator[tuple[pl.Series, int]]:
        return ((values, 0) for values in self.typed())

    def variables(self) -> list[Variable]:
        return [self._variable(storage) for storage in self._columns]

    def _rows(self, storage: Storage, distinct: pl.Series) -> pl.Series:
        return distinct.gather(self.table.cells[storage.name].index).alias(storage.name)

    def _texts(self, storage: Storage) -> pl.Series:
        texts = with_points(self.table.cells[storage.name]).alias("").replace("", None)
        if storage.family == "datetime":  # They are read in UTC, with every digit of the unit.
            texts = texts.str.replace(r"\.0+$", "") + "Z" * bool(storage.zone)
        return texts

    def _typed(self, storage: Storage) -> pl.Series:
        """Text, if a type would lose a cell: SQLite lets a word stand among integers."""
        texts = self._texts(storage)
        if storage.family not in ("free", "object"):
            values = render.from_texts(texts, render.storage_dtype(storage))
            return texts if values.count() < texts.count() else values
        plain = _SQLITE_NUMBERS if storage.native == sqlite.INTEGER else _PLAIN
        fitting = (t for t, x in plain.items() if texts.str.contains(f"^({x})$").all())
        values = texts.cast(next(fitting, pl.String), strict=False)
        return values if 0 < values.count() == texts.count() else texts

    def _variable(self, storage: Storage) -> Variable:
        table, name, texts = self.table, storage.name, self._texts(storage)
        codes, words = table.codes.get(name, {}), texts.clear(len(texts))
        if render.keeps_strings(storage, table.layout):
            values = texts
        elif storage.family not in ("free", "object", "text"):
            values = render.from_texts(texts, render.storage_dtype(storage))
            words = texts.set(values.is_not_null(), None)
        else:
            bare = texts.set(texts.is_in(list(codes)).fill_null(False), None)
            values = _values(bare.clear(len(bare)) if storage.family == "text" else bare)
            words = texts.set(values.is_not_null(), None)
        held, index = set(words.drop_nulls()), table.cells[name].index
        levels = [x for x in table.levels.get(name) or sorted(held) if x in held]
        cells = values.gather(index), words.gather(index)
        return Variable(name, *cells, levels, codes, storage.label, storage.ordered)


def _values(texts: pl.Series) -> pl.Series:
    """In the type that at least half of the distinct texts spell. With none, they are all words."""
    fits = {t: texts.str.contains(f"^{x}$").fill_null(False) for t, x in _SPELLINGS.items()}
    dtype = max(fits, key=lambda dtype: fits[dtype].sum())
    if 2 * fits[dtype].sum() < max(texts.count(), 1):
        return pl.Series(dtype=pl.Null).clear(len(texts))
    texts = texts.set(~fits[dtype], None)
    if dtype != pl.Duration:
        return render.from_texts(texts, dtype)
    stamps = dates.stamps(dates.seconds(dates.parts(texts), True))
    return stamps.to_physical().cast(dtype)


def with_points(cells: Cells) -> pl.Series:
    """Decimal commas become points, since 1,250 in a part would be read as a whole number."""
    if cells.decimal == ".":
        return cells.texts
    has_digit = cells.texts.str.contains("[0-9]").to_numpy()[cells.index]
    if 2 * np.count_nonzero(~np.isnan(cells.numbers)[cells.index]) <= has_digit.sum():
        return cells.texts
    swapped = Cells(cells.texts.str.replace_many([",", "."], [".", ","]), cells.index)
    return swapped.texts.zip_with(pl.Series(swapped.numbers == cells.numbers), cells.texts)
