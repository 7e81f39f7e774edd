"""CSV and its relatives, in any common encoding, plain or gzipped. Nothing is copied to disk."""

import codecs
import csv
import gzip
import io
import itertools
import re
import zlib
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path

import polars as pl

from tabveil.errors import TabveilError
from tabveil.options import Dialect
from tabveil.table import grid, header, limits
from tabveil.table.cells import Table
from tabveil.table.records import lines_of, reader, records_of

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
        with io.TextIOWrapper(stream, encoding, errors, newline="") as text:
            return _parse(path, _limited(path, lines_of(path, text), raw), name, dialect, declared)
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


def _limited(path: Path, lines: Iterator[str], raw: io.BufferedReader) -> Iterator[str]:
    total, check_at = 0, limits.SMALL_BYTES
    for line in lines:
        total += len(line)
        if total > check_at:
            limits.check_size(path, total, raw.tell() if raw.seekable() else total)
            check_at = total + 1_000_000
        yield line


def _parse(
    path: Path, lines: Iterator[str], encoding: str, dialect: Dialect, declared: Collection[str]
) -> Table:
    wanted = header.SAMPLE_ROWS + (dialect.header_row or 0)
    opening = _take(lines, wanted)
    hint = re.fullmatch('"?sep=(.)"?\\s*', opening[0]) if opening else None  # Excel's convention.
    if hint:
        opening[0] = "\n"
    separator = dialect.separator or (hint[1] if hint else _sniff_separator(opening, declared))
    records = records_of(path, itertools.chain(opening, lines), separator, dialect.multiline)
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


def _sniff_separator(lines: list[str], declared: Collection[str]) -> str:
    """The mark that cuts most lines, the header among them, into the same number of cells."""

    def merit(separator: str) -> tuple[bool, float, int]:
        try:
            rows = [row for row in reader(lines, separator) if row]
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
