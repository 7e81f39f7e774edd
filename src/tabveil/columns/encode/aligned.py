"""Codes and times that stay in line with the rows, for those who must know whose a row is."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from tabveil.columns.encode.codes import encode, misfits, own_pieces, values_of
from tabveil.columns.encode.column import Column
from tabveil.io.read.cells import Table
from tabveil.runtime.arrays import Array


def encode_all(columns: Sequence[Column], closed: Collection[str], table: Table) -> list[Array]:
    """The codes of every row, and which rows `encode` keeps."""
    fits = np.ones(table.rows, bool)
    for column in columns:
        if column.name in closed and column.piece("missing", "other", "omitted") is None:
            fits &= ~misfits(table, replace(column, anchor=None))
    return [encode(table, columns, ())[0], fits]


def times_of(column: Column, table: Table) -> Array:
    """On the column's grid, or NaN. The time of an ordered label is its place among the labels."""
    if column.bins:
        return np.rint(values_of(column, {}).ticks(table) / column.unit)
    pieces = own_pieces(table, column)
    return np.where(np.append(column.has_role("value"), False)[pieces], pieces, np.nan)


def numbers_of(column: Column, table: Table) -> Array:
    """The values themselves, whatever the column's bins are of. NaN where a cell is none.

    A column of labels gives a hash of each cell, by which two cells can be told to be the same.
    """
    if not column.bins:
        cells = table.cells[column.name]
        return (cells.texts.hash().to_numpy() >> 24).astype(float)[cells.index]
    return column.notation.values(values_of(replace(column, anchor=None), {}).ticks(table))
