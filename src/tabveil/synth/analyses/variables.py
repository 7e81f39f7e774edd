"""A release's columns as the fields of an analysis, and its rows as their values."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from tabveil.columns.decode import DecodedRows
from tabveil.columns.encode.codes import spellings
from tabveil.columns.encode.column import Column
from tabveil.columns.encode.expressions import Value
from tabveil.columns.encode.fields import Field, Terms, Variables
from tabveil.io.read.cells import Cells
from tabveil.io.read.numbers import BLANKS
from tabveil.runtime.arrays import Array

_MOST_LEVELS, _STRAY = 32, 0.002
_FLAG = 50
"""With so many 1s for each larger value, a column is a flag with strays, and no count."""


def fields_of(columns: Sequence[Column], decoded: DecodedRows | None = None) -> dict[str, Field]:
    """Synthetic rows show which columns of numbers have only a few values."""
    return {column.name: _field(column, decoded) for column in columns if not column.aspect}


def _field(column: Column, decoded: DecodedRows | None) -> Field:
    texts = [label.text for label in column.labels if label.role == "value"]
    missing = [text for text in spellings(column) if text not in texts]
    if column.boxes:
        return Field(column.name)
    if not column.bins:
        missing += [text for text in BLANKS if column.spare is not None or text not in texts]
        levels = tuple(text for text in texts if text not in missing)
        return Field(column.name, None, levels, tuple(dict.fromkeys(missing)), column.holds)
    notation = column.notation
    levels = tuple(np.format_float_positional(x, trim="-") for x in _few_values(column, decoded))
    low, high = (x and float(notation.values(np.array(x))) for x in (column.low, column.high))
    words = tuple(text for text in texts if text not in BLANKS)
    return Field(column.name, notation, levels, (*missing, *texts), column.holds, low, high, words)


def _few_values(column: Column, decoded: DecodedRows | None) -> Array:
    """Noise can leave a stray value among those that were learnt, so the rarest do not count."""
    if column.notation.temporal:
        return np.zeros(0)
    if column.spare is None and not column.formula and all(b.low == b.high for b in column.bins):
        return column.notation.values(np.array([b.low for b in column.bins]))
    if decoded is None:
        return np.zeros(0)
    numbers = decoded.values[column.name]
    values, counts = np.unique(numbers[~np.isnan(numbers)], return_counts=True)
    common = counts >= _STRAY * counts.sum()
    if common.sum() > _MOST_LEVELS or counts[~common].sum() >= 3 * _STRAY * counts.sum():
        return np.zeros(0)
    ones, others = counts[values == 1].sum(), counts[(values != 0) & (values != 1)].sum()
    is_flag = ones > (2 if set(values[common]) <= {0, 1} else _FLAG) * others
    return np.array([0.0, 1.0]) if is_flag else values[common] + 0.0


def variables_of(
    terms: Terms, columns: Sequence[Column], decoded: DecodedRows
) -> tuple[Variables, Array]:
    """As `Terms.of_table` gives for real rows, and which rows are complete."""
    values = {field.name: value_of(field, columns, decoded) for field in terms.fields}
    return terms.of_values(values, len(decoded))


def value_of(field: Field, columns: Sequence[Column], decoded: DecodedRows) -> Value:
    column, pieces = next(x for x in columns if x.name == field.name), decoded.pieces[field.name]
    texts = [label.text for label in column.labels]
    if not field.notation:
        return field.value(Cells(pl.Series(texts, dtype=pl.String), pieces))
    places = [field.words.index(text) if text in field.words else -1 for text in texts]
    words = np.array([-1] * len(column.bins) + places)[pieces] if field.words else None
    return field.of_numbers(decoded.values[field.name], words)
