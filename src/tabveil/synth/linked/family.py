"""Rules on drawn rows that read their siblings: the row before, and totals of a parent's rows."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
from sqlglot import exp

from tabveil.columns.decode import DecodedRows
from tabveil.columns.encode.column import Bin, Column, Label, Notation
from tabveil.columns.encode.window import Rows, aggregated
from tabveil.rules.evaluate import Evaluator
from tabveil.rules.families import Call, FamilyRule
from tabveil.rules.parse import Node, Rule
from tabveil.runtime.arrays import Array

_NUMBER = Column("", "real", (Bin(0, 0, 0),))


def optional(column: Column, name: str) -> Column:
    """As it is read from another row. Its last piece stands for there being no such row."""
    labels = (*column.labels, Label("", 0, role="missing"))
    return replace(column, name=name, labels=labels, anchor=None, formula=None, strays=())


def gather(into: DecodedRows, column: Column, source: DecodedRows, name: str, at: Array) -> None:
    """Give an `optional` column the cells `at` of the column `name`. -1 is no row."""
    pieces, values = np.full(at.size, len(column.pieces) - 1), np.full(at.size, np.nan)
    real = at >= 0
    pieces[real], values[real] = source.pieces[name][at[real]], source.values[name][at[real]]
    into.pieces[column.name], into.values[column.name] = pieces, values


class Family:
    def __init__(
        self, rules: Sequence[FamilyRule], columns: Sequence[Column], fixed: Collection[str]
    ) -> None:
        """`columns` are all that the rules name. Those `fixed` are never drawn again."""
        self._by_name = {x.name: x for x in columns}
        self._calls = {name: call for x in rules for name, call in x.calls.items()}
        self._checked = [x.rule for x in rules if not x.total]
        self._neighbours = {
            x: (y.argument.name, -1) for x, y in self._calls.items() if y.function == "lag"
        }
        self.by_row = [self._turned(x, fixed) for x in rules if not x.aggregates]
        """Those that a row can meet by itself, once the rows before it are settled."""
        self.columns = [optional(self._by_name[y], x) for x, (y, _) in self._neighbours.items()]
        """Those of the row before or after."""
        self._by_name |= {x.name: x for x in self.columns}

    def beside(
        self, decoded: DecodedRows, rows: Rows, at: Array, blank: bool = False
    ) -> DecodedRows:
        """The rows `at`, with `columns`. If those are `blank`, each row stands alone."""
        part = decoded.take(at)
        for column in self.columns:
            name, step = self._neighbours[column.name]
            exists = (rows.place if step < 0 else rows.left)[at] > 0
            gather(part, column, decoded, name, np.where(exists & (not blank), at + step, -1))
        return part

    def broken(self, decoded: DecodedRows, rows: Rows) -> Array:
        found = np.zeros(len(rows), bool)
        if self._checked and len(rows):
            evaluator = self.evaluator(decoded, rows)
            for rule in self._checked:
                found |= evaluator.broken(rule.tree)
        return found

    def passing(self, decoded: DecodedRows, rows: Rows, kept: Array) -> Array:
        """Of the rows `kept`, each family loses its first broken one until none is left."""
        at = kept if self._checked else kept[:0]
        while at.size and (bad := at[self.broken(decoded.take(at), rows.take(at))]).size:
            families, firsts = np.unique(rows.up[bad], return_index=True)
            kept = np.setdiff1d(kept, bad[firsts], assume_unique=True)
            at = kept[np.isin(rows.up[kept], families)]
        return kept

    def evaluator(self, decoded: DecodedRows, rows: Rows) -> Evaluator:
        """In which each row has the value of every call."""
        whole, columns = self.beside(decoded, rows, np.arange(len(rows))), dict(self._by_name)
        for name, call in ((x, y) for x, y in self._calls.items() if y.function != "lag"):
            whole.values[name], is_moment = self._total(call, whole, rows)
            whole.pieces[name] = np.isnan(whole.values[name]).astype(int)
            columns[name] = optional(replace(_NUMBER, notation=Notation(is_moment)), name)
        return Evaluator(columns, whole)

    def _total(self, call: Call, decoded: DecodedRows, rows: Rows) -> tuple[Array, bool]:
        value = Evaluator(self._by_name, decoded).value(call.argument)
        numbers, size = np.broadcast_to(value.numbers, len(rows)), int(rows.up.max(initial=0)) + 1
        if call.function == "count":
            blank = np.isnan(numbers) if value.missing is None else value.missing
            return np.bincount(rows.up, ~np.broadcast_to(blank, len(rows)))[rows.up], False
        totals = aggregated(call.function, numbers, rows.up, size)
        return totals.round(9)[rows.up], value.kind == "moment"

    def _turned(self, part: FamilyRule, fixed: Collection[str]) -> Rule:
        """If all that it reads of a row is fixed, as a time is, the row before must give way."""
        if not part.calls or not set(part.rule.columns) <= {*fixed, *part.calls}:
            return part.rule

        def lead(name: str) -> Node:
            self._neighbours[called := f"LEAD({name})"] = name, 1
            return exp.column(called, quoted=True)

        def turned(node: Node) -> Node:
            if not isinstance(node, exp.Column):
                return node
            if node.name in part.calls:
                return part.calls[node.name].argument.copy()
            return lead(node.name)

        # It binds no last row.
        witness = next((x for x in part.rule.columns if x not in part.calls), None)
        is_last = lead(witness or next(iter(part.calls.values())).argument.name).is_(exp.null())
        return Rule(part.rule.text, exp.or_(part.rule.tree.transform(turned), is_last))
