"""CSV and its relatives, in any common encoding, plain or gzipped. Nothing is copied to disk."""

import codecs
import csv
import gzip
import io
import itertools
import re
import zlib
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import IO

import polars as pl

from tabveil.errors import TabveilError
from tabveil.options import Dialect
from tabveil.table import grid, header, limits
from tabveil.table.cells import Table

_SEPARATORS = ",;\t|"
_BATCH_CELLS = 400_000
_BATCH_CHARACTERS = 30_000_000
_MIXED = "tabveil-cp1252"
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


def _as_cp1252(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


# Bytes that are not UTF-8 are read as cp1252 where they stand. Choosing one encoding for the file
# would let one person's accent change how every other row is read.
codecs.register_error(_MIXED, _as_cp1252)


def read(path: Path, raw: io.BufferedReader, dialect: Dialect, declared: Collection[str]) -> Table:
    try:
        stream = gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw
        encoding = dialect.encoding or _sniff_encoding(path, stream.peek(4096)[:4096])
        errors = _MIXED if encoding == "utf-8" and not dialect.encoding else "replace"
        name = "utf-8 or cp1252" if errors == _MIXED else encoding
        with io.TextIOWrapper(stream, encoding, errors, newline=None) as text:
            return _parse(path, _lines(path, text, raw), name, dialect, declared)
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise TabveilError(f"{path} is a damaged or truncated gzip file. Copy it again.") from None
    except UnicodeError:
        raise TabveilError(f"{path} is not in that encoding. Give another --encoding.") from None


def _sniff_encoding(path: Path, start: bytes) -> str:
    for mark, encoding in _MARKS.items():
        if start.startswith(mark):
            return encoding
    even, odd = start[0::2].count(0), start[1::2].count(0)
    if max(even, odd) > len(start) / 8 and min(even, odd) < max(even, odd) / 8:
        return "utf-16-le" if odd > even else "utf-16-be"
    if len(re.findall(b"[\x00-\x08\x0e-\x1a]", start)) > max(2, len(start) / 25):
        raise TabveilError(f"{path} is not a text file. Save the table as CSV, Parquet or xlsx.")
    return "utf-8"


def _lines(path: Path, text: IO[str], raw: io.BufferedReader) -> Iterator[str]:
    total, check_at = 0, limits.SMALL_BYTES
    for number, line in enumerate(iter(lambda: text.readline(limits.LINE_CHARACTERS + 1), ""), 1):
        total += len(line)
        if len(line) > limits.LINE_CHARACTERS:
            raise TabveilError(
                f"Line {number:,} of {path} is longer than {limits.LINE_CHARACTERS:,} characters, "
                "which is the limit. Check that the file is a table with one row on each line."
            )
        if total > check_at:
            limits.check_size(path, total, raw.tell() if raw.seekable() else total)
            check_at = total + 1_000_000
        yield line.lstrip("\ufeff\x1a")


def _parse(
    path: Path, lines: Iterator[str], encoding: str, dialect: Dialect, declared: Collection[str]
) -> Table:
    csv.field_size_limit(max(csv.field_size_limit(), limits.LINE_CHARACTERS))
    wanted = header.SAMPLE_ROWS + (dialect.header_row or 0)
    opening = _take(lines, wanted)
    hint = re.fullmatch('"?sep=(.)"?\\s*', opening[0]) if opening else None  # Excel's convention.
    if hint:
        opening[0] = "\n"
    separator = dialect.separator or (hint[1] if hint else _sniff_separator(opening, declared))
    records = _records(path, itertools.chain(opening, lines), separator)
    sample = list(itertools.islice(records, max(len(opening), 1)))
    stripped = [[cell.strip() for cell in row] for row in sample]
    start, names = header.locate(path, stripped, dialect.header_row, declared)
    written = stripped[start - 1] if dialect.header_row != 0 else []
    ragged = Counter[str]()
    batches = _batches(itertools.chain(sample[start:], records), len(names), ragged)
    read_as = {
        "encoding": encoding,
        "separator": separator,
        "header_row": str(start if written else 0),
    }
    table = grid.assemble(path, names, written, batches, read_as)
    remarks = [f"{count:,} rows have {problem}." for problem, count in ragged.items()]
    table = Table(table.layout, table.cells, (*table.remarks, *remarks))
    return grid.with_decimal(path, table, dialect.decimal, separator)


def _take(lines: Iterator[str], count: int) -> list[str]:
    taken, size = [], 0
    for line in lines:
        taken.append(line)
        size += len(line)
        if len(taken) == count or size > 4 * limits.LINE_CHARACTERS:
            break
    return taken


def _reader(lines: Iterable[str], separator: str, strict: bool = False) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _sniff_separator(lines: list[str], declared: Collection[str]) -> str:
    """The mark that cuts most lines, the header among them, into the same number of cells."""

    def merit(separator: str) -> tuple[bool, float, int]:
        try:
            rows = [row for row in _reader(lines, separator) if row]
        except csv.Error:
            rows = []
        named = any(len(row) > 1 and row[0].strip() in declared for row in rows[:20])
        widths = Counter(len(row) for row in rows if len(row) > 1)
        width, count = max(widths.items(), key=lambda item: item[::-1], default=(1, 0))
        share = round(count / max(len(rows), 1), 1)
        # Decimal commas cut data rows evenly, but leave the header whole.
        heads = any(
            len(row) > 1 and not re.search(r"\d", row[0][-1:] + row[1][:1]) for row in rows[:20]
        )
        wide = 2 * widths.total() >= len(rows)
        return named, (share + heads) * wide, width * wide

    if any(line.strip() in declared for line in lines[:1]):
        return ","
    return max(_SEPARATORS, key=merit)


def _records(path: Path, lines: Iterator[str], separator: str) -> Iterator[list[str]]:
    """Rows of cells. A stray quote in a cell is kept; one that swallows other rows is refused."""
    number = 0
    for line in lines:
        number += 1
        if '"' not in line and separator != " ":
            yield line.rstrip("\n").split(separator)
            continue
        seen = [line]
        try:
            row = next(_reader(_remembered(seen, lines), separator))
            if len(seen) > 1:
                next(_reader(seen, separator, strict=True))
        except csv.Error:
            raise TabveilError(
                f"Line {number:,} of {path} opens a quotation mark that is not closed at the end "
                "of a cell. Close it, or double it if it is part of the text."
            ) from None
        number += len(seen) - 1
        yield row


def _remembered(seen: list[str], lines: Iterator[str]) -> Iterator[str]:
    """The line in `seen`, then as many more as the reader asks for, each added to `seen`."""
    yield seen[0]
    size = 0
    for line in lines:
        size += len(line)
        if size > limits.LINE_CHARACTERS:
            break
        seen.append(line)
        yield line
    raise csv.Error


def _batches(
    records: Iterator[list[str]], width: int, ragged: Counter[str]
) -> Iterator[pl.DataFrame]:
    rows, size = [], 0
    for row in records:
        if len(row) != width:
            if any(cell.strip() for cell in row[width:]):
                ragged["more cells than the header; the extra cells were cut"] += 1
            elif 1 < len(row) < width:
                ragged["fewer cells than the header; the rest were read as empty"] += 1
            row = row[:width] + [""] * (width - len(row))
        rows.append(row)
        size += len("".join(row))
        if len(rows) * width >= _BATCH_CELLS or size > _BATCH_CHARACTERS:
            yield _frame(rows)
            rows, size = [], 0
    if rows:
        yield _frame(rows)


def _frame(rows: list[list[str]]) -> pl.DataFrame:
    columns = enumerate(zip(*rows, strict=True))
    return pl.DataFrame([pl.Series(str(i), cells, dtype=pl.String) for i, cells in columns])
