"""The rows below a text file's header, in parts.

One reader goes through the file first, as only it can tell where a record ends. It notes where each
part starts, so that from then on any thread or worker can read that part alone.
"""

import itertools
import zlib
from collections.abc import Collection, Generator
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from tabveil.io.read import grid
from tabveil.io.read.cells import Keep, Layout, Remarks, Table
from tabveil.io.read.dialect import Dialect
from tabveil.io.read.parts import Part, Sparing, changed
from tabveil.io.read.records import Records, is_plain
from tabveil.io.read.text import Opener, Text, opened
from tabveil.runtime import limits

_BATCH_CELLS = 400_000
"""So many are Python strings at one time."""
_TOO_FEW = ("", " rows have fewer cells than the header; the rest were read as empty.")


@dataclass(frozen=True)
class Body:
    path: Path
    opener: Opener
    dialect: Dialect
    end: str
    layout: Layout
    written: list[str]
    """The header's row."""

    @property
    def top(self) -> bytes:
        """A first line of our own, as Polars would look there for the marks of compressed files."""
        numbers = map(str, range(len(self.layout.columns)))
        return f"{self.layout.dialect['separator'].join(numbers)}\n".encode()

    def parts(
        self, text: Text, records: Records, indexed: bool
    ) -> Generator[Part, None, list["FileSpan"]]:
        """From where `text` stands. If `indexed`, it returns the same parts for later passes."""
        spans, size, found = [], limits.BLOCK_CHARACTERS, False
        records.remarks = text.remarks
        while True:
            start = text.file.tell() if indexed else 0
            if not (chunk := text.take(size)):
                break
            found, plain = True, is_plain(chunk, records.separator, text.end, records.width)
            reader = None if plain else records.twin()
            content, checksum = self.content(chunk, text, None if plain else records)
            records.number += chunk.count(text.end[-1]) if plain else 0
            remarks = text.remarks.copy()
            text.remarks.clear()
            if indexed:
                spans.append(
                    FileSpan(self, start, text.file.tell(), size, reader, checksum, remarks)
                )
            yield (
                spans[-1]
                if indexed and plain
                else Chunk(self.layout, self.written, content, remarks)
            )
        if not found:
            yield Chunk(self.layout, self.written, grid.frame_of([], records.width), text.remarks)
        return spans

    def content(
        self, chunk: str, text: Text, records: Records | None
    ) -> tuple[bytes | pl.DataFrame, int]:
        """Plain lines, or with `records` the cells of lines that are not. Also a checksum."""
        if records is None:
            content = self.top + (chunk.replace("\r", "\n") if self.end == "\r" else chunk).encode()
            return content, zlib.crc32(content)
        lines, width = iter(chunk.split(self.end)[:-1]), records.width
        read = map(records.read, lines, itertools.repeat(itertools.chain(lines, text.lines())))
        rows = (x if len(x) == width else _fitted(x, width, records.remarks) for x in read)
        batches = iter(lambda: list(itertools.islice(rows, _BATCH_CELLS // width)), [])
        frames = [grid.frame_of(batch, width) for batch in batches]
        return pl.concat(frames), zlib.crc32(chunk.encode())


@dataclass(frozen=True)
class Chunk(Sparing):
    """A part that carries its `Body.content`."""

    layout: Layout
    written: list[str]
    content: bytes | pl.DataFrame
    remarks: Remarks

    def pick(self, names: Collection[str], keep: Keep | None, others: Collection[str]) -> Table:
        frame = self.content
        if isinstance(frame, bytes):
            separator = self.layout.dialect["separator"]
            frame = pl.read_csv(frame, separator=separator, infer_schema=False)
        table = grid.table_of(self.layout, self.written, frame, names, keep=keep)
        table.remarks.update(self.remarks)
        return table


@dataclass(frozen=True)
class FileSpan(Sparing):
    """A part that is a place in the file."""

    body: Body
    start: int
    stop: int
    """Both are as `tell` gives them: counts of bytes, unless the decoder has a state."""
    size: int
    records: Records | None
    """As the first reader was at `start`, if the lines are not plain."""
    checksum: int
    remarks: Remarks

    def pick(self, names: Collection[str], keep: Keep | None, others: Collection[str]) -> Table:
        body = self.body
        return Chunk(body.layout, body.written, self._content(), self.remarks).pick(names, keep, ())

    def _content(self) -> bytes | pl.DataFrame:
        body, length = self.body, self.stop - self.start
        with opened(body.path, body.opener, body.dialect, body.end) as text:
            if self.records is None and self.stop < 2**63 and 0 < length < 5 * self.size:
                # Most files need no decoding, and the checksum tells whether this is one.
                text.raw.seek(self.start)
                plain = body.top + text.raw.read(length)
                if zlib.crc32(plain) == self.checksum:
                    return plain
            text.file.seek(self.start)
            if not (chunk := text.take(self.size)):
                raise changed(body.path)
            content, checksum = body.content(chunk, text, self.records and self.records.twin())
        if checksum != self.checksum:
            raise changed(body.path)
        return content


def _fitted(row: list[str], width: int, remarks: Remarks) -> list[str]:
    if any(cell.strip() for cell in row[width:]):
        remarks[grid.OUTSIDE] += 1
    elif 1 < len(row) < width:
        remarks[_TOO_FEW] += 1
    return row[:width] + [""] * (width - len(row))
