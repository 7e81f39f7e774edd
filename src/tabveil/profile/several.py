"""Whether data that comes with no schema is several tables, and those tables, whole."""

import contextlib
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook

from tabveil.io.read import parquet, workbook
from tabveil.io.read.cells import Table, remark_lines
from tabveil.io.read.database import Database, is_database, open_database, sheets_of, tables_in
from tabveil.io.read.dialect import Dialect
from tabveil.noiseless.reading import whole, with_shown_decimal
from tabveil.runtime import limits
from tabveil.runtime.errors import TabveilError
from tabveil.runtime.files import path_of


def database_in(data: Any, dialect: Dialect) -> Database | None:
    """None for one table, which a folder of Parquet parts is, and a workbook with --sheet."""
    if is_database(data, False):
        return open_database(data)
    if (given := path_of(data)) is None:
        return None
    if (path := Path(given)).is_dir():
        return open_database(path) if tables_in(path) and not _is_in_parts(path) else None
    if dialect.sheet is None and len(sheets := _sheets_of_data(path)) > 1:
        book = open_database(path)
        return replace(book, tables={name: book.tables[name] for name in sheets})
    return None


def _sheets_of_data(path: Path) -> list[str]:
    if len(sheets_of(path) or ()) < 2:
        return []
    with contextlib.suppress(*workbook._DAMAGE, CalamineError):
        workbook._scan(path)  # Its limits hold before a sheet is loaded.
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            return workbook.data_sheets(book)
    return []


def read_tables(database: Database, dialect: Dialect) -> tuple[dict[str, Table], list[str]]:
    """With remarks on how they were read."""
    sources = {x: database.source(x, dialect, most_cells=limits.CELLS) for x in database.data}
    tables = {name: whole(with_shown_decimal(source)) for name, source in sources.items()}
    return tables, [f"In {n!r}: {x}" for n, t in tables.items() for x in remark_lines(t.remarks)]


def _is_in_parts(folder: Path) -> bool:
    """One Parquet file beside a CSV file is a second table, and several alike are one."""
    entries = [path for paths in tables_in(folder).values() for path in paths]
    parts = [x for x in entries if x.is_dir() or x.suffix.lower() in (".parquet", ".pq")]
    if len(parts) < min(2, sum(x.suffix.lower() != ".txt" for x in entries)):
        return False
    try:
        parquet.stream(folder)
    except TabveilError:
        numbered = {re.sub(r"[0-9].*|=.*", "", x.stem) for x in parts}
        return len(numbered) == 1  # The reader then says what is wrong with part-0 and part-1.
    return True
