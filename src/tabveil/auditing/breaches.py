"""Rows that break what the schema declares: its rules, skip conditions and derived columns."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from tabveil.auditing import tallies
from tabveil.auditing.results import BrokenRule
from tabveil.auditing.rows import Points
from tabveil.auditing.scales import Scale
from tabveil.columns.decode import DecodedRows
from tabveil.columns.encode.column import Bin, Column, Label, Notation
from tabveil.columns.schema import Schema
from tabveil.io.read.cells import Cells, Table
from tabveil.rules.evaluate import Evaluator
from tabveil.rules.parse import Node, Rule, parse_rule
from tabveil.rules.spell import quoted, skip_rule
from tabveil.runtime.arrays import Array

_HALF_A_STEP = 0.500001  # Rounding moves a value by half a step. The rest is for the floats.


@dataclass(frozen=True, eq=False)
class Checked:
    rule: Rule
    real: Array
    """Which real rows break it."""


def check_real(schema: Schema, table: Table, scales: Sequence[Scale]) -> list[Checked]:
    names, texts = [scale.name for scale in scales], list(schema.rules)
    for name, spec in schema.columns.items():
        if spec.asked_if:
            parse_rule(spec.asked_if, names)  # A mistake is then told in the user's own words.
            texts.append(skip_rule(name, spec.asked_if))
        if spec.derived:
            parse_rule(spec.derived, names, condition=False)
            texts.append(f"{quoted(name)} = ({spec.derived})")
    rules = [parse_rule(text, names) for text in texts]
    return [*map(Checked, rules, _broken(rules, table, scales))]


def measure(
    checked: Sequence[Checked], real: Points, release: Table
) -> tuple[list[BrokenRule], float | None]:
    """The rules whose columns the release has, worst first; and the share that breaks any."""
    usable = [x for x in checked if set(x.rule.columns) <= set(release.cells)]
    broken = _broken([x.rule for x in usable], release, real.scales)
    found = []
    for x, rows in zip(usable, broken, strict=True):
        truth, released, together = x.real.sum(), rows.sum(), tallies.trials_of(x.real, real)
        sizes = release.rows, len(real)
        more = tallies.exceeds(released / together, truth / together, sizes, len(usable))
        worse = more if truth else released > 0
        found.append(BrokenRule(x.rule.text, int(truth), int(released), bool(worse)))
    found.sort(key=lambda x: (not x.worse, -x.released_rows))
    return found, float(np.any(broken, axis=0).mean()) if found else None


def _broken(rules: Sequence[Rule], table: Table, scales: Sequence[Scale]) -> list[Array]:
    named = {name for rule in rules for name in rule.columns}
    columns, rows = {}, DecodedRows()
    for scale in (scale for scale in scales if scale.name in named):
        name = scale.name
        columns[name], rows.pieces[name], rows.values[name] = _column(scale, table.cells[name])
    evaluator, clean = Evaluator(columns, rows), np.zeros(table.rows, bool)
    return [
        clean | np.any([clean | _fails(x, evaluator, columns.values()) for x in rule.clauses()], 0)
        for rule in rules
    ]


def _fails(clause: Node, evaluator: Evaluator, columns: Collection[Column]) -> Array:
    """An equation for a number need hold only to that column's last digit."""
    fails = evaluator.value(clause).numbers == 0
    for name, _ in Rule("", clause).definitions():
        column = next(column for column in columns if column.name == name)
        if column.bins and not column.notation.temporal:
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
