"""A connection, and what each engine does in its own way. Transactions are begun in SQL."""

import contextlib
import hashlib
import itertools
import re
import warnings
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import polars as pl

from tabveil.io.read import frames
from tabveil.io.read.cells import Cells
from tabveil.io.read.definition import Definition, SqlColumn
from tabveil.io.read.sql.address import Address
from tabveil.runtime.errors import InputError, OutputError, TabveilError

BATCH_CELLS, BATCH_BYTES = 200_000, 16_000_000
"""So many are Python objects at one time."""
_FAULTS = {
    "password authentication|no password supplied|using password|login failed|pg_hba": (
        "the server refused the login",
        "Check the user's name and the password.",
    ),
    "permission denied|must be owner|command denied|access denied|read.?only|permission was": (
        "a right is missing",
        "Ask for {rights}, or use another account.",
    ),
    "connection failed|can't connect|resolve host|timeout expired|connection is bad": (
        "no connection was made",
        "Check the host, the port and the database's name, and that the server runs.",
    ),
    "terminating connection|server closed|connection (is|was) (closed|lost|killed)|gone away|"
    "lost connection|consuming input failed|link failure": (
        "the connection was lost",
        "Try again once the server is back.",
    ),
    "lock": ("another program holds a lock", "Try again when it has finished."),
}
"""By the words of the servers and their drivers: the cause and the remedy."""


