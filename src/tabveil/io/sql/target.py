"""The statements that make, fill and constrain tables. An engine's own ways are in a subclass."""

import contextlib
import hashlib
import re
from collections.abc import Callable, Sequence
from typing import ClassVar

import polars as pl

from tabveil.io.read.definition import Constraint, Definition, SqlColumn
from tabveil.io.read.sql.session import Session

_WORDS = {"primary": "PRIMARY KEY", "unique": "UNIQUE"}


class Target:
    """Tables are loaded bare and then constrained, which is quicker, and allows a cycle of links.

    All definitions are in this engine's dialect. Nothing shows before `commit`.
    """

    begin: ClassVar[Sequence[str]] = ("BEGIN",)
    savepoint: ClassVar[Sequence[str]] = ()
    """Statements that make one, return to it and release it, if a failure needs them."""
    generated: ClassVar[str] = "{} GENERATED ALWAYS AS ({}) STORED"

    def __init__(self, session: Session) -> None:
        self.session, self.run, self.quoted = session, session.run, session.quoted
        self.refusal = ""
        """The engine's words at the last attempt that failed."""
        for statement in self.begin:
            self.run(statement)

    def draft(self, name: str) -> str:
        """The SQL for the table that takes the rows."""
        return self.session.qualified(name)

    def known_types(self, table: Definition) -> set[str] | None:
        """Those of its types that the database has, if it may lack some."""
        return None

    def remove(self, names: Sequence[str]) -> None:
        if names:
            self.run(f"DROP TABLE {', '.join(map(self.session.qualified, names))}")

    def create(self, table: Definition) -> None:
        self.run(
            f"CREATE TABLE {self.draft(table.name)} ({', '.join(map(self.column, table.columns))})"
        )

    def column(self, column: SqlColumn) -> str:
        spelled = self.type(column)
        if column.generated:
            return f"{self.quoted(column.name)} {self.generated.format(spelled, column.generated)}"
        return f"{self.quoted(column.name)} {spelled}{' NOT NULL' if column.required else ''}"

    def type(self, column: SqlColumn) -> str:
        if column.levels and re.match(r"(enum|set)\b", column.type):
            word, _, rest = column.type.partition(" ")
            return f"{word}({', '.join(map(self.session.literal, column.levels))}) {rest}"
        return column.type

    def load(self, table: Definition, frame: pl.DataFrame) -> None:
        """All of the frame is text."""
        places, names = ", ".join("?" * frame.width), self.session.listed(frame.columns)
        statement = f"INSERT INTO {self.draft(table.name)} ({names}) VALUES ({places})"
        self.session.cursor.executemany(statement, with_bytes(table, frame, as_bytes).iter_rows())

    def attempt(self, sql: str) -> list[tuple[object, ...]] | None:
        """None if the engine refuses it, and the transaction goes on."""
        make, undo, release = self.savepoint or ("SELECT 1",) * 3
        self.run(make)
        try:
            found = self.run(sql)
        except Exception as error:
            if not self.session.is_fault(error):
                raise
            found, self.refusal = None, self.session.words_of(error)
            with contextlib.suppress(Exception):  # If the connection is lost, the next one says so.
                self.run(undo)
        self.run(release)
        return found

    def alter(self, table: Definition, change: str) -> bool:
        return self.attempt(f"ALTER TABLE {self.draft(table.name)} {change}") is not None

    def add(self, table: Definition, constraint: Constraint) -> bool:
        """Whether the rows keep it and the engine can state it, so that it is now in force."""
        return self.alter(table, f"ADD {self.constraint(constraint)}")

    def mend(self, table: Definition, check: Constraint) -> None:
        """Where one column fails a check, it gets NULL, or else a value that passes."""
        (name,), own = check.columns, self.draft(table.name)
        cell, value = self.quoted(name), "NULL"
        if table.by_name[name].required:
            passing = f"SELECT min({cell}) AS x FROM {own} WHERE {check.condition}"
            if self.attempt(passing) in (None, [(None,)]):
                return
            value = f"(SELECT x FROM ({passing}) AS passing)"
        self.attempt(f"UPDATE {own} SET {cell} = {value} WHERE NOT ({check.condition})")

    def set_default(self, table: Definition, column: SqlColumn) -> bool:
        return self.alter(table, f"ALTER {self.quoted(column.name)} SET DEFAULT {column.default}")

    def count_on(self, table: Definition, column: SqlColumn) -> bool:
        """New rows are numbered from after the last key."""
        return True

    def settle(self, table: Definition) -> None:
        """It now has all its constraints and defaults."""

    def last(self, table: Definition, column: SqlColumn) -> int:
        query = f"SELECT max({self.quoted(column.name)}) FROM {self.draft(table.name)}"
        return max(int(self.run(query)[0][0] or 0), 0)

    def constraint(self, constraint: Constraint) -> str:
        columns = f"({self.session.listed(constraint.columns)})"
        if constraint.kind == "check":
            body = f"CHECK ({constraint.condition})"
        elif constraint.kind == "foreign":
            other = f"{self.linked(constraint.table)} ({self.session.listed(constraint.key)})"
            body = f"FOREIGN KEY {columns} REFERENCES {other} {constraint.actions}".strip()
        else:
            body = f"{_WORDS[constraint.kind]} {columns}"
        return f"CONSTRAINT {self.quoted(constraint.name)} {body}" if constraint.name else body

    def linked(self, name: str) -> str:
        """The SQL for a table once it is constrained."""
        return self.draft(name)

    def index(self, table: Definition, index: Constraint) -> bool:
        name = index.name or "_".join([table.name[:25], *index.columns])[:55] + "_idx"
        terms = ", ".join(f"({x})" for x in index.terms) or self.session.listed(index.columns)
        kind = (
            f"{index.method} INDEX"
            if index.method in ("FULLTEXT", "SPATIAL")
            else index.kind.upper()
        )
        head = f"CREATE {kind} {self.quoted(name)} ON {self.linked(table.name)}"
        head += f" USING {self.quoted(index.method)}" if index.method.islower() else ""
        where = f" WHERE {index.condition}" if index.condition else ""
        return self.attempt(f"{head} ({terms}){where}") is not None

    def rehearse(self, table: Definition) -> None:
        """Use every right that writing it will need."""
        self.create(table)

    def commit(self) -> None:
        self.run("COMMIT")

    def abandon(self) -> None:
        """Closing the session rolls back whatever this leaves."""


def digest(name: str) -> str:
    """Stands for a name of any length in that of its draft."""
    return hashlib.sha256(name.encode()).hexdigest()[:12]


def with_bytes(
    table: Definition, frame: pl.DataFrame, convert: Callable[[pl.Series], pl.Series]
) -> pl.DataFrame:
    """The columns of bytes are converted from hexadecimal."""
    binary = (x for x in frame if table.by_name[x.name].kind == "binary")
    return frame.with_columns(convert(x.alias("")).alias(x.name) for x in binary)


def as_bytes(cells: pl.Series) -> pl.Series:
    return cells.str.decode("hex")
