"""The largest inputs that are read. Past them comes a quick refusal, in bounded memory."""

from tabveil.runtime.errors import LimitError

COLUMNS = 1_000
LINE_CHARACTERS = 1_000_000
DECLARED_VALUES = 200_000
SCHEMA_BYTES = 20_000_000
UPLOAD_BYTES = 4_000_000_000
"""Of the files that are sent to the app together. A larger input is named by its path."""
TEXT_BYTES = 4_000_000_000
"""Of text that must be held whole: a workbook's XML, or what comes through a pipe."""
EXPANSION = 500
"""Compressed text may grow by this factor, once it is past `SMALL_BYTES`."""
SMALL_BYTES = 20_000_000
CELLS = 1_000_000_000
SHEET_CELLS = 60_000_000
OUTPUT_CELLS = 1_000_000_000
"""Of a sample that is returned as a table. One that is written to a file has no limit."""

HELD_CELLS = 12_000_000
"""A larger file is read in parts, as often as is needed."""
AUDITED_CELLS, AUDITED_ROWS = 24_000_000, 3_000_000
"""Of a larger file, an audit takes a sample. Of linked tables, a row counts twice. Several
releases share the room."""
AUDITED_KEYS = 12_000_000
"""Rows of linked tables. Past it, their keys too are checked on a sample of the people."""
PILE_CELLS = 12_000_000
"""Of the rows that are shuffled together."""
PART_CELLS = 6_000_000
BLOCK_CHARACTERS = 6_000_000
TEXTS, TEXTS_BYTES = 3_000_000, 100_000_000
"""Of a file in parts, so many distinct cells are kept with their counts: an equal share for each
column."""
ROOM_BYTES, MOST_ROOM = 32, 4
"""A long cell takes the room of another for each so many bytes, up to a limit."""
NARROWEST = 10
"""In fewer columns, a row still takes about as much work as in so many."""


def part_rows(columns: int) -> int:
    return max(PART_CELLS // max(columns, 8), 1)


def most_texts(columns: int) -> int:
    return TEXTS // columns


def held_rows(columns: int) -> int:
    return HELD_CELLS // max(columns, NARROWEST)


def check_shape(name: object, columns: int, rows: int = 0) -> None:
    if columns > COLUMNS:
        raise LimitError(
            f"{name} has more than {COLUMNS:,} columns, which is the limit. "
            "Keep the columns that the release needs."
        )
    if columns * rows > CELLS:
        raise LimitError(
            f"{name} has more than {CELLS:,} cells, which is the limit. "
            "Keep the columns that the release needs, or take a sample of the people."
        )


def check_size(name: object, unpacked: int) -> None:
    if unpacked > TEXT_BYTES:
        raise LimitError(
            f"{name} holds more than {TEXT_BYTES // 10**9} GB of text, which is the limit. "
            "Save it as a CSV or Parquet file."
        )


def check_expansion(name: object, unpacked: int, packed: int) -> None:
    if unpacked > max(SMALL_BYTES, EXPANSION * packed):
        raise LimitError(
            f"{name} decompresses to more than {EXPANSION} times its size, which is the limit. "
            "If it is a real table, give it as an uncompressed CSV file."
        )
