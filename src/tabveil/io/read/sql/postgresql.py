"""PostgreSQL, through psycopg."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from tabveil.io.read.cells import Cells
from tabveil.io.read.definition import Constraint, Definition, SqlColumn, kind_of
from tabveil.io.read.sql.reflection import reflected
from tabveil.io.read.sql.session import Session, csv_batches

_TYPES = """
    WITH RECURSIVE base (owner, name, type, modifier, named, checks, required) AS (
        SELECT *, '' COLLATE "C", '{{}}'::text[] COLLATE "C", false FROM ({}) AS columns
        UNION ALL
        SELECT owner, name, typbasetype, typtypmod, coalesce(nullif(named, ''), typname),
            checks || ARRAY(SELECT pg_get_expr(conbin, 0) FROM pg_constraint
                WHERE contypid = type AND contype = 'c' ORDER BY conname), required OR typnotnull
        FROM base JOIN pg_type ON pg_type.oid = type AND typtype = 'd'
    )
    SELECT owner, name, format_type(type, modifier), named, typname, checks, required,
        ARRAY(SELECT enumlabel::text FROM pg_enum WHERE enumtypid = type ORDER BY enumsortorder)
    FROM base JOIN pg_type ON pg_type.oid = type AND typtype <> 'd'
"""
"""For some columns, the type under any domains, with those domains' checks and an enum's labels."""


class Postgres(Session):
    snapshot = ("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY",)
    settings = (
        "SET client_encoding = 'UTF8'; SET standard_conforming_strings = on; SET TimeZone = 'UTC';"
        "SET DateStyle = 'ISO'; SET IntervalStyle = 'postgres'; SET extra_float_digits = 3;"
        "SET idle_in_transaction_session_timeout = 0",
    )
    as_text = {  # noqa: RUF012
        "": "{}",
        "text": "{}::text",
        "decimal": "{}::numeric",
        "binary": "encode({}, 'hex')",
    }
    as_bytes = '{}::text COLLATE "C"'
    identity = "SELECT system_identifier, current_database() FROM pg_control_system()"

    def _arguments(self) -> dict[str, Any]:
        return {"connect_timeout": self.address.url.query.get("connect_timeout", 30)}

    @property
    def _own(self) -> str:
        """The schema's tables and views."""
        return (
            "pg_class AS c JOIN pg_namespace AS n ON n.oid = relnamespace AND nspname = "
            f"{self.literal(self.schema)} AND relkind IN ('r', 'p', 'f', 'v', 'm')"
        )

    def names(self) -> dict[str, str]:
        """A partition, or a table that inherits, is read with its parent."""
        found = self.run(
            "SELECT relname, CASE WHEN relkind IN ('v', 'm') THEN 'view' WHEN c.oid IN "
            "(SELECT inhrelid FROM pg_inherits) THEN 'part of another table' ELSE 'table' END "
            f"FROM {self._own}"
        )
        return dict(sorted(found))

    def definitions(self, names: Sequence[str]) -> dict[str, Definition]:
        # A snapshot does not outlast a TRUNCATE, so each table is locked against one now.
        readable = f"SELECT relname FROM {self._own} WHERE has_table_privilege(c.oid, 'SELECT')"
        for name in {*names} & {x for (x,) in self.run(readable + " AND relkind IN ('r', 'p')")}:
            self.run(f"LOCK TABLE {self.qualified(name)} IN ACCESS SHARE MODE")
        types, checks = self._types(
            f"SELECT relname, attname, atttypid, atttypmod FROM {self._own} "
            "JOIN pg_attribute ON attrelid = c.oid AND attnum > 0"
        )
        # An EXCLUDE is neither kept nor written. Among the checks, it is named as such.
        for table, name, words in self.run(
            f"SELECT relname, conname, pg_get_constraintdef(x.oid) FROM {self._own} "
            "JOIN pg_constraint AS x ON conrelid = c.oid AND contype = 'x'"
        ):
            checks.setdefault(table, []).append(Constraint("check", name, condition=words))
        # The server copies a link for each partition, which may be there for one row's sake.
        copies = self.run(
            f"SELECT relname, conname FROM {self._own} JOIN pg_constraint ON conrelid = c.oid "
            "AND conparentid <> 0 AND confrelid IN (SELECT inhrelid FROM pg_inherits)"
        )
        found = reflected(self, names, types)
        for name, table in found.items():
            own = (x for x in table.constraints if (name, x.name) not in copies)
            found[name] = replace(table, constraints=(*own, *checks.get(name, ())))
        return found

    def described(self, query: str) -> tuple[SqlColumn, ...]:
        names, result = [x.name for x in super().described(query)], self.cursor.pgresult
        rows = (f"('', {i}, {result.ftype(i)}::oid, {result.fmod(i)})" for i in range(len(names)))
        types = self._types(f"VALUES {', '.join(rows)}")[0]
        return tuple(SqlColumn(name, **types["", i]) for i, name in enumerate(names))

    def _types(self, columns: str) -> tuple[dict[Any, Any], dict[str, list[Constraint]]]:
        """As `reflected` takes them, and by table the checks of the domains."""
        types, checks = {}, dict[str, list[Constraint]]()
        for table, name, base, domain, own, conditions, required, levels in self.run(
            _TYPES.format(columns)
        ):
            base, named = ("enum", own) if levels else (base, domain)
            typed = {"type": base, "kind": kind_of(base), "named": named, "levels": tuple(levels)}
            types[table, name] = typed | ({"required": True} if required else {})
            for condition in conditions:  # There the column is called VALUE.
                checks.setdefault(table, []).append(Constraint("check", "", (name,), condition))
        return types, checks

    def view(self, name: str) -> str:
        return self.run(f"SELECT pg_get_viewdef({self.literal(self.qualified(name))})")[0][0]

    @cached_property
    def _inherited(self) -> set[str]:
        found = self.run(f"SELECT relname FROM {self._own} WHERE relkind = 'r' AND relhassubclass")
        return {name for (name,) in found}

    def order(self, definition: Definition) -> list[str]:
        """A primary key does not hold across the tables that inherit it."""
        ties = replace(definition, constraints=()) if definition.name in self._inherited else None
        return super().order(definition) + (super().order(ties) if ties else [])

    def batches(self, cells: Collection[str], rest: str) -> Iterator[list[Cells]]:
        statement = f"COPY (SELECT {', '.join(cells)} {rest}) TO STDOUT (FORMAT csv)"
        with self.cursor.copy(statement) as lines:
            yield from csv_batches(lines, len(cells))
