"""The options that say how a file is laid out."""

import codecs
from dataclasses import dataclass
from typing import Literal

from tabveil.runtime.errors import SettingError, about

LINE_ENDS = {"lf": "\n", "crlf": "\r\n", "cr": "\r", "any": "\n"}
_SHIFTING = ("idna", "punycode", "utf-7", "iso2022", "hz", "undefined", "unicode-", "raw-")
"""Codecs that are not for files, or in which a cell can change the meaning of all later bytes."""


@dataclass(frozen=True)
class Dialect:
    """How to read a file. What is left as None is worked out from the file."""

    encoding: str | None = None
    separator: str | None = None
    """One character, or "tab"."""
    decimal: str | None = None
    """The decimal mark: "." or ","."""
    header_row: int | None = None
    """The row with the column names, counted from 1. 0: there is none."""
    sheet: str | int | None = None
    """A workbook's sheet, by name or counted from 1."""
    date_order: Literal["dmy", "mdy"] | None = None
    """Whether 03/04/2020 has the day or the month first."""
    multiline: bool | None = None
    """Whether a quoted cell may run over several lines."""
    line_end: Literal["lf", "crlf", "cr", "any"] | None = None
    """What ends a row. Any other break is part of a cell."""

    @about("dialect")
    def __post_init__(self) -> None:
        if self.separator in ("tab", "\\t"):
            object.__setattr__(self, "separator", "\t")
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '"\r\n'):
            raise SettingError(
                f"The separator must be one character or 'tab', not {self.separator!r}."
            )
        if self.decimal not in (None, ".", ","):
            raise SettingError(f"The decimal mark must be '.' or ',', not {self.decimal!r}.")
        if self.header_row is not None and self.header_row < 0:
            raise SettingError("The header row is counted from 1. Give 0 if there is none.")
        if self.date_order not in (None, "dmy", "mdy"):
            raise SettingError(f"The date order must be 'dmy' or 'mdy', not {self.date_order!r}.")
        if self.line_end not in (None, *LINE_ENDS):
            raise SettingError(f"The line end must be lf, crlf, cr or any, not {self.line_end!r}.")
        if self.encoding is not None:
            try:
                if codecs.lookup(self.encoding).name.startswith(_SHIFTING):
                    raise SettingError(
                        f"In the encoding {self.encoding!r}, one cell could change how all later "
                        "rows are read. Save the file as UTF-8."
                    )
                b"a".decode(self.encoding, "replace")
            except LookupError:
                raise SettingError(
                    f"{self.encoding!r} is not a known encoding. Try utf-8, utf-16 or cp1252."
                ) from None
