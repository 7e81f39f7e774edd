"""Rows as text, made to fit their table's NOT NULL, UNIQUE, lengths and types of keys.

Only drawn rows are ever left out. This is post-processing: it sees nothing but what is written.
"""

from collections import Counter
from collections.abc import Mapping

import numpy as np
import polars as pl

from tabveil.io.conditions import Allowed
from tabveil.io.read import numbers
from tabveil.io.read.definition import Definition, SqlColumn
from tabveil.io.sql.placeholders import as_key, made_up
from tabveil.io.tables import TablePage
from tabveil.runtime.arrays import Array

_BUCKET = "(other)"
"""What rare values are released as. Only text can hold it."""
_ID_KINDS = ("integer", "text", "uuid", "binary")


def texts_of(
    page: TablePage, typed: pl.DataFrame | None, is_drawn: bool, is_loose: bool
) -> pl.DataFrame:
    """In spellings that every engine reads. If the output `is_loose`, words stay among numbers."""
    definition = page.layout.definition
    if definition and definition.is_strict and not is_drawn:  # No digit is lost on the way.
        return page.spelled()
    typed = page.typed() if typed is None else typed
    texts = [_text(x) for x in typed]
    if not (is_loose and any(x.has_nulls() for x in texts)):
        return pl.DataFrame(texts)
    for i, words in enumerate(page.spelled()):
        is_word = ~words.str.strip_chars().str.to_lowercase().is_in(numbers.MISSING_WORDS)
        is_text = typed.dtypes[i] in (pl.String, pl.Categorical, pl.Enum)
        texts[i] = (
            words if is_text else texts[i].fill_null(words.set(~is_word.fill_null(True), None))
        )
    return pl.DataFrame(texts)


def _text(values: pl.Series) -> pl.Series:
    if values.dtype.is_float():
        values = values.set(~values.is_finite().fill_null(True), None)
    if values.dtype in (pl.Datetime, pl.Time):
        moments = (
            values.dt.convert_time_zone("UTC") if getattr(values.dtype, "time_zone", 0) else values
        )
        return moments.dt.strftime("%T%.f" if values.dtype == pl.Time else "%F %T%.f")
    return (values.to_physical() if values.dtype == pl.Duration else values).cast(pl.String)


