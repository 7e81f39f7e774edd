"""Write decoded rows in the format that the file's extension names."""

import gzip
import io
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, BinaryIO

import polars as pl

from tabveil.errors import TabveilError
from tabveil.files import PathLike, replacing
from tabveil.table import render
from tabveil.table.cells import Layout
from tabveil.table.column import Column
from tabveil.table.decode import Sheet

FORMATS = (".csv", ".tsv", ".csv.gz", ".tsv.gz", ".parquet", ".xlsx")
_SHEET_ROWS = 1_048_575
_EXCEL_FORMATS = {pl.Date: "yyyy-mm-dd", pl.Datetime: "yyyy-mm-dd hh:mm:ss", pl.Time: "hh:mm:ss"}


def format_of(path: PathLike, rows: int | None = None) -> str:
    suffix = next((s for s in FORMATS if Path(path).name.lower().endswith(s)), None)
    if suffix is None:
        raise TabveilError(
            f"Cannot tell the format of {path}. End its name with one of {', '.join(FORMATS)}."
        )
    if suffix == ".xlsx" and (rows or 0) > _SHEET_ROWS:
        raise TabveilError(
            f"A sheet holds at most {_SHEET_ROWS:,} rows. "
            "Ask for fewer --rows, or write CSV or Parquet."
        )
    return suffix


def write_table(path: PathLike, columns: Sequence[Column], layout: Layout, sheet: Sheet) -> None:
    suffix = format_of(path, len(sheet))
    with replacing(path) as file:
        if suffix == ".parquet":
            render.typed_frame(columns, layout, sheet).write_parquet(file)
        elif suffix == ".xlsx":
            _write_workbook(file, columns, layout, sheet)
        else:
            frame = pl.DataFrame([render.spelled(column, sheet) for column in columns])
            # In a table of one column, most readers would skip an empty line.
            frame = frame.fill_null("") if frame.width == 1 else frame
            text = frame.write_csv(separator="\t" if ".tsv" in suffix else ",").encode()
            file.write(gzip.compress(text, 6, mtime=0) if suffix.endswith(".gz") else text)


def _write_workbook(
    file: BinaryIO, columns: Sequence[Column], layout: Layout, sheet: Sheet
) -> None:
    import xlsxwriter

    # In memory, as the library otherwise stages the workbook in the temporary folder.
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"in_memory": True, "use_zip64": True}) as book:
        page = book.add_worksheet()
        page.freeze_panes(1, 0)
        for j, (column, storage) in enumerate(
            zip(columns, render.storage_of(columns, layout), strict=True)
        ):
            values, texts = render.typed(column, storage, sheet), render.spelled(column, sheet)
            if column.bins and not column.notation.temporal and storage.family == "free":
                values = pl.Series(sheet.values[column.name], nan_to_null=True)
            places = column.notation.min_decimals
            style = _EXCEL_FORMATS.get(
                type(values.dtype), "0." + "0" * places if places else "General"
            )
            cell_format = book.add_format({"num_format": style})
            page.set_column(j, j, min(40, max(len(column.name), len(style), 8) + 2))
            page.write_string(0, j, column.name, book.add_format({"bold": True}))
            for i, (value, text) in enumerate(zip(values, texts, strict=True), 1):
                if _is_native(value):
                    page.write(i, j, value, cell_format)
                elif text is not None:
                    _write_text(page, i, j, text)
    file.write(buffer.getbuffer())


def _write_text(page: Any, row: int, column: int, text: str) -> None:
    """Never `write`, which makes "=..." a formula and "http://..." a link."""
    if text.startswith("<r>") and text.endswith("</r>"):  # The library would pass it on as XML.
        page.write_rich_string(row, column, text[0], text[1], text[2:])
    else:
        page.write_string(row, column, text)


def _is_native(value: Any) -> bool:
    """Excel has no zones, no dates before March 1900, no NaN and only 15 digits."""
    if value is None or isinstance(value, str):
        return False
    if isinstance(value, int | float):
        return math.isfinite(value) and (isinstance(value, float) or abs(value) < 1e15)
    early = hasattr(value, "year") and (value.year, value.month) < (1900, 3)
    return not early and getattr(value, "tzinfo", None) is None and not hasattr(value, "days")
