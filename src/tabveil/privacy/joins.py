"""Some rows of a table, with columns of their ancestors beside their own."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from tabveil.io.read.cells import Cells, Storage, Table, joined, used_texts
from tabveil.io.read.parts import Part, Stream
from tabveil.io.read.source import Source, unpacked
from tabveil.runtime.arrays import Array


class Join(NamedTuple):
    storage: Storage
    cells: Cells
    """Of an ancestor's column, or of a summary of each person."""
    rows: Array
    """For each row that is kept, its own in `cells`."""


def selected(
    source: Source, masks: Sequence[Array], names: Collection[str], joins: Sequence[Join]
) -> Source:
    """As `Source.keeping`, with the `joins`."""
    own = source.keeping(masks, names)
    if not joins:
        return own
    layout = replace(own.layout, columns=(*own.layout.columns, *(x.storage for x in joins)))
    gathered = {x.storage.name: replace(x.cells, index=x.cells.index[x.rows]) for x in joins}
    above = used_texts(Table(layout, gathered)).cells

    def parts() -> Iterator[Part]:
        start = 0
        for part, mask in zip(own.stream.parts(), masks, strict=True):
            rows = slice(start, start := start + int(unpacked(mask).sum()))
            beside = {name: replace(x, index=x.index[rows]) for name, x in above.items()}
            yield _Joined(part, used_texts(Table(layout, beside)), own.layout.names[0])

    stream = Stream(own.stream.name, layout, parts)
    table = own.table and Table(layout, own.table.cells | above)
    return replace(own, stream=stream, table=table)


@dataclass(frozen=True)
class _Joined:
    part: Part
    beside: Table
    first: str

    def read(self, names: Collection[str]) -> Table:
        own = self.part.read([x for x in names if x not in self.beside.cells] or [self.first])
        cells = own.cells | self.beside.cells
        return _JoinedTable(self.beside.layout, cells, above=tuple(self.beside.cells))


@dataclass(frozen=True, eq=False)
class _JoinedTable(Table):
    """The ancestors' columns keep their own decimal marks, as they do when the rows are held."""

    above: tuple[str, ...] = ()

    def with_decimal(self, mark: str) -> Table:
        marked = super().with_decimal(mark).cells
        return replace(self, cells=marked | self.only(self.above).cells)


def whole_column(source: Source, name: str) -> Cells:
    return joined(list(source.map(partial(Table.only, names=[name]), [name]))).cells[name]
