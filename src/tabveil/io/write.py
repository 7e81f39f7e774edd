"""Write rows in the format that the file's extension names."""

import gzip
import io
import itertools
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO, Protocol

import polars as pl

from tabveil.io import labelled
from tabveil.io.read.labelled import library
from tabveil.io.variables import Variable
from tabveil.runtime.errors import OutputError, about_file
from tabveil.runtime.files import PathLike, replacing

TEXT_FORMATS = (".csv", ".tsv", ".csv.gz", ".tsv.gz")
FORMATS = (*TEXT_FORMATS, ".parquet", ".xlsx", *labelled.FORMATS)
SHEET_ROWS = 1_048_575
_CELL_CHARACTERS = 32_767


class Page(Protocol):
    """Some rows to write. All pages of a file have the same names and types."""

    def spelled(self, compact: bool = False) -> pl.DataFrame:
        """As a text file has them. If `compact`, a column of strings may be an Enum."""

    def typed(self) -> pl.DataFrame: ...

    def for_sheet(self) -> Iterator[tuple[pl.Series, int]]:
        """Each column's values, and the decimals to show."""

    def variables(self) -> list[Variable]:
        """For Stata and SPSS."""


@about_file
def format_of(path: PathLike, rows: int | None = None) -> str:
    """It also refuses a format whose library is missing, or that cannot hold `rows`."""
    suffix = next((s for s in FORMATS if Path(path).name.lower().endswith(s)), None)
    if suffix is None:
        hint = " Only linked tables, with [tables] in a schema, go to a folder."
        raise OutputError(
            f"Cannot tell the format of {path}. End its name with one of {', '.join(FORMATS)}."
            + ("" if Path(path).suffix else hint)
        )
    if suffix in labelled.FORMATS:
        library(f"Writing {suffix}")
    check_fits(suffix, [""], rows or 0, {})
    return suffix


def check_fits(
    suffix: str, names: Sequence[str], rows: int, texts: Mapping[str, Collection[str]]
) -> None:
    """`texts` are some cells of the columns `names`."""
    if suffix == ".xlsx":
        check_sheet_rows(rows)
        for column, name in enumerate(names):
            check_sheet_cell(column, max([name, *texts.get(name, ())], key=len))
    if suffix == ".parquet" and (odd := [name for name in names if "\0" in name]):
        raise OutputError(f"Parquet cannot hold the name {odd[0]!r}. Rename the column.")
    if suffix in labelled.FORMATS:
        labelled.check_size(suffix, rows, len(names))
        for name in names:
            labelled.check_strings(suffix, name, pl.Series(texts.get(name, []), dtype=pl.String))


@about_file
def write_table(path: PathLike, pages: Iterable[Page]) -> None:
    suffix = format_of(path)
    with replacing(path) as file:
        write_pages(file, suffix, pages)


def write_pages(file: BinaryIO, suffix: str, pages: Iterable[Page]) -> None:
    """One page or more. Each is written before the next is asked for."""
    if suffix == ".parquet":
        write_parquet(file, (page.typed() for page in pages))
    elif suffix == ".xlsx":
        write_workbook(file, {"Sheet1": pages})
    elif suffix in labelled.FORMATS:
        labelled.write(file, suffix, (page.variables() for page in pages))
    else:
        write_text(file, suffix, (page.spelled(compact=True) for page in pages))


def write_text(file: BinaryIO, suffix: str, frames: Iterable[pl.DataFrame]) -> None:
    if suffix.endswith(".gz"):
        with gzip.GzipFile("", "wb", 6, file, mtime=0) as packed:
            _write_delimited(packed, frames, suffix)
    else:
        _write_delimited(file, frames, suffix)


def write_parquet(file: BinaryIO, frames: Iterator[pl.DataFrame]) -> None:
    """Polars keeps its own types best, but cannot add to a file."""
    first, second = next(frames), next(frames, None)
    if second is None:
        first.write_parquet(buffer := io.BytesIO())  # So that a full disk is an OSError.
        file.write(buffer.getbuffer())
        return
    from pyarrow.parquet import ParquetWriter

    with ParquetWriter(file, _as_arrow(first).schema, compression="zstd") as writer:
        for frame in itertools.chain([first, second], frames):
            writer.write_table(_as_arrow(frame))


def _as_arrow(frame: pl.DataFrame) -> Any:
    """Arrow has no integers of 128 bits."""
    wide = pl.Int128, pl.UInt128
    columns = [x.cast(pl.Decimal(38, 0)) if x.dtype in wide else x for x in frame]
    return pl.DataFrame(columns).to_arrow()


def _write_delimited(file: Any, frames: Iterable[pl.DataFrame], suffix: str) -> None:
    separator = "\t" if ".tsv" in suffix else ","
    for i, frame in enumerate(frames):
        # In a table of one column, most readers would skip an empty line.
        frame = frame.cast(pl.String).fill_null("") if frame.width == 1 else frame
        frame.write_csv(buffer := io.BytesIO(), separator=separator, include_header=not i)
        file.write(buffer.getbuffer())


def write_workbook(file: BinaryIO, sheets: Mapping[str, Iterable[Page]]) -> None:
    from tabveil.io import workbook

    workbook.write(file, sheets)


def check_sheet_rows(rows: int, sheet: str = "") -> None:
    if rows > SHEET_ROWS:
        raise OutputError(
            f"A sheet holds at most {SHEET_ROWS:,} rows{sheet and f', and {sheet!r} has more'}. "
            "Ask for fewer --rows, or write CSV or Parquet."
        )


def check_sheet_cell(column: int, text: str) -> None:
    if len(text) > _CELL_CHARACTERS:
        raise OutputError(
            f"A cell in column {column + 1} has more than {_CELL_CHARACTERS:,} characters, which "
            "is all that a sheet can hold. Write CSV or Parquet."
        )
