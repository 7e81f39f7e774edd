"""Write a SQLite file, with its keys declared."""

import contextlib
import errno
import itertools
import os
import shutil
import sqlite3
import tempfile
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, Protocol

import polars as pl

from tabveil.io.read import numbers
from tabveil.io.read.cells import Layout
from tabveil.io.read.keys import Key, Keys
from tabveil.io.read.sqlite import INTEGER, quoted
from tabveil.io.write import Page
from tabveil.runtime.events import warn

FORMATS = (".sqlite", ".sqlite3", ".db")
_TYPES = {pl.Boolean: "BOOLEAN", pl.Date: "DATE", pl.Datetime: "DATETIME", pl.Time: "TIME"}


class TablePage(Page, Protocol):
    @property
    def layout(self) -> Layout:
        """The input's, for the types that SQLite declared."""


class OutTable(NamedTuple):
    """One table of a database, on its way to a file."""

    name: str
    pages: Callable[[], Iterable[TablePage]]
    """One or more, the same each time that it is called."""
    suffix: str = ".csv"
    """Its format in a folder."""
    keys: Keys = Keys()


def write(file: BinaryIO, tables: Sequence[OutTable], beside: Path) -> None:
    """The library wants a path, so there is a hidden draft in `beside`.

    Its name goes once it is open, so that a kill leaves no rows. Windows does not allow that.
    """
    handle, name = tempfile.mkstemp(".part", ".", beside)
    try:
        with os.fdopen(handle, "rb") as draft:
            with contextlib.closing(sqlite3.connect(name)) as connection:
                connection.executescript("PRAGMA journal_mode = MEMORY; PRAGMA synchronous = OFF")
                if os.name != "nt":
                    Path(name).unlink()
                for table in tables:
                    _add(connection, table)
            shutil.copyfileobj(draft, file)
    except sqlite3.Error as error:
        full = getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL
        raise OSError(errno.ENOSPC if full else errno.EIO, str(error)) from None
    finally:
        Path(name).unlink(missing_ok=True)


def _add(connection: sqlite3.Connection, table: OutTable) -> None:
    """Rows that pass through as they were read may break their key, and must not be lost."""
    try:
        _fill(connection, table, table.keys)
    except sqlite3.IntegrityError:
        warn(
            f"In the table {table.name!r}, {', '.join(map(repr, table.keys.primary))} is not "
            "declared as the primary key, since some rows repeat it or have none."
        )
        _fill(connection, table, replace(table.keys, primary=(), unique=()))


def _fill(connection: sqlite3.Connection, table: OutTable, keys: Keys) -> None:
    with connection:
        connection.execute("BEGIN")
        for i, page in enumerate(table.pages()):
            typed = page.typed()
            if not i:
                connection.execute(_definition(table.name, keys, typed.schema, page.layout))
            columns = {x.name: _values(x, y) for x, y in zip(typed, page.spelled(), strict=True)}
            if any(None in columns[x] for x in keys.primary):  # SQLite would make one up.
                raise sqlite3.IntegrityError
            connection.executemany(
                f"INSERT INTO {quoted(table.name)} VALUES ({', '.join('?' * typed.width)})",
                zip(*columns.values(), strict=True),
            )


def _definition(table: str, keys: Keys, schema: pl.Schema, layout: Layout) -> str:
    """A column that SQLite declared as INTEGER stays so, whatever else it holds."""
    legal = _legal_names(schema.names(), [x for key in keys.candidates for x in key])
    integers = {x.name for x in layout.columns if x.native == INTEGER and (x.name,) != keys.primary}

    def listed(key: Key, names: dict[str, str] = legal) -> str:
        return f"({', '.join(quoted(names[x]) for x in key)})"

    lines = [
        f"{quoted(legal[x])} {INTEGER if x in integers else _declared(y)}"
        for x, y in schema.items()
    ]
    lines += [f"PRIMARY KEY {listed(keys.primary)}"] if keys.primary else []
    lines += [f"UNIQUE {listed(key)}" for key in keys.unique]
    for columns, other, key, _ in keys.links:
        theirs = listed(key, _legal_names(key, key))
        lines.append(f"FOREIGN KEY {listed(columns)} REFERENCES {quoted(other)} {theirs}")
    return "CREATE TABLE {} (\n  {}\n)".format(quoted(table), ",\n  ".join(lines))


def _legal_names(given: Sequence[str], keys: Collection[str]) -> dict[str, str]:
    """To SQLite age is AGE, so one gets a number. Never the key, which other tables name."""
    names, taken = dict[str, str](), set[bytes]()
    claimed = {name.encode().lower() for name in given}
    for name in sorted(given, key=lambda name: name not in keys):
        plain = name.replace("\0", " ")
        numbered = (f"{plain}_{n}" for n in itertools.count(2))
        free = (x for x in numbered if x.encode().lower() not in claimed)
        choices = itertools.chain([plain], free)
        names[name] = next(x for x in choices if x.encode().lower() not in taken)
        taken.add(names[name].encode().lower())
    return names


def _declared(dtype: Any) -> str:
    if dtype.is_numeric():
        return "INTEGER" if dtype.is_integer() else "REAL"
    return _TYPES.get(type(dtype), "TEXT")


def _values(typed: pl.Series, spelled: pl.Series) -> list[Any]:
    """A word among numbers, such as "refused", stays. One that means missing is NULL."""
    declared = _declared(typed.dtype)
    if declared == "TEXT":
        return spelled.to_list()
    if typed.dtype.is_temporal():
        typed = typed.dt.to_string().str.replace(r"\.0+($|[+-])", "${1}")  # As SQLite's functions.
    elif typed.dtype == pl.Float32 or typed.dtype.is_decimal():
        typed = typed.cast(pl.String).cast(pl.Float64)
    elif declared == "INTEGER":
        typed = typed.cast(pl.Int64, strict=False)
    values = typed.to_list()
    is_word = ~spelled.str.strip_chars().str.to_lowercase().is_in(numbers.MISSING_WORDS)
    for row in (typed.is_null() & is_word).arg_true():
        values[row] = spelled[row]
    return values