class Session:
    """Each engine is a subclass. As it stands, this is the SQL standard by way of SQLAlchemy."""

    snapshot: ClassVar[Sequence[str]]
    """Begins a transaction that sees one state of all tables, and can change none."""
    settings: ClassVar[Sequence[str]] = ()
    """They make the spelling of values the same on every server."""
    as_text: ClassVar[dict[str, str]]
    """By kind, the SQL that gives a cell's text. Bytes are in hexadecimal. "" is for the rest."""
    as_bytes: ClassVar[str]
    """Gives a cell that sorts by its bytes, so that only equal ones tie."""
    identity: ClassVar[str]
    """Asks what tells this database from all others, by whatever name it is reached."""
    current_schema: ClassVar[str] = "SELECT current_schema()"
    connection: Any
    """SQLAlchemy's for a server, and else the driver's."""

    def __init__(self, address: Address, writes: bool = False) -> None:
        self.address, self.writes = address, writes
        with self.explained():
            self.cursor = self._connect()
            for setting in self.settings:
                self.run(setting)

    def _connect(self) -> Any:
        """Sets `connection`, and gives the cursor."""
        import sqlalchemy

        engine, url = self.address.given, self.address.url
        if getattr(engine, "driver", None) != url.get_driver_name():
            engine = sqlalchemy.create_engine(
                url, poolclass=sqlalchemy.NullPool, connect_args=self._arguments()
            )
        self.connection = engine.connect().execution_options(isolation_level="AUTOCOMMIT")
        self.connection.detach()  # Our settings must not go back to the user's pool.
        return self.connection.connection.cursor()

    def _arguments(self) -> dict[str, Any]:
        return {}

    def close(self) -> None:
        """Whatever is not committed is rolled back."""
        with contextlib.suppress(Exception):  # It may be lost already.
            if self.address.url is None:
                self.connection.close()
                return
            wire = self.connection.connection.dbapi_connection
            self.connection.invalidate()  # It would wait for a statement that was interrupted.
            wire.close()

    def run(self, sql: str) -> list[Any]:
        self.cursor.execute(sql)
        return list(self.cursor.fetchall()) if self.cursor.description else []

    @cached_property
    def schema(self) -> str:
        return self.address.schema or self.run(self.current_schema)[0][0] or ""

    @cached_property
    def home(self) -> str:
        place = self.address.file.resolve() if self.address.file else self.run(self.identity)
        return hashlib.sha256(repr((place, self.schema)).encode()).hexdigest()[:16]

    def quoted(self, name: str) -> str:
        return '"' + name.replace('"', '""') + '"'

    def listed(self, names: Iterable[str]) -> str:
        return ", ".join(map(self.quoted, names))

    def qualified(self, name: str) -> str:
        return f"{self.quoted(self.schema)}.{self.quoted(name)}"

    def literal(self, text: str) -> str:
        return "'" + text.replace("'", "''") + "'"

    def names(self) -> dict[str, str]:
        """The tables, and with the word for each, whatever else has rows."""
        query = "SELECT table_name, table_type FROM information_schema.tables WHERE table_schema = "
        found = self.run(query + self.literal(self.schema))
        return {x: "view" if "VIEW" in kind else "table" for x, kind in sorted(map(tuple, found))}

    def definitions(self, names: Sequence[str]) -> dict[str, Definition]:
        raise NotImplementedError

    def described(self, query: str) -> tuple[SqlColumn, ...]:
        """The columns of a query."""
        self.run(f"SELECT * FROM ({query}\n) AS own WHERE 1 = 0")
        return tuple(SqlColumn(x[0], "", "free") for x in self.cursor.description)

    def view(self, name: str) -> str:
        """Its SQL, if this user may see that."""
        found = self.run(
            "SELECT view_definition FROM information_schema.views WHERE table_schema = "
            f"{self.literal(self.schema)} AND table_name = {self.literal(name)}"
        )
        return "".join(x or "" for (x,) in found)

    def selected(self, definition: Definition) -> list[str]:
        """The SQL for each column's text, of a table that is called `own`."""
        templates = ((x, self.as_text.get(x.kind, self.as_text[""])) for x in definition.columns)
        return [template.format(f"own.{self.quoted(x.name)}") for x, template in templates]

    def texts(self, definition: Definition, links: Collection[str] | None) -> dict[str, str]:
        """`selected`, by name. `links` is as in `Expected`."""
        return dict(zip(definition.by_name, self.selected(definition), strict=True))

    def order(self, definition: Definition) -> list[str]:
        """Two rows' places among each other follow from those two rows alone."""
        cells = [self.as_bytes.format(x) for x in self.selected(definition)]
        return [f"own.{self.quoted(name)}" for name in definition.primary] or cells

    def batches(self, cells: Collection[str], rest: str) -> Iterator[list[Cells]]:
        """The rows of `SELECT cells rest` as they come, a few at a time."""
        self.cursor.execute(f"SELECT {', '.join(cells)} {rest}")
        count = 10
        while rows := self.cursor.fetchmany(count):
            yield (batch := [_cells(values) for values in zip(*rows, strict=True)])
            size = 1 + sum(int(x.texts.estimated_size()) for x in batch)
            count = max(min(BATCH_CELLS // len(cells), count * BATCH_BYTES // size), 1)

    def is_fault(self, error: BaseException) -> bool:
        """Whether it is the engine's, the driver's or SQLAlchemy's."""
        drivers = r"_?(sqlalchemy|psycopg|pymysql|mssql|pymssql|pyodbc|duckdb|sqlite3)"
        return bool(re.match(drivers, type(error).__module__))

    @contextlib.contextmanager
    def explained(self, reads_rows: bool = False) -> Iterator[None]:
        """One message for a fault. The library's own error stays out of the traceback."""
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Did not recognize|Unknown schema|Skipped")
                yield
        except Exception as error:
            if not self.is_fault(error):
                raise
            raise self._explanation(getattr(error, "orig", None) or error, reads_rows) from None

    def words_of(self, error: BaseException) -> str:
        words = str(error.args[-1] if error.args else error).strip().partition("\n")[0].rstrip(".")
        url = self.address.url
        for secret in filter(None, [url.password, url.query.get("password")] if url else []):
            words = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", "***", words)
        return words

    def _explanation(self, error: BaseException, reads_rows: bool) -> TabveilError:
        words = self.words_of(error)
        found = (x for pattern, x in _FAULTS.items() if re.search(rf"\b({pattern})", words, re.I))
        cause, remedy = next(found, ("the database refused", "Correct that, and try again."))
        if reads_rows:  # A cast that fails quotes its cell.
            words = re.sub(r"""(?<!\w)['"\d].*""", "...", words)
        rights = "the right to create and fill tables there" if self.writes else "SELECT there"
        kind, verb = (OutputError, "write to") if self.writes else (InputError, "read")
        message = f"Cannot {verb} {self.address}: {cause} ({words or 'it gave no reason'}). "
        return kind(message + remedy.format(rights=rights)).of(self.address.given)


def csv_batches(lines: Iterable[bytes], width: int) -> Iterator[list[Cells]]:
    """From rows that the server has spelled as CSV, so that no cell becomes a Python object."""
    header = f"{','.join(map(str, range(width)))}\n".encode()
    held = bytearray(header)
    for line in itertools.chain(lines, [b""]):
        held += line
        if len(held) > BATCH_BYTES or not line:
            yield [Cells.of(column) for column in pl.read_csv(bytes(held), infer_schema=False)]
            held = bytearray(header)


def _cells(values: Iterable[object]) -> Cells:
    seen: dict[object, int] = {}
    index = np.array([seen.setdefault(x, len(seen)) for x in values], np.uint32)
    return Cells.of(pl.Series([_text(value) for value in seen], dtype=pl.String)).at(index)


def _text(value: object) -> str:
    """Equal values have one spelling, so the row that comes first has no say: 7.0 is 7."""
    if isinstance(value, bytes):
        return value.hex()
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() else frames.positional(value)
    return "" if value is None else str(value)
