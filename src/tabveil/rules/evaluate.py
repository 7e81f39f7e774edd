"""A rule's value on decoded rows."""

from collections.abc import Mapping
from functools import cache
from typing import Literal

import numpy as np
import polars as pl
from sqlglot import exp

from tabveil.columns import render
from tabveil.columns.decode import DecodedRows
from tabveil.columns.encode.column import Column
from tabveil.columns.encode.expressions import CONSTANTS, Expressions, Value, constant, numbers_of
from tabveil.io.read.numbers import BLANKS
from tabveil.rules.parse import Node, columns_of
from tabveil.runtime.arrays import Array

Memo = dict[int, tuple[Node, str | None, Value | None]]


class Evaluator(Expressions):
    def __init__(
        self, columns: Mapping[str, Column], decoded: DecodedRows, memo: Memo | None = None
    ) -> None:
        """`memo` keeps what depends on no row, for the next evaluator of the same trees."""
        self._columns, self._sheet, self._memo = columns, decoded, {} if memo is None else memo

    def broken(self, node: Node) -> Array:
        """The rows for which `node` is false. As in a CHECK constraint, unknown passes."""
        return np.broadcast_to(self.value(node).numbers == 0, len(self._sheet))

    def value(self, node: Node) -> Value:
        node = node.unnest()
        if id(node) not in self._memo:
            self._memo[id(node)] = (node, *self._ahead(node))
        _, name, known = self._memo[id(node)]
        if known is None:
            return self._computed(node)
        return known if name is None else Value("number", known.numbers[self._sheet.pieces[name]])

    def _ahead(self, node: Node) -> tuple[str | None, Value | None]:
        """A constant; or a condition on one column of labels, with its truth for each label."""
        if isinstance(node, CONSTANTS):
            return None, constant(node)
        names = columns_of(node) if isinstance(node, exp.Predicate) else []
        if len(names) != 1 or self._columns[names[0]].bins:
            return None, None
        each = DecodedRows({names[0]: np.arange(len(self._columns[names[0]].labels))})
        return names[0], Evaluator(self._columns, each)._computed(node)

    def column(self, name: str) -> Value:
        column, pieces = self._columns[name], self._sheet.pieces[name]
        missing = column.has_role("missing")[pieces]

        @cache
        def labels() -> pl.Series:
            return render.label_texts(column, pieces).set(pl.Series(missing), None)

        if column.bins:
            kind: Literal["moment", "number"] = "moment" if column.notation.temporal else "number"
            return Value(kind, self._sheet.values[column.name], labels, missing)
        values = numbers_of(*(label.text for label in column.labels))[pieces]
        return Value(
            "text" if column.holds == "text" else "number",
            np.where(missing, np.nan, values),
            labels,
            missing,
            null=_is_null(column)[pieces],
        )


def _is_null(column: Column) -> Array:
    """For each label. Learnt ones with no empty cell among them write that as NA or the like."""
    missing = column.has_role("missing")
    if missing.any() or column.spare is None:
        return missing
    return np.array([x.role == "value" and x.text in BLANKS for x in column.labels])
