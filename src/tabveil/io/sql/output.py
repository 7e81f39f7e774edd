"""A database that is there already, and gets more tables: on a server, or in a file."""

import contextlib
import math
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO

from tabveil.io.read.definition import Definition, SqlColumn
from tabveil.io.read.sql.address import Address
from tabveil.io.read.sql.session import Session
from tabveil.io.read.sql.snapshot import SESSIONS
from tabveil.io.sql import embedded, mssql, mysql, postgresql
from tabveil.io.sql.loading import Loader, Started, rehearse
from tabveil.io.sql.target import Target
from tabveil.io.tables import Outline, Output, OutTable, check_names
from tabveil.runtime.errors import OutputError
from tabveil.runtime.events import warn
from tabveil.runtime.files import PathLike, check_outputs

_TARGETS: dict[str, type[Target]] = {
    "postgresql": postgresql.Postgres,
    "mysql": mysql.MySql,
    "mssql": mssql.SqlServer,
    "duckdb": embedded.DuckDb,
    "sqlite": embedded.Sqlite,
}
_NAME_BYTES = {"postgresql": 63, "mysql": 64, "mssql": 128}
_ELSEWHERE = "Choose another database, or another schema with ?schema=NAME."


@dataclass
class SqlOutput(Output):
    place: Address
    declares_keys = True

    def check_place(self, tables: Mapping[str, Outline], inputs: Sequence[object]) -> None:
        """By a rehearsal: all but the rows and the commit."""
        check_outputs([self.place.file], (x.file if isinstance(x, Address) else x for x in inputs))
        named = {self._name(name, x.definition): x.definition for name, x in tables.items()}
        servers = (x for x in inputs if isinstance(x, Address) and x.url)
        with self._target() as target:
            for other in (x for x in servers if x.table == self.place.table):
                if _home_of(other) == target.session.home:
                    raise self._refusal(
                        f"is the same database as {other}, which this run also uses. Real rows and "
                        f"released rows must not be mixed. {_ELSEWHERE}"
                    )
            self._clear(target, named)
            for name, definition in named.items():
                rehearse(target, name, definition)

    def check_contents(self, tables: Mapping[str, Outline]) -> None:
        most = _NAME_BYTES.get(self.place.engine, math.inf)
        for table in tables.values():
            for name in (x for x in table.names if len(x.encode()) > most):
                raise self._refusal(f"has no names of over {most} bytes. Rename {name!r}.")
            if (key := _integer_key(table.definition)) and table.rows > key.most:
                raise self._refusal(
                    f"would get about {table.rows:,} rows whose key {key.name!r} is a {key.type}, "
                    "which cannot count so far. Ask for fewer --rows."
                )

    @contextlib.contextmanager
    def drafted(self, tables: Sequence[OutTable]) -> Iterator[None]:
        started = {self._name(x.table.name, x.definition): x for x in map(Started.of, tables)}
        with self._target(commit=True) as target:
            self._clear(target, {name: x.definition for name, x in started.items()})
            notes = Loader(target).load(started)
            yield
        for note in notes:
            warn(note, "release" if any(x.is_drawn for x in tables) else "data")

    def _name(self, name: str, definition: Definition | None) -> str:
        if name and self.place.table:
            raise self._refusal("names one table, but there are linked tables. Leave ?table= out.")
        return name or self.place.table or (definition and definition.name) or "data"

    def _clear(self, target: Target, tables: Mapping[str, Definition | None]) -> None:
        session, most = target.session, _NAME_BYTES.get(self.place.engine, 0)
        rule = (
            f"a table's, which has at most {most} bytes" if most else "one that starts with sqlite_"
        )
        check_names(self.place.given, tables, r"(?i)(?!sqlite_)[^\x00]+", rule, most=most)
        fold = str if self.place.engine in ("postgresql", "mysql") else str.casefold
        taken = {x: kind for x, kind in session.names().items() if fold(x) in map(fold, tables)}
        listed = ", ".join(map(repr, taken))
        if taken and any(x and x.home == session.home for x in tables.values()):
            raise self._refusal(
                f"is where the real rows were read, so {listed} is never replaced. {_ELSEWHERE}"
            )
        if taken and {*taken.values()} != {"table"}:
            raise self._refusal(
                f"has a view or a partition among {listed}. Choose another database."
            )
        if taken and not self.place.may_replace:
            raise self._refusal(
                f"has {listed} already. Give --replace, or choose another database."
            )
        target.remove(list(taken))

    @contextlib.contextmanager
    def _target(self, commit: bool = False) -> Iterator[Target]:
        """Without `commit`, or after a failure, all is as it was, and a new file is gone again."""
        file = self.place.file
        with contextlib.ExitStack() as undo:
            if file and not file.exists():
                undo.callback(file.unlink, missing_ok=True)
            with contextlib.closing(self._session()) as session, session.explained():
                target = _TARGETS[self.place.engine](session)
                undo.callback(target.abandon)
                yield target
                if commit:
                    target.commit()
                    undo.pop_all()

    def _session(self) -> Session:
        return SESSIONS[self.place.engine](self.place, writes=True)

    def _refusal(self, problem: str) -> OutputError:
        return OutputError(f"{self.place} {problem}").of(self.place.given)


def _home_of(address: Address) -> str:
    with contextlib.closing(SESSIONS[address.engine](address)) as session, session.explained():
        return session.home


def _integer_key(table: Definition | None) -> SqlColumn | None:
    if table is None or not table.is_strict:
        return None
    return next((x for x in table.columns if (x.kind, x.name) == ("integer", *table.primary)), None)


class _Draft(SqlOutput):
    """A new SQLite file. Its name goes once it is open, so that a kill leaves no rows. Windows does
    not allow that."""

    def _session(self) -> Session:
        session = super()._session()
        session.connection.executescript("PRAGMA journal_mode = MEMORY; PRAGMA synchronous = OFF")
        if os.name != "nt" and self.place.file:
            self.place.file.unlink()
        session.address = replace(self.place, file=Path(self.place.given))  # For messages.
        return session


def write_sqlite(file: BinaryIO, tables: Sequence[OutTable], path: PathLike) -> None:
    """The library wants a path, so there is a hidden draft beside `path`."""
    handle, name = tempfile.mkstemp(".part", ".", Path(path).resolve().parent)
    try:
        with os.fdopen(handle, "rb") as draft:
            _Draft(Address("sqlite", path, Path(name))).write(tables)
            shutil.copyfileobj(draft, file)
    finally:
        Path(name).unlink(missing_ok=True)
