"""What a form may know of an input: its tables' names, columns and keys. None of it is a row."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from tabveil.columns import names
from tabveil.io.read.cells import Layout, Storage
from tabveil.io.read.dialect import Dialect
from tabveil.io.read.header import NOTHING
from tabveil.io.read.keys import Catalogue, Keys
from tabveil.runtime.events import entry_point


@dataclass(frozen=True)
class Outline:
    columns: dict[str, list[str]]
    """Of each table. A lone table has no name."""
    declared: dict[str, Keys] = field(default_factory=dict)
    """The keys that a SQL database declares."""
    is_sql: bool = False

    @property
    def is_linked(self) -> bool:
        return "" not in self.columns

    @property
    def named_ids(self) -> list[str]:
        """The columns of a lone table that are named as a person's id is."""
        return [name for name in self.columns[""] if names.is_person_id(name)]

    @property
    def _catalogue(self) -> Catalogue:
        return Catalogue("The database", tuple(self.columns), self.declared)

    def proposed_tables(self, people: str | None = None) -> dict[str, dict[str, Any]]:
        """A schema's `[tables]`, from names and declared keys alone. The people's comes first."""
        from tabveil.profile import guess_names

        keys = guess_names.keys_by_name(self.columns, self._catalogue)
        widest = sorted(keys, key=lambda x: -len(self.columns[x]))  # Before a sheet of notes.
        people = people or guess_names.likely_people({x: keys[x] for x in widest})
        return guess_names.tables_below(keys, people)

    def check(self, options: Mapping[str, Any]) -> None:
        """Refuse the options of `synthesize` that disagree with each other or with the names."""
        from tabveil.synth.request import Request
        from tabveil.synth.run.synthesis import check_headers

        layouts = {name: Layout(tuple(map(Storage, x))) for name, x in self.columns.items()}
        check_headers(layouts, self._catalogue if self.is_linked else None, Request.of(options))


@entry_point
def outline_of(data: Any, table: str | None, query: str | None, dialect: Dialect) -> Outline:
    """Of a text file, only the first lines are read."""
    from tabveil.io.read.database import Database, chosen
    from tabveil.io.read.formats import is_input, open_stream
    from tabveil.profile.several import database_in

    def header(one: Any) -> list[str]:
        declared = one.definition if is_input(one) else None
        return list(
            declared.by_name if declared else open_stream(one, dialect, NOTHING).layout.names
        )

    data = chosen(data, table, query)
    is_sql = is_input(data) or isinstance(data, Database)
    if (database := database_in(data, dialect)) is None:
        return Outline({"": header(data)}, is_sql=is_sql)
    columns = {name: header(one) for name, one in database.tables.items()}
    return Outline(columns, dict(database.catalogue.keys), is_sql)
