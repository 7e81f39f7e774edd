"""Several tables by name: a folder, a workbook, a SQL database or a dictionary.

Which tables there are follows from the names of files and sheets, and never from a row.
"""

import re
import zipfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from tabveil.io.read import labelled, parquet
from tabveil.io.read.dialect import Dialect
from tabveil.io.read.formats import File, Input, Nested, is_input
from tabveil.io.read.header import NOTHING, Expected
from tabveil.io.read.keys import Catalogue
from tabveil.io.read.source import Source, open_source
from tabveil.io.read.sql.address import Address, address_of
from tabveil.io.read.sql.tables import SqlDatabase
from tabveil.runtime.errors import InputError, SettingError, TabveilError, about_file, suggest
from tabveil.runtime.executor import Executor
from tabveil.runtime.files import path_of, unreadable

KEPT_FORMATS = (".csv", ".tsv", ".csv.gz", ".tsv.gz", ".parquet", ".xlsx", ".dta", ".sav")
_MAYBE_NOTES = (".txt", ".txt.gz", ".dat")
_OUTPUTS = {
    **dict.fromkeys([*labelled.READERS, *_MAYBE_NOTES, ".psv"], ".csv"),
    **{".pq": ".parquet", ".tab": ".tsv", ".xlsm": ".xlsx", ".zsav": ".sav"},
    **{suffix: suffix for suffix in KEPT_FORMATS},
}
"""The extensions of a table's file, and the format that such a table is written in."""
_NO_TABLE = r"(?i)[._].*|~\$.*|read[ _-]?me\..*|(licen[cs]e|notice)(\..*)?\.txt(\.gz)?"


@dataclass(frozen=True)
class Database:
    catalogue: Catalogue
    tables: Mapping[str, Input]
    inputs: Sequence[Path | Address]
    """The files, the folder or the server that it is read from."""
    close: Callable[[], object] = lambda: None
    """Ends a server's snapshot. No further table can be opened after that."""

    @property
    def data(self) -> dict[str, Any]:
        """Each table's frame or file."""
        return {name: table.given for name, table in self.tables.items()}

    @property
    def suffixes(self) -> dict[str, str]:
        """The format that each table is written in, in a folder."""
        return {n: ".csv" if x.definition else _output_of(x.given) for n, x in self.tables.items()}

    def source(
        self,
        name: str,
        dialect: Dialect | None = None,
        expected: Expected = NOTHING,
        executor: Executor | None = None,
        most_cells: int | None = None,
    ) -> Source:
        """One table, as `open_source` gives it."""
        if name not in self.tables:
            raise InputError(
                f"{self.catalogue.name} has no table {name!r}. {self.catalogue.hint(name)}"
            )
        try:
            return open_source(self.tables[name], dialect, expected, executor, most_cells)
        except TabveilError as error:
            error.file = self.tables[name].given
            raise


def chosen(
    data: Any,
    table: str | Sequence[str] | None = None,
    query: str | None = None,
    several: bool | None = None,
    usual: str = "",
) -> Any:
    """A SQL database as a `Database`, or as the `Input` of one table. Other data stays as it is.

    `several` is whether linked tables are wanted, if that is known. If one is wanted and none is
    named, it is the only one, or else the one called `usual`. No row is read yet.
    """
    names = [table] if isinstance(table, str) else list(dict.fromkeys(table or ()))
    if query is not None and (names or several):
        raise SettingError("--query gives one table, so leave out --table and [tables].", "query")
    if (address := address_of(data)) is None:
        if names or query is not None:
            raise SettingError(
                "--table and --query are for a database's URL, or a DuckDB or SQLite file. Leave "
                "them out.",
                "table" if names else "query",
            )
        return data
    sql, names = SqlDatabase(address), names or [*filter(None, [address.table])]
    if query is not None:
        return sql.query(query)
    if several is None and not names and address.engine == "sqlite":
        several = True
    offered = names or ([usual] if usual in sql else sql.names or list(sql.kinds))
    if len(offered) == 1 and not several:
        return sql.table(offered[0])
    if several is False:
        raise InputError(
            f"This is for one table, but {address} has several. Name one with --table, or end a "
            f"URL with ?table=NAME. {suggest('', offered)}"
        ).of(data)
    tables = sql.tables(sql.names)
    catalogue = sql.catalogue(tables, names)
    kept = {name: x for name, x in tables.items() if name not in catalogue.excluded}
    return Database(catalogue, kept, [sql.given], sql.snapshot.close)


def places_of(*sources: Any) -> list[Path | Address]:
    """Where these inputs are kept, which no output may replace. A frame is nowhere."""
    places: list[Path | Address] = []
    for source in sources:
        given = source.given if is_input(source) else source
        if isinstance(given, Database):
            places += given.inputs
        elif isinstance(given, Address) or path_of(given) is not None:
            places.append(given if isinstance(given, Address) else Path(given))
    return places


def paths_among(*sources: Any) -> tuple[Path, ...]:
    """The inputs that are files, wherever the program goes next."""
    return tuple(x.resolve() for x in places_of(*sources) if isinstance(x, Path))


