"""Work out the columns of a parent that are totals of its children, once those are drawn."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from tabveil.columns.decode import DecodedRows, draw_values
from tabveil.columns.encode.column import Column, Formula
from tabveil.columns.encode.expressions import Value
from tabveil.columns.encode.window import Rows
from tabveil.rules import formulas
from tabveil.rules.evaluate import Evaluator
from tabveil.rules.families import FamilyRule
from tabveil.rules.parse import Rule, columns_of, parse_rule
from tabveil.rules.spell import number
from tabveil.runtime.arrays import Array
from tabveil.synth.linked.changes import put_ticks
from tabveil.synth.linked.family import Family
from tabveil.synth.linked.record import TreeRecord
from tabveil.synth.release.constraints import rules_of


class Totals:
    def __init__(
        self,
        record: TreeRecord,
        table: str,
        parts: Sequence[FamilyRule],
        columns: Sequence[Column],
        rng: np.random.Generator,
    ) -> None:
        """`parts` are the rules of the children in `table`, and `columns` all that they name."""
        member, seen = record.members[table], record.names.seen(table)
        parent, self._rng = record.members[str(member.parent)], rng
        self._parts = {seen[x.total[0]][1]: x for x in parts if x.total}
        self._family = Family([*self._parts.values()], columns, ())
        self._columns = {x.name: x for x in parent.columns}
        self._found = {x.rules[0]: x.share for x in member.logic}
        own = parent.own.record.all_rules if parent.own and self._parts else ()
        self._rules = rules_of(own, parent.columns)
        self.places = {(parent.name, name) for name in self._parts}
        self.limits = [
            y for name, x in self._parts.items() for y in _limits(x, self._columns[name])
        ]
        """Rules that keep the totals within their columns' bounds."""

    def work_out(self, parent: DecodedRows, children: DecodedRows, rows: Rows) -> None:
        """A total that was found has its exceptions, and yields to the parent's own rules."""
        evaluator, everyone = self._family.evaluator(children, rows), np.arange(len(parent))
        new, rules = parent.take(everyone), list[Rule]()
        for name, part in self._parts.items():
            assert part.total is not None
            totals = np.full(len(parent), _of_no_rows(part, self._columns[name]))
            totals[rows.up] = evaluator.value(part.total[1]).numbers
            if (share := self._found.get(part.rule.text)) is None:
                self._put(parent, self._columns[name], totals)
            totals = np.where(
                self._rng.random(totals.size) < (share or 0), new.values[name], totals
            )
            rules += self._put(new, self._columns[name], totals)
        passing = np.ones(len(parent), bool)
        for rule in rules:
            passing &= ~Evaluator(self._columns, new).broken(rule.tree)
        parent.put(everyone[passing], new.take(everyone[passing]))

    def _put(self, parent: DecodedRows, column: Column, totals: Array) -> list[Rule]:
        """With all that hangs on the column. Returns the rules that this may break."""
        name, known, columns = column.name, ~np.isnan(totals), [*self._columns.values()]
        if column.bins:
            put_ticks(parent, column, np.flatnonzero(known), column.notation.ticks(totals[known]))
        else:
            formulas.put(parent, replace(column, formula=Formula("")), Value("number", totals))
        if (blank := column.piece("missing")) is not None:
            gone = ~known & ~np.isnan(parent.values[name])
            parent.pieces[name][gone], parent.values[name][gone] = blank, np.nan
        changed = {name, *(x.name for x in columns if x.anchor and x.anchor.column == name)}
        draw_values(columns, parent, changed - {name}, self._rng)
        for other, tree in formulas.in_order(columns):
            if other != name and changed & {*columns_of(tree)}:
                formulas.work_out(parent, self._columns, other, tree, self._rng)
                changed.add(other)
        return [rule for rule in self._rules if changed & {*rule.columns}]


def _limits(part: FamilyRule, column: Column) -> Iterator[FamilyRule]:
    for sign, end in ((">=", column.low), ("<=", column.high)):
        if part.total and end is not None and not column.notation.temporal:
            text = f"{part.total[1].sql('duckdb')} {sign} {number(column, end)}"
            yield FamilyRule(parse_rule(text, part.rule.columns), part.calls, None)


def _of_no_rows(part: FamilyRule, column: Column) -> float:
    """A count is 0, as is a sum if the column has that value. Any other total is missing."""
    assert part.total is not None
    call = part.calls.get(part.total[1].name)
    has_zero = any(b.low <= 0 <= b.high for b in column.bins) or column.piece("missing") is None
    is_zero = call and (call.function == "count" or (call.function == "sum" and has_zero))
    return 0.0 if is_zero else np.nan
