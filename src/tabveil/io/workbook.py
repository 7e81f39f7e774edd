"""Write an xlsx workbook. Text stays text: no formula and no link is ever written."""

import datetime
import functools
import io
import itertools
import math
from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import Any, BinaryIO

import polars as pl
from xlsxwriter import Workbook
from xlsxwriter.utility import xl_col_to_name
from xlsxwriter.worksheet import Worksheet

from tabveil.io.write import Page, check_sheet_cell, check_sheet_rows

_DISPLAYS = {
    datetime.date: "yyyy-mm-dd",
    datetime.datetime: "yyyy-mm-dd hh:mm:ss",
    datetime.time: "hh:mm:ss",
    datetime.timedelta: "[h]:mm:ss",
}


def write(file: BinaryIO, sheets: Mapping[str, Iterable[Page]]) -> None:
    # In memory, as the library otherwise stages the workbook in the temporary folder.
    buffer = io.BytesIO()
    with Workbook(buffer, {"in_memory": True, "use_zip64": True}) as book:
        book.set_properties({"created": datetime.datetime(2000, 1, 1)})  # Not the run's time.
        for name, pages in sheets.items():
            book.add_worksheet(name, _Sheet).fill(book, pages)
    file.write(buffer.getbuffer())


class _Sheet(Worksheet):  # type: ignore[misc]
    """The library's own keeps an object for each cell, and takes ten times as long as drawing it.
    This one puts each distinct cell of a column into XML once, and holds only the rows' XML."""

    def fill(self, book: Any, pages: Iterable[Page]) -> None:
        self._lines, bold = list[str](), book.add_format({"bold": True})
        self._style = functools.cache(lambda x: book.add_format({"num_format": x})._get_xf_index())
        for page in pages:
            spelled = page.spelled()
            if not self._lines:
                names = enumerate(spelled.columns)
                self._add([[f' s="{bold._get_xf_index()}"{self._text(*x)}'] for x in names])
            check_sheet_rows(len(self._lines) - 1 + len(spelled), self.name)
            pairs = enumerate(zip(spelled, page.for_sheet(), strict=True))
            self._add([self._cells(j, texts, *values) for j, (texts, values) in pairs])
        for corner in ((0, 0), (len(self._lines) - 1, spelled.width - 1)):  # The sheet's extent.
            self.write_blank(*corner, None, bold)
        self.freeze_panes(1, 0)

    def _add(self, columns: list[list[str]]) -> None:
        cells = (f'<c r="{xl_col_to_name(j)}{{0}}"{{{j + 1}}}' for j in range(len(columns)))
        row = f'<row r="{{0}}">{"".join(cells)}</row>'
        self._lines += map(row.format, itertools.count(len(self._lines) + 1), *columns)

    def _cells(self, column: int, texts: pl.Series, values: pl.Series, places: int) -> list[str]:
        """For each cell, the XML that follows its reference."""
        if values.dtype == pl.Float32:  # Through its digits, lest 27.3 become 27.299999.
            values = values.cast(pl.String).cast(pl.Float64)
        plain, shown = f"0.{'0' * places}" if places else "General", {texts.name}

        @functools.lru_cache(None, typed=True)
        def cell(value: Any, text: str | None) -> str:
            if not _is_native(value):
                return "/>" if text is None else self._text(column, text)
            if isinstance(value, bool):
                return f' t="b"><v>{value:d}</v></c>'
            shown.add(display := _DISPLAYS.get(type(value), plain))
            number = self._convert_date_time(value) if type(value) in _DISPLAYS else value
            return f' s="{self._style(display)}"><v>{number}</v></c>'

        cells = list(map(cell, values.to_list(), texts.to_list()))
        self.set_column(column, column, min(40, max(*map(len, shown), 8) + 2))
        return cells

    def _text(self, column: int, text: str) -> str:
        check_sheet_cell(column, text)
        return f' t="s"><v>{self.str_table._get_shared_string_index(text)}</v></c>'

    def _write_rows(self) -> None:
        self.fh.writelines(self._lines)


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
