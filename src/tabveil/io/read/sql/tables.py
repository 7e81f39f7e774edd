"""What the steward chose of a SQL database: its tables, some of them, a view or a query."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from tabveil.io.read.definition import Definition
from tabveil.io.read.dialect import Dialect
from tabveil.io.read.formats import Input
from tabveil.io.read.header import Expected
from tabveil.io.read.keys import Catalogue, Keys, Link
from tabveil.io.read.parts import Stream
from tabveil.io.read.sql.address import Address
from tabveil.io.read.sql.snapshot import Snapshot
from tabveil.runtime.errors import InputError, SettingError
from tabveil.runtime.events import when_done
from tabveil.runtime.executor import Executor
from tabveil.runtime.files import unreadable

_UNREAD = {
    "view": "It is a view, in which one row could stand for several people. Take it alone, with "
    "--table, or copy it to a table.",
    "virtual table": "It is a virtual table. Take it alone, with --table, or copy it to a table.",
    "part of another table": "It is part of another table, and is read with that one.",
}
_ROW_WISE = re.findall(
    r"\w+",
    """select from where order ordered table tablealias column star alias identifier var paren tuple
    literal null boolean array interval cast trycast datatype datatypeparam collate case if coalesce
    nullif and or not eq neq gt gte lt lte nullsafeeq nullsafeneq is in any all between like ilike
    escape regexplike add sub mul div intdiv mod neg pow abs round floor ceil sqrt ln log exp least
    greatest lower upper trim length substring left right concat dpipe replace extract year month
    day date datediff dateadd datesub datetrunc timestamptrunc timetostr tsordstodate
    tsordstotimestamp currentdate currenttimestamp""",
)
"""SQLGlot's names for the forms that make at most one row of a row, from that row alone."""


@dataclass
class SqlTable(Input):
    given: Any
    """The file, or else the `Address`."""
    snapshot: Snapshot
    rows: str
    """What follows FROM."""
    definition: Definition = field()
    owners: Mapping[str, str] | None = field(default_factory=dict)
    """The table that its rows are from, and then each of which one row may have several of them,
    with the first link on the way. None for a view or a query whose rows may depend on several."""
    is_alone: bool = False
    """Whether no other table is read, so that the transaction can end with this one."""
    _read: Stream | None = field(default=None, init=False)

    def stream(self, dialect: Dialect, expected: Expected, executor: Executor) -> Stream:
        if self._read is None:
            what = f"table {self.definition.name!r}" if self.definition.name else "query"
            name = f"The {what} of {self.given}"
            self._read = self.snapshot.stream(name, self.definition, self.rows, expected)
            if self.is_alone:
                self.snapshot.close()
        return self._read


