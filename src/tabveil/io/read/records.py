"""Lines into cells, by the standard grammar. Where records could merge or split, it says so."""

import csv
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import polars as pl

from tabveil.io.read.cells import Remarks
from tabveil.io.read.dialect import Dialect
from tabveil.runtime import limits
from tabveil.runtime.errors import InputError, TabveilError

SEPARATORS = "\t;|,"
_MOST_PLAIN_COLUMNS = 300
"""Past it, the pattern of a line with quotation marks is too large to be quick."""
_MOST_LINES = 100
"""About two pages: a longer cell is likelier to be a stray quotation mark than someone's note."""
_SPANNING = (
    " rows have a quoted cell that runs over several lines, the first on line {:,}. A stray "
    "quotation mark would join people so. If the cells are real, give --multiline; if not, "
    "--no-multiline."
)
_BROKEN = (
    " rows hold a carriage return that is not the header's line end, the first on line {:,}. It "
    "was read as a space. If it ends a row, give --line-end any."
)


@dataclass
class Records:
    path: Path
    dialect: Dialect
    separator: str
    number: int = 0
    """Of the last line that was read."""
    width: int = 0
    """Of the header, once that is known."""
    remarks: Remarks = field(default_factory=Remarks)
    _shortest: int = limits.COLUMNS
    _firsts: dict[str, int] = field(default_factory=dict)

    def read(self, line: str, more: Iterator[str]) -> list[str]:
        """The cells of the record that starts with `line`. It may take `more` lines."""
        bare = not ('"' in line or "\r" in line or "\n" in line or self.separator == " ")
        if bare and len(line) <= limits.LINE_CHARACTERS:
            self.number += 1
            row = line.split(self.separator)
        else:
            row = self._quoted(line, more)
        if 1 < len(row) < self._shortest:
            self._shortest = len(row)
        return row

    def twin(self) -> "Records":
        """A reader that stands where this one does, and makes remarks of its own."""
        return replace(self, remarks=Remarks(), _firsts=dict(self._firsts))

    def _quoted(self, line: str, more: Iterator[str]) -> list[str]:
        seen, start = [self._counted(line)], self.number
        try:
            row = self._cells(seen, more, start)
        except csv.Error:  # A break outside quotation marks.
            row = self._unbroken(seen, more, start)
        if len(seen) > 1 and self.dialect.multiline is None:
            if self._look_like_rows(seen, row):
                raise InputError(
                    f"Line {start:,} of {self.path} opens a quoted cell that takes in lines which "
                    "look like rows. If it is one cell, give --multiline; if not, --no-multiline."
                )
            self._remark(_SPANNING, start)
        return row

    def _counted(self, line: str) -> str:
        self.number += 1
        bare, long = line.strip("\r\n"), len(line) > limits.LINE_CHARACTERS
        # With no header the line end is the first row's, so every row must bear it out.
        strict = bare != line and self.dialect.header_row == 0 and not self.dialect.line_end
        if strict or (long and ("\r" in bare or "\n" in bare) and not self.dialect.line_end):
            raise self._mixed_ends()
        if long:
            raise InputError(
                f"Line {self.number:,} of {self.path} is longer than {limits.LINE_CHARACTERS:,} "
                "characters, which is the limit. Check that it has one row on each line."
            )
        return bare

    def _cells(self, seen: list[str], more: Iterator[str], start: int) -> list[str]:
        def lines() -> Iterator[str]:
            yield from seen
            size = 0
            for line in more if self.dialect.multiline is not False else ():
                seen.append(self._counted(line))
                if (size := size + len(line) + 1) > limits.LINE_CHARACTERS:
                    break
                yield seen[-1]
            raise EOFError

        try:
            row = self._parsed(lines())
        except EOFError:
            if self.dialect.multiline is not False:
                raise self._unclosed(start) from None
            if "\r" in seen[0] or "\n" in seen[0]:
                raise csv.Error from None
            return seen[0].split(self.separator)
        try:
            return self._parsed(seen, strict=True) if len(seen) > 1 else row
        except csv.Error:
            raise self._unclosed(start) from None

    def _parsed(self, lines: Iterable[str], strict: bool = False) -> list[str]:
        csv.field_size_limit(max(csv.field_size_limit(), 3 * limits.LINE_CHARACTERS))
        ended = (line + "\n" for line in lines)
        return next(
            csv.reader(ended, delimiter=self.separator, skipinitialspace=True, strict=strict)
        )

    def _unbroken(self, seen: list[str], more: Iterator[str], start: int) -> list[str]:
        """Some writers leave a cell's carriage return unquoted. Any other break may end a row."""
        lone = "\n" not in seen[-1] and self.dialect.header_row != 0 and self.width != 1
        seen[-1] = seen[-1].replace("\r", " ").replace("\n", " ")
        if not (lone or self.dialect.line_end):
            raise self._mixed_ends()
        try:
            row = self._cells(seen, more, start)
        except csv.Error:
            raise self._mixed_ends() from None
        if not self.dialect.line_end:
            if self.width and any(row[self.width :]):
                raise self._mixed_ends()
            self._remark(_BROKEN, start)
        return row

    def _look_like_rows(self, lines: list[str], row: list[str]) -> bool:
        """Whether most lines after the first have as many cells as some row.

        So has the second of two, when a row's first cell spans both.
        """
        width = self.width or len(row)
        first, *others = (line.count(self.separator) + 1 for line in lines if line.strip())
        ordinary = first < width and len(others) == 1 and len(row) == width and self.width
        like = sum(count >= min(width, self._shortest) for count in others)
        return len(lines) > _MOST_LINES or (not ordinary and 2 * like > len(others))

    def _remark(self, text: str, line: int) -> None:
        self.remarks["", text.format(self._firsts.setdefault(text, line))] += 1

    def _unclosed(self, line: int) -> TabveilError:
        return InputError(
            f"Line {line:,} of {self.path} opens a quotation mark that is not closed at the end "
            "of a cell. Close it, or give --no-multiline to read it as text."
        )

    def _mixed_ends(self) -> TabveilError:
        return InputError(
            f"Line {self.number:,} of {self.path} has another line end than the first row, so one "
            "record could count as several. If every break ends a row, give --line-end any. If "
            "some are inside cells, name the one that ends a row: --line-end crlf, lf or cr."
        )


def is_plain(text: str, separator: str, end: str, width: int) -> bool:
    """Whether each line has `width` cells, each with no quotation mark or properly quoted.

    Polars reads such text many times quicker, and gives the cells that `Records` would.
    """
    if separator not in SEPARATORS or width < 2:
        return False
    half = limits.LINE_CHARACTERS // 2
    if any(text.find(end, at, at + half) < 0 for at in range(0, len(text) - half, half)):
        return False
    if '"' not in text:  # Then its marks alone decide, and counting them is quicker still.
        others = bytes(set(range(256)) - set(f"{separator}\r\n".encode()))
        marks, line = text.encode().translate(None, others), separator * (width - 1) + end
        lines = len(marks) // len(line)
        whole = text.endswith(end) and (len(end) == 1 or text.count(end) == lines)
        return whole and marks == line.encode() * lines
    if width > _MOST_PLAIN_COLUMNS:
        return False
    cell = f'(?:[^"\\r\\n{separator}]*|"(?:[^"\\r\\n]|"")*")'
    pattern = f"\\A(?:{cell}(?:[{separator}]{cell}){{{width - 1}}}{end})*\\z"
    return bool(pl.Series([text]).str.contains(pattern).item())
