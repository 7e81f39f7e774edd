"""One person may have several rows. They are capped before anything is counted."""

import zlib
from dataclasses import dataclass

import numpy as np
import polars as pl

from tabveil.table.cells import Cells, Table
from tabveil.table.numbers import MISSING_WORDS

_NOBODY = MISSING_WORDS - {"n"}


@dataclass(frozen=True)
class Person:
    """The unit of privacy: all rows with one value in `column`, of which `max_rows` are used."""

    column: str
    max_rows: int


def cap_rows(table: Table, person: Person) -> Table:
    """Keep at most `max_rows` rows of each person, and drop the id column.

    Which rows are kept depends on that person's id and rows alone. They are scattered over the
    person's rows, as the first few would be the earliest visits. Rows with no id are dropped: they
    could all be one person's, and as one shared "person" they would displace each other.
    """
    column = table.cells[person.column]
    ids = Cells.of(column.texts.str.strip_chars())
    owners = ids.index[column.index]
    seeds = np.array([zlib.crc32(text.encode()) for text in ids.texts], dtype=np.uint64)
    frame = pl.DataFrame({"owner": owners, "seed": seeds[owners]})
    turn = pl.int_range(pl.len(), dtype=pl.UInt64).over("owner")
    ranked = frame.with_columns(lot=(pl.col("seed") * 2**32 + turn).hash())
    within = ranked.select(pl.col("lot").rank("ordinal").over("owner") <= person.max_rows)
    known = ~ids.texts.str.to_lowercase().is_in(_NOBODY).to_numpy()[owners]
    keep = within.to_series().to_numpy() & known
    kept = table.keep(keep)
    counts = {
        "over the cap on a person's rows": (known & ~keep).sum(),
        "without an id": (~known).sum(),
    }
    remarks = [f"{count:,} rows {why} were left out." for why, count in counts.items() if count]
    cells = {name: cells for name, cells in kept.cells.items() if name != person.column}
    return Table(kept.layout, cells, (*kept.remarks, *remarks))
