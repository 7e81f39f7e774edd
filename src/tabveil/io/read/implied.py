"""A table of people that is not read, but implied by the ids in the tables below it."""

from collections.abc import Iterable
from functools import partial

import polars as pl

from tabveil.io.read.cells import Cells, Layout, Storage, Table
from tabveil.io.read.keys import Key, keys_of
from tabveil.io.read.source import Source


def implied_table(key: Key, links: Iterable[tuple[Source, Key]]) -> Source:
    """One row for each id in these columns, so a person adds one row and moves no other."""
    parts = [ids for source, link in links for ids in source.map(partial(_ids, link), link)]
    ids = pl.concat(parts).unique().sort(pl.all())
    cells = {name: Cells.of(x) for name, x in zip(key, ids, strict=True)}
    return Source.of(Table(Layout(tuple(map(Storage, key))), cells))


def _ids(link: Key, table: Table) -> pl.DataFrame:
    parts = (keys_of(table.cells[name]) for name in link)
    ids = pl.DataFrame([x.texts.gather(x.index).alias(str(i)) for i, x in enumerate(parts)])
    return ids.unique().filter(pl.all_horizontal(pl.all() != ""))
