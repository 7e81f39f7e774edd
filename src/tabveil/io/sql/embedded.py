"""Writing to SQLite and DuckDB."""

import graphlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from tabveil.io.read.definition import Constraint, Definition, SqlColumn
from tabveil.io.read.sql.session import Session
from tabveil.io.sql.target import Target, as_bytes, digest, with_bytes


class _Embedded(Target):
    """Neither adds a constraint to a table that exists. So each is tested on a temporary draft,
    whose rows are then copied into a table that is made with those that hold."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._constraints = defaultdict[str, list[str]](list)
        self._defaults: dict[tuple[str, str], str] = {}

    def draft(self, name: str) -> str:
        return f"draft_{digest(name)}"

    def linked(self, name: str) -> str:
        return self.quoted(name)

    def remove(self, names: Sequence[str]) -> None:
        for name in names:
            self.run(f"DROP TABLE {self.linked(name)}")

    def create(self, table: Definition) -> None:
        columns = ", ".join(map(self.column, table.columns))
        self.run(f"CREATE TEMP TABLE {self.draft(table.name)} ({columns})")

    def add(self, table: Definition, constraint: Constraint) -> bool:
        if is_kept := self._holds(table, constraint):
            self._constraints[table.name].append(self.constraint(constraint))
        return is_kept

    def _holds(self, table: Definition, constraint: Constraint) -> bool:
        names = [f"own.{self.quoted(x)}" for x in constraint.columns]
        filled = " AND ".join(f"{x} IS NOT NULL" for x in names)
        groups = f"GROUP BY {', '.join(names)} HAVING count(*) > 1"
        pairs = zip(names, constraint.key, strict=False)
        same = " AND ".join(f"other.{self.quoted(key)} = {name}" for name, key in pairs)
        linked = f"SELECT 1 FROM {self.draft(constraint.table)} AS other WHERE {same}"
        faults = {
            "primary": f"{groups} OR NOT ({filled})",
            "unique": f"WHERE {filled} {groups}",
            "check": f"WHERE NOT ({constraint.condition})",
            "foreign": f"WHERE {filled} AND NOT EXISTS ({linked})",
        }[constraint.kind]
        self.refusal = "some rows break it"
        return self.attempt(f"SELECT 1 FROM {self.draft(table.name)} AS own {faults} LIMIT 1") == []

    def set_default(self, table: Definition, column: SqlColumn) -> bool:
        if is_valid := self.attempt(f"SELECT {column.default}") is not None:
            self._defaults[table.name, column.name] = f" DEFAULT ({column.default})"
        return is_valid

    def settle(self, table: Definition) -> None:
        own = self.linked(table.name)
        lines = [
            self.column(x) + self._defaults.get((table.name, x.name), "") for x in table.columns
        ]
        lines += self._constraints[table.name]
        self.run("CREATE TABLE {} (\n  {}\n)".format(own, ",\n  ".join(lines)))
        names = self.session.listed(x.name for x in table.columns if not x.generated)
        self.run(f"INSERT INTO {own} ({names}) SELECT {names} FROM {self.draft(table.name)}")


class Sqlite(_Embedded):
    """A key of the type INTEGER numbers new rows by itself."""

    def _holds(self, table: Definition, constraint: Constraint) -> bool:
        """A link may be declared whatever the rows. In a split, it says whose they are."""
        return constraint.kind == "foreign" or super()._holds(table, constraint)

    def settle(self, table: Definition) -> None:
        """Such a key can hold nothing but integers, and one of the type INT can."""
        for key in (x for x in table.columns if (x.name,) == table.primary):
            is_whole = Constraint("check", condition=f"typeof({self.quoted(key.name)}) = 'integer'")
            if key.type.upper() == "INTEGER" and not self._holds(table, is_whole):
                columns = (replace(x, type="INT") if x is key else x for x in table.columns)
                table = replace(table, columns=tuple(columns))
        super().settle(table)


class DuckDb(_Embedded):
    generated = "{} GENERATED ALWAYS AS ({})"

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._made: list[str] = []
        schema = session.qualified("").rpartition(".")[0]
        self.run(f"CREATE SCHEMA IF NOT EXISTS {schema}; USE {schema}")

    def remove(self, names: Sequence[str]) -> None:
        """Each before those that it links to."""
        tables = self.session.definitions(names)
        links = {name: {y.table for y in x.of("foreign")} - {name} for name, x in tables.items()}
        order = graphlib.TopologicalSorter(links).static_order()
        super().remove([name for name in order if name in tables][::-1])

    def create(self, table: Definition) -> None:
        self._made.append(table.name)
        super().create(table)

    def load(self, table: Definition, frame: pl.DataFrame) -> None:
        self.session.cursor.register("tabveil_page", with_bytes(table, frame, as_bytes).to_arrow())
        names = self.session.listed(frame.columns)
        self.run(f"INSERT INTO {self.draft(table.name)} ({names}) SELECT * FROM tabveil_page")

    def _holds(self, table: Definition, constraint: Constraint) -> bool:
        self.refusal = "DuckDB cannot fill tables whose links form a cycle"
        earlier = self._made[: self._made.index(table.name)]
        is_possible = constraint.kind != "foreign" or constraint.table in earlier
        return is_possible and super()._holds(table, constraint)

    def index(self, table: Definition, index: Constraint) -> bool:
        self.refusal = "one that failed would end DuckDB's transaction"
        return index.kind == "index" and not index.condition and super().index(table, index)

    def count_on(self, table: Definition, column: SqlColumn) -> bool:
        name = self.quoted(f"{table.name}_{column.name}_seq")
        self.run(f"CREATE OR REPLACE SEQUENCE {name} START {self.last(table, column) + 1}")
        self._defaults[table.name, column.name] = f" DEFAULT nextval({self.session.literal(name)})"
        return True
