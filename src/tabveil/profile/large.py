"""What a draft needs to know of each column of a file that is too large to hold."""

from functools import partial

import numpy as np
import polars as pl

from tabveil.columns.encode.column import Notation
from tabveil.columns.schema import Spec
from tabveil.io.read.cells import Cells, Table
from tabveil.io.read.source import Source
from tabveil.noiseless.columns import sketch_of
from tabveil.noiseless.reading import sampled
from tabveil.runtime import limits

_SAMPLED_ROWS = 300_000
"""Enough for a word in one row of 10,000 to be listed."""


def columns_of(source: Source, date_order: str | None) -> dict[str, Table]:
    """A table of weighted texts for each column.

    Those of a column with too many are a random sample, and the least and greatest of all rows.
    """
    counts, layout = source.value_counts, source.layout
    tables = {name: counts.table(name, layout, source.decimal) for name in layout.names}
    if not counts.partial:
        return tables
    rows = min(_SAMPLED_ROWS, limits.HELD_CELLS / len(counts.partial))
    sample, notations = sampled(source, rows / counts.rows, 0, counts.partial), {}
    for storage in sample.layout.columns:
        sketch = sketch_of(sample, storage, Spec(), date_order)
        if sketch.kind != "category":
            notations[storage.name] = sketch.notation
    ends = list(source.map(partial(_ends, notations), notations)) if notations else []
    for name, cells in sample.cells.items():
        found = pl.Series([text for part in ends for text in part.get(name, ())], dtype=pl.String)
        texts = pl.concat([cells.texts.alias(""), found]).unique(maintain_order=True)
        weights = np.append(sample.counts(name), np.ones(len(texts) - len(cells.texts), int))
        tables[name] = Table(layout, {name: Cells.each(texts, source.decimal)}, weights=weights)
    return tables


def _ends(notations: dict[str, Notation], table: Table) -> dict[str, list[str]]:
    """The texts of each column's least and greatest values."""
    ends = {}
    for name, notation in notations.items():
        if not np.isnan(values := notation.read(cells := table.cells[name])).all():
            ends[name] = [cells.texts[int(find(values))] for find in (np.nanargmin, np.nanargmax)]
    return ends
