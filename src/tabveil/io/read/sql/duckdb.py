"""A DuckDB file, through its own driver, as SQLAlchemy has no dialect that finds its keys."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from tabveil.io.read.cells import Cells
from tabveil.io.read.definition import Constraint, Definition, SqlColumn, kind_of
from tabveil.io.read.sql.reflection import levels_in, sequence_in
from tabveil.io.read.sql.session import BATCH_CELLS, Session
from tabveil.runtime.errors import SettingError

_CONSTRAINTS: dict[str, Any] = {
    "PRIMARY KEY": "primary", "UNIQUE": "unique", "CHECK": "check", "FOREIGN KEY": "foreign",
}  # fmt: skip


class DuckDb(Session):
    snapshot = ("BEGIN",)
    settings = ("SET TimeZone = 'UTC'", "SET enable_progress_bar = false")
    as_text = {"": "{}::VARCHAR", "binary": "hex({})"}  # noqa: RUF012
    as_bytes = "encode({})"

    def _connect(self) -> Any:
        """It downloads nothing. Nor does a reader spill rows to files, which a kill would leave."""
        import duckdb

        config: dict[str, Any] = {"autoinstall_known_extensions": False}
        config |= {} if self.writes else {"temp_directory": ""}
        self.connection = duckdb.connect(str(self.address.file), not self.writes, config)
        return self.connection

    def qualified(self, name: str) -> str:
        """With the file's own name, which may be a schema's too."""
        return (
            f"{self.quoted(self.run('SELECT current_database()')[0][0])}.{super().qualified(name)}"
        )

    def definitions(self, names: Sequence[str]) -> dict[str, Definition]:
        return {name: self._definition(name) for name in names}

    def _definition(self, name: str) -> Definition:
        own = f"schema_name = {self.literal(self.schema)} AND table_name = {self.literal(name)}"
        statement = "".join(x for (x,) in self.run(f"SELECT sql FROM duckdb_tables() WHERE {own}"))
        columns = self._columns(f"DESCRIBE {self.qualified(name)}")
        columns = tuple(
            replace(x, default=None, generated=x.default)
            if x.default and f"GENERATED ALWAYS AS({x.default})" in statement
            else x
            for x in columns
        )
        found = self.run(
            "SELECT constraint_type, constraint_column_names, expression, referenced_table, "
            f"referenced_column_names FROM duckdb_constraints() WHERE {own} "
            "ORDER BY constraint_index"
        )
        constraints = [
            Constraint(_CONSTRAINTS[kind], "", tuple(names), check or "", (), to or "", tuple(key))
            for kind, names, check, to, key in found
            if kind in _CONSTRAINTS
        ]
        query = (
            f"SELECT index_name, is_unique, expressions::TEXT[] FROM duckdb_indexes() WHERE {own}"
        )
        for index, is_unique, terms in self.run(query):
            names = tuple(re.sub(r'^"(.*)"$', r"\1", x).replace('""', '"') for x in terms)
            if {*names} <= {x.name for x in columns}:
                constraints.append(Constraint("unique" if is_unique else "index", index, names))
        return Definition("duckdb", name, columns, tuple(constraints))

    def described(self, query: str) -> tuple[SqlColumn, ...]:
        """DuckDB gives a PIVOT a statement of its own, to find its columns' names in the rows."""
        whole = f"SELECT * FROM ({query}\n)"
        if [x.type.name for x in self.connection.extract_statements(whole)] != ["SELECT"]:
            raise SettingError(
                "This query would name its columns after cells, and names are published. Give one "
                "SELECT, and list a PIVOT's values, as in ON ward IN ('north', 'south').",
                "query",
            )
        columns = self._columns(f"DESCRIBE {whole}")
        return tuple(SqlColumn(x.name, x.type, x.kind, levels=x.levels) for x in columns)

    def _columns(self, describe: str) -> tuple[SqlColumn, ...]:
        columns = []
        for name, declared, null, _, default, _ in self.run(describe):
            levels, sequence = levels_in(declared), sequence_in(default or "")
            declared = "enum" if levels else declared
            column = SqlColumn(
                name, declared, kind_of(declared), null == "NO", default, None, levels
            )
            counted = replace(column, default=None, counter="default", sequence=sequence)
            columns.append(counted if sequence else column)
        return tuple(columns)

    def batches(self, cells: Collection[str], rest: str) -> Iterator[list[Cells]]:
        rows = self.cursor.sql(f"SELECT {', '.join(cells)} {rest}")
        for batch in rows.to_arrow_reader(5 * BATCH_CELLS // len(cells)):
            yield [Cells.of(pl.Series(column)) for column in batch.columns]
