"""Tables for work that adds no noise: whole, or a random sample of their rows, in order."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tabveil.io.read.cells import Storage, Table, joined, used_texts
from tabveil.io.read.dialect import Dialect
from tabveil.io.read.header import NOTHING, Expected
from tabveil.io.read.source import Source, open_source, packed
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
    share: float | None = None,
    categories: Collection[str] = (),
    most_rows: float = math.inf,
) -> Sample:
    """A table of over `most_cells` or `most_rows` gives a sample of at most `HELD_CELLS`.

    With one `seed` and `share`, two tables give the rows in the same places.
    """
    source = read_source(data, dialect, Expected(declared, None, categories), most_cells)
    if share is None:
        cells, counts = min(most_cells, limits.HELD_CELLS), source.value_counts
        share = 1.0 if source.table is not None else cells / max(counts.bulk, 1)
        share = min(share, most_rows / max(counts.rows, 1))
    if source.table is not None and share >= 1:
        return Sample(source, source.table)
    return Sample(source, sampled(source, share, seed, source.layout.names), min(share, 1.0))


@about_file
def read_source(
    data: Any, dialect: Dialect | None, expected: Expected = NOTHING, most_cells: int | None = None
) -> Source:
    """Held if it has at most `most_cells`, and with the decimal mark that its cells show."""
    most_cells = most_cells or limits.HELD_CELLS
    return with_shown_decimal(open_source(data, dialect, expected, most_cells=most_cells))


def sampled(source: Source, share: float, seed: int, names: Collection[str]) -> Table:
    """These columns, of each row with a chance of `share`."""
    rng, counts = np.random.default_rng(seed), source.value_counts
    kept = source.keeping([packed(rng.random(rows) < share) for rows in counts.lengths], names)
    return replace(joined(list(kept.map(used_texts))), layout=kept.layout, remarks=counts.remarks)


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
