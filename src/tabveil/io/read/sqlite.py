"""A SQLite file: its declared keys, and each table in slices of rows.

Any cell may hold anything, whatever its column's declared type. So a column's storage follows
from the declaration alone, and each cell is spelled by its own value alone.
"""

import contextlib
import hashlib
import itertools
import os
import sqlite3
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path, PurePath
from urllib.parse import quote

import numpy as np
import polars as pl

from tabveil.io.read import frames
from tabveil.io.read.cells import Cells, Layout, Storage, Table
from tabveil.io.read.keys import Catalogue, Key, Keys, Link
from tabveil.io.read.parts import Stream, changed
from tabveil.runtime import limits
from tabveil.runtime.errors import InputError

MARK = b"SQLite format 3\x00"
INTEGER = "INTEGER"
_ROW_IDS = ("rowid", "_rowid_", "oid")
_BATCH_CELLS = 200_000
_ID_BYTES = 32
"""A longer blob is no key, and only its digest is kept."""
_AFFINITIES = (
    (("INT",), Storage("", native=INTEGER)),
    (("CHAR", "CLOB", "TEXT"), Storage("", "text", "String")),
    (("BLOB",), Storage("", "opaque", "Binary")),
    (("REAL", "FLOA", "DOUB"), Storage("", "real", "Float64")),
)
"""SQLite's own rules, in their order. Any other column, such as a DATE, is read as a CSV's is.
So is an INTEGER one, as it keeps 0.25 and any word."""
_COLLATIONS = ("BINARY", "NOCASE", "RTRIM")
"""Those that SQLite has without the program that made the file."""


def is_sqlite(path: Path) -> bool:
    """A pipe is not looked at, as it can be read only once."""
    with contextlib.suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(len(MARK)) == MARK
    return False


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def catalogue(path: Path) -> Catalogue:
    with _opened(path) as connection:
        tables = _tables(connection)
        keys = {name: _keys(connection, name, tables) for name in tables}
        query = "SELECT name, type FROM sqlite_master WHERE type != 'trigger' AND NOT rootpage"
        unread = {
            name: f"It is a {'view' if kind == 'view' else 'virtual table'}, which is not read, as "
            "one of its rows could stand for several people. If none does, copy it to a table "
            "with CREATE TABLE ... AS SELECT."
            for name, kind in connection.execute(query)
        }
        return Catalogue(path, tables, keys, unread)


def stream(path: Path, table: str) -> Stream:
    name, file = f"The table {table!r} of {path}", path.resolve()
    with _opened(file) as connection:
        declared = _columns(connection, table)
        storage = [_storage(*pair) for pair in declared.items()]
        blank = [Cells.each(pl.Series([""]))] * len(storage)
        layout = frames.table_of(name, storage, blank, "file").layout
        links = _links(connection, table)
        selected = tuple(links.get(column, quoted(column)) for column in declared)
        clauses = _slices(connection, table, declared)
        parts = [Slice(file, layout, selected, x, _stamps(file)) for x in clauses]
    return Stream(name, layout, lambda: parts).guarded([file])


