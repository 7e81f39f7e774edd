"""What an output is, and the tables on their way to one."""

import contextlib
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from tabveil.io import write
from tabveil.io.read.cells import Layout
from tabveil.io.read.definition import Definition
from tabveil.io.read.keys import Keys
from tabveil.runtime.errors import OutputError, about_file


class TablePage(write.Page, Protocol):
    @property
    def layout(self) -> Layout:
        """The input's, for what a database declared."""


class OutTable(NamedTuple):
    name: str
    """Empty for a table that stands alone."""
    pages: Callable[[], Iterable[TablePage]]
    """One or more."""
    suffix: str = ".csv"
    """Its format in a folder."""
    keys: Keys = Keys()
    is_drawn: bool = False
    """Whether its rows are synthetic, so that a database's constraints may change them."""


class Outline(NamedTuple):
    """What is known of a table before it is drawn."""

    names: Sequence[str] = ("",)
    suffix: str = ".csv"
    """Its format in a folder."""
    rows: int = 0
    texts: Mapping[str, Collection[str]] = {}
    """By column, the cells that are known: declared values, or those of a public table."""
    definition: Definition | None = None


class Output(Protocol):
    """A place that gets all of its tables or none. Each kind is a subclass."""

    declares_keys: bool = False

    def format_for(self, suffix: str) -> str:
        """The file format of a table that has `suffix` in a folder. Empty if it is in none."""
        return ""

    def files(self, tables: Mapping[str, Outline]) -> list[Path]:
        """Those that these tables replace whole."""
        return []

    def check_place(self, tables: Mapping[str, Outline], inputs: Sequence[object]) -> None:
        """Refuse now what writing these tables would fail on, and a place that touches an input."""

    def check_contents(self, tables: Mapping[str, Outline]) -> None:
        """Refuse what it cannot hold of some of them, once their columns and rows are known."""

    def drafted(self, tables: Sequence[OutTable]) -> contextlib.AbstractContextManager[None]:
        """All rows are written before the block runs. They take their place if it ends well."""

    def write(self, tables: Sequence[OutTable]) -> None:
        with self.drafted(tables):
            pass

    def rows_held(self, rows: int) -> int:
        """How many of one table's rows it has room for."""
        return min(rows, write.SHEET_ROWS) if self.format_for(".csv") == ".xlsx" else rows


@about_file
def check_names(
    _: object, names: Iterable[str], pattern: str, rule: str, codec: str = "utf-8", most: int = 0
) -> None:
    """`most` is any limit on a name's bytes."""
    seen = dict[str, str]()
    for name in names:
        raw = name.encode(codec, "ignore")  # A file's name need not be text.
        if not re.fullmatch(pattern, name) or 0 < most < len(raw) or raw.decode(codec) != name:
            raise OutputError(
                f"The name of the table {name!r} cannot be {rule}. Rename the table, or write "
                "another format."
            )
        if (twin := seen.setdefault(unicodedata.normalize("NFC", name).casefold(), name)) != name:
            raise OutputError(
                f"The tables {twin!r} and {name!r} differ only in case, which the output cannot "
                "tell apart. Rename one."
            )