class Conformer:
    """For the tables of one output. Each comes after those that it links to, but for cycles."""

    def __init__(self) -> None:
        self.lost = Counter[tuple[str, str]]()
        """The rows that were left out, by table and constraint."""
        self._tables: dict[str, tuple[Definition, bool]] = {}
        self._first: dict[str, pl.DataFrame] = {}
        self._gone: dict[str, pl.DataFrame] = {}

    def start(self, table: Definition, allowed: Mapping[str, Allowed], is_drawn: bool) -> None:
        self._table, self._allowed, self._is_drawn = table, allowed, is_drawn
        self._tables[table.name] = table, is_drawn
        links = [
            (x, y.table, z)
            for y in table.of("foreign")
            for x, z in zip(y.columns, y.key, strict=True)
        ]
        self._links = {x: (other, key) for x, other, key in links if other in self._tables}
        self._ids = {x for x, other, _ in links if other not in self._tables}
        """Those that link to a table which is not written, or not yet."""
        self._rows, self._blank = 0, set[str]()
        self._seen: dict[tuple[str, ...], list[Array]] = {}

    def fitted(self, texts: pl.DataFrame) -> pl.DataFrame:
        """The table's next page, with all of its columns."""
        if not self._rows:
            present = {x.name for x in texts if x.count() or not self._is_drawn}
            self._blank = {*self._table.by_name} - present
        counted = pl.int_range(self._rows + 1, self._rows + len(texts) + 1, eager=True)
        self._rows += len(texts)
        frame = pl.DataFrame([self._column(x, texts, counted) for x in self._table.columns])
        if self._is_drawn:
            frame = self._without_strays(self._without_repeats(frame))
        if len(frame):
            self._first.setdefault(self._table.name, frame.head(1))
        return frame

    def _column(self, column: SqlColumn, texts: pl.DataFrame, counted: pl.Series) -> pl.Series:
        name, table = column.name, self._table
        cells = texts.get_column(name, default=None)
        cells = counted.cast(pl.String).clear(len(counted)) if cells is None else cells.alias("")
        if self._is_drawn:
            if column.kind != "text":
                cells = cells.set((cells == _BUCKET).fill_null(False), None)
            elif column.levels:
                cells = cells.set(~cells.is_in(column.levels).fill_null(True), None)
            if origin := self._origin(column):
                cells = as_key(origin, cells)
        cells = _respelled(column, cells)
        keys = [x.columns for x in table.of("primary", "unique", "unique index")]
        is_own, is_blank = name not in self._links, name in self._blank
        is_unique = is_own and ((name,) in keys or (is_blank and any(name in x for x in keys)))
        is_id = is_own and is_blank and (name,) in keys and column.kind in _ID_KINDS
        if cells.has_nulls() and (
            column.required or is_id or (self._is_drawn and name in table.primary)
        ):
            cells = self._filled(column, cells, counted, is_unique)
        return cells.alias(name)

    def _origin(self, column: SqlColumn) -> SqlColumn | None:
        """The column whose type spells these cells, unless they are keys of real rows."""
        if column.kind not in ("text", "uuid", "binary"):
            return None
        other, key = self._links.get(column.name, ("", ""))
        if not other:
            return column
        table, is_drawn = self._tables[other]
        return table.by_name.get(key, column) if is_drawn else None

    def _filled(
        self, column: SqlColumn, cells: pl.Series, counted: pl.Series, unique: bool
    ) -> pl.Series:
        name, allowed = column.name, self._allowed.get(column.name, Allowed())
        other, key = self._links.get(name, ("", ""))
        if name not in self._blank and not unique:
            is_open = column.kind == "text" and not other and allowed.values is None
            if is_open or not self._is_drawn:  # An empty text is read as a NULL is.
                return cells.fill_null("")
            if column.kind not in ("uuid", "binary") or other:
                cells = cells.forward_fill().backward_fill()
        if other in self._first and key in self._first[other].columns:
            return cells.fill_null(self._first[other][key][0])
        if name in self._ids and not unique:  # Such as the people's, who then have a row each.
            counted, unique = (counted - 1) % column.most + 1, True
        return cells.fill_null(made_up(column, counted, allowed, unique))

    def _without_repeats(self, frame: pl.DataFrame) -> pl.DataFrame:
        """A key is remembered by its hash, in one sorted array for each page so far."""
        for key in self._table.of("primary", "unique"):
            if self._blank.intersection(key.columns).difference(self._links):
                continue
            cells = pl.DataFrame([frame[x] for x in key.columns])
            hashes = cells.hash_rows()
            repeats, found = ~hashes.is_first_distinct().to_numpy(), hashes.to_numpy()
            order = np.argsort(found)
            for seen in self._seen.setdefault(key.columns, []):
                at = np.minimum(np.searchsorted(seen, found[order]), seen.size - 1)
                repeats[order] |= seen[at] == found[order]
            self._seen[key.columns] += [found[order]] if found.size else []
            is_whole = np.logical_and.reduce([x.is_not_null().to_numpy() for x in cells])
            frame = self._cleared(frame, pl.Series(repeats & is_whole), key.columns, str(key))
        return frame

    def _without_strays(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Nothing may link to a row that was left out."""
        rows = None
        while rows != (rows := len(frame)):  # A table may link to itself.
            for link in (x for x in self._table.of("foreign") if x.table in self._gone):
                own = pl.DataFrame([frame[x] for x in link.columns])
                gone = pl.DataFrame([self._gone[link.table][x] for x in link.key])
                kept = gone.hash_rows().implode()
                frame = self._cleared(frame, own.hash_rows().is_in(kept), link.columns, str(link))
        return frame

    def _cleared(
        self, frame: pl.DataFrame, rows: pl.Series, names: tuple[str, ...], why: str
    ) -> pl.DataFrame:
        """One of these columns becomes NULL in those rows. If none may, the rows go."""
        table = self._table
        if not rows.any():
            return frame
        optional = [x for x in names if not table.by_name[x].required and x not in table.primary]
        if optional:
            return frame.with_columns(frame[optional[-1]].set(rows, None))
        self.lost[table.name, why] += int(rows.sum())
        if names != table.primary:  # Otherwise the row with that key stays.
            self._gone[table.name] = pl.concat(
                [self._gone.get(table.name, frame[:0]), frame.filter(rows)]
            )
        return frame.filter(~rows)


def _respelled(column: SqlColumn, cells: pl.Series) -> pl.Series:
    if column.kind == "boolean":
        return cells.replace({"true": "1", "false": "0"})
    if column.kind == "binary":  # In SQLite such a column may also hold text.
        is_hexadecimal = cells.str.contains("^([0-9a-fA-F]{2})*$").fill_null(True)
        return cells.zip_with(is_hexadecimal, cells.cast(pl.Binary).bin.encode("hex"))
    if column.kind in ("datetime", "zoned"):
        return cells.str.replace("T", " ", literal=True).str.strip_suffix("Z")
    return cells.str.replace_all("\0", "", literal=True) if column.kind == "text" else cells
