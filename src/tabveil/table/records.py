"""Text cut into lines, and lines into cells, so that no cell can add or swallow a row."""

import csv
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

from tabveil.errors import TabveilError
from tabveil.table import limits

_MOST = limits.LINE_CHARACTERS


def lines_of(path: Path, text: IO[str]) -> Iterator[str]:
    """Lines that end in a line feed. `text` must not translate its line ends.

    The first line says whether rows end in CR or in LF. The other mark, alone, is part of a cell:
    some writers leave it unquoted, and one person's row must not count as several.
    """
    line, stray, number = "", "", 1
    while piece := text.readline(_MOST + 1):
        body = piece.rstrip("\r\n")
        end = piece[len(body) :]
        line += body
        if len(line) > _MOST:
            raise TabveilError(
                f"Line {number:,} of {path} is longer than {_MOST:,} characters, which is the "
                "limit. Check that the file is a table with one row on each line."
            )
        if not stray and line.count('"') % 2 == 0:
            stray = "\n" if end == "\r" else "\r"
        if end == stray:
            line += " "
        else:
            yield line.lstrip("\ufeff\x1a") + "\n"
            line, number = "", number + 1
    if line:
        yield line + "\n"


def reader(lines: Iterable[str], separator: str, strict: bool = False) -> Iterator[list[str]]:
    csv.field_size_limit(max(csv.field_size_limit(), _MOST))
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def records_of(
    path: Path, lines: Iterator[str], separator: str, multiline: bool | None
) -> Iterator[list[str]]:
    """Rows of cells. A stray quote in a cell is kept; one that may swallow rows is refused."""
    number = width = 0
    for line in lines:
        seen = [line]
        try:
            if '"' not in line and separator != " ":
                row = line[:-1].split(separator)
            else:
                row = next(
                    reader(_remembered(seen, iter(()) if multiline is False else lines), separator)
                )
            if len(seen) > 1:
                next(reader(seen, separator, strict=True))
        except csv.Error:
            if multiline is not False:
                raise TabveilError(
                    f"Line {number + 1:,} of {path} opens a quotation mark that is not closed at "
                    "the end of a cell. Close it, or give --no-multiline to read it as text."
                ) from None
            row = line[:-1].split(separator)
        if len(seen) > 1 and multiline is None and _look_like_rows(seen, separator, width):
            raise TabveilError(
                f"Line {number + 1:,} of {path} opens a quoted cell that takes in lines which look "
                "like rows. If it is one cell, give --multiline; if not, --no-multiline."
            )
        number, width = number + len(seen), len(row) if any(row) else width
        yield row


def _look_like_rows(lines: list[str], separator: str, width: int) -> bool:
    """Whether the first line, and most of the others, have the cells of a whole row."""
    first, *others = (line.count(separator) + 1 >= width for line in lines if line.strip())
    return width > 0 and first and 2 * sum(others) > len(others)


def _remembered(seen: list[str], lines: Iterator[str]) -> Iterator[str]:
    """The line in `seen`, then as many more as the reader asks for, each added to `seen`."""
    yield seen[0]
    size = 0
    for line in lines:
        size += len(line)
        if size > _MOST:
            break
        seen.append(line)
        yield line
    raise csv.Error
