"""MySQL and MariaDB, through PyMySQL."""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from tabveil.io.read.cells import Cells
from tabveil.io.read.definition import Definition
from tabveil.io.read.sql.reflection import checks_in, levels_in, reflected
from tabveil.io.read.sql.session import Session, csv_batches
from tabveil.runtime.errors import LimitError

_SHAPES = "geom|(multi)?(point|linestring|polygon)"


class MySql(Session):
    snapshot = (
        "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ",
        "START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY",
    )
    settings = (
        "SET NAMES utf8mb4, time_zone = '+00:00', net_write_timeout = 3600, "
        "sql_mode = 'STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO,NO_ENGINE_SUBSTITUTION'",
    )
    as_text = {"": "CAST({} AS CHAR)", "boolean": "{} + 0", "binary": "HEX({})"}  # noqa: RUF012
    as_bytes = "SHA2({}, 256)"  # The server sorts by a cell's first kilobyte alone.
    identity = "SELECT @@hostname, @@datadir"
    current_schema = "SELECT DATABASE()"

    def _connect(self) -> Any:
        """With a cursor that leaves the rows on the server until they are fetched."""
        from pymysql.cursors import SSCursor

        super()._connect()
        return self.connection.connection.cursor(SSCursor)

    def _arguments(self) -> dict[str, Any]:
        """The password is looked for where the server's own client looks."""
        from pymysql.constants import CLIENT

        url, arguments = self.address.url, dict[str, Any]()
        if self.writes:  # See `io.sql.mysql`.
            arguments["client_flag"] = CLIENT.LOCAL_FILES
        if url.password is None and not {"password", "read_default_file"} & {*url.query}:
            if "MYSQL_PWD" in os.environ:
                arguments["password"] = os.environ["MYSQL_PWD"]
            else:
                arguments["read_default_file"] = str(Path.home() / ".my.cnf")
        return arguments

    def quoted(self, name: str) -> str:
        return "`" + name.replace("`", "``") + "`"

    def literal(self, text: str) -> str:
        return super().literal(text.replace("\\", "\\\\"))

    def batches(self, cells: Collection[str], rest: str) -> Iterator[list[Cells]]:
        """The driver takes each cell apart in Python, so the server joins a row's into one."""
        quoted = """, '","', """.join(f"""REPLACE(IFNULL({x}, ''), '"', '""')""" for x in cells)
        self.cursor.execute(f"""SELECT CONCAT('"', {quoted}, '"\n') {rest}""")
        return csv_batches((self._line(text) for (text,) in self.cursor), len(cells))

    def _line(self, text: str | None) -> bytes:
        if text is None:
            self.cursor.close()  # The driver complains of rows that are left unread.
            raise LimitError(
                f"A row of {self.address} is longer than the server's max_allowed_packet. Raise "
                "that, or leave the long column out with --query."
            )
        return text.encode()

    def definitions(self, names: Sequence[str]) -> dict[str, Definition]:
        found = self.run(
            "SELECT table_name, column_name, column_type, collation_name FROM "
            f"information_schema.columns WHERE table_schema = {self.literal(self.schema)}"
        )
        # The inspector leaves a backtick in a column's name doubled.
        types = {(x, y.replace("`", "``")): _typed(*z) | {"name": y} for x, y, *z in found}
        return {name: self._checked(x) for name, x in reflected(self, names, types).items()}

    def _checked(self, table: Definition) -> Definition:
        """To MariaDB, JSON is text with a check."""
        statement = self.run(f"SHOW CREATE TABLE {self.qualified(table.name)}")[0][1]
        checks = {x.condition: x for x in checks_in(statement, "mysql")}
        columns = [
            replace(x, type="json", kind="json")
            if checks.pop(f"json_valid({self.quoted(x.name)})", None)
            else x
            for x in table.columns
        ]
        constraints = (*table.constraints, *checks.values())
        return replace(table, columns=tuple(columns), constraints=constraints)


def _typed(name: str, collation: str | None) -> dict[str, Any]:
    levels = tuple(x.replace("\\\\", "\\") for x in levels_in(name))
    name = name.partition("(")[0] if levels else name
    typed = {"type": f"{name} COLLATE {collation}" if collation else name, "levels": levels}
    if name == "bit(1)":
        return typed | {"kind": "boolean"}
    return typed | ({"kind": "binary"} if re.match(f"bit|{_SHAPES}", name) else {})
