"""Write several tables: as a folder, a workbook or a SQLite file."""

import contextlib
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Literal

from tabveil.io import folder, sqlite, write
from tabveil.io.read.database import tables_in
from tabveil.io.sqlite import OutTable
from tabveil.runtime.errors import TabveilError
from tabveil.runtime.files import PathLike, check_outputs, replacing

__all__ = ["OutTable", "check_database_output", "drafted", "kind_of", "write_database"]

Kind = Literal["folder", "workbook", "sqlite"]
_NAMES: dict[Kind, tuple[str, str]] = {
    "folder": (
        r'(?![._])[^/\\:*?"<>|\x00-\x1f]{1,200}',
        "a file's, which starts with no dot or underscore and has none of / \\ : * ? \" < > |",
    ),
    "workbook": (
        r"(?!')[^/\\:*?\[\]\x00-\x1f]{1,31}(?<!')",
        "a sheet's, which has at most 31 characters and none of / \\ : * ? [ ]",
    ),
    "sqlite": (r"(?i)(?!sqlite_)[^\x00]+", "a SQLite table's, which does not start with sqlite_"),
}


def kind_of(path: PathLike) -> Kind:
    """A folder that exists, or a name that ends in a slash, may have a dot in it."""
    suffix = Path(path).suffix.lower()
    if not suffix or Path(path).is_dir() or os.fspath(path).endswith(("/", os.sep)):
        return "folder"
    if suffix not in (".xlsx", *sqlite.FORMATS):
        raise TabveilError(
            f"{path} cannot hold several tables. Give a folder (a name with no extension, or one "
            "that ends in /), or end the name with .xlsx or .sqlite."
        )
    return "workbook" if suffix == ".xlsx" else "sqlite"


def check_database_output(
    path: PathLike,
    names: Collection[str],
    inputs: Iterable[PathLike | None],
    suffixes: Mapping[str, str] | None = None,
) -> None:
    """Refuse now what `write_database` would fail on later, and an output that touches an input.

    With `suffixes`, the files of a folder are checked too.
    """
    kind, taken = kind_of(path), [x for x in inputs if x is not None]
    _check_names(kind, names)
    if kind != "folder":
        check_outputs([path], taken)
        _check_closed(path)
        return
    folder.check(path, taken)
    files = {name: name + suffixes[name] for name in names} if suffixes else {}
    for file in files.values():
        write.format_of(file)
    if Path(path).is_dir():
        check_outputs([Path(path, file) for file in files.values()], [])
        for name, found in tables_in(Path(path)).items():
            for other in (x for x in found if name in files and x.name != files[name]):
                raise TabveilError(
                    f"{other} would stand beside {files[name]}, as a second table {name!r}. "
                    "Move it, or choose another folder."
                )


def write_database(path: PathLike, tables: Sequence[OutTable]) -> None:
    with drafted(path, tables):
        pass


@contextlib.contextmanager
def drafted(path: PathLike, tables: Sequence[OutTable]) -> Iterator[None]:
    """All rows are written before the block runs. They take their place if it ends well."""
    kind = kind_of(path)
    _check_names(kind, [table.name for table in tables])
    if kind == "folder":
        with folder.replacing_files(path, [x.name + x.suffix for x in tables]) as files:
            for table, file in zip(tables, files, strict=True):
                write.write_pages(file, table.suffix, table.pages())
                file.flush()
            yield
        return
    with replacing(path) as file:
        if kind == "workbook":
            write.write_workbook(file, {table.name: table.pages() for table in tables})
        else:
            _check_closed(path)
            sqlite.write(file, tables, Path(path).resolve().parent)
        file.flush()
        yield


def _check_names(kind: Kind, names: Collection[str]) -> None:
    (pattern, rule), seen = _NAMES[kind], dict[str, str]()
    for name in names:
        if not re.fullmatch(pattern, name) or (kind == "folder" and len(name.encode()) > 200):
            raise TabveilError(
                f"The name of the table {name!r} cannot be {rule}. Rename the table, or write "
                "another format."
            )
        if (twin := seen.setdefault(name.casefold(), name)) != name:
            raise TabveilError(
                f"The tables {twin!r} and {name!r} differ only in case, which the output cannot "
                "tell apart. Rename one."
            )


def _check_closed(path: PathLike) -> None:
    """SQLite would apply the older file's journal to the new one, and ruin it."""
    for journal in (Path(f"{Path(path).resolve()}-{ending}") for ending in ("wal", "journal")):
        if journal.is_file() and journal.stat().st_size:
            raise TabveilError(
                f"{path} is open in another program, or was not closed: {journal.name} stands "
                "beside it. Close it, or choose another name."
            )
