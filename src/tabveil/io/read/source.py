"""A table of any size, which is gone through part by part. A small one is held as one part."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from tabveil.io.read.cells import Cells, Keep, Layout, Storage, Table
from tabveil.io.read.decimals import exact_mark
from tabveil.io.read.dialect import Dialect
from tabveil.io.read.formats import held, open_stream
from tabveil.io.read.frames import MOST_DIGITS
from tabveil.io.read.header import NOTHING, Expected
from tabveil.io.read.parts import Part, Sparing, Stream, changed, picked
from tabveil.io.read.value_counts import KEPT_TEXTS, PartCounts, ValueCounts
from tabveil.runtime import limits
from tabveil.runtime.arrays import Array
from tabveil.runtime.errors import about_file
from tabveil.runtime.events import report, warn
from tabveil.runtime.executor import Executor, T, Threads


@dataclass(frozen=True, eq=False)
class Source:
    stream: Stream
    executor: Executor = field(default_factory=Threads)
    table: Table | None = None
    """All of it, if it is held in this process."""
    decimal: str = "."
    _singles: dict[str, Table] = field(default_factory=dict, init=False)
    _unfit: set[str] = field(default_factory=set, init=False)
    """Columns whose texts are too long for `_fetch`."""

    @classmethod
    def of(cls, table: Table, name: object = "The table") -> "Source":
        decimal = next(iter(table.cells.values())).decimal
        return cls(Stream.of(name, table), table=table, decimal=decimal)

    @property
    def layout(self) -> Layout:
        return self.stream.layout

    @property
    def public_layout(self) -> Layout:
        """For a synthesis: without the parts of a type that a library may take from the rows."""
        if self.layout.definition:  # Its types are declared.
            return self.layout
        return replace(self.layout, columns=tuple(map(_public, self.layout.columns)))

    @cached_property
    def value_counts(self) -> ValueCounts:
        if self.table is not None:
            return ValueCounts(
                self.table.rows, self.table.bulk, self.table.remarks, lengths=[self.table.rows]
            )
        return self._counted(self.layout.names, limits.most_texts(len(self.layout.names)))

    def _counted(self, names: list[str], most_texts: float) -> ValueCounts:
        total = ValueCounts()

        def reads() -> Iterator[Callable[[], Table]]:
            for part in self.stream.parts():
                wanted = [name for name in names if total.needs(name)] or names[:1]
                yield partial(picked, part, wanted, None, [x for x in names if x not in wanted])

        total.add_up(self._over(PartCounts.of, reads()), names, most_texts)
        return total

    def texts(self, name: str) -> tuple[Cells, Array]:
        """A column's texts, and the rows that have each. Of very many, only the first."""
        table = self.table or self.value_counts.table(name, self.layout, self.decimal)
        counts = table.counts(name)
        used = np.flatnonzero(counts)[:KEPT_TEXTS]
        return table.cells[name].among(used), counts[used]

    def shown_decimal(self, names: Iterable[str]) -> str | None:
        """The mark that these columns show, with no noise. If it is in doubt, a refusal."""
        columns = {name: self.texts(name) for name in names}
        return exact_mark(self.stream.name, columns, self.layout.dialect.get("separator", ""))

    def with_decimal(self, mark: str) -> "Source":
        table = None if self.table is None else self.table.with_decimal(mark)
        twin = replace(self, table=table, decimal=mark)
        vars(twin)["value_counts"] = self.value_counts
        return twin

    def map(self, job: Callable[[Table], T], names: Collection[str] | None = None) -> Iterator[T]:
        """One pass: `job` on the columns `names` of each part, in order."""
        if self.table is not None:
            yield job(self.table)
            return
        names = self.layout.names if names is None else names
        yield from self._over(job, (partial(picked, part, names) for part in self.stream.parts()))

    def _over(self, job: Callable[[Table], T], reads: Iterator[Callable[[], Table]]) -> Iterator[T]:
        total = len(self.value_counts.lengths) if "value_counts" in vars(self) else 0
        work = partial(_on_part, job, self.decimal)
        for done, result in enumerate(self.executor.map(work, reads), 1):
            report("Passing over the rows", done / (total or done + 50))
            yield result
        report("Passing over the rows", 1)

    def piles(self, width: int = 0) -> int:
        """How many `Piles` its rows need, with so many columns. A held table's stay in memory."""
        return 1 if self.table else self.value_counts.rows // limits.part_rows(width) + 1

    def tables(self) -> Iterator[Table]:
        return self.map(lambda table: table)

    def takes_a_pass(self, names: Sequence[str]) -> bool:
        """Whether `summands` may have to read the file for these columns."""
        return self.table is None and (len(names) > 1 or names[0] in self.value_counts.partial)

    def summands(self, job: Callable[[Table], T], names: Sequence[str]) -> Iterator[T]:
        """As `map`, for a job that heeds the rows' weights and not their order."""
        name, *others = names
        if not others and name in self.value_counts.partial and name not in self._singles:
            self._fetch(name)
        if others or (name in self.value_counts.partial and name not in self._singles):
            return self.map(job, names)
        if name not in self._singles and self.table is not None:
            cells, weights = {name: self.table.cells[name].distinct}, self.table.counts(name)
            self._singles[name] = Table(self.layout, cells, weights=weights)
        elif name not in self._singles:
            self._singles[name] = self.value_counts.table(name, self.layout, self.decimal)
        return iter([job(self._singles[name])])

    def _fetch(self, name: str) -> None:
        """Count a column that has too many texts after all, if the table is short enough.

        The next such columns come with it, as each question is put to one after another.
        """
        counts = self.value_counts
        room = limits.PART_CELLS // max(counts.rows, 1)
        if counts.rows > limits.held_rows(1) or name in self._unfit:
            return
        crowded = [x for x in self.layout.names if x in counts.partial and x not in self._unfit]
        for other in crowded:
            self._singles.pop(other, None)
        start = crowded.index(name)
        batch = (crowded[start:] + crowded[:start])[: max(room, 1)]
        found = self._counted(batch, np.inf)
        self._unfit.update(found.partial)
        for other in (x for x in batch if x not in found.partial):
            self._singles[other] = found.table(other, self.layout, self.decimal)

    def keeping(self, masks: Sequence[Array], names: Collection[str]) -> "Source":
        """Only the columns `names`, and the rows that each part's mask has. See `packed`."""
        columns = tuple(storage for storage in self.layout.columns if storage.name in names)

        def parts() -> Iterator[Part]:
            rest = iter(masks)
            for part in self.stream.parts():
                if (mask := next(rest, None)) is None:
                    raise changed(self.stream.name)
                yield _Kept(self.stream.name, part, mask)

        stream = replace(self.stream, layout=replace(self.layout, columns=columns), parts=parts)
        table = None if self.table is None else next(parts()).read(names).with_decimal(self.decimal)
        return replace(self, stream=stream, table=table)


