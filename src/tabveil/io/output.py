"""Where a run's tables go: a file for one table, a folder, a workbook or a SQL database."""

import contextlib
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from tabveil.io import folder, write
from tabveil.io.read.database import KEPT_FORMATS, Database, tables_in
from tabveil.io.read.formats import is_input
from tabveil.io.read.sql.address import Address, address_of
from tabveil.io.tables import Outline, Output, OutTable, check_names
from tabveil.runtime.errors import OutputError, TabveilError, about_file
from tabveil.runtime.files import PathLike, check_outputs, path_of, replacing

__all__ = ["OutTable", "Outline", "Output", "destination", "outlines_of", "output_for"]

_WINDOWS_DEVICES = r"(?i)(con|prn|aux|nul|(com|lpt)[0-9]) *(\..*)?"
_SQLITE = (".sqlite", ".sqlite3", ".db")


def destination(given: Any, replace: bool = False) -> Any:
    """A path, or else an `Address`, which can be shown. A SQLite file is replaced whole, as any
    other file is, unless a URL names it."""
    address = address_of(given, replace)
    is_url = path_of(given) is None or "://" in os.fspath(given)
    return address if address and (is_url or address.engine != "sqlite") else given


@about_file
def output_for(place: Any, several: bool = True) -> Output:
    """A folder that exists, or a name that ends in a slash, may have a dot in it."""
    if isinstance(place := destination(place), Address):
        from tabveil.io.sql.output import SqlOutput

        return SqlOutput(place)
    suffix = Path(place).suffix.lower()
    if several and (not suffix or os.path.isdir(place) or os.fspath(place).endswith(("/", os.sep))):  # noqa: PTH112
        return _Folder(place)
    if suffix in _SQLITE:
        return _Sqlite(place, "")
    if not several:
        return _TableFile(place, write.format_of(place))
    if suffix != ".xlsx":
        raise OutputError(
            f"{place} cannot hold several tables. Give a folder (a name with no extension, or one "
            "that ends in /) or a database's URL, or end the name with .xlsx, .sqlite or .duckdb."
        )
    return _Workbook(place, suffix)


def outlines_of(data: Any, names: Iterable[str] = ()) -> dict[str, Outline]:
    """What is known before any row is read: of a database's tables `names`, or of one table."""
    if not isinstance(data, Database):
        return {"": Outline(definition=data.definition if is_input(data) else None)}
    return {
        x: Outline(suffix=data.suffixes[x], definition=data.tables[x].definition) for x in names
    }


@dataclass
class _Files(Output):
    path: PathLike

    def check_contents(self, tables: Mapping[str, Outline]) -> None:
        for name, table in tables.items():
            try:
                write.check_fits(
                    self.format_for(table.suffix), table.names, table.rows, table.texts
                )
            except TabveilError as error:
                error = error.of(self.path)
                raise error.within(f"In the table {name!r}") if name else error from None


@dataclass
class _TableFile(_Files):
    """One table, which has no name."""

    suffix: str

    def format_for(self, suffix: str) -> str:
        return self.suffix

    def files(self, tables: Mapping[str, Outline]) -> list[Path]:
        return [Path(self.path)]

    def check_place(self, tables: Mapping[str, Outline], inputs: Sequence[object]) -> None:
        self._check(tables)
        check_outputs([self.path], inputs)

    @contextlib.contextmanager
    def drafted(self, tables: Sequence[OutTable]) -> Iterator[None]:
        self._check([table.name for table in tables])
        with replacing(self.path) as file:
            self._fill(file, tables)
            file.flush()  # A full disk must show now.
            yield

    def _check(self, names: Collection[str]) -> None: ...

    def _fill(self, file: BinaryIO, tables: Sequence[OutTable]) -> None:
        write.write_pages(file, self.suffix, tables[0].pages())


class _Workbook(_TableFile):
    def _check(self, names: Collection[str]) -> None:
        pattern = r"(?!'|(?i:history)$)[^/\\:*?\[\]\x00-\x1f\ufffe\uffff]+(?<!')"
        rule = (
            "a sheet's, which has at most 31 characters, none of / \\ : * ? [ ] and no ' at either "
            "end, and is not History"
        )
        check_names(self.path, names, pattern, rule, "utf-16-le", 62)  # An emoji counts as two.

    def _fill(self, file: BinaryIO, tables: Sequence[OutTable]) -> None:
        write.write_workbook(file, {table.name: table.pages() for table in tables})


class _Sqlite(_TableFile):
    declares_keys = True

    def _check(self, names: Collection[str]) -> None:
        rule = "a SQLite table's, which does not start with sqlite_"
        check_names(self.path, filter(None, names), r"(?i)(?!sqlite_)[^\x00]+", rule)
        # SQLite would apply the older file's journal to the new one, and ruin it.
        for journal in (Path(f"{os.path.realpath(self.path)}-{x}") for x in ("wal", "journal")):
            if os.path.isfile(journal) and journal.stat().st_size:  # noqa: PTH113
                raise OutputError(
                    f"{self.path} is open in another program, or was not closed: {journal.name} "
                    "stands beside it. Close it, or choose another name."
                ).of(self.path)

    def _fill(self, file: BinaryIO, tables: Sequence[OutTable]) -> None:
        from tabveil.io.sql.output import write_sqlite

        write_sqlite(file, tables, self.path)


class _Folder(_Files):
    def format_for(self, suffix: str) -> str:
        return write.format_of(f"table{suffix}")

    def files(self, tables: Mapping[str, Outline]) -> list[Path]:
        return [Path(self.path, name + x.suffix) for name, x in tables.items()]

    def check_place(self, tables: Mapping[str, Outline], inputs: Sequence[object]) -> None:
        self._check(tables)
        files = {name: name + x.suffix for name, x in tables.items()}
        folder.check(self.path, files.values(), inputs)
        for file in files.values():
            write.format_of(file)
        if Path(self.path).is_dir():
            check_outputs(self.files(tables), [])
            _check_no_other_tables(Path(self.path), files)

    @contextlib.contextmanager
    def drafted(self, tables: Sequence[OutTable]) -> Iterator[None]:
        self._check([table.name for table in tables])
        with folder.replacing_files(self.path, [x.name + x.suffix for x in tables]) as files:
            for table, file in zip(tables, files, strict=True):
                write.write_pages(file, table.suffix, table.pages())
                file.flush()
            yield

    def _check(self, names: Collection[str]) -> None:
        rule = (
            "a file's, which has at most 200 bytes, starts with no dot or underscore and has none "
            'of / \\ : * ? " < > |'
        )
        check_names(self.path, names, r'(?![._]|~\$)[^/\\:*?"<>|\x00-\x1f]+', rule, most=200)
        for name in names:
            if os.name == "nt" and re.fullmatch(_WINDOWS_DEVICES, name):
                message = f"Windows keeps the name {name!r} for a device. Rename the table."
                raise OutputError(message).of(self.path)


@about_file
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
