"""Columns that are worked out from others."""

import graphlib
from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from tabveil.columns.decode import DecodedRows
from tabveil.columns.encode.column import Column
from tabveil.columns.encode.expressions import Value, numbers_of
from tabveil.io.read import dates
from tabveil.io.read.cells import positions
from tabveil.rules import ages
from tabveil.rules.evaluate import Evaluator, Memo
from tabveil.rules.parse import Node, columns_of, parse_rule
from tabveil.runtime.arrays import Array
from tabveil.runtime.errors import SchemaError


def in_order(columns: Sequence[Column]) -> list[tuple[str, Node]]:
    """Each formula, after those that it reads."""
    texts = {column.name: column.formula.text for column in columns if column.formula}
    return ordered(texts, [column.name for column in columns])


def ordered(texts: dict[str, str], names: Sequence[str]) -> list[tuple[str, Node]]:
    trees = {name: parse_rule(text, names, condition=False).tree for name, text in texts.items()}
    sorter = graphlib.TopologicalSorter({name: columns_of(tree) for name, tree in trees.items()})
    try:
        return [(name, trees[name]) for name in sorter.static_order() if name in trees]
    except graphlib.CycleError as error:
        raise SchemaError(
            f"Column {error.args[1][0]!r} is derived from itself. Take derived off one column."
        ) from None


def work_out(
    decoded: DecodedRows,
    columns: Mapping[str, Column],
    name: str,
    tree: Node,
    rng: np.random.Generator,
    memo: Memo | None = None,
) -> None:
    """`tree` is the formula of the column `name`."""
    column = columns[name]
    if column.formula and column.formula.age:
        ages.put(decoded, columns, column, column.formula.age, rng)
    elif column.formula and column.formula.listed:
        (lookup,), listed = columns_of(tree), np.array([*column.formula.listed, None], float)
        found = listed[decoded.pieces[lookup]]
        pieces = np.where(np.isnan(found), len(column.pieces) - 1, 0 if column.bins else found)
        decoded.pieces[name] = pieces.astype(int)
        decoded.values[name] = found if column.bins else np.full(found.size, np.nan)
    else:
        put(decoded, column, Evaluator(columns, decoded, memo).value(tree))


def put(decoded: DecodedRows, column: Column, value: Value) -> None:
    """A number is rounded to the column's last digit. A category takes the label that equals it."""
    assert column.formula is not None
    name, notation, blank = column.name, column.notation, column.piece("missing")
    rows, pieces = len(decoded), decoded.pieces[column.name]
    if column.bins:
        ticks = _moments(column, value) if notation.temporal else notation.ticks(value.numbers)
        wanted, found = np.broadcast_to(notation.values(ticks), rows), np.zeros(rows, int)
        known = ~np.isnan(wanted)
        use = known | True if column.formula.always else known & (pieces < len(column.bins))
        decoded.values[name] = np.where(use, wanted, decoded.values[name])
    else:
        texts = pl.Series([label.text for label in column.labels])
        found = positions(pl.Series(value.numbers, nan_to_null=True), numbers_of_labels(texts))
        if value.labels:
            found = np.where(found < 0, positions(value.labels(), texts), found)
        known = use = np.broadcast_to(found >= 0, rows)
    if column.formula.always:
        decoded.pieces[name] = np.where(known, found, blank or 0)
    elif not column.bins:
        decoded.pieces[name] = np.where(use, found, pieces)


def _moments(column: Column, value: Value) -> Array:
    """In ticks. What two times add up to, or differ by, is a number of days."""
    seconds = value.numbers * dates.DAY if value.kind == "number" else value.read("moment")
    seconds = np.round(seconds, 5)
    ticks = column.notation.ticks(seconds % dates.DAY if column.notation.is_clock else seconds)
    return np.clip(ticks, column.low, column.high)


def numbers_of_labels(texts: pl.Series) -> pl.Series:
    return pl.Series(numbers_of(*texts), nan_to_null=True)
