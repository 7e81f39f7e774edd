"""Rows that break what the schema declares: its rules, skip conditions and derived columns."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from tabveil.auditing.results.details import BrokenRule
from tabveil.auditing.rows import Points
from tabveil.auditing.scales import Scale
from tabveil.columns.decode import DecodedRows
from tabveil.columns.encode.column import Bin, Column, Label, Notation
from tabveil.columns.encode.window import Rows
from tabveil.columns.schema import Schema
from tabveil.io.read.cells import Cells, Table
from tabveil.noiseless.intervals import exceeds
from tabveil.rules.evaluate import Evaluator
from tabveil.rules.families import FamilyRule
from tabveil.rules.parse import Node, Rule, columns_of, parse_rule
from tabveil.rules.spell import quoted, skip_rule
from tabveil.runtime.arrays import Array
from tabveil.synth.linked.family import Family

_HALF_A_STEP = 0.500001  # Rounding moves a value by half a step. The rest is for the floats.


Breaches = dict[str, Array]
"""For each rule that a table has the columns of: the rows that break it. Parents that have no rows
in it follow them, as they may break the equation for a total."""


@dataclass(frozen=True, eq=False)
class Kin:
    """How the rows of one table hang together."""

    parents: Array
    """For each row a number from 0 up."""
    times: Array | None
    childless: Table
    """The parents that have no row here, with their columns named as its rules name them."""


def declared(schema: Schema, names: Sequence[str]) -> list[Rule]:
    """Those that read one row."""
    texts = list(schema.rules)
    for name, spec in schema.columns.items():
        if spec.asked_if:
            parse_rule(spec.asked_if, names)  # A mistake is then told in the user's own words.
            texts.append(skip_rule(name, spec.asked_if))
        if spec.derived:
            parse_rule(spec.derived, names, condition=False)
            texts.append(f"{quoted(name)} = ({spec.derived})")
    return [parse_rule(text, names) for text in texts]


def of_rows(rules: Sequence[Rule], table: Table, scales: Sequence[Scale]) -> Breaches:
    rules = [rule for rule in rules if set(rule.columns) <= set(table.cells)]
    columns, rows = _decoded({name for rule in rules for name in rule.columns}, table, scales)
    evaluator, clean = Evaluator(columns, rows), np.zeros(table.rows, bool)
    return {
        rule.text: np.any([clean | _fails(x, evaluator, columns) for x in rule.clauses()], 0)
        for rule in rules
    }


def named_by(part: FamilyRule) -> set[str]:
    inner = (name for call in part.calls.values() for name in columns_of(call.argument))
    return {*part.rule.columns, *inner} - set(part.calls)


def of_families(
    parts: Sequence[FamilyRule], table: Table, scales: Sequence[Scale], kin: Kin
) -> Breaches:
    """Rows of one time keep the table's order. A wrong total counts all its parent's rows."""
    lacking = {x.rule.text for x in parts if not named_by(x) <= set(table.cells)}
    parts = [x for x in parts if x.rule.text not in lacking]
    columns, rows = _decoded({name for x in parts for name in named_by(x)}, table, scales)
    order = np.lexsort([x for x in (kin.times, kin.parents) if x is not None])
    family = Family(parts, [*columns.values()], ())
    evaluator = family.evaluator(rows.take(order), Rows.blank(kin.parents[order], 0))
    found: Breaches = {}
    for part in parts:
        broken = np.zeros(table.rows, bool)
        broken[order] = _fails(part.rule.tree, evaluator, columns)
        broken = np.append(broken, _counts_nothing(part, kin.childless, scales))
        found[part.rule.text] = broken | found.get(part.rule.text, False)
    return found


def _counts_nothing(part: FamilyRule, childless: Table, scales: Sequence[Scale]) -> Array:
    """Whether each of these parents has a count or a sum that is neither missing nor 0."""
    call = part.total and part.calls.get(part.total[1].name)
    if not part.total or not call or call.function not in ("count", "sum"):
        return np.zeros(childless.rows, bool)
    return abs(_decoded([part.total[0]], childless, scales)[1].values[part.total[0]]) > 0


def measure(
    truth: Breaches, released: Breaches, real: Points, rows: int
) -> tuple[list[BrokenRule], float | None]:
    """The rules of a release of so many `rows`, worst first; and the share that breaks any."""
    found, marked = [], np.zeros(max([rows, *map(len, released.values())]), bool)
    for text, broken in released.items():
        marked[: broken.size] |= broken
        before, after = int(truth[text].sum()), int(broken.sum())
        design = real.design_effect(truth[text][: len(real)])
        more = exceeds(after / design, before / design, (rows, len(real)), len(released))
        found.append(BrokenRule(text, before, after, more if before else after > 0))
    found.sort(key=lambda x: (not x.worse, -x.released_rows))
    return found, float(marked.sum() / (rows + marked[rows:].sum())) if found else None


def _decoded(
    named: Collection[str], table: Table, scales: Sequence[Scale]
) -> tuple[dict[str, Column], DecodedRows]:
    columns, rows = {}, DecodedRows()
    for scale in (scale for scale in scales if scale.name in named):
        name = scale.name
        columns[name], rows.pieces[name], rows.values[name] = _column(scale, table.cells[name])
    return columns, rows


def _fails(clause: Node, evaluator: Evaluator, columns: Mapping[str, Column]) -> Array:
    """An equation for a number need hold only to that column's last digit."""
    fails = evaluator.value(clause).numbers == 0
    for name, _ in Rule("", clause).definitions():
        column = columns.get(name) or columns.get(clause.expression.name)  # A call is no column.
        if column and column.bins and not column.notation.temporal:
            left, right = (evaluator.value(x).numbers for x in (clause.this, clause.expression))
            fails = fails & ~(abs(left - right) <= _HALF_A_STEP * column.notation.step)
    return fails


def _column(scale: Scale, cells: Cells) -> tuple[Column, Array, Array]:
    """As the rules' evaluator takes it: one bin for all values, and each row's piece and value."""
    values, texts = scale.respelled(cells)
    words = Cells.of(texts)
    labels = tuple(Label(x, 0, role="value" if x else "missing") for x in words.texts)
    bins = (Bin(0, 0, 0),) if scale.notation else ()
    pieces = np.where(np.isnan(values), len(bins) + words.index.astype(np.intp), 0)
    kind = "real" if bins else "category"
    column = Column(scale.name, kind, bins, labels, scale.notation or Notation(), "text")  # type: ignore[arg-type]
    return column, pieces[cells.index], values[cells.index]
