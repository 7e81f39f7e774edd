"""A SQLite file, through the standard library, so that it needs no extra.

Any cell may hold anything, whatever its column's declared type. So a column's storage follows
from the declaration alone, and each cell is spelled by its own value alone.
"""

import itertools
import os
import re
import sqlite3
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path, PurePath
from typing import Any
from urllib.parse import quote

from tabveil.io.read.cells import Cells, Storage
from tabveil.io.read.definition import Constraint, Definition, Kind, SqlColumn, kind_of
from tabveil.io.read.keys import Key
from tabveil.io.read.parts import changed
from tabveil.io.read.sql.reflection import actions_of, checks_in
from tabveil.io.read.sql.session import Session

INTEGER = "INTEGER"
_AFFINITIES = (
    (("INT",), Storage("", native=INTEGER)),
    (("CHAR", "CLOB", "TEXT", "BLOB"), Storage("", "text", "String")),
    (("REAL", "FLOA", "DOUB"), Storage("", "real", "Float64")),
)
"""SQLite's own rules, in their order. Any other column, such as a DATE, is read as a CSV's is.
So is an INTEGER one, as it keeps 0.25 and any word."""
_COLLATIONS = ("BINARY", "NOCASE", "RTRIM")
"""Those that SQLite has without the program that made the file."""


def storage_of(declared: str) -> Storage:
    fitting = (x for words, x in _AFFINITIES if any(word in declared.upper() for word in words))
    return next(fitting, Storage(""))


def _kind(declared: str) -> Kind:
    """What the type's name suggests. BLOB SUB_TYPE TEXT is text, by its affinity."""
    kind = "text" if re.search("(?i)char|clob|text", declared) else kind_of(declared)
    return "free" if kind in ("other", "json", "uuid") else kind