@dataclass(frozen=True)
class Slice:
    """A part: some consecutive rows of one table."""

    file: Path
    layout: Layout
    selected: tuple[str, ...]
    """The SQL for each column of `layout`."""
    clause: str
    stamps: tuple[bytes, ...]
    """The file's state, as the driver saw it."""

    def read(self, names: Collection[str]) -> Table:
        wanted = {n: x for n, x in zip(self.layout.names, self.selected, strict=True) if n in names}
        places: list[dict[object, int]] = [{} for _ in wanted]
        index = [[np.zeros(0, np.uint32)] for _ in wanted]
        with _opened(self.file) as connection:
            rows = connection.execute(f"SELECT {', '.join(wanted.values())} {self.clause}")
            while batch := rows.fetchmany(_BATCH_CELLS // len(wanted)):
                for values, seen, found in zip(
                    zip(*batch, strict=True), places, index, strict=True
                ):
                    found.append(
                        np.array([seen.setdefault(x, len(seen)) for x in values], np.uint32)
                    )
            if _stamps(self.file) != self.stamps:
                raise changed(self.file)
        cells = (_cells(seen, np.concatenate(x)) for seen, x in zip(places, index, strict=True))
        return Table(self.layout, dict(zip(wanted, cells, strict=True)))


def _cells(values: Iterable[object], index: np.ndarray) -> Cells:
    once = Cells.of(pl.Series([_text(value) for value in values], dtype=pl.String))
    return Cells(once.texts, once.index[index])


def _text(value: object) -> str:
    """Equal values have one spelling, so the row that comes first has no say: 7.0 is 7."""
    if isinstance(value, bytes):
        return (value if len(value) <= _ID_BYTES else hashlib.sha256(value).digest()).hex()
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() else frames.positional(value)
    return "" if value is None else str(value)


def _storage(name: str, declared: str) -> Storage:
    fitting = (x for words, x in _AFFINITIES if any(word in declared.upper() for word in words))
    return replace(next(fitting, Storage("")), name=name)


def _tables(connection: sqlite3.Connection) -> tuple[str, ...]:
    found = connection.execute(
        "SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage > 0 "
        r"AND name NOT LIKE 'sqlite\_%' ESCAPE '\' ORDER BY rowid"
    )
    return tuple(name for (name,) in found)


def _columns(connection: sqlite3.Connection, table: str) -> dict[str, str]:
    """Each column's declared type."""
    return dict(connection.execute("SELECT name, type FROM pragma_table_xinfo(?)", [table]))


def _keys(connection: sqlite3.Connection, table: str, tables: Collection[str]) -> Keys:
    primary, lookups = _primary(connection, table), _foreign(connection, table, tables)
    unique = tuple(x for x in _unique(connection, table) if x != primary)
    return Keys(primary, None, tuple(dict.fromkeys(lookups)), unique)


def _primary(connection: sqlite3.Connection, table: str) -> Key:
    query = "SELECT name FROM pragma_table_xinfo(?) WHERE pk ORDER BY pk"
    return tuple(name for (name,) in connection.execute(query, [table]))


def _unique(connection: sqlite3.Connection, table: str) -> dict[Key, Key]:
    """The columns that the file holds unique, and the collation of each."""
    rows = connection.execute(
        "SELECT i.name, c.name, upper(c.coll) FROM pragma_index_list(?) AS i, "
        'pragma_index_xinfo(i.name) AS c WHERE i."unique" AND NOT i.partial AND c."key" '
        "ORDER BY i.origin = 'c', i.name, c.seqno",
        [table],
    )
    found: dict[Key, Key] = {}
    for _, group in itertools.groupby(rows, lambda row: row[0]):
        _, columns, collations = zip(*group, strict=True)
        if None not in columns:  # An index on an expression.
            found.setdefault(columns, collations)
    if len(primary := _primary(connection, table)) == 1:  # The row id needs no index.
        found.setdefault(primary, ("BINARY",))
    return found


def _foreign(connection: sqlite3.Connection, table: str, tables: Collection[str]) -> Iterator[Link]:
    """A declaration may spell names in another case, or name what is not there."""
    query = 'SELECT name FROM pragma_table_xinfo(?) WHERE "notnull"'
    filled = {name for (name,) in connection.execute(query, [table])}
    query = 'SELECT id, "table", "from", "to" FROM pragma_foreign_key_list(?) ORDER BY id DESC, seq'
    rows = connection.execute(query, [table]).fetchall()
    for (_, written), group in itertools.groupby(rows, lambda row: row[:2]):
        _, _, own, theirs = zip(*group, strict=True)
        for parent in _as_declared([written], tables):
            theirs = _primary(connection, parent) if None in theirs else theirs
            theirs = _as_declared(theirs, _columns(connection, parent))
            if len(theirs) == len(own):
                yield Link(own, parent, theirs, filled >= {*own})


def _links(connection: sqlite3.Connection, table: str) -> dict[str, str]:
    """SQL that reads a declared link as the key that it names, where the two may be spelled apart.

    SQLite compares them by the key's affinity and collation: '007' may name 7, and 'ab' 'AB'. The
    key is unique under that comparison, so only the row that is named has a say in the reading.
    It may be another person's, unless it is the parent. So a column that also serves another link
    is read as it stands, and so is a link of the table to itself.
    """
    found, declared, tables = {}, _columns(connection, table), _tables(connection)
    links = dict.fromkeys(_foreign(connection, table, tables))
    uses = Counter(x for link in links for x in link.columns)
    if len(links) > 1:
        inward = (x for name in tables for x in _foreign(connection, name, tables))
        uses.update(x for link in inward if link.table == table for x in link.key)
    for columns, other, key, _ in (x for x in links if all(uses[y] == 1 for y in x.columns)):
        collations, types = _unique(connection, other).get(key, ("",)), _columns(connection, other)
        if other == table or not {*collations} <= {*_COLLATIONS}:
            continue
        parts = list(zip(columns, key, collations, strict=True))
        # The plus takes the link's own affinity away.
        match = " AND ".join(
            f"parent.{quoted(y)} COLLATE {z} = +own.{quoted(x)}" for x, y, z in parts
        )
        for own, theirs, collation in parts:
            if collation != "BINARY" or _storage("", declared[own]) != _storage("", types[theirs]):
                found[own] = (
                    f"coalesce((SELECT parent.{quoted(theirs)} FROM {quoted(other)} AS parent "
                    f"WHERE {match}), own.{quoted(own)})"
                )
    return found


def _as_declared(names: Iterable[str], known: Collection[str]) -> tuple[str, ...]:
    """SQLite folds the case of ASCII letters only."""
    return tuple(x for name in names for x in known if x.encode().lower() == name.encode().lower())


def _slices(connection: sqlite3.Connection, table: str, columns: Collection[str]) -> list[str]:
    """The order is spelled out, lest an index on the columns that are asked for give another."""
    source, most = f"FROM {quoted(table)} AS own NOT INDEXED", limits.part_rows(len(columns))
    row_id = next((x for x in _ROW_IDS if not _as_declared([x], columns)), None)
    keyed = connection.execute("SELECT count(*) FROM pragma_index_info(?)", [table]).fetchone()[0]
    if keyed or row_id is None:  # WITHOUT ROWID
        order = ", ".join(map(quoted, _primary(connection, table) or columns))
        (rows,) = connection.execute(f"SELECT count(*) {source}").fetchone()
        starts = range(0, max(rows, 1), most)
        return [f"{source} ORDER BY {order} LIMIT {most} OFFSET {start}" for start in starts]
    clauses, start = [], (-(2**63),)
    while start is not None:
        clauses.append(f"{source} WHERE {row_id} >= {start[0]} ORDER BY {row_id} LIMIT {most}")
        start = connection.execute(f"SELECT {row_id} {clauses[-1]} OFFSET {most}").fetchone()
    return clauses


def _stamps(file: Path) -> tuple[bytes, ...]:
    """The header counts the changes, but for those that wait in the write-ahead log."""
    with file.open("rb") as opened:
        stamps = [opened.read(100)]
    with contextlib.suppress(FileNotFoundError), Path(f"{file}-wal").open("rb") as log:
        if start := log.read(32):
            stamps += [start, b"%d" % os.fstat(log.fileno()).st_size]
    return tuple(stamps)


def _address(path: PurePath) -> str:
    """With no host. From a network share `as_uri` makes one, which SQLite rejects."""
    return "file:///" + quote(os.fsencode(path.as_posix().removeprefix("/")), "/:")


def _access(path: Path) -> str:
    """To read a file in WAL mode, SQLite makes two others beside it, and leaves them there.

    With no log, all rows are in the file, and that is needless. A writer who comes later shows in
    `_stamps`, or in the file's time.
    """
    with path.open("rb") as file:
        has_wal_mode = file.read(20)[18:] == b"\2\2"
    return "immutable=1" if has_wal_mode and len(_stamps(path)) == 1 else "mode=ro"


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[sqlite3.Connection]:
    if not path.exists():
        raise InputError(f"{path} is gone. On a cluster, every worker needs it at that same path.")
    try:
        file = path.resolve()
        address = f"{_address(file)}?{_access(file)}"
        with contextlib.closing(sqlite3.connect(address, uri=True)) as connection:
            connection.text_factory = lambda raw: raw.decode(errors="replace")
            yield connection
    except sqlite3.Error as error:
        raise InputError(
            f"Cannot read {path}: {error}. Close the programs that write to it, or export it again."
        ) from None