def _public(storage: Storage) -> Storage:
    """Polars has no Enum without an order, so that may be the one in which the rows came.

    Arrow and Polars fit a decimal's precision and scale to the longest cell.
    """
    if storage.dtype == "Decimal":
        return replace(storage, precision=MOST_DIGITS, scale=None, native="")
    return replace(storage, ordered=False) if storage.dtype == "Enum" else storage


@about_file
def open_source(
    data: Any,
    dialect: Dialect | None = None,
    expected: Expected = NOTHING,
    executor: Executor | None = None,
    most_cells: int | None = None,
) -> Source:
    """Every row is read once here, so that whatever is wrong with the file shows at once.

    The decimal mark is a point unless the dialect gives it: see `Source.with_decimal`.
    """
    stream, executor = open_stream(data, dialect, expected, executor), executor or Threads()
    here = isinstance(executor, Threads)
    if (stream.in_memory or stream.is_local) and not here:
        warn("A cluster reads only CSV and Parquet files. This table is counted here.", "setting")
        executor, here = Threads(), True
    table = None
    if most_cells and (stream.in_memory or (here and stream.cells <= 2 * most_cells)):
        table = held(stream, most_cells)
    elif stream.in_memory or (here and not most_cells and stream.cells <= 2 * limits.HELD_CELLS):
        # A table too short to be sampled may have longer texts, or each question would take a pass.
        table = held(stream, limits.HELD_CELLS, limits.held_rows(len(stream.layout.names)))
    source = Source(stream, executor)
    source = source if table is None else Source.of(table, stream.name)
    return source.with_decimal(stream.layout.decimal or ".")


def packed(keep: Array) -> Array:
    """A bit for each row, and one more that marks the end."""
    return np.packbits(np.append(keep, True))


def unpacked(mask: Array) -> Array:
    return np.trim_zeros(np.unpackbits(mask), "b")[:-1].view(bool)


@dataclass(frozen=True)
class _Kept(Sparing):
    name: object
    part: Part
    mask: Array

    def pick(self, names: Collection[str], keep: Keep | None, others: Collection[str]) -> Table:
        def both(rows: int) -> Array:
            mask = unpacked(self.mask)
            if mask.size != rows:
                raise changed(self.name)
            if keep:
                mask[mask.copy()] = keep(int(mask.sum()))
            return mask

        return picked(self.part, names, both, others)


def _on_part(job: Callable[[Table], T], decimal: str, read: Callable[[], Table]) -> T:
    return job(read().with_decimal(decimal))
