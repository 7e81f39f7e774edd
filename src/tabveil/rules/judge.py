"""Which rows break which rules. Mending asks that often, so most rules are looked up in tables.

A rule that compares its numbers with constants alone depends only on each cell's *level*: its
label, or its place among those constants. The rules on one set of columns share one truth table.
"""

import copy
import math
from collections.abc import Mapping, Sequence

import numpy as np
from sqlglot import exp

from tabveil.columns.decode import DecodedRows
from tabveil.columns.encode.column import Column
from tabveil.rules.evaluate import Evaluator, Memo
from tabveil.rules.parse import Rule, columns_of
from tabveil.runtime.arrays import Array

_MOST_CELLS = 20_000
"""Of a truth table. A judgement."""


class Judge:
    def __init__(self, rules: Sequence[Rule], columns: Mapping[str, Column]) -> None:
        self.memo = Memo()
        self._rules, self._columns = rules, columns
        limits = {rule: found for rule in rules if (found := self._limits(rule)) is not None}
        cuts: dict[str, set[float]] = {}
        for name, cut in (pair for found in limits.values() for pair in found):
            cuts.setdefault(name, set()).update([] if math.isnan(cut) else [cut])
        # Each constant is a level, and so is each stretch between two.
        self._edges = {
            name: np.sort([*own, *(math.nextafter(x, math.inf) for x in own)])
            for name, own in cuts.items()
        }
        self._tables: dict[Rule, Array] = {}
        for rule in limits:
            shape = [self._size(name) for name in sorted(rule.columns)]
            if shape and math.prod(shape) <= _MOST_CELLS:
                self._tables[rule] = self._tabulated(rule, shape)
        self._groups = self._grouped()

    def of(self, rules: Sequence[Rule]) -> "Judge":
        """Of other rules. The tables that there are serve it too."""
        other = copy.copy(self)
        other._rules = rules
        other._groups = other._grouped()
        return other

    def broken(self, decoded: DecodedRows) -> Array:
        """(rules, rows). As in a CHECK constraint, unknown passes."""
        broken, levels = np.empty((len(self._rules), len(decoded)), bool), dict[str, Array]()
        for names, numbers, tables in self._groups:
            for name in (x for x in names if x not in levels):
                levels[name] = self._levels(name, decoded)
            cells = levels[names[0]]
            for name, size in zip(names[1:], tables.shape[2:], strict=True):
                cells = cells * size + levels[name]
            broken[numbers] = tables.reshape(len(tables), -1).take(cells, axis=1)
        evaluator = Evaluator(self._columns, decoded, self.memo)
        for number, rule in enumerate(self._rules):
            if rule not in self._tables:
                broken[number] = evaluator.broken(rule.tree)
        return broken

    def _grouped(self) -> list[tuple[tuple[str, ...], Array, Array]]:
        """For each set of columns: the numbers of its rules, and their tables."""
        groups: dict[tuple[str, ...], list[int]] = {}
        for number, rule in enumerate(self._rules):
            if rule in self._tables:
                groups.setdefault(tuple(sorted(rule.columns)), []).append(number)
        return [
            (names, np.array(numbers), np.array([self._tables[self._rules[i]] for i in numbers]))
            for names, numbers in groups.items()
        ]

    def _limits(self, rule: Rule) -> list[tuple[str, float]] | None:
        """Each column of numbers with each constant that it is compared with, unless it has any
        other use."""
        found, evaluator = [], Evaluator(self._columns, DecodedRows(), self.memo)
        for node in rule.tree.find_all(exp.Column):
            if (column := self._columns[node.name]).bins:
                others = [x for x in (node.parent or node).iter_expressions() if x is not node]
                if not isinstance(node.parent, exp.Predicate) or any(map(columns_of, others)):
                    return None
                kind = "moment" if column.notation.temporal else "number"
                found += [(node.name, float(evaluator.value(x).read(kind)[0])) for x in others]
        return found

    def _size(self, name: str) -> int:
        """The column's levels: one for each piece with no number, and then those of numbers."""
        numeric = self._edges[name].size + 1 if name in self._edges else 0
        return len(self._columns[name].pieces) + numeric

    def _levels(self, name: str, decoded: DecodedRows) -> Array:
        pieces, values = decoded.pieces[name], decoded.values[name]
        if name not in self._edges:
            return pieces.astype(np.int32, copy=False)
        first, edges = np.int32(self._columns[name].codes.size), self._edges[name]
        places = edges.searchsorted(values, "right") if edges.size else 0
        return np.where(np.isnan(values), pieces, first + places)

    def _tabulated(self, rule: Rule, shape: Sequence[int]) -> Array:
        """The rule is evaluated on one row of each combination of levels."""
        rows, grid = DecodedRows(), np.indices(shape).reshape(len(shape), -1)
        for name, levels in zip(sorted(rule.columns), grid, strict=True):
            pieces, edges = len(self._columns[name].pieces), self._edges.get(name, np.empty(0))
            below = math.nextafter(edges[0], -math.inf) if edges.size else 0.0
            rows.pieces[name] = np.where(levels < pieces, levels, 0)
            rows.values[name] = np.concatenate([np.full(pieces, np.nan), [below], edges])[levels]
        return Evaluator(self._columns, rows, self.memo).broken(rule.tree).reshape(shape)
