"""A Parquet file, or a folder of them, in slices of rows."""

import contextlib
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import polars as pl

from tabveil.errors import TabveilError
from tabveil.files import unreadable
from tabveil.table import frames, limits
from tabveil.table.cells import Table
from tabveil.table.parts import Stream


@dataclass(frozen=True)
class Slices:
    """A part: for some files under `root`, the first row and the number of rows."""

    root: Path
    schema: pl.Schema
    names: tuple[str, ...]
    """What the table calls the columns of `schema`."""
    slices: tuple[tuple[Path, int, int], ...]

    def frame(self, names: Collection[str]) -> pl.DataFrame:
        wanted = [
            pl.selectors.by_name(stored).cast(dtype).alias(name)
            for name, (stored, dtype) in zip(self.names, self.schema.items(), strict=True)
            if name in names
        ]
        with _explained(self.root):
            return pl.concat(
                _scan(file, self.root).slice(start, rows).select(wanted).collect()
                for file, start, rows in self.slices
            )

    def read(self, names: Collection[str]) -> Table:
        return frames.from_polars(self.root, self.frame(names), "file")


def stream(path: Path) -> Stream:
    root = path.absolute()
    files = [root] if root.is_file() else _files(root)
    if not files:
        raise TabveilError(
            f"The folder {path} holds no .parquet file. Give a file, or a folder of them."
        )
    with _explained(path):
        scans = [_scan(file, root) for file in files]
        schema = _shared_schema([scan.collect_schema() for scan in scans])
        layout = frames.from_polars(path, schema.to_frame(), "file").layout
        lengths = [scan.select(pl.len()).collect().item() for scan in scans]
    groups = _grouped(dict(zip(files, lengths, strict=True)), limits.part_rows(len(schema)))
    parts = [Slices(root, schema, tuple(layout.names), tuple(group)) for group in groups]
    return Stream(path, layout, lambda: parts).guarded(files)


def frame(path: Path) -> pl.DataFrame:
    """All of it, in its own types."""
    parts: Any = stream(path).parts()
    return pl.concat(part.frame(part.names) for part in parts)


def _grouped(lengths: dict[Path, int], most: int) -> list[list[tuple[Path, int, int]]]:
    """Large files are cut, and small ones put together."""
    groups: list[list[tuple[Path, int, int]]] = [[]]
    room = most
    for file, length in lengths.items():
        for start in range(0, max(length, 1), most):
            rows = min(most, length - start)
            if rows > room:
                groups.append([])
                room = most
            groups[-1].append((file, start, rows))
            room -= rows
    return groups


def _shared_schema(schemas: list[pl.Schema]) -> pl.Schema:
    """Otherwise a part with one person in it could add a column, or change one's type for all."""
    typed = {
        (name, dtype) for schema in schemas for name, dtype in schema.items() if dtype != pl.Null
    }
    if len({frozenset(schema) for schema in schemas}) > 1 or len(typed) > len(dict(typed)):
        raise pl.exceptions.SchemaError
    # pandas stores its row labels under this name, and they are no part of the table.
    names = [name for name in schemas[0] if not name.startswith("__index_level_")]
    return pl.Schema({name: dict(typed).get(name, pl.Null) for name in names})


def _files(folder: Path) -> list[Path]:
    files = (file for file in sorted(folder.rglob("*.parquet")) if file.is_file())
    return [f for f in files if not any(part[0] in "._" for part in f.relative_to(folder).parts)]


def _scan(file: Path, root: Path) -> pl.LazyFrame:
    """A folder named key=value adds a column: of text, lest the values decide its type."""
    scan = pl.scan_parquet(file.resolve(strict=True), glob=False, hive_partitioning=False)
    for folder in file.relative_to(root).parts[:-1]:
        key, equals, value = map(unquote, folder.partition("="))
        if equals and key not in scan.collect_schema():
            cell = None if value == "__HIVE_DEFAULT_PARTITION__" else value
            scan = scan.with_columns(pl.lit(cell, pl.String).alias(key))
    return scan


@contextlib.contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException):
        raise TabveilError(
            f"{path} is damaged, is not Parquet, or has parts whose columns differ. Write it again."
        ) from None
    except FileNotFoundError:
        raise TabveilError(
            f"A file of {path} is gone. On a cluster, every worker needs it at that same path."
        ) from None
    except OSError as error:
        raise unreadable(path, error) from None
