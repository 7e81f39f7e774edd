"""Writing to SQL Server."""

from collections.abc import Sequence
from dataclasses import replace

from tabveil.io.read.definition import Definition, SqlColumn
from tabveil.io.sql.target import Target


class SqlServer(Target):
    """No test has run it. A sequence numbers new rows, as a column cannot become an identity."""

    begin = ("SET LOCK_TIMEOUT 60000", "BEGIN TRANSACTION")
    generated = "AS ({1}) PERSISTED"

    def remove(self, names: Sequence[str]) -> None:
        for name in names:
            own = self.session.qualified(name)
            query = "SELECT name FROM sys.foreign_keys WHERE parent_object_id = OBJECT_ID({})"
            for (link,) in self.run(query.format(self.session.literal(own))):
                self.run(f"ALTER TABLE {own} DROP CONSTRAINT {self.quoted(link)}")
        super().remove(names)

    def type(self, column: SqlColumn) -> str:
        return "binary(8)" if column.type == "timestamp" else column.type

    def set_default(self, table: Definition, column: SqlColumn) -> bool:
        return self.alter(table, f"ADD DEFAULT {column.default} FOR {self.quoted(column.name)}")

    def count_on(self, table: Definition, column: SqlColumn) -> bool:
        sequence = self.session.qualified(f"{table.name}_{column.name}_seq")
        self.run(f"DROP SEQUENCE IF EXISTS {sequence}")
        self.run(f"CREATE SEQUENCE {sequence} START WITH {self.last(table, column) + 1}")
        return self.set_default(table, replace(column, default=f"NEXT VALUE FOR {sequence}"))
