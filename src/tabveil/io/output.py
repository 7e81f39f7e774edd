"""Where a run's tables go: a file for one table, a folder, a workbook or a SQLite file."""

import contextlib
import os
import re
import unicodedata
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, NamedTuple, Protocol

from tabveil.io import folder, sqlite, write
from tabveil.io.read.database import KEPT_FORMATS, tables_in
from tabveil.io.sqlite import OutTable
from tabveil.runtime.errors import OutputError, TabveilError, about_file
from tabveil.runtime.files import PathLike, check_outputs, replacing

__all__ = ["OutTable", "Outline", "Output", "output_for"]

_WINDOWS_DEVICES = r"(?i)(con|prn|aux|nul|(com|lpt)[0-9]) *(\..*)?"


class Outline(NamedTuple):
    """What is known of a table before it is drawn."""

    names: Sequence[str] = ("",)
    suffix: str = ".csv"
    """Its format in a folder."""
    rows: int = 0
    texts: Mapping[str, Collection[str]] = {}
    """By column, the cells that are known: declared values, or those of a public table."""


class Output(Protocol):
    """A place that gets all of its tables or none. Each kind is a subclass."""

    path: PathLike
    declares_keys: bool = False

    def format_for(self, suffix: str) -> str:
        """The file format of a table that has `suffix` in a folder. Empty if it is in none."""

    def files(self, suffixes: Mapping[str, str]) -> list[Path]:
        """Those that these tables go into."""

    def check_place(self, suffixes: Mapping[str, str], inputs: Sequence[PathLike]) -> None:
        """Refuse now what writing these tables would fail on, and a place that touches an input."""

    def drafted(self, tables: Sequence[OutTable]) -> contextlib.AbstractContextManager[None]:
        """All rows are written before the block runs. They take their place if it ends well."""

    def check_contents(self, tables: Mapping[str, Outline]) -> None:
        for name, table in tables.items():
            try:
                write.check_fits(
                    self.format_for(table.suffix), table.names, table.rows, table.texts
                )
            except TabveilError as error:
                error = error.of(self.path)
                raise error.within(f"In the table {name!r}") if name else error from None

    def write(self, tables: Sequence[OutTable]) -> None:
        with self.drafted(tables):
            pass


@about_file
def output_for(path: PathLike, several: bool = True) -> Output:
    """A folder that exists, or a name that ends in a slash, may have a dot in it."""
    if not several:
        return _TableFile(path, write.format_of(path))
    suffix = Path(path).suffix.lower()
    if not suffix or os.path.isdir(path) or os.fspath(path).endswith(("/", os.sep)):  # noqa: PTH112
        return _Folder(path)
    if suffix not in (".xlsx", *sqlite.FORMATS):
        raise OutputError(
            f"{path} cannot hold several tables. Give a folder (a name with no extension, or one "
            "that ends in /), or end the name with .xlsx or .sqlite."
        )
    return _Workbook(path, suffix) if suffix == ".xlsx" else _Sqlite(path, "")


@dataclass
class _TableFile(Output):
    """One table, which has no name."""

    path: PathLike
    suffix: str

    def format_for(self, suffix: str) -> str:
        return self.suffix

    def files(self, suffixes: Mapping[str, str]) -> list[Path]:
        return [Path(self.path)]

    def check_place(self, suffixes: Mapping[str, str], inputs: Sequence[PathLike]) -> None:
        self._check(suffixes)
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
        _check_names(self.path, names, pattern, rule, "utf-16-le", 62)  # An emoji counts as two.

    def _fill(self, file: BinaryIO, tables: Sequence[OutTable]) -> None:
        write.write_workbook(file, {table.name: table.pages() for table in tables})


class _Sqlite(_TableFile):
    declares_keys = True

    def _check(self, names: Collection[str]) -> None:
        rule = "a SQLite table's, which does not start with sqlite_"
        _check_names(self.path, names, r"(?i)(?!sqlite_)[^\x00]+", rule)
        # SQLite would apply the older file's journal to the new one, and ruin it.
        for journal in (Path(f"{os.path.realpath(self.path)}-{x}") for x in ("wal", "journal")):
            if os.path.isfile(journal) and journal.stat().st_size:  # noqa: PTH113
                raise OutputError(
                    f"{self.path} is open in another program, or was not closed: {journal.name} "
                    "stands beside it. Close it, or choose another name."
                ).of(self.path)

    def _fill(self, file: BinaryIO, tables: Sequence[OutTable]) -> None:
        sqlite.write(file, tables, Path(self.path).resolve().parent)


@dataclass
class _Folder(Output):
    path: PathLike

    def format_for(self, suffix: str) -> str:
        return write.format_of(f"table{suffix}")

    def files(self, suffixes: Mapping[str, str]) -> list[Path]:
        return [Path(self.path, name + suffix) for name, suffix in suffixes.items()]

    def check_place(self, suffixes: Mapping[str, str], inputs: Sequence[PathLike]) -> None:
        self._check(suffixes)
        files = {name: name + suffix for name, suffix in suffixes.items()}
        folder.check(self.path, files.values(), inputs)
        for file in files.values():
            write.format_of(file)
        if Path(self.path).is_dir():
            check_outputs(self.files(suffixes), [])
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
        _check_names(self.path, names, r'(?![._]|~\$)[^/\\:*?"<>|\x00-\x1f]+', rule, most=200)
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


@about_file
def _check_names(
    _: object, names: Collection[str], pattern: str, rule: str, codec: str = "utf-8", most: int = 0
) -> None:
    """`most` is any limit on a name's bytes."""
    seen = dict[str, str]()
    for name in names:
        raw = name.encode(codec, "ignore")  # A file's name need not be text.
        if not re.fullmatch(pattern, name) or 0 < most < len(raw) or raw.decode(codec) != name:
            raise OutputError(
                f"The name of the table {name!r} cannot be {rule}. Rename the table, or write "
                "another format."
            )
        if (twin := seen.setdefault(unicodedata.normalize("NFC", name).casefold(), name)) != name:
            raise OutputError(
                f"The tables {twin!r} and {name!r} differ only in case, which the output cannot "
                "tell apart. Rename one."
            )
