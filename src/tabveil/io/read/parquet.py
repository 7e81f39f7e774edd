"""A Parquet file, or a folder of them, in slices of rows."""

import contextlib
import functools
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import polars as pl

from tabveil.io.read import frames
from tabveil.io.read.cells import BYTES_FOR_A_CELL, Keep, Table
from tabveil.io.read.parts import Sparing, Stream, changed
from tabveil.runtime import limits
from tabveil.runtime.arrays import Array
from tabveil.runtime.errors import InputError
from tabveil.runtime.files import fingerprint, unreadable

_COMMON = ("NONE", "UNKNOWN", "STRING", "INT", "DECIMAL", "DATE", "TIME", "TIMESTAMP")
"""Logical types (UNKNOWN is that of nulls). Polars refuses a file with one that it lacks."""


@dataclass(frozen=True)
class Slices(Sparing):
    """A part: for some files under `root`, the first row and the number of rows."""

    root: Path
    schema: pl.Schema
    names: tuple[str, ...]
    """What the table calls the columns of `schema`."""
    slices: tuple[tuple[Path, int, int], ...]
    footers: tuple[tuple[int, int], ...]
    """The files' fingerprints, as the driver saw them."""

    def frame(self, names: Collection[str]) -> pl.DataFrame:
        wanted = [
            pl.selectors.by_name(stored).cast(dtype).alias(name)
            for name, (stored, dtype) in zip(self.names, self.schema.items(), strict=True)
            if name in names
        ]
        with _explained(self.root):
            frame = pl.concat(
                _scan(file, self.root, start, rows).select(wanted).collect()
                for file, start, rows in self.slices
            )
            if tuple(fingerprint(file) for file, _, _ in self.slices) != self.footers:
                raise changed(self.root)
        return frame

    def pick(self, names: Collection[str], keep: Keep | None, others: Collection[str]) -> Table:
        frame = self.frame({*names, *others})
        frame = pl.DataFrame([column for column in frame if column.name in names])
        frame = frame.filter(keep(frame.height)) if keep else frame
        return frames.from_polars(self.root, frame, "file")


def stream(path: Path) -> Stream:
    root = path.absolute()
    files = [root] if root.is_file() else files_in(root)
    if not files:
        raise InputError(
            f"The folder {path} holds no Parquet file. Give a file, or a folder of them."
        )
    with _explained(path):
        footers = {file: fingerprint(file) for file in files}
        schemas = [_scan(file, root, 0, 0).collect_schema() for file in files]
        schema = _shared_schema(schemas, root.is_dir())
        layout = frames.from_polars(path, schema.to_frame(), "file").layout
        lengths, sizes = zip(*map(_extent, files), strict=True)
    # A text takes the room of two numbers, and its bytes besides.
    texts = schema.dtypes().count(pl.String())
    more = texts + sum(sizes) // max(sum(lengths), 1) // BYTES_FOR_A_CELL if texts else 0
    groups = _grouped(dict(zip(files, lengths, strict=True)), limits.part_rows(len(schema) + more))
    parts = [
        Slices(root, schema, tuple(layout.names), tuple(group), tuple(footers[x[0]] for x in group))
        for group in groups
    ]
    return Stream(path, layout, lambda: parts, cells=sum(lengths) * len(schema)).guarded(files)


def _extent(file: Path) -> tuple[int, int]:
    """Its rows, and its bytes once they are unpacked."""
    import pyarrow.parquet as pq

    about = pq.read_metadata(file)
    groups = map(about.row_group, range(about.num_row_groups))
    return about.num_rows, sum(group.total_byte_size for group in groups)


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


