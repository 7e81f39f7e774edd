"""Write rows in the format that the file's extension names."""

import datetime
import gzip
import io
import itertools
import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any, BinaryIO, Protocol

import polars as pl

from tabveil.io import labelled
from tabveil.io.variables import Variable
from tabveil.runtime.errors import OutputError, about_file
from tabveil.runtime.files import PathLike, replacing

TEXT_FORMATS = (".csv", ".tsv", ".csv.gz", ".tsv.gz")
FORMATS = (*TEXT_FORMATS, ".parquet", ".xlsx", *labelled.FORMATS)
SHEET_ROWS = 1_048_575
_EXCEL_FORMATS = {
    datetime.date: "yyyy-mm-dd",
    datetime.datetime: "yyyy-mm-dd hh:mm:ss",
    datetime.time: "hh:mm:ss",
    datetime.timedelta: "[h]:mm:ss",
}
_CELL_CHARACTERS = 32_767


class Page(Protocol):
    """Some rows to write. All pages of a file have the same names and types."""

    def spelled(self) -> pl.DataFrame:
        """As a text file has them."""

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
        labelled.library(suffix)
    check_fits(suffix, [""], rows or 0, {})
    return suffix


def check_fits(
    suffix: str, names: Sequence[str], rows: int, texts: Mapping[str, Collection[str]]
) -> None:
    """`texts` are some cells of the columns `names`."""
    if suffix == ".xlsx":
        if rows > SHEET_ROWS:
            raise OutputError(
                f"A sheet holds at most {SHEET_ROWS:,} rows. "
                "Ask for fewer --rows, or write CSV or Parquet."
            )
        for column, name in enumerate(names):
            _check_cell(column, max([name, *texts.get(name, ())], key=len))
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
        write_text(file, suffix, (page.spelled() for page in pages))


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
        frame = frame.fill_null("") if frame.width == 1 else frame
        file.write(frame.write_csv(separator=separator, include_header=not i).encode())


def write_workbook(file: BinaryIO, sheets: Mapping[str, Iterable[Page]]) -> None:
    import xlsxwriter

    # In memory, as the library otherwise stages the workbook in the temporary folder.
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"in_memory": True, "use_zip64": True}) as book:
        book.set_properties({"created": datetime.datetime(2000, 1, 1)})  # Not the run's time.
        for name, pages in sheets.items():
            grid, top = book.add_worksheet(name), 1
            grid.freeze_panes(1, 0)
            for page in pages:
                top += _write_cells(book, grid, top, page)
    file.write(buffer.getbuffer())


def _write_cells(book: Any, grid: Any, top: int, page: Page) -> int:
    """Returns the number of rows."""
    spelled = page.spelled()
    if top - 1 + len(spelled) > SHEET_ROWS:  # The library would drop the rest in silence.
        raise OutputError(
            f"A sheet holds at most {SHEET_ROWS:,} rows, and {grid.name!r} has more. "
            "Ask for fewer --rows, or write another format."
        )
    for j, (texts, (values, places)) in enumerate(zip(spelled, page.for_sheet(), strict=True)):
        if values.dtype == pl.Float32:  # Through its digits, lest 27.3 become 27.299999.
            values = values.cast(pl.String).cast(pl.Float64)
        cells, number = values.to_list(), f"0.{'0' * places}" if places else "General"
        styles = {
            kind: _EXCEL_FORMATS.get(kind, number) for kind in dict.fromkeys(map(type, cells))
        }
        formats = {kind: book.add_format({"num_format": x}) for kind, x in styles.items()}
        grid.set_column(j, j, min(40, max(len(texts.name), *map(len, styles.values()), 8) + 2))
        _write_text(grid, 0, j, texts.name, book.add_format({"bold": True}))
        for i, (value, text) in enumerate(zip(cells, texts, strict=True), top):
            if _is_native(value):
                grid.write(i, j, value, formats[type(value)])
            elif text is not None:
                _write_text(grid, i, j, text)
    return len(spelled)


def _check_cell(column: int, text: str) -> None:
    if len(text) > _CELL_CHARACTERS:
        raise OutputError(
            f"A cell in column {column + 1} has more than {_CELL_CHARACTERS:,} characters, which "
            "is all that a sheet can hold. Write CSV or Parquet."
        )


def _write_text(grid: Any, row: int, column: int, text: str, *style: Any) -> None:
    """Never `write`, which makes "=..." a formula and "http://..." a link."""
    _check_cell(column, text)
    if text.startswith("<r>") and text.endswith("</r>"):  # The library would pass it on as XML.
        grid.write_rich_string(row, column, text[0], text[1], text[2:], *style)
    else:
        grid.write_string(row, column, text, *style)


def _is_native(value: Any) -> bool:
    """Excel has no zones, no dates before March 1900, no NaN and only 15 digits."""
    if value is None or isinstance(value, str):
        return False
    if isinstance(value, int | float):
        return math.isfinite(value) and (isinstance(value, float) or abs(value) < 1e15)
    if isinstance(value, Decimal):
        return value == Decimal(f"{value:.15g}")
    early = hasattr(value, "year") and (value.year, value.month) < (1900, 3)
    return not early and getattr(value, "tzinfo", None) is None
