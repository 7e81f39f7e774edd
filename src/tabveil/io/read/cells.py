"""A table in memory: every cell as text, whatever file or frame it came from."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self, TypeVar

import numpy as np
import polars as pl

from tabveil.io.read import numbers
from tabveil.io.read.definition import Definition
from tabveil.io.read.moments import Moments
from tabveil.runtime.arrays import Array

Family = Literal[
    "free", "object", "text", "integer", "real", "boolean", "date", "datetime", "time", "opaque"
]
"""What a column's storage can hold. "free" is a column of a CSV file or a sheet, and "object" one
of Python objects: both hold anything. "opaque" is a list, a struct or bytes."""
Remarks = Counter[tuple[str, str]]
"""Exact counts of what was skipped or mended, each under the words before and after it. They are
for the steward's eyes only."""
Keep = Callable[[int], Array]
"""From a part's number of rows, a mask of those to keep. The others' cells are never sorted out."""
T = TypeVar("T")
BYTES_FOR_A_CELL = 8
_FEW_TEXTS = 2000
"""Up to here a dictionary is quicker than starting a join."""
_FEW_LABELS = 100


def remark_lines(remarks: Remarks) -> list[str]:
    return [f"{before}{count:,}{after}" for (before, after), count in remarks.items() if count]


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
    """The type's name in pandas or Arrow, or "string" for a string of a statistics file."""
    number: int | None = None
    """A pandas column's label, if it is an integer."""
    ordered: bool = False
    """Whether it is a categorical whose levels stand in order."""
    label: str = ""
    """The variable label of a statistics file."""


class Code(NamedTuple):
    """What a statistics file stores in place of a label: a number, or a letter such as .a's."""

    value: float | str | None = None
    missing: bool = False


@dataclass(frozen=True)
class Layout:
    """All that is taken to be public about the input."""

    columns: tuple[Storage, ...]
    origin: Literal["file", "polars", "pandas", "arrow"] = "file"
    dialect: dict[str, str] = field(default_factory=dict)
    """How the file was read."""
    definition: Definition | None = None
    """What its database declares of it."""

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def decimal(self) -> str | None:
        """None for a text file or a sheet whose mark is still to be worked out."""
        return self.dialect.get("decimal") if self.dialect else "."

    def with_decimal(self, mark: str) -> "Layout":
        return replace(self, dialect=self.dialect | {"decimal": mark})


@dataclass(frozen=True, eq=False)
class Cells:
    """One column. Row i holds `texts[index[i]]`, so that each spelling is parsed only once.

    A null is the empty text.
    """

    texts: pl.Series
    index: Array
    decimal: str = "."
    objects: Array | None = None
    """In a sheet or among Python objects: which of `texts` were not stored as text."""
    absent: Array | None = None
    """Which of `texts` the file stores as a kind of missing, such as "Refused"."""

    @classmethod
    def of(cls, column: pl.Series, objects: pl.Series | None = None) -> Self:
        """From strings, and for each row whether it was stored as something else."""
        column = column.fill_null("") if column.has_nulls() else column
        if objects is not None and objects.n_unique() == 1:
            alike = cls.of(column)
            return cls(alike.texts, alike.index, objects=np.full(len(alike.texts), objects[0]))
        if objects is not None:
            both = cls.of(objects.cast(pl.UInt8).cast(pl.String) + column)
            marks = both.texts.str.starts_with("1").to_numpy()
            return cls(both.texts.str.slice(1), both.index, objects=marks)
        if len(column) < _FEW_TEXTS:
            seen: dict[str, int] = {}
            index = [seen.setdefault(text, len(seen)) for text in column.to_list()]
            return cls(pl.Series(column.name, list(seen), pl.String), np.array(index, np.uint32))
        numbered = column.to_frame("text").with_row_index()
        firsts = numbered.select(pl.col("index").first().over("text")).to_series().to_numpy()
        is_first = firsts == np.arange(firsts.size, dtype=firsts.dtype)
        places = np.cumsum(is_first, dtype=np.uint32) - np.uint32(1)
        return cls(column.gather(firsts[is_first]), places[firsts])

    @classmethod
    def each(cls, texts: pl.Series, decimal: str = ".") -> Self:
        """One row for each text."""
        return cls(texts, np.arange(len(texts)), decimal)

    def at(self, rows: Array) -> Self:
        """These rows, which may repeat."""
        return replace(self, index=self.index[rows])

    def among(self, used: Array) -> "Cells":
        """One row for each of the texts at `used`. They are copied, so the others can be freed."""
        marks = (None if x is None else x[used] for x in (self.objects, self.absent))
        return Cells(self.texts.gather(used) + "", np.arange(used.size), self.decimal, *marks)

    @cached_property
    def distinct(self) -> "Cells":
        """The same texts, with one row for each, and whatever has been worked out from them."""
        twin = replace(self, index=np.arange(len(self.texts)))
        vars(twin)["_known"] = self._known
        return twin

    @cached_property
    def _known(self) -> dict[str, tuple[object, Any]]:
        return {}

    def last(self, name: str, key: object, work: Callable[[], T]) -> T:
        """What `work` makes of the texts. It is kept until `name` is asked for with another key,
        as discovery reads a column in one way many times."""
        known = self._known.get(name)
        if known is None or known[0] != key:
            known = self._known[name] = key, work()
        return known[1]

    def without(self, unit: str) -> "Cells":
        """The same cells, less this word where it ends one."""
        if unit and unit not in self._bare:
            self._bare[unit] = replace(
                self, texts=self.texts.str.strip_suffix(unit).str.strip_chars()
            )
        return self._bare[unit] if unit else self

    @cached_property
    def _bare(self) -> dict[str, "Cells"]:
        return {}

    @property
    def spelled(self) -> pl.Series:
        return self.last("spelled", None, self._spelled)

    def _spelled(self) -> pl.Series:
        spelled = numbers.plain(self.texts, self.decimal[0])
        if self.decimal[1:]:
            spelled = spelled.fill_null(numbers.plain(self.texts, self.decimal[1]))
        if self.objects is None or self.decimal[0] == ".":
            return spelled
        return numbers.plain(self.texts, ".").zip_with(pl.Series(self.objects), spelled)

    @property
    def numbers(self) -> Array:
        return self.last("numbers", None, lambda: numbers.values(self.spelled))

    @property
    def moments(self) -> Moments:
        return self.last("moments", None, lambda: Moments(self.texts))


