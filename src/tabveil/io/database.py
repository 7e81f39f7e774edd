"""Write several tables: as a folder, a workbook or a SQLite file."""

import contextlib
import math
import os
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from tabveil.io import folder, sqlite, write
from tabveil.io.read.database import KEPT_FORMATS, tables_in
from tabveil.io.sqlite import OutTable
from tabveil.runtime.errors import OutputError, TabveilError, about_file
from tabveil.runtime.files import PathLike, check_outputs, replacing

__all__ = [
    "OutTable", "Outline", "check_contents", "check_database_output", "drafted", "kind_of",
    "write_database",
]  # fmt: skip

Kind = Literal["folder", "workbook", "sqlite"]
_NAMES: dict[Kind, tuple[str, str]] = {
    "folder": (
        r'(?![._]|~\$)[^/\\:*?"<>|\x00-\x1f]+',
        "a file's, which has at most 200 bytes, starts with no dot or underscore and has none of "
        '/ \\ : * ? " < > |',
    ),
    "workbook": (
        r"(?!'|(?i:history)$)[^/\\:*?\[\]\x00-\x1f\ufffe\uffff]+(?<!')",
        "a sheet's, which has at most 31 characters, none of / \\ : * ? [ ] and no ' at either "
        "end, and is not History",
    ),
    "sqlite": (r"(?i)(?!sqlite_)[^\x00]+", "a SQLite table's, which does not start with sqlite_"),
}
_LONGEST: dict[Kind, tuple[str, int]] = {"folder": ("utf-8", 200), "workbook": ("utf-16-le", 62)}
"""In bytes. Excel counts an emoji as two characters."""
_WINDOWS_DEVICES = r"(?i)(con|prn|aux|nul|(com|lpt)[0-9]) *(\..*)?"


class Outline(NamedTuple):
    """What is known of a table before it is drawn."""

    names: Sequence[str]
    suffix: str = ".csv"
    """Its format in a folder."""
    rows: int = 0
    texts: Mapping[str, Collection[str]] = {}
    """By column, the cells that are known: declared values, or those of a public table."""


def kind_of(path: PathLike) -> Kind:
    """A folder that exists, or a name that ends in a slash, may have a dot in it."""
    suffix = Path(path).suffix.lower()
    if not suffix or os.path.isdir(path) or os.fspath(path).endswith(("/", os.sep)):  # noqa: PTH112
        return "folder"
    if suffix not in (".xlsx", *sqlite.FORMATS):
        raise OutputError(
            f"{path} cannot hold several tables. Give a folder (a name with no extension, or one "
            "that ends in /), or end the name with .xlsx or .sqlite."
        )
    return "workbook" if suffix == ".xlsx" else "sqlite"


@about_file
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
    files = {name: name + suffixes[name] for name in names} if suffixes else {}
    folder.check(path, files.values(), taken)
    for file in files.values():
        write.format_of(file)
    if files and Path(path).is_dir():
        check_outputs([Path(path, file) for file in files.values()], [])
        _check_no_other_tables(Path(path), files)


def _check_no_other_tables(path: Path, files: Mapping[str, str]) -> None:
    """New keys count from 1, so a table of an earlier run would join to the wrong people."""
    for name, found in tables_in(path).items():
        for other in (x for x in found if x.name != files.get(name)):
            if name in files:
                raise OutputError(
                    f"{other} would stand beside {files[name]}, as a second table {name!r}. "
                    "Move it, or choose another folder."
                )
            if other.name.lower().endswith(KEPT_FORMATS):
                raise OutputError(
                    f"{other} is no table of this run. It would pass for one, and its links would "
                    "lead to the wrong people. Move or delete it, or choose another folder."
                )


@about_file
def check_contents(path: PathLike, tables: Outline | Mapping[str, Outline]) -> None:
    """Refuse what the format cannot hold: of one table in a file, or of a database's by name."""
    if isinstance(tables, Outline):
        write.check_fits(write.format_of(path), tables.names, tables.rows, tables.texts)
    elif (kind := kind_of(path)) != "sqlite":
        for name, table in tables.items():
            suffix = write.format_of(f"table{table.suffix}") if kind == "folder" else ".xlsx"
            try:
                write.check_fits(suffix, table.names, table.rows, table.texts)
            except TabveilError as error:
                raise error.within(f"In the table {name!r}") from None


@about_file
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
        encoding, most = _LONGEST.get(kind, ("utf-8", math.inf))
        raw = name.encode(encoding, "ignore")  # A file's name need not be text.
        if not re.fullmatch(pattern, name) or len(raw) > most or raw.decode(encoding) != name:
            raise OutputError(
                f"The name of the table {name!r} cannot be {rule}. Rename the table, or write "
                "another format."
            )
        if kind == "folder" and os.name == "nt" and re.fullmatch(_WINDOWS_DEVICES, name):
            raise OutputError(f"Windows keeps the name {name!r} for a device. Rename the table.")
        if (twin := seen.setdefault(unicodedata.normalize("NFC", name).casefold(), name)) != name:
            raise OutputError(
                f"The tables {twin!r} and {name!r} differ only in case, which the output cannot "
                "tell apart. Rename one."
            )


def _check_closed(path: PathLike) -> None:
    """SQLite would apply the older file's journal to the new one, and ruin it."""
    for journal in (Path(f"{Path(path).resolve()}-{ending}") for ending in ("wal", "journal")):
        if journal.is_file() and journal.stat().st_size:
            raise OutputError(
                f"{path} is open in another program, or was not closed: {journal.name} stands "
                "beside it. Close it, or choose another name."
            )