class SqlDatabase:
    """Making it reads no row."""

    def __init__(self, address: Address) -> None:
        self.given = address.file or address
        try:
            Path(address.file or ".").stat()
        except OSError as error:
            raise unreadable(Path(str(address.file)), error) from None
        self.snapshot = Snapshot(address)
        when_done(self.snapshot.close)
        self._session = self.snapshot.session
        with self._session.explained():
            self.kinds = self._session.names()
        if not self.kinds:
            where = f" in its schema {self._session.schema!r} that this user may see"
            raise InputError(
                f"{address} holds no table{'' if address.file else where}. Check the database's "
                "name. To choose a schema, end its URL with ?schema=NAME."
            )
        self.names = tuple(name for name, kind in self.kinds.items() if kind == "table")
        unread = {name: _UNREAD[x] for name, x in self.kinds.items() if x != "table"}
        self._catalogue = Catalogue(self.given, self.names, unread=unread)

    def __contains__(self, name: str) -> bool:
        return name in self.kinds

    def tables(self, names: Sequence[str]) -> dict[str, SqlTable]:
        session = self._session
        with session.explained():
            found = session.definitions(names)
            return {name: self._table(found[name], session.qualified(name)) for name in names}

    def catalogue(self, tables: dict[str, SqlTable], chosen: Sequence[str]) -> Catalogue:
        """If some tables are `chosen`, the others are excluded."""
        for name in (x for x in chosen if x not in tables):
            hint = self._catalogue.hint(name)
            raise SettingError(f"{self.given} has no table {name!r}. {hint}", "table")
        keys = {name: _keys_of(x.definition, self.names) for name, x in tables.items()}
        excluded = tuple(x for x in tables if chosen and x not in chosen)
        return replace(self._catalogue, keys=keys, excluded=excluded)

    def table(self, name: str) -> SqlTable:
        """A table or a view, alone."""
        if name not in self:
            hint = Catalogue(self.given, tuple(self.kinds)).hint(name)
            raise SettingError(f"{self.given} has no table {name!r}. {hint}", "table")
        table = self.tables([name])[name]
        with self._session.explained():
            source = self._source(self._session.view(name)) if self.kinds[name] == "view" else name
            return replace(table, owners=self._owners(source), is_alone=True)

    def query(self, text: str) -> SqlTable:
        session, text = self._session, text.strip().rstrip(";")
        with session.explained():
            owners = self._owners(self._source(text))
            definition = Definition(session.address.engine, "", session.described(text))
            table = self._table(definition, f"({text}\n)")
        if len(definition.by_name) < len(definition.columns):
            raise SettingError("The query repeats a column's name. Rename one with AS.", "query")
        return replace(table, owners=owners, is_alone=True)

    def _table(self, definition: Definition, rows: str) -> SqlTable:
        return SqlTable(
            self.given, self.snapshot, rows, replace(definition, home=self._session.home)
        )

    def _source(self, query: str) -> str | None:
        """The table of which each row of the result is one row. None if that is not sure."""
        from sqlglot import exp

        from tabveil.io.read.sql.parsing import parsed

        trees = parsed(query, self._session.address.engine)
        trees = [
            x.expression if isinstance(x, exp.Create) and x.kind == "VIEW" else x for x in trees
        ]
        if len(trees) > 1 or (trees and not isinstance(trees[0], exp.Query)):
            raise SettingError("--query takes one SELECT statement. Give one.", "query")
        nodes = [*trees[0].walk()] if trees else []
        is_plain = (
            all(x.key in _ROW_WISE for x in nodes)
            and sum(x.key == "select" for x in nodes) == 1
            # SQLite's `x IN other_table`, and MySQL's modifiers and comments that it executes.
            and not any(x.args.get("field") or x.args.get("operation_modifiers") for x in nodes)
            and not re.search(r"/\*M?!", query)
        )
        tables = [x for x in nodes if is_plain and isinstance(x, exp.Table)]
        source = tables[0] if len(tables) == 1 else None
        if source is None or source.db not in ("", self._session.schema):
            return None
        alike = (x for x in self.names if x.casefold() == source.name.casefold())
        return source.name if source.name in self.names else next(alike, None)

    def _owners(self, name: str | None) -> dict[str, str] | None:
        """As `SqlTable.owners`."""
        if name is None:
            return None
        ways, seen, found = [(name, "", False)], {name}, dict[str, str]()
        for table, first, is_many in ways:
            own = self._session.definitions([table])[table]
            for link in (x for x in own.of("foreign") if x.table not in seen):
                is_one = any({*x.columns} <= {*link.columns} for x in own.of("primary", "unique"))
                way = link.table, first or link.columns[0], is_many or not is_one
                found |= {link.table: way[1]} if way[2] else {}
                ways += [way] if link.table in self.names else []
                seen.add(link.table)
        return {name: ""} | found


def _keys_of(table: Definition, tables: Sequence[str]) -> Keys:
    links = (
        Link(x.columns, x.table, x.key, all(table.by_name[name].required for name in x.columns))
        for x in table.of("foreign")
        if x.table in tables
    )
    unique = (x.columns for x in table.of("unique") if x.columns != table.primary)
    return Keys(table.primary, None, tuple(dict.fromkeys(links)), tuple(dict.fromkeys(unique)))
