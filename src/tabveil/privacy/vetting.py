"""Looks at the rows, with no noise, for the steward's slips.

Each ends in a refusal or in a confidential remark. Nothing that is published depends on one.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from tabveil.columns.encode.codes import misfits
from tabveil.columns.encode.column import Column
from tabveil.io.read import numbers
from tabveil.io.read.cells import Remarks, Table
from tabveil.io.read.source import Source
from tabveil.runtime.errors import SchemaError


def large_delta(rows: int, delta: float) -> Remarks:
    words = f"delta {delta:g} is not below 1 / rows, as there are ", ". Give a smaller --delta."
    return Remarks({words: rows if delta * rows >= 1 else 0})


def check_declared(source: Source, columns: Iterable[Column]) -> None:
    """Rows that fit no declared value are left out. For most of a table, that is a mistake."""
    for column in columns:
        cells, counts = source.texts(column.name)
        blank = cells.texts.str.to_lowercase().is_in(numbers.MISSING_WORDS).to_numpy()
        odd = misfits(Table(source.layout, {column.name: cells}), column) & ~blank
        if counts[odd].sum() > max(counts.sum() / 2, 5):
            raise SchemaError(
                f"Most cells of column {column.name!r} fit nothing that the schema declares for "
                'it. Check its type and the spelling of its values, or add other = "(other)".'
            )


def misread_decimals(source: Source, names: Iterable[str], shown: str) -> Remarks:
    """`source` has the mark that the noisy vote chose, and its cells show another."""
    misread = 0
    for cells, counts in map(source.texts, names):
        right = replace(cells, decimal=shown).numbers
        misread += int(counts[~np.isnan(right) & (cells.numbers != right)].sum())
    advice = f" numbers were misread, as too few show their decimal mark. Give --decimal {shown}"
    return Remarks({("", advice): misread})
