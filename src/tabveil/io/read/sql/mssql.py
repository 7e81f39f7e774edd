"""SQL Server. It is written from the server's manual, and no test has run it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from tabveil.io.read.definition import Constraint, Definition
from tabveil.io.read.sql.reflection import reflected
from tabveil.io.read.sql.session import Session

_KINDS = {"bit": "boolean", "timestamp": "binary"}
"""A timestamp there is a row's version."""


class SqlServer(Session):
    snapshot = ("SET TRANSACTION ISOLATION LEVEL SNAPSHOT", "BEGIN TRANSACTION")
    settings = ("SET QUOTED_IDENTIFIER ON", "SET DATEFORMAT ymd")
    as_text = {  # noqa: RUF012
        "": "CONVERT(nvarchar(max), {})",
        "real": "CONVERT(nvarchar(30), {}, 3)",
        "decimal": "CONVERT(nvarchar(45), {}, 2)",
        "zoned": "CONVERT(nvarchar(30), CONVERT(datetime2, {}, 1), 126)",
        "binary": "CONVERT(varchar(max), CONVERT(varbinary(max), {}), 2)",
        **dict.fromkeys(("date", "time", "datetime"), "CONVERT(nvarchar(30), {}, 126)"),
    }
    as_bytes = "HASHBYTES('SHA2_256', {})"
    identity = "SELECT @@SERVERNAME, DB_NAME()"
    current_schema = "SELECT SCHEMA_NAME()"

    def literal(self, text: str) -> str:
        return "N" + super().literal(text)

    def definitions(self, names: Sequence[str]) -> dict[str, Definition]:
        schema = self.literal(self.schema)
        found = self.run(
            "SELECT TABLE_NAME, COLUMN_NAME, DATA_TYPE, CHARACTER_MAXIMUM_LENGTH, "
            "NUMERIC_PRECISION, NUMERIC_SCALE FROM INFORMATION_SCHEMA.COLUMNS "
            f"WHERE TABLE_SCHEMA = {schema}"
        )
        tables = reflected(self, names, {(x[0], x[1]): _typed(*x[2:]) for x in found})
        for table, kind, name, condition, column in self.run(
            "SELECT OBJECT_NAME(parent_object_id), 'check', name, definition, NULL FROM "
            f"sys.check_constraints WHERE schema_id = SCHEMA_ID({schema}) UNION ALL "
            "SELECT OBJECT_NAME(parent_object_id), 'unique', name, '', (SELECT STRING_AGG("
            "COL_NAME(object_id, column_id), CHAR(31)) FROM sys.index_columns AS i WHERE "
            "i.object_id = parent_object_id AND index_id = unique_index_id) FROM "
            f"sys.key_constraints WHERE type = 'UQ' AND schema_id = SCHEMA_ID({schema})"
        ):
            if own := tables.get(table):  # The inspector leaves these out.
                columns = tuple(column.split("\x1f")) if column else ()
                more = Constraint(kind, name, columns, condition or "")
                tables[table] = replace(own, constraints=(*own.constraints, more))
        return tables


def _typed(name: str, length: int | None, precision: int, scale: int) -> dict[str, Any]:
    size = f"({precision}, {scale})" if name in ("decimal", "numeric") else ""
    if name.endswith(("char", "binary")):
        size = "(max)" if length == -1 else f"({length})"
    return {"type": name + size} | ({"kind": _KINDS[name]} if name in _KINDS else {})
