"""Writing to MySQL and MariaDB."""

import contextlib
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from tabveil.io.read.definition import Constraint, Definition, SqlColumn
from tabveil.io.read.sql.session import Session
from tabveil.io.sql.target import Target, digest
from tabveil.runtime.errors import OutputError

_PACKET = 1 << 15


class MySql(Target):
    """It commits each CREATE TABLE at once. So the drafts have other names, and all are renamed in
    one statement. Each run uses the same names, and so clears what a killed one left."""

    begin = ("SET lock_wait_timeout = 60",)

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._made, self._older = list[str](), list[str]()

    def draft(self, name: str, stage: str = "new") -> str:
        return self.session.qualified(f"_tabveil_{stage}_{digest(name)}")

    def remove(self, names: Sequence[str]) -> None:
        """A link from another table would follow the older one as it is renamed."""
        self._older, schema = list(names), self.session.literal(self.session.schema)
        for own, table, other in self.run(
            f"SELECT table_schema = {schema}, table_name, referenced_table_name FROM "
            f"information_schema.key_column_usage WHERE referenced_table_schema = {schema}"
        ):
            if other in names and not (own and (table in names or table.startswith("_tabveil_"))):
                raise OutputError(
                    f"The table {other!r} of {self.session.address} cannot be replaced, as "
                    f"{table!r} links to it. Drop that one, or choose another database."
                )

    def create(self, table: Definition) -> None:
        own = self.draft(table.name)
        lock = self.session.literal(digest(own))
        if self.run(f"SELECT GET_LOCK({lock}, 20)") != [(1,)]:
            raise OutputError(f"Another run is writing to {self.session.address}. Wait for it.")
        self._made.append(table.name)
        self._drop([own, self.draft(table.name, "old")])
        columns = ", ".join(map(self.column, table.columns))
        collations = [y for x in table.columns for y in re.findall(r"COLLATE (\w+)", x.type)]
        usual = max(collations, key=collations.count, default="utf8mb4_bin")
        self.run(f"CREATE TABLE {own} ({columns}) ENGINE InnoDB COLLATE {usual}")

    def column(self, column: SqlColumn) -> str:
        """Unless it is told, an older server makes a timestamp NOT NULL."""
        null = "" if column.required or column.generated else " NULL"
        digits = "".join(map(str, column.sizes))
        refresh = f" ON UPDATE CURRENT_TIMESTAMP({digits})" if column.refreshed else ""
        return super().column(column) + null + refresh

    def load(self, table: Definition, frame: pl.DataFrame) -> None:
        """By LOAD DATA where the server and the connection allow it, and else by long INSERTs."""
        from pymysql.constants import CLIENT

        forms = {"binary": "UNHEX({})", "boolean": "CAST({} AS UNSIGNED)"}
        values = [forms.get(table.by_name[name].kind, "{}") for name in frame.columns]
        own, names = self.draft(table.name), list(map(self.quoted, frame.columns))
        wire = self.session.cursor.connection
        if not (wire.client_flag & CLIENT.LOCAL_FILES and self.run("SELECT @@local_infile")[0][0]):
            for rows in frame.iter_slices(max(20_000 // frame.width, 1)):
                cells = (map(str.format, values, map(wire.escape, x)) for x in rows.iter_rows())
                listed = ", ".join(f"({', '.join(row)})" for row in cells)
                self.run(f"INSERT INTO {own} ({', '.join(names)}) VALUES {listed}")
            return
        places = [f"@c{i}" for i in range(frame.width)]
        settings = (f"{x} = {y.format(z)}" for x, y, z in zip(names, values, places, strict=True))
        _send(
            wire,
            f"LOAD DATA LOCAL INFILE 'rows' INTO TABLE {own} CHARACTER SET utf8mb4 "
            "FIELDS TERMINATED BY ',' ENCLOSED BY '\"' ESCAPED BY '' "
            f"({', '.join(places)}) SET {', '.join(settings)}",
            frame.write_csv(
                include_header=False, quote_style="non_numeric", null_value="NULL"
            ).encode(),
        )
        # It would change a cell that does not fit, and only warn.
        for _, _, words in (x for x in self.run("SHOW WARNINGS") if x[0] != "Note"):
            raise OutputError(
                f"Cannot write the table {table.name!r} to {self.session.address}: {words}. "
                "Write a file or another kind of database."
            )

    def add(self, table: Definition, constraint: Constraint) -> bool:
        """A table that is to be replaced may still hold the name. One that the server made up is
        made up again, as it follows the table's."""
        is_named = constraint.name and not re.search(r"_(ibfk|chk)_\d+$", constraint.name)
        if is_named and super().add(table, constraint):
            return True
        return super().add(table, replace(constraint, name=""))

    def set_default(self, table: Definition, column: SqlColumn) -> bool:
        """MySQL wants any but a constant in brackets."""
        return super().set_default(table, column) or super().set_default(
            table, replace(column, default=f"({column.default})")
        )

    def count_on(self, table: Definition, column: SqlColumn) -> bool:
        """The server allows no change to a key that is linked to, unless links go unchecked."""
        self.run("SET foreign_key_checks = 0")
        is_done = self.alter(table, f"MODIFY {self.column(column)} AUTO_INCREMENT")
        self.run("SET foreign_key_checks = 1")
        return is_done

    def rehearse(self, table: Definition) -> None:
        """Renaming takes the rights to alter, drop, create and insert."""
        self.create(table)
        self.run(f"RENAME TABLE {self.draft(table.name)} TO {self.draft(table.name, 'old')}")
        self._drop([self.draft(self._made.pop(), "old")])

    def commit(self) -> None:
        moves = [(self.session.qualified(x), self.draft(x, "old")) for x in self._older]
        moves += [(self.draft(x), self.session.qualified(x)) for x in self._made]
        self.run(f"RENAME TABLE {', '.join(f'{x} TO {y}' for x, y in moves)}")
        self._drop([self.draft(x, "old") for x in self._older])

    def abandon(self) -> None:
        """On a new connection, as this one may be lost, or in the middle of a statement."""
        if not self._made:
            return
        with (
            contextlib.suppress(Exception),
            contextlib.closing(type(self.session)(self.session.address, writes=True)) as session,
        ):
            MySql(session)._drop([self.draft(x) for x in self._made])

    def _drop(self, tables: Sequence[str]) -> None:
        self.run("SET foreign_key_checks = 0")
        for table in tables:
            self.run(f"DROP TABLE IF EXISTS {table}")
        self.run("SET foreign_key_checks = 1")


def _send(wire: Any, statement: str, content: bytes) -> None:
    """PyMySQL's own way sends whatever file the server then names, such as the steward's data. So
    that stays off, and the server's request is answered with `content`."""
    from pymysql.constants import COMMAND

    wire._execute_command(COMMAND.COM_QUERY, statement)
    wire._read_packet()
    for start in range(0, len(content), _PACKET):
        wire.write_packet(content[start : start + _PACKET])
    wire.write_packet(b"")
    wire._read_packet()