@dataclass(frozen=True, eq=False)
class Table:
    layout: Layout
    cells: dict[str, Cells]
    remarks: Remarks = field(default_factory=Remarks)
    weights: Array | None = None
    """How many rows each stands for, if that is not one."""
    levels: dict[str, list[str]] = field(default_factory=dict)
    """Of each ordered categorical, in their order."""
    codes: dict[str, dict[str, Code]] = field(default_factory=dict)
    """Of a statistics file's value labels. A code may be a label's rank among all that the rows
    hold, so it is as private as they are."""

    @property
    def rows(self) -> int:
        return next(iter(self.cells.values())).index.size

    @property
    def bulk(self) -> int:
        """Its cells, and as many more as its texts take the memory of."""
        texts = sum(column.texts.estimated_size() for column in self.cells.values())
        return self.rows * len(self.cells) + int(texts) // BYTES_FOR_A_CELL

    def counts(self, name: str) -> Array:
        """The rows that have each of a column's texts."""
        column = self.cells[name]
        return np.bincount(column.index, self.weights, len(column.texts)).astype(np.int64)

    def texts_of(self, name: str) -> "Table":
        """One column, with a row for each of its texts."""
        return Table(self.layout, {name: self.cells[name].distinct})

    def keep(self, rows: Array) -> "Table":
        return replace(self, cells={name: x.at(rows) for name, x in self.cells.items()})

    def only(self, names: Collection[str]) -> "Table":
        return replace(self, cells={name: x for name, x in self.cells.items() if name in names})

    def with_decimal(self, mark: str) -> "Table":
        if all(x.decimal == mark for x in self.cells.values()):
            return self
        return replace(self, cells={n: replace(x, decimal=mark) for n, x in self.cells.items()})


def used_texts(table: Table) -> Table:
    """Without the texts that no row holds."""
    cells = {}
    for name, column in table.cells.items():
        used, index = np.unique(column.index, return_inverse=True)
        cells[name] = replace(column.among(used), index=index.astype(np.uint32))
    return replace(table, cells=cells)


def joined(tables: Sequence[Table]) -> Table:
    """The parts of a file, one after another."""
    if len(tables) == 1:
        return tables[0]
    cells = {name: _joined([table.cells[name] for table in tables]) for name in tables[0].cells}
    return Table(tables[0].layout, cells, sum((table.remarks for table in tables), Remarks()))


def _joined(chunks: list[Cells]) -> Cells:
    texts = Cells.of(pl.concat(chunk.texts.alias("") for chunk in chunks))
    starts = np.cumsum([0, *(len(chunk.texts) for chunk in chunks)])
    index = [texts.index[start + c.index] for start, c in zip(starts, chunks, strict=False)]
    return Cells(texts.texts, np.concatenate(index), chunks[0].decimal)


def positions(texts: pl.Series, known: pl.Series) -> Array:
    """Where each of `texts` first stands in `known`, or -1."""
    if len(texts) + len(known) < _FEW_TEXTS:
        places = {text: i for i, text in reversed(list(enumerate(known.to_list())))} | {None: -1}
        return np.array([places.get(text, -1) for text in texts.to_list()], np.int64)
    if len(known) < _FEW_LABELS:  # Among many distinct texts, few are one of these.
        labelled = np.full(len(texts), -1)
        at = texts.is_in(known.implode()).arg_true()
        if len(at) < len(texts):
            labelled[at] = positions(texts.gather(at), known)
            return labelled
    first = known.arg_unique()
    lookup = pl.DataFrame({"text": known.gather(first), "at": first.cast(pl.Int64)})
    found = texts.to_frame("text").join(lookup, on="text", how="left", maintain_order="left")
    return found["at"].fill_null(-1).to_numpy(writable=True)
