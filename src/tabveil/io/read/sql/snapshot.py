"""The tables of a database as they stood at one moment.

A run passes over a table several times, so each is read once, into a temporary file that has no
name. The system frees that when the process ends, however it ends.
"""

import weakref
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from tabveil.io.read import frames
from tabveil.io.read.cells import Cells, Layout, Storage, Table, joined
from tabveil.io.read.definition import Definition, SqlColumn
from tabveil.io.read.header import Expected
from tabveil.io.read.parts import Stream
from tabveil.io.read.sql import sqlite
from tabveil.io.read.sql.address import Address
from tabveil.io.read.sql.duckdb import DuckDb
from tabveil.io.read.sql.mssql import SqlServer
from tabveil.io.read.sql.mysql import MySql
from tabveil.io.read.sql.postgresql import Postgres
from tabveil.io.read.sql.session import Session
from tabveil.runtime import limits
from tabveil.runtime.events import checkpoint
from tabveil.runtime.spill import Spill

SESSIONS: dict[str, type[Session]] = {
    "postgresql": Postgres, "mysql": MySql, "mssql": SqlServer, "duckdb": DuckDb,
    "sqlite": sqlite.Sqlite,
}  # fmt: skip
_STORAGE = {
    "free": Storage(""),
    "boolean": Storage("", "boolean", "Boolean"),
    "real": Storage("", "real", "Float64"),
    "date": Storage("", "date", "Date"),
    "time": Storage("", "time", "Time"),
    "datetime": Storage("", "datetime", "Datetime", "us"),
    "zoned": Storage("", "datetime", "Datetime", "us", "UTC"),
}
_SPELLINGS = {
    "boolean": [("^(t|1)$", "true"), ("^(f|0)$", "false")],
    "decimal": [(r"\.0*$|(\.[0-9]*[1-9])0+$", "${1}")],
    "datetime": [(" ", "T")],
    "zoned": [(" ", "T"), (r"\+00$", "")],
    "binary": [("^(.(..)*)$", "0${1}")],
}
"""From an engine's text to that which a Parquet file's cell has."""


class Snapshot:
    """It holds a transaction open until it is closed."""

    def __init__(self, address: Address) -> None:
        self.session = session = SESSIONS[address.engine](address)
        self.close = weakref.finalize(self, session.close)
        with session.explained():
            for statement in session.snapshot:
                session.run(statement)

    def stream(self, name: str, definition: Definition, rows: str, expected: Expected) -> Stream:
        """`rows` is a table's name in SQL, or a query in brackets.

        A server returns rows in an order that its statistics and its free space decide, and so
        other people's rows. A cap on a person's rows goes by their order, which is therefore fixed.
        """
        session, spill = self.session, Spill()
        storage = [_storage(x, definition) for x in definition.columns]
        blank = [Cells.of(pl.Series([], dtype=pl.String))] * len(storage)
        empty = frames.table_of(name, storage, blank, "file")
        layout = replace(empty.layout, definition=definition)
        with session.explained(reads_rows=True):
            cells, rest = session.texts(definition, expected.links).values(), f"FROM {rows} AS own"
            if not expected.any_order:
                rest += f" ORDER BY {', '.join(session.order(definition))}"
            batches = session.batches(cells, rest)
            tables = (_table(layout, definition, batch) for batch in batches)
            parts = [_Part(spill, x) for x in _gathered(tables, replace(empty, layout=layout))]
        return Stream(name, layout, lambda: parts, is_local=True, cells=sum(x.cells for x in parts))


def _storage(column: SqlColumn, table: Definition) -> Storage:
    sizes, storage = column.sizes, Storage("", "text", "String")
    if not table.is_strict:
        storage = sqlite.storage_of(column.type)
    elif column.kind == "integer":
        storage = Storage("", "integer", column.dtype)
    elif column.kind == "decimal" and sizes and sizes[0] <= frames.MOST_DIGITS:
        storage = Storage("", "real", "Decimal", precision=sizes[0], scale=[*sizes, 0][1])
    else:
        storage = _STORAGE.get("real" if column.kind == "decimal" else column.kind, storage)
    return replace(storage, name=column.name)


def _table(layout: Layout, definition: Definition, batch: Sequence[Cells]) -> Table:
    """Each cell is respelled by its own text alone."""
    found = {}
    for name, column, cells in zip(layout.names, definition.columns, batch, strict=True):
        texts = cells.texts
        for pattern, spelling in _SPELLINGS.get(column.kind, ()) if definition.is_strict else ():
            texts = texts.str.replace(pattern, spelling)
        merges = column.kind == "decimal"  # 1.0 and 1.00 are now one.
        found[name] = Cells.of(texts).at(cells.index) if merges else Cells(texts, cells.index)
    return Table(layout, found)


def _gathered(batches: Iterable[Table], empty: Table) -> Iterator[Table]:
    """Batches, joined into parts. A table with no rows has one too."""
    waiting, is_first = list[Table](), True
    for batch in batches:
        checkpoint()
        waiting.append(batch)
        if 2 * sum(x.bulk for x in waiting) > limits.PART_CELLS:
            yield joined(waiting)
            waiting, is_first = [], False
    if waiting or is_first:
        yield joined(waiting or [empty])


class _Part:
    """Each column can be read alone, and is stored as its cells are held."""

    def __init__(self, spill: Spill, table: Table) -> None:
        self._layout, self.cells, self._stored = table.layout, table.rows * len(table.cells), {}
        for name, cells in table.cells.items():
            index = cells.index.astype(np.min_scalar_type(len(cells.texts)))
            self._stored[name] = spill.frame(cells.texts.to_frame("")), spill.array(index)

    def read(self, names: Collection[str]) -> Table:
        cells = {
            name: Cells(texts().to_series(), index().astype(np.uint32))
            for name, (texts, index) in self._stored.items()
            if name in names
        }
        return Table(self._layout, cells)
