"""Tables for work that adds no noise: whole, or a random sample of their rows, in order."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

from tabveil.columns.tree import Tree
from tabveil.io.read.cells import Storage, Table
from tabveil.io.read.database import Database
from tabveil.io.read.dialect import Dialect
from tabveil.io.read.header import NOTHING, Expected
from tabveil.io.read.keys import Keys
from tabveil.io.read.source import Source, open_source
from tabveil.noiseless.sampling import subsample
from tabveil.runtime import limits
from tabveil.runtime.errors import LimitError, about_file


@dataclass(frozen=True, eq=False)
class Sample:
    source: Source
    table: Table
    share: float = 1.0
    """Each row's chance of being in `table`."""

    @property
    def rows(self) -> int:
        """Of the whole table."""
        return self.source.value_counts.rows

    @property
    def note(self) -> str:
        return f"a random sample of {self.table.rows:,} of its {self.rows:,} rows"


@about_file
def read_sample(
    data: Any,
    dialect: Dialect | None,
    declared: Collection[str],
    most_cells: int,
    seed: int,
    categories: Collection[str] = (),
) -> Sample:
    """A table of over `most_cells` gives a sample of so many."""
    source = read_source(data, dialect, Expected(declared, None, categories), most_cells)
    if source.table is not None:
        return Sample(source, source.table)
    share = min(most_cells / max(source.value_counts.bulk, 1), 1.0)
    return Sample(source, sampled(source, share, seed, source.layout.names), share)


@about_file
def read_source(
    data: Any, dialect: Dialect | None, expected: Expected = NOTHING, most_cells: int | None = None
) -> Source:
    """Held if it has at most `most_cells`, and with the decimal mark that its cells show."""
    most_cells = most_cells or limits.HELD_CELLS
    return with_shown_decimal(open_source(data, dialect, expected, most_cells=most_cells))


def sampled(source: Source, share: float, seed: int, names: Collection[str]) -> Table:
    """These columns, of each row with a chance of `share`."""
    rows = subsample({"": source}, {"": Keys()}, share, seed, names).table("")
    return replace(rows, remarks=source.value_counts.remarks)


def open_tables(
    database: Database, tree: Tree, dialect: Dialect | None, most_cells: int
) -> tuple[Tree, dict[str, Source]]:
    """The tree with the keys that the headers show; and its tables that are not dropped."""
    sources = {}
    for name in (*tree.written, *(x for x in tree.public if x in database.data)):
        source = database.source(name, dialect, tree.expected(name), most_cells=most_cells)
        tree.check_header(name, source.layout.names)
        sources[name] = with_shown_decimal(source)
    return tree.with_repeated_keys({name: x.layout.names for name, x in sources.items()}), sources


def whole(source: Source) -> Table:
    if source.table is None:
        raise LimitError(
            f"{source.stream.name} has more than {limits.CELLS:,} cells, which is the limit for "
            "this command. Keep the columns that the release needs, or take a sample of the people."
        )
    return source.table


def with_shown_decimal(source: Source) -> Source:
    mark = source.layout.decimal or source.shown_decimal(source.layout.names)
    return source.with_decimal(mark or ".")


def opaque_as_text(table: Table, names: Collection[str | None]) -> Table:
    """Among these columns, those of bytes or lists become the text that they are read as."""
    columns = tuple(
        Storage(x.name, "text", "String") if x.family == "opaque" and x.name in names else x
        for x in table.layout.columns
    )
    return replace(table, layout=replace(table.layout, columns=columns))
