"""What `--prior` names: a public table or database, or a release. Its rows are read as they are."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tabveil.io import archive
from tabveil.io.read.database import Database, chosen, is_database, open_database
from tabveil.io.read.dialect import Dialect
from tabveil.io.read.header import NOTHING, Expected
from tabveil.io.read.source import Source, open_source
from tabveil.io.read.sql.tables import SqlTable
from tabveil.runtime.errors import SettingError, TabveilError
from tabveil.runtime.files import path_of
from tabveil.synth.linked import store
from tabveil.synth.linked.record import TreeRecord
from tabveil.synth.run.release import Release


@dataclass(frozen=True)
class Prior:
    given: Any
    """A `Database`, one table as `open_source` takes it, or a release's file."""
    release: TreeRecord | None
    dialect: Dialect

    @classmethod
    def beside(cls, data: Any, given: Any, dialect: Dialect) -> "Prior":
        """Of the same shape as the private `data`: one table, or several. No row is read yet."""
        # The flags that say how to read a file are the private one's. This one's is worked out.
        dialect, path = Dialect(date_order=dialect.date_order), path_of(given)
        if isinstance(given, Release):
            return cls(None, given._record, dialect)
        if path is not None and Path(path).suffix.lower() == ".tvl":
            return cls(given, archive.read(path, store.load), dialect)
        several = isinstance(data, Database)
        usual = data.definition.name if isinstance(data, SqlTable) else ""
        given = chosen(given, several=several, usual=usual)
        if not several and is_database(given, False):
            raise SettingError(
                "The data is one table, but the prior is a database. Give one of its tables.",
                "prior",
            )
        return cls(open_database(given) if several else given, None, dialect)

    def source(self, table: str, expected: Expected = NOTHING) -> Source | None:
        """The public rows for the private `table`, if there are any."""
        try:
            if isinstance(self.given, Database):
                found = table in self.given.tables
                return self.given.source(table, self.dialect, expected) if found else None
            return None if self.release else open_source(self.given, self.dialect, expected)
        except TabveilError as error:
            raise error.within("In the prior") from None
