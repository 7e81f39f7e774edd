"""A table's schema against its header: all that the user can get wrong, before any spending."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tabveil.columns import declared
from tabveil.columns.analysis import Analysis
from tabveil.columns.encode.column import Column
from tabveil.columns.formula import all_analyses
from tabveil.io.read.cells import Layout
from tabveil.measurements.queries import Clique
from tabveil.rules import formulas
from tabveil.rules.enforce import Enforcer
from tabveil.rules.parse import Rule, parse_rule
from tabveil.rules.spell import skip_rule
from tabveil.runtime.errors import SchemaError
from tabveil.synth.analyses import declaring
from tabveil.synth.discover.survey import Brief
from tabveil.synth.prior.public import Prior
from tabveil.synth.request import Request, numbered_workload

_MOST_THRESHOLDS = 30
"""Of one column. With its cuts, its codes then stay under the most that a column may have."""


@dataclass(frozen=True)
class Setup:
    layout: Layout
    brief: Brief
    rules: list[Rule]
    closed: list[Column]
    """Those with a declared domain that has no place for any other cell."""
    workload: dict[Clique, float]
    analyses: list[Analysis]
    lookups: Sequence[Column] = ()
    """Those that hold the keys of a public table, or a blank."""
    prior: Prior | None = None

    @classmethod
    def of(cls, layout: Layout, request: Request, rng: np.random.Generator) -> "Setup":
        schema, (brief, rules) = request.schema, _brief(layout, request, rng)
        names = [storage.name for storage in brief.storage]
        workload = numbered_workload(request, names)
        analyses = all_analyses(schema.analyses, request.analyses, names)
        declaring.check(analyses, brief.storage, schema, brief.date_order)
        closed = [declared.stand_in(s, schema.spec(s.name), brief.date_order) for s in brief.closed]
        return cls(layout, brief, rules, closed, workload, analyses)


def _brief(layout: Layout, request: Request, rng: np.random.Generator) -> tuple[Brief, list[Rule]]:
    """Check the schema against the table's header, and its rules against its own domains."""
    schema = request.schema
    storage = declared.released_storage(layout, schema, request.person)
    for column in storage:
        declared.check_supported(column)
    specs = {s.name: schema.spec(s.name) for s in storage}
    for name in (name for name, spec in specs.items() if spec.public):
        raise SchemaError(
            f"Column {name!r} has public = true, which is only for the columns of a public table. "
            "Remove it: a column about people is always released with noise."
        )
    names, ruled = list(specs), dict[str, tuple[float, ...]]()
    asked = {name: parse_rule(x.asked_if, names) for name, x in specs.items() if x.asked_if}
    skips = [skip_rule(name, rule.text) for name, rule in asked.items()]
    rules = [parse_rule(text, names) for text in (*schema.rules, *skips)]
    derived = formulas.ordered({name: x.derived for name, x in specs.items() if x.derived}, names)
    for rule in (*rules, *(Rule("", tree) for _, tree in derived)):
        ruled |= {name: ruled.get(name, ()) for name in rule.columns}
        for name, threshold in rule.thresholds():
            ruled[name] = (*ruled[name], threshold)[:_MOST_THRESHOLDS]
    full = [s for s in storage if specs[s.name].is_full and not specs[s.name].derived]
    check_rules(rules, [declared.stand_in(s, specs[s.name]) for s in full if rules], rng)
    separator = None if layout.decimal else layout.dialect.get("separator", "")
    order, keep_rare = request.dialect.date_order, request.rare == "bucket"
    return Brief(storage, schema, ruled, order, keep_rare, separator), rules


def check_rules(rules: Sequence[Rule], columns: Sequence[Column], rng: np.random.Generator) -> None:
    """Those rules that name no other columns."""
    names = {column.name for column in columns}
    if columns and (testable := [rule for rule in rules if names.issuperset(rule.columns)]):
        Enforcer(testable, columns, {}, rng).check_satisfiable()
