"""Several tables by name: a folder, a workbook, a SQLite file or a dictionary.

Which tables there are follows from the names of files and sheets, and never from a row.
"""

import re
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal
from xml.etree import ElementTree

from tabveil.io.read import labelled, parquet, sqlite
from tabveil.io.read.dialect import Dialect
from tabveil.io.read.formats import held
from tabveil.io.read.header import NOTHING, Expected
from tabveil.io.read.keys import Catalogue
from tabveil.io.read.source import Source, open_source
from tabveil.runtime import limits
from tabveil.runtime.environment import check_process
from tabveil.runtime.errors import InputError, TabveilError, about_file
from tabveil.runtime.executor import Executor, Threads
from tabveil.runtime.files import path_of, unreadable
from tabveil.runtime.progress import Progress, quiet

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
    kind: Literal["folder", "workbook", "sqlite", "dictionary"]
    data: Mapping[str, Any]
    """Each table's frame or file."""

    @property
    def suffixes(self) -> dict[str, str]:
        """The format that each table is written in, in a folder."""
        if self.kind in ("workbook", "sqlite"):
            return dict.fromkeys(self.data, ".xlsx" if self.kind == "workbook" else ".csv")
        return {name: _output_of(data) for name, data in self.data.items()}

    @property
    def inputs(self) -> list[Path]:
        """The files and the folder that it is read from."""
        given = self.data.values() if self.kind == "dictionary" else [self.catalogue.name]
        return [Path(path) for path in map(path_of, given) if path is not None]

    def source(
        self,
        name: str,
        dialect: Dialect | None = None,
        expected: Expected = NOTHING,
        executor: Executor | None = None,
        progress: Progress = quiet,
        most_cells: int | None = None,
    ) -> Source:
        """One table, as `open_source` gives it."""
        if name not in self.data:
            raise InputError(
                f"{self.catalogue.name} has no table {name!r}. {self.catalogue.hint(name)}"
            )
        data, dialect = self.data[name], dialect or Dialect()
        if self.kind == "sqlite":
            check_process()
            stream, executor = sqlite.stream(data, name), executor or Threads()
            here = isinstance(executor, Threads)
            table = held(stream, most_cells or limits.HELD_CELLS) if here else None
            source = Source(stream, executor, progress=progress)
            return source if table is None else Source.of(table, stream.name)
        if self.kind == "workbook":
            dialect = replace(dialect, sheet=name)
        try:
            source = open_source(data, dialect, expected, executor, progress, most_cells)
        except TabveilError as error:
            if self.kind != "workbook" and path_of(data):
                raise
            raise error.within(f"In the table {name!r}") from None
        if self.kind != "workbook" and path_of(data):
            return source
        return replace(source, stream=replace(source.stream, name=f"The table {name!r}"))


def is_database(data: Any, schema_has_tables: bool) -> bool:
    """A folder of Parquet files or a workbook is one table, unless the schema speaks of several."""
    path = path_of(data)
    return (
        schema_has_tables
        or isinstance(data, Mapping)
        or (path is not None and (sqlite.is_sqlite(Path(path)) or _holds_tables(Path(path))))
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
    if isinstance(data, Mapping):
        database = Database(Catalogue("The dictionary", tuple(data)), "dictionary", _checked(data))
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
    if not database.data:
        raise InputError(
            f"{database.catalogue.name} holds no table. Give a folder with a file for each, a "
            "workbook with a sheet for each, or a SQLite file."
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
        files = {name: _only(name, paths) for name, paths in tables_in(path).items()}
        return Database(Catalogue(path, tuple(files), unread=_unread(path)), "folder", files)
    if sqlite.is_sqlite(path):
        catalogue = sqlite.catalogue(path)
        return Database(catalogue, "sqlite", dict.fromkeys(catalogue.tables, path))
    path.stat()
    sheets = sheets_of(path)
    if sheets is None:
        raise InputError(
            f"The schema has [tables], but {path} is one table, or is damaged. Give a folder with "
            "a file for each table, a workbook with a sheet for each, or a SQLite file."
        )
    return Database(Catalogue(path, tuple(sheets)), "workbook", dict.fromkeys(sheets, path))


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


def _checked(data: Mapping[Any, Any]) -> dict[str, Any]:
    for name, table in data.items():
        if not isinstance(name, str) or not name:
            raise InputError(f"A table's name must be text, not {name!r}. Rename it.")
        if isinstance(table, list | tuple | Mapping):
            raise InputError(
                f"A dictionary holds tables by name, but {name!r} is a {type(table).__name__}. "
                "Give a path, or a pandas, Polars or Arrow table."
            )
    return dict(data)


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
