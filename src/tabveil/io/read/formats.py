"""The one reader: any `Input` in, cells out."""

import io
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Protocol

from tabveil.io.read import delimited, frames, labelled, parquet
from tabveil.io.read.cells import Table, joined
from tabveil.io.read.definition import Definition
from tabveil.io.read.dialect import Dialect
from tabveil.io.read.header import Expected
from tabveil.io.read.parts import Stream
from tabveil.io.read.text import GZIP
from tabveil.runtime import limits
from tabveil.runtime.environment import check_process
from tabveil.runtime.errors import InputError, TabveilError, about_file
from tabveil.runtime.executor import Executor, Threads
from tabveil.runtime.files import PathLike, path_of, unreadable

_OTHER_FORMATS = {
    b"\xd0\xcf\x11\xe0": "an old or password-protected Excel workbook",
    b"%PDF": "a PDF document",
    b"BZh91AY": "compressed with bzip2",
    b"\xfd7zXZ": "compressed with xz",
    b"\x28\xb5\x2f\xfd": "compressed with Zstandard",
}


def held(stream: Stream, most_cells: int, few_rows: int = 0) -> Table | None:
    """The whole table, unless it has several parts and over `most_cells`. Long texts count too.

    With at most `few_rows`, it may have three times as many.
    """
    tables, rows, bulk = list[Table](), 0, 0
    for table in Threads().map(lambda part: part.read(stream.layout.names), stream.parts()):
        tables.append(table)
        rows, bulk = rows + table.rows, bulk + table.bulk
        if len(tables) > 1 and bulk > most_cells * (3 if rows <= few_rows else 1):
            return None
    return joined(tables)


class Input(Protocol):
    """One table, wherever it is kept. Each kind is a subclass, and making one reads no row."""

    given: Any
    """The frame, the file or the `Address` that holds it. No output may replace that."""
    definition: Definition | None = None
    """What its database declares of it."""

    def stream(self, dialect: Dialect, expected: Expected, executor: Executor) -> Stream:
        """The same parts on every pass, or else an error."""


@dataclass
class File(Input):
    """A file, or a folder of Parquet parts."""

    given: PathLike

    def stream(self, dialect: Dialect, expected: Expected, executor: Executor) -> Stream:
        try:
            return _open_path(Path(self.given), dialect, expected, executor)
        except OSError as error:
            raise unreadable(Path(self.given), error) from None


@dataclass
class Frame(Input):
    given: Any

    def stream(self, dialect: Dialect, expected: Expected, executor: Executor) -> Stream:
        return Stream.of("The table", frames.read(self.given, expected.categories))


@dataclass
class Nested(Input):
    """A workbook's sheet or a dictionary's frame. It has no file of its own to name in messages."""

    given: Any
    name: str

    def stream(self, dialect: Dialect, expected: Expected, executor: Executor) -> Stream:
        try:
            stream = open_stream(self.given, replace(dialect, sheet=self.name), expected, executor)
        except TabveilError as error:
            raise error.within(f"In the table {self.name!r}") from None
        return replace(stream, name=f"The table {self.name!r}")


def is_input(data: Any) -> bool:
    """A frame may have columns named as its members are."""
    return Input in type(data).__mro__


@about_file
def open_stream(
    data: Any, dialect: Dialect | None, expected: Expected, executor: Executor | None = None
) -> Stream:
    """From an `Input`, a path or a frame."""
    check_process()
    if not is_input(data):
        data = Frame(data) if path_of(data) is None else File(data)
    return data.stream(dialect or Dialect(), expected, executor or Threads())


def _bytes_of(path: Path) -> io.BufferedReader:
    return path.open("rb")


def _open_path(path: Path, dialect: Dialect, expected: Expected, executor: Executor) -> Stream:
    if path.is_dir():
        return parquet.stream(path)
    with path.open("rb") as file:
        start, suffix = file.peek(8)[:8], path.suffix.lower()
        if start.startswith(b"PAR1\x15") or suffix in (".parquet", ".pq"):
            return parquet.stream(path)
        if suffix in labelled.READERS:
            return Stream.of(path, labelled.read(path, dialect.encoding))
        if start.startswith(b"PK\x03\x04"):
            from tabveil.io.read import workbook

            return Stream.of(path, workbook.read(path, dialect, expected))
        what = next((what for mark, what in _OTHER_FORMATS.items() if start.startswith(mark)), None)
        if what or suffix in (".json", ".jsonl", ".xml", ".html"):
            raise InputError(
                f"{path} is {what or 'not a table'}. Save the table as CSV, Parquet or xlsx."
            )
        if file.seekable():
            opener, size = partial(_bytes_of, path.absolute()), path.stat().st_size
            # Text that is compressed, or small, or out of the workers' reach is handed to them.
            is_long = size > limits.BLOCK_CHARACTERS and not start.startswith(GZIP)
            size = size if is_long and executor.all_have(path.absolute()) else 0
            return delimited.stream(path, opener, dialect, expected, size).guarded([path])
        piped = bytearray()  # A pipe can be read only once.
        while piece := file.read(1 << 20):
            piped += piece
            limits.check_size(path, len(piped))
    content = bytes(piped)
    return delimited.stream(path, lambda: io.BufferedReader(io.BytesIO(content)), dialect, expected)
