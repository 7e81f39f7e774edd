"""The one reader: any supported file or frame in, cells out."""

import os
from collections.abc import Collection
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import polars as pl

from tabveil.errors import TabveilError
from tabveil.files import unreadable
from tabveil.options import Dialect
from tabveil.table import delimited, frames, labelled, limits
from tabveil.table.cells import Table

_OTHER_FORMATS = {
    b"\xd0\xcf\x11\xe0": "an old or password-protected Excel workbook",
    b"%PDF": "a PDF document",
    b"BZh91AY": "compressed with bzip2",
    b"\xfd7zXZ": "compressed with xz",
    b"\x28\xb5\x2f\xfd": "compressed with Zstandard",
}


def read_table(data: Any, dialect: Dialect | None = None, declared: Collection[str] = ()) -> Table:
    """`declared` are column names known in advance, which help to tell the header from data."""
    if not isinstance(data, str | os.PathLike):
        return frames.read(data)
    path = Path(data)
    try:
        return _read_path(path, dialect or Dialect(), declared)
    except OSError as error:
        raise unreadable(path, error) from None


def _read_path(path: Path, dialect: Dialect, declared: Collection[str]) -> Table:
    if path.is_dir():
        return _read_parquet(path)
    with path.open("rb") as file:
        start, suffix = file.peek(8)[:8], path.suffix.lower()
        if start.startswith(b"PAR1\x15") or suffix in (".parquet", ".pq"):
            return _read_parquet(path)
        if suffix in labelled.READERS:
            return labelled.read(path, dialect.encoding)
        if start.startswith(b"PK\x03\x04"):
            from tabveil.table import workbook

            return workbook.read(path, dialect, declared)
        what = next((what for mark, what in _OTHER_FORMATS.items() if start.startswith(mark)), None)
        if what or suffix in (".json", ".jsonl", ".xml", ".html"):
            raise TabveilError(
                f"{path} is {what or 'not a table'}. Save the table as CSV, Parquet or xlsx."
            )
        return delimited.read(path, file, dialect, declared)


def _read_parquet(path: Path) -> Table:
    return frames.from_polars(path, parquet_frame(path), "file")


def parquet_frame(path: Path) -> pl.DataFrame:
    files = [path] if path.is_file() else _parts(path)
    if not files:
        raise TabveilError(
            f"The folder {path} holds no .parquet file. Give a file, or a folder of them."
        )
    try:
        parts = [_scan(file, path) for file in files]
        _check_alike([part.collect_schema() for part in parts])
        scan = pl.concat(parts, how="diagonal_relaxed")
        names = scan.collect_schema().names()
        limits.check_shape(path, len(names), scan.select(pl.len()).collect().item())
        # pandas stores its row labels under this name, and they are no part of the table.
        frame = scan.drop(name for name in names if name.startswith("__index_level_")).collect()
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException):
        raise TabveilError(
            f"{path} is damaged, is not Parquet, or has parts whose columns differ. Write it again."
        ) from None
    return frame


def _check_alike(schemas: list[pl.Schema]) -> None:
    """Otherwise a part with one person in it could add a column, or change one's type for all."""
    typed = {
        (name, dtype) for schema in schemas for name, dtype in schema.items() if dtype != pl.Null
    }
    if len({frozenset(schema) for schema in schemas}) > 1 or len(typed) > len(dict(typed)):
        raise pl.exceptions.SchemaError


def _parts(folder: Path) -> list[Path]:
    files = (file for file in sorted(folder.rglob("*.parquet")) if file.is_file())
    return [f for f in files if not any(part[0] in "._" for part in f.relative_to(folder).parts)]


def _scan(file: Path, root: Path) -> pl.LazyFrame:
    """A folder named key=value adds a column: of text, lest the values decide its type."""
    scan = pl.scan_parquet(file.resolve(), glob=False, hive_partitioning=False)
    for folder in file.relative_to(root).parts[:-1]:
        key, equals, value = map(unquote, folder.partition("="))
        if equals and key not in scan.collect_schema():
            cell = None if value == "__HIVE_DEFAULT_PARTITION__" else value
            scan = scan.with_columns(pl.lit(cell, pl.String).alias(key))
    return scan