def is_database(data: Any, schema_has_tables: bool) -> bool:
    """A folder of Parquet files or a workbook is one table, unless the schema speaks of several."""
    path = path_of(data)
    return (
        schema_has_tables
        or isinstance(data, Mapping | Database)
        or address_of(data) is not None
        or (path is not None and _holds_tables(Path(path)))
    )


def _holds_tables(path: Path) -> bool:
    try:
        files = [x for paths in tables_in(path).values() for x in paths]
        is_plain = len(files) > 1 and all(_output_of(file) != ".parquet" for file in files)
        return is_plain and not parquet.files_in(path)
    except OSError:  # It is no folder, or the reader will say what is wrong with it.
        return False


@about_file
def open_database(data: Any) -> Database:
    """No row is read yet."""
    if isinstance(data := chosen(data, several=True), Database):
        database = data
    elif isinstance(data, Mapping):
        database = _open_dictionary(data)
    elif (path := path_of(data)) is None:
        raise InputError(
            f"The schema has [tables], but the data is one {type(data).__name__}. Give a "
            'dictionary of tables, as in {"patients": patients, "visits": visits}.'
        )
    else:
        try:
            database = _open_path(Path(path))
        except OSError as error:
            raise unreadable(path, error) from None
    if not database.tables:
        raise InputError(
            f"{database.catalogue.name} holds no table. Give a folder with a file for each, a "
            "workbook with a sheet for each, or a SQL database."
        )
    return database


def tables_in(folder: Path) -> dict[str, list[Path]]:
    """The files that each name could mean. A .txt beside a .csv is taken for notes about it."""
    found: dict[str, list[Path]] = {}
    for path in sorted(folder.iterdir()):
        suffix = _suffix_of(path)
        is_table = any(path.rglob("*.parquet")) or suffix == ".parquet" if path.is_dir() else suffix
        if is_table and not re.fullmatch(_NO_TABLE, path.name):
            found.setdefault(path.name[: len(path.name) - len(suffix)], []).append(path)
    return {
        name: [path for path in paths if _suffix_of(path) not in _MAYBE_NOTES] or paths
        for name, paths in found.items()
    }


def _open_path(path: Path) -> Database:
    if path.is_dir():
        files = {name: File(_only(name, paths)) for name, paths in tables_in(path).items()}
        return Database(Catalogue(path, tuple(files), unread=_unread(path)), files, [path])
    path.stat()
    sheets = sheets_of(path)
    if sheets is None:
        raise InputError(
            f"The schema has [tables], but {path} is one table, or is damaged. Give a folder with "
            "a file for each table, a workbook with a sheet for each, or a SQL database."
        )
    return Database(Catalogue(path, tuple(sheets)), {x: Nested(path, x) for x in sheets}, [path])


def _unread(folder: Path) -> dict[str, str]:
    """Why a file there is not taken for a table of its name."""
    reasons = {}
    for path in sorted(folder.iterdir()):
        if suffix := _suffix_of(path):
            reasons[path.name[: -len(suffix)]] = (
                f"{path.name} is passed over, as its name is that of notes or of a hidden file. "
                "Rename it."
            )
        else:
            reasons.setdefault(
                path.name.partition(".")[0],
                f"{path.name} is in no format that is read. Save it as CSV, Parquet or xlsx.",
            )
    return reasons


def sheets_of(path: Path) -> dict[str, bool] | None:
    """Each sheet's name, and whether it is shown. None if this is no workbook."""
    if not path.is_file():
        return None
    from tabveil.io.read import workbook

    try:
        with zipfile.ZipFile(path) as archive:
            book = ElementTree.fromstring(workbook.member_of(archive, workbook.main_part(archive)))
    except workbook._DAMAGE:
        return None
    sheets = book.iterfind(".//{*}sheet")
    return {x.get("name", ""): x.get("state", "visible") == "visible" for x in sheets}


def _open_dictionary(data: Mapping[Any, Any]) -> Database:
    for name, table in data.items():
        if not isinstance(name, str) or not name:
            raise InputError(f"A table's name must be text, not {name!r}. Rename it.")
        if isinstance(table, list | tuple | Mapping):
            raise InputError(
                f"A dictionary holds tables by name, but {name!r} is a {type(table).__name__}. "
                "Give a path, or a pandas, Polars or Arrow table."
            )
    tables = {name: File(x) if path_of(x) else Nested(x, name) for name, x in data.items()}
    paths = [Path(x) for x in data.values() if path_of(x)]
    return Database(Catalogue("The dictionary", tuple(data)), tables, paths)


def _only(name: str, paths: list[Path]) -> Path:
    if len(paths) > 1:
        raise InputError(
            f"Both {paths[0]} and {paths[1]} could be the table {name!r}. Move one elsewhere."
        )
    return paths[0]


def _suffix_of(path: Path) -> str:
    return next((suffix for suffix in _OUTPUTS if path.name.lower().endswith(suffix)), "")


def _output_of(data: Any) -> str:
    if (path := path_of(data)) is None:
        return ".csv"
    return ".parquet" if Path(path).is_dir() else _OUTPUTS.get(_suffix_of(Path(path)), ".csv")
