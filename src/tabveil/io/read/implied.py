"""A table of people that is not read, but implied by the ids in the tables below it."""

from collections.abc import Iterable
from functools import partial

import polars as pl

from tabveil.io.read.cells import Cells, Layout, Storage, Table
from tabveil.io.read.keys import keys_of
from tabveil.io.read.source import Source


def implied_table(key: str, links: Iterable[tuple[Source, str]]) -> Source:
    """One row for each id in these columns, so a person adds one row and moves no other."""
    parts = [ids for source, link in links for ids in source.map(partial(_ids, link), [link])]
    ids = pl.concat(parts).unique().sort()
    return Source.of(Table(Layout((Storage(key),)), {key: Cells.each(ids.filter(ids != ""))}))


def _ids(link: str, table: Table) -> pl.Series:
    return keys_of(table.cells[link]).texts.alias("")
