"""Writing to PostgreSQL: by COPY, and all in one transaction."""

import polars as pl

from tabveil.io.read.definition import Definition, SqlColumn
from tabveil.io.read.sql.session import Session
from tabveil.io.sql.target import Target, with_bytes

_ROWS_SENT = 100_000


class Postgres(Target):
    begin = ("BEGIN", "SET LOCAL lock_timeout = '60s'")
    savepoint = ("SAVEPOINT attempt", "ROLLBACK TO attempt", "RELEASE attempt")

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.attempt(f"CREATE SCHEMA {self.quoted(session.schema)}")

    def known_types(self, table: Definition) -> set[str]:
        types = {
            x.type: f"SELECT to_regtype({self.session.literal(x.type)})" for x in table.columns
        }
        return {name for name, x in types.items() if self.attempt(x) not in (None, [(None,)])}

    def create(self, table: Definition) -> None:
        """An enum or a domain that is there already is used, or replaced if nothing uses it."""
        for column in (x for x in table.columns if x.named):
            name, labels = self.type(column), ", ".join(map(self.session.literal, column.levels))
            if self.session.address.may_replace:
                self.attempt(f"DROP TYPE {name}")
            if self.run(f"SELECT to_regtype({self.session.literal(name)})") == [(None,)]:
                kind, body = ("TYPE", f"ENUM ({labels})") if labels else ("DOMAIN", column.type)
                self.run(f"CREATE {kind} {name} AS {body}")
            self.run(f"SELECT ARRAY[{labels}]::{name}[]")
        super().create(table)

    def type(self, column: SqlColumn) -> str:
        if column.named:
            return self.session.qualified(column.named)
        return "text" if column.type == "enum" else column.type

    def load(self, table: Definition, frame: pl.DataFrame) -> None:
        frame = with_bytes(table, frame, lambda cells: "\\x" + cells)
        into = f"{self.draft(table.name)} ({self.session.listed(frame.columns)})"
        with self.session.cursor.copy(f"COPY {into} FROM STDIN (FORMAT csv)") as copy:
            for rows in frame.iter_slices(_ROWS_SENT):  # Unquoted, a line of \. would end the data.
                copy.write(rows.write_csv(include_header=False, quote_style="non_numeric").encode())

    def count_on(self, table: Definition, column: SqlColumn) -> bool:
        name, start = self.quoted(column.name), self.last(table, column) + 1
        if not column.sequence:
            how = "ALWAYS" if column.counter == "always" else "BY DEFAULT"
            return self.alter(
                table, f"ALTER {name} ADD GENERATED {how} AS IDENTITY (START {start})"
            )
        sequence = self.session.qualified(column.sequence)
        self.run(
            f"CREATE SEQUENCE IF NOT EXISTS {sequence} OWNED BY {self.draft(table.name)}.{name}"
        )
        # Several tables may share it. Unlike setval, RESTART can be rolled back.
        taken = self.run(f"SELECT last_value + is_called::int FROM {sequence}")[0][0]
        self.run(f"ALTER SEQUENCE {sequence} RESTART {max(start, taken)}")
        return self.alter(
            table, f"ALTER {name} SET DEFAULT nextval({self.session.literal(sequence)})"
        )