def _shared_schema(schemas: list[pl.Schema], is_folder: bool) -> pl.Schema:
    """Otherwise a part with one person in it could add a column, or change one's type for all."""
    typed = {
        (name, pl.Categorical() if is_folder and dtype == pl.Enum else dtype)
        for schema in schemas
        for name, dtype in schema.items()
        if dtype != pl.Null
    }
    if len({tuple(schema) for schema in schemas}) > 1 or len(typed) > len(dict(typed)):
        raise pl.exceptions.SchemaError
    # pandas stores its row labels under this name, and they are no part of the table.
    names = [name for name in schemas[0] if not name.startswith("__index_level_")]
    return pl.Schema({name: dict(typed).get(name, pl.Null) for name in names})


def files_in(folder: Path) -> list[Path]:
    """Whatever their names, but for those that writers hide behind a dot or an underscore."""
    files = []
    for path in sorted(folder.rglob("*")):
        if path.name in ("_delta_log", ".hoodie") or path.name.endswith(".metadata.json"):
            raise InputError(
                f"{folder} is a Delta, Iceberg or Hudi table. Its files hold old versions of rows, "
                "so people would be counted several times. Export its current rows as Parquet."
            )
        parts = path.relative_to(folder).parts
        if path.is_file() and not any(part[0] in "._" and "=" not in part for part in parts):
            with path.open("rb") as file:
                if file.read(4) == b"PAR1" or path.suffix == ".parquet":
                    files.append(path)
    return files


@functools.lru_cache(16)
def _arrow_groups(path: Path, version: tuple[int, int]) -> Array | None:
    """Where each row group starts, if the file has a type that Polars misreads or refuses.

    It is not asked for each part, as a parsed footer grows with the file and is in a cycle of
    references, which Python is slow to free.
    """
    import pyarrow.parquet as pq

    with pq.ParquetFile(path) as file:
        about = file.metadata
        columns = map(about.schema.column, range(about.num_columns))
        if about.created_by.startswith("Polars") or not (
            any(x.physical_type == "INT96" or x.logical_type.type not in _COMMON for x in columns)
            or any(map(frames.is_unusual, file.schema_arrow.types))
        ):
            return None
        return np.cumsum([0, *(about.row_group(i).num_rows for i in range(file.num_row_groups))])


def _stored(path: Path, start: int, rows: int) -> pl.LazyFrame:
    """By Polars where it can, as that is the quicker."""
    import pyarrow.parquet as pq

    if (firsts := _arrow_groups(path, fingerprint(path))) is None:
        return pl.scan_parquet(path, glob=False, hive_partitioning=False).slice(start, rows)
    wanted = np.flatnonzero(
        (firsts[:-1] < start + rows) & (firsts[1:] > start) & (rows > 0)
    ).tolist()
    with pq.ParquetFile(path, coerce_int96_timestamp_unit="us") as file:
        table = file.read_row_groups(wanted).slice(start - firsts[wanted[0]] if wanted else 0, rows)
    return pl.DataFrame([frames.series_of(*x) for x in frames.arrow_columns(table)]).lazy()


def _scan(file: Path, root: Path, start: int, rows: int) -> pl.LazyFrame:
    """A folder named key=value adds a column: of text, lest the values decide its type."""
    scan = _stored(file.resolve(strict=True), start, rows)
    for folder in file.relative_to(root).parts[:-1]:
        key, equals, value = map(unquote, folder.partition("="))
        if equals and key not in scan.collect_schema():
            cell = None if value == "__HIVE_DEFAULT_PARTITION__" else value
            scan = scan.with_columns(pl.lit(cell, pl.String).alias(key))
    return scan


@contextlib.contextmanager
def _explained(path: Path) -> Iterator[None]:
    import pyarrow as pa

    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, pa.ArrowException):
        raise InputError(
            f"{path} is damaged, is not Parquet, repeats a column's name, or has parts whose "
            "columns differ in name, order or type. Write it again."
            + (" If they are linked tables, give [tables] in a schema." if path.is_dir() else "")
        ) from None
    except FileNotFoundError:
        raise InputError(
            f"A file of {path} is gone. On a cluster, every worker needs it at that same path."
        ) from None
    except OSError as error:
        raise unreadable(path, error) from None
