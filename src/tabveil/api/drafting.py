"""`draft_schema`: all that its command does."""

from collections.abc import Sequence
from typing import Any

from tabveil.io.read.cells import remark_lines
from tabveil.io.read.database import chosen, places_of
from tabveil.io.read.dialect import Dialect
from tabveil.noiseless.reading import read_source
from tabveil.profile.draft import drafted_source
from tabveil.profile.draft_tables import drafted_tables
from tabveil.profile.several import database_in, read_tables
from tabveil.runtime.errors import SettingError
from tabveil.runtime.events import entry_point, warn
from tabveil.runtime.files import PathLike, check_outputs, replacing


@entry_point
def draft_schema(
    data: Any,
    output: PathLike | None = None,
    *,
    people: str | None = None,
    person: str | None = None,
    table: str | Sequence[str] | None = None,
    query: str | None = None,
    dialect: Dialect | None = None,
) -> str:
    """A schema to edit, as TOML. It is read off the data without noise, so review it before use.

    Args:
        data: A path, or a pandas, Polars or Arrow table. For linked tables, a dictionary of those,
            a folder, a workbook or a SQL database: the draft then has their links too.
        output: A file to write it to.
        people: Of linked tables, the one whose rows are the people. It is asked for if in doubt.
        person: The column that names the people, if they have several rows in a table that stands
            alone or at the top. By default, one that looks like a repeated id.
        table, query: Of a SQL database: one table or view, some of its tables, or a SELECT.
        dialect: How to read a file, where that cannot be worked out.
    """
    data, dialect = chosen(data, table, query), dialect or Dialect()
    if database := database_in(data, dialect):
        check_outputs([output], places_of(*database.data.values()))
        tables, remarks = read_tables(database, dialect)
        text, doubts = drafted_tables(
            tables, database.catalogue, dialect.date_order, people, person
        )
    elif people is not None:
        raise SettingError(
            "--people names one of several tables. For one, give --person COLUMN.", "people"
        )
    else:
        check_outputs([output], places_of(data))
        source = read_source(data, dialect)
        text, doubts = drafted_source(source, dialect.date_order, person)
        remarks = remark_lines(source.value_counts.remarks)
    if output is not None:
        with replacing(output) as file:
            file.write(text.encode())
    for message in (*remarks, *doubts):
        warn(message)
    return text
