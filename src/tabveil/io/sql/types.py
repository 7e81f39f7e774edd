"""A column's type in the engine that is written to.

A column of a file gets the type of its cells. So does one of SQLite, unless they are what it says.
"""

import re
from dataclasses import replace
from typing import Any

import polars as pl

from tabveil.io.read.definition import (
    MOMENTS,
    NUMBERS,
    Definition,
    Engine,
    Kind,
    SqlColumn,
)

_ENGINES = ("postgresql", "mysql", "mssql", "duckdb", "sqlite")
_TYPES = {
    "boolean": ("boolean", "tinyint(1)", "bit", "BOOLEAN", "BOOLEAN"),
    "Int16": ("smallint", "smallint", "smallint", "SMALLINT", "INTEGER"),
    "Int32": ("integer", "int", "int", "INTEGER", "INTEGER"),
    "Int64": ("bigint", "bigint", "bigint", "BIGINT", "INTEGER"),
    "decimal": ("numeric{}", "decimal{}", "decimal{}", "DECIMAL{}", "DECIMAL{}"),
    "real": ("double precision", "double", "float", "DOUBLE", "REAL"),
    "varchar": ("varchar{}", "varchar{}", "nvarchar{}", "VARCHAR{}", "VARCHAR{}"),
    "text": ("text", "longtext", "nvarchar(max)", "VARCHAR", "TEXT"),
    "date": ("date", "date", "date", "DATE", "DATE"),
    "time": ("time", "time(6)", "time", "TIME", "TIME"),
    "datetime": ("timestamp", "datetime(6)", "datetime2", "TIMESTAMP", "DATETIME"),
    "zoned": ("timestamptz", "datetime(6)", "datetimeoffset", "TIMESTAMPTZ", "DATETIME"),
    "uuid": ("uuid", "char(36)", "uniqueidentifier", "UUID", "TEXT"),
    "varbinary": ("bytea", "varbinary{}", "varbinary{}", "BLOB", "BLOB"),
    "binary": ("bytea", "longblob", "varbinary(max)", "BLOB", "BLOB"),
    "json": ("jsonb", "json", "nvarchar(max)", "JSON", "TEXT"),
}
"""For each of `_ENGINES`, its nearest type."""
_SIGNED = {"Int8": "Int16", "UInt8": "Int16", "UInt16": "Int32", "UInt32": "Int64"}
_KEY_LENGTH, _MOST_LENGTH = 255, 4000
"""MySQL and SQL Server index no unbounded text, and have a limit on the bounded."""
_TYPE_WORDS = (
    "( +(precision|varying|(un)?signed|zerofill|with(out)? time zone|big|int(eger)?|char(acter)?|"
    r"year|month|day|hour|minute|second|to|collate \w+))*"
)
_PLAIN_TYPE = (
    r"(?i)(?!(as|check|collate|constraint|default|null|references|unique)\b)[a-z]\w*"
    rf"{_TYPE_WORDS}( ?\((\d+(, ?\d+)?|max)\))?{_TYPE_WORDS}(\[\d*\])*"
)
"""A release may come from a stranger, so nothing else in it passes for a type."""
_SPELLINGS = {
    "boolean": "[01]",
    "date": r"\d{4}-\d\d-\d\d",
    "datetime": r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d+)?)?)?",
    "decimal": r"-?\d+(\.\d+)?",
}


def column_for(
    engine: Engine, source: Definition, column: SqlColumn, cells: pl.Series | None, is_known: bool
) -> SqlColumn:
    """With a type of that engine. `is_known` is whether it has the column's own."""
    is_same = source.engine == engine and is_known and re.fullmatch(_PLAIN_TYPE, column.type)
    if is_same and column.type:
        return column
    if cells is not None and (column.kind == "free" or not source.is_strict):
        column = _of_cells(column, cells)
    keys = source.of("primary", "unique", "foreign")
    return _translated(column, engine, any(column.name in x.columns for x in keys))


def _of_cells(column: SqlColumn, cells: pl.Series) -> SqlColumn:
    """The declared kind stays if the cells are of it. A declared size was never enforced."""
    dtype: Any = cells.dtype
    texts, spelling = cells.cast(pl.String), _SPELLINGS.get(column.kind)
    if column.kind == "binary" or (spelling and texts.str.contains(f"^({spelling})$").all()):
        return replace(column, type="")
    if dtype.is_decimal():
        return replace(column, type=f"decimal({dtype.precision}, {dtype.scale})", kind="decimal")
    kinds: dict[Kind, bool] = {
        "integer": dtype.is_integer() or dtype == pl.Duration,
        "real": dtype.is_float(),
        "boolean": dtype == pl.Boolean,
        "date": dtype == pl.Date,
        "time": dtype == pl.Time,
        "zoned": bool(getattr(dtype, "time_zone", None)),
        "datetime": dtype == pl.Datetime,
    }
    kind: Kind = next((kind for kind, fits in kinds.items() if fits), "text")
    if not cells.count() and column.kind in (*NUMBERS, *MOMENTS):
        kind = column.kind
    return replace(column, type="ubigint" if dtype == pl.UInt64 else "bigint", kind=kind)


def _translated(column: SqlColumn, engine: Engine, is_keyed: bool) -> SqlColumn:
    """A type that has no match is text. So is an enum where there is none, and it gets a check."""
    kind: Kind = "text" if column.kind in ("free", "other") else column.kind
    name, sizes, levels = str(kind), column.sizes, column.levels if column.kind == "text" else ()
    if kind == "integer":
        name = _SIGNED.get(column.dtype, column.dtype)
        name, sizes = ("decimal", [20, 0]) if name == "UInt64" else (name, [])
    elif kind == "decimal" and not (sizes and sizes[0] <= 38) and engine != "postgresql":
        name = "real"
    elif kind in ("text", "binary"):
        length = column.length or max(map(len, levels), default=0)
        if not 0 < length <= _MOST_LENGTH:
            length = _KEY_LENGTH if is_keyed and engine in ("mysql", "mssql") else 0
        name, sizes = ("varchar" if kind == "text" else "varbinary") if length else name, [length]
    spelled = _TYPES[name][_ENGINES.index(engine)]
    spelled = spelled.format(f"({', '.join(map(str, sizes))})" if sizes else "")
    spelled = "enum" if levels and engine in ("mysql", "duckdb") else spelled
    counter = column.counter if kind == "integer" else ""
    return SqlColumn(
        column.name, spelled, kind, column.required, column.default, None, levels, "", counter
    )