class Sqlite(Session):
    snapshot = ("BEGIN",)
    as_text = {"": "{}"}  # noqa: RUF012
    as_bytes = "{} COLLATE BINARY"
    current_schema = "SELECT 'main'"

    def _connect(self) -> Any:
        """To read a file in WAL mode, SQLite makes two others beside it, and leaves them there.

        With no log, all rows are in the file, and it is read without locks. A writer who comes
        later then shows in `_stamp`.
        """
        self._file = file = Path(str(self.address.file)).resolve()
        access, self._first_stamp = "mode=rwc" if self.writes else "mode=ro", None
        if not self.writes:
            with file.open("rb") as opened:
                has_wal_mode = opened.read(20)[18:] == b"\2\2"
            if has_wal_mode and not self._stamp()[0]:
                access, self._first_stamp = "immutable=1", self._stamp()
        uri = f"{_address(file)}?{access}"
        self.connection = sqlite3.connect(
            uri, isolation_level=None, check_same_thread=False, uri=True
        )
        self.connection.text_factory = lambda raw: raw.decode(errors="replace")
        return self.connection.cursor()

    def _stamp(self) -> tuple[int, int, int]:
        log, status = Path(f"{self._file}-wal"), self._file.stat()
        return log.stat().st_size if log.exists() else 0, status.st_size, status.st_mtime_ns

    def batches(self, cells: Collection[str], rest: str) -> Iterator[list[Cells]]:
        yield from super().batches(cells, rest)
        if self._first_stamp not in (None, self._stamp()):
            raise changed(self.address)

    @cached_property
    def home(self) -> str:
        """A file is told from the input by its path."""
        return os.urandom(8).hex() if self.writes else ""

    def names(self) -> dict[str, str]:
        return dict(
            self.run(
                "SELECT name, iif(rootpage OR type = 'view', type, 'virtual table') "
                "FROM sqlite_master WHERE type IN ('table', 'view') "
                r"AND name NOT LIKE 'sqlite\_%' ESCAPE '\' ORDER BY rowid"
            )
        )

    def view(self, name: str) -> str:
        """Of a table or an index too."""
        found = self.run(f"SELECT sql FROM sqlite_master WHERE name = {self.literal(name)}")
        return _uncommented(found[0][0])

    def definitions(self, names: Sequence[str]) -> dict[str, Definition]:
        return {name: self._definition(name) for name in names}

    def _definition(self, table: str) -> Definition:
        primary, columns = self._primary(table), []
        for _, name, declared, required, default, _, hidden in self._pragma("table_xinfo", table):
            declared, default = _uncommented(declared), default and _uncommented(default)
            counter: Any = "default" if (primary, declared.upper()) == ((name,), INTEGER) else ""
            column = SqlColumn(
                name, declared, _kind(declared), bool(required), default, counter=counter
            )
            columns += [] if hidden == 1 else [column]
        constraints = [Constraint("primary", columns=primary)] if primary else []
        constraints += [
            Constraint("unique", columns=x) for x in self._unique(table) if x != primary
        ]
        for _, index, is_unique, _, is_partial in self._pragma("index_list", table):
            names = tuple(name for _, _, name in self._pragma("index_info", index))
            if is_unique and (is_partial or None in names):
                terms, where = re.findall(r"(?is)\((.*?)\)\s*(?:where(.*))?$", self.view(index))[0]
                parts = () if None not in names else (terms,)
                constraints.append(
                    Constraint("unique index", index, () if parts else names, where, parts)
                )
            elif not is_unique and None not in names:
                constraints.append(Constraint("index", index, names))
        constraints += (*checks_in(self.view(table), "sqlite"), *self._foreign(table))
        return Definition("sqlite", table, tuple(columns), tuple(dict.fromkeys(constraints)))

    def _pragma(self, pragma: str, name: str) -> list[Any]:
        return self.run(f"PRAGMA {pragma}({self.quoted(name)})")

    def _types(self, table: str) -> dict[str, str]:
        return {x[1]: x[2] for x in self._pragma("table_xinfo", table)}

    def _primary(self, table: str) -> Key:
        places = sorted((x[5], x[1]) for x in self._pragma("table_xinfo", table) if x[5])
        return tuple(name for _, name in places)

    def _unique(self, table: str) -> dict[Key, Key]:
        """The columns that the file holds unique, and the collation of each."""
        rows = self.run(
            f"SELECT i.name, c.name, upper(c.coll) FROM pragma_index_list({self.literal(table)}) "
            'AS i, pragma_index_xinfo(i.name) AS c WHERE i."unique" AND NOT i.partial AND c."key" '
            "ORDER BY i.origin = 'c', i.name, c.seqno"
        )
        found: dict[Key, Key] = {}
        for _, group in itertools.groupby(rows, lambda row: row[0]):
            _, columns, collations = zip(*group, strict=True)
            if None not in columns:  # An index on an expression.
                found.setdefault(columns, collations)
        if len(primary := self._primary(table)) == 1:  # The row id needs no index.
            found.setdefault(primary, ("BINARY",))
        return found

    def _foreign(self, table: str) -> Iterator[Constraint]:
        """A declaration may spell names in another case, or name what is not there."""
        rows = sorted(self._pragma("foreign_key_list", table), key=lambda row: (-row[0], row[1]))
        for _, group in itertools.groupby(rows, lambda row: row[0]):
            _, _, (written, *_), own, theirs, on_update, on_delete, _ = zip(*group, strict=True)
            actions = actions_of({"onupdate": on_update[0], "ondelete": on_delete[0]})
            for parent in _as_declared([written], self._tables):
                theirs = self._primary(parent) if None in theirs else theirs
                if len(key := _as_declared(theirs, self._types(parent))) == len(own):
                    yield Constraint("foreign", "", own, table=parent, key=key, actions=actions)

    @cached_property
    def _tables(self) -> list[str]:
        return [name for name, kind in self.names().items() if kind == "table"]

    def texts(self, definition: Definition, links: Collection[str] | None) -> dict[str, str]:
        found = self._links(definition.name) if definition.name else {}
        allowed = {name: x for name, x in found.items() if links is None or name in links}
        return super().texts(definition, links) | allowed

    def order(self, definition: Definition) -> list[str]:
        """That in which the rows were put in, as in any other file. Some tables keep none."""
        free = [x for x in ("rowid", "_rowid_", "oid") if not _as_declared([x], definition.by_name)]
        has_ids = definition.name in self._tables and not self._pragma(
            "index_info", definition.name
        )
        return free[:1] if free and has_ids else super().order(definition)

    def _links(self, table: str) -> dict[str, str]:
        """SQL that reads a declared link as the key that it names, where their spellings may part.

        SQLite compares them by the key's affinity and collation: '007' may name 7, and 'ab' 'AB'.
        The key is unique under that comparison, so only the row that is named has a say in the
        reading. It may be another person's, unless it is the parent. So a column that also serves
        another link is read as it stands, and so is a link of the table to itself.
        """
        found, declared, quoted = {}, self._types(table), self.quoted
        links = dict.fromkeys((x.columns, x.table, x.key) for x in self._foreign(table))
        uses = Counter(x for columns, _, _ in links for x in columns)
        if len(links) > 1:
            inward = (x for name in self._tables for x in self._foreign(name))
            uses.update(x for link in inward if link.table == table for x in link.key)
        for columns, other, key in (x for x in links if all(uses[y] == 1 for y in x[0])):
            collations, types = self._unique(other).get(key, ("",)), self._types(other)
            if other == table or not {*collations} <= {*_COLLATIONS}:
                continue
            parts = list(zip(columns, key, collations, strict=True))
            # The plus takes the link's own affinity away.
            match = " AND ".join(
                f"parent.{quoted(y)} COLLATE {z} = +own.{quoted(x)}" for x, y, z in parts
            )
            for own, theirs, collation in parts:
                if collation != "BINARY" or storage_of(declared[own]) != storage_of(types[theirs]):
                    found[own] = (
                        f"coalesce((SELECT parent.{quoted(theirs)} FROM {quoted(other)} AS parent "
                        f"WHERE {match}), own.{quoted(own)})"
                    )
        return found


def _uncommented(sql: str) -> str:
    """SQLite keeps a declaration as it was typed, and a comment in it may speak of anyone."""
    pattern = r"""(?s)('[^']*'|"[^"]*"|`[^`]*`|\[[^]]*])|--[^\n]*|/\*.*?(?:\*/|$)"""
    return re.sub(pattern, lambda found: found[1] or " ", sql)


def _as_declared(names: Iterable[str], known: Collection[str]) -> tuple[str, ...]:
    """SQLite folds the case of ASCII letters only."""
    return tuple(x for name in names for x in known if x.encode().lower() == name.encode().lower())


def _address(path: PurePath) -> str:
    """With no host. From a network share `as_uri` makes one, which SQLite rejects."""
    return "file:///" + quote(os.fsencode(path.as_posix().removeprefix("/")), "/:")
