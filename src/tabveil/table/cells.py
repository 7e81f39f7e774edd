"""A table in memory: every cell as text, whatever file or frame it came from."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, Self

import numpy as np
import polars as pl

from tabveil.measurements import Array
from tabveil.table import dates, numbers

Family = Literal[
    "free", "object", "text", "integer", "real", "boolean", "date", "datetime", "time", "opaque"
]
"""What a column's storage can hold. "free" is a column of a CSV file or a sheet, and "object" one
of Python objects: both hold anything. "opaque" is a list, a struct or bytes."""


@dataclass(frozen=True)
class Storage:
    """A column's name and its type in the input. Public: no cell has a say in it."""

    name: str
    family: Family = "free"
    dtype: str = ""
    """The name of the Polars type, and below its parameters."""
    unit: str | None = None
    zone: str | None = None
    precision: int | None = None
    scale: int | None = None
    categorical: bool = False
    native: str = ""
    """The type's name in pandas or Arrow, if the table came from there."""
    number: int | None = None
    """A pandas column's label, if it is an integer."""


@dataclass(frozen=True)
class Layout:
    """All that is taken to be public about the input."""

    columns: tuple[Storage, ...]
    origin: Literal["file", "polars", "pandas", "arrow"] = "file"
    dialect: dict[str, str] = field(default_factory=dict)
    """How the file was read."""

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]


@dataclass(frozen=True, eq=False)
class Cells:
    """One column. Row i holds `texts[index[i]]`, so that each spelling is parsed only once.

    A null is the empty text.
    """

    texts: pl.Series
    index: Array
    decimal: str = "."
    objects: Array | None = None
    """For a column of Python objects: which of `texts` were not strings."""

    @classmethod
    def of(cls, column: pl.Series) -> Self:
        """From strings."""
        column = column.fill_null("")
        texts = column.unique(maintain_order=True)
        return cls(texts, positions(column, texts).astype(np.uint32))

    def distinct(self) -> "Cells":
        """The same texts, with one row for each."""
        return Cells(self.texts, np.arange(len(self.texts)), self.decimal)

    @cached_property
    def readings(self) -> dict[object, Array]:
        """The values that `texts` were last read as, which discovery asks for many times."""
        return {}

    @cached_property
    def spelled(self) -> pl.Series:
        return numbers.plain(self.texts, self.decimal)

    @cached_property
    def numbers(self) -> Array:
        return numbers.values(self.spelled)

    @cached_property
    def fields(self) -> pl.DataFrame:
        return dates.parts(self.texts)


@dataclass(frozen=True, eq=False)
class Table:
    layout: Layout
    cells: dict[str, Cells]
    remarks: tuple[str, ...] = ()
    """What the reader skipped or mended, with exact counts: for the steward's eyes only."""

    @property
    def rows(self) -> int:
        return next(iter(self.cells.values())).index.size

    def keep(self, rows: Array) -> "Table":
        cells = {
            name: Cells(column.texts, column.index[rows], column.decimal, column.objects)
            for name, column in self.cells.items()
        }
        return Table(self.layout, cells, self.remarks)


def positions(texts: pl.Series, known: pl.Series) -> Array:
    """Where each of `texts` first stands in `known`, or -1."""
    first = known.arg_unique()
    lookup = pl.DataFrame({"text": known.gather(first), "at": first.cast(pl.Int64)})
    found = texts.to_frame("text").join(lookup, on="text", how="left", maintain_order="left")
    return found["at"].fill_null(-1).to_numpy(writable=True)
