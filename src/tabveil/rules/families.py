"""Rules on the rows of one parent: LAG for the row before, and SUM, COUNT, MIN and MAX of all.

Each call is read as one more column, whose name is the call's SQL.
"""

from collections.abc import Collection
from typing import NamedTuple

import sqlglot
from sqlglot import exp

from tabveil.rules.parse import MAX_CHARACTERS, Node, Rule, columns_of, parse_rule
from tabveil.runtime.errors import SchemaError

AGGREGATES = (exp.Sum, exp.Count, exp.Min, exp.Max)
CALLS = (exp.Lag, *AGGREGATES)


class Call(NamedTuple):
    function: str
    """"lag", "sum", "count", "min" or "max"."""
    argument: Node


class FamilyRule(NamedTuple):
    """One of the conditions that AND joins."""

    rule: Rule
    calls: dict[str, Call]
    total: tuple[str, Node] | None
    """If it is an equation for a column of the parent: that, and its other side."""

    @property
    def aggregates(self) -> bool:
        return any(call.function != "lag" for call in self.calls.values())


def parse_family_rule(text: str, own: Collection[str], others: Collection[str]) -> list[FamilyRule]:
    """`own` are the table's columns, and `others` those of other tables."""
    tree, calls = parsed(text) or parse_rule(text, ()).tree, dict[str, Call]()
    for node in list(tree.find_all(*CALLS)):
        calls[name := node.sql("duckdb")] = _call(text, node, own)
        node.replace(exp.column(name, quoted=True))
    found = []
    for clause in parse_rule(tree.sql("duckdb"), [*own, *others, *calls]).clauses():
        rule = Rule(text, clause)
        part = FamilyRule(rule, {x: calls[x] for x in rule.columns if x in calls}, None)
        if part.aggregates and isinstance(clause, exp.EQ):
            totals = (x for x in rule.definitions() if x[0] in others)
            part = part._replace(total=next(totals, None))
            lagged = {name for name, call in calls.items() if call.function == "lag"}
            if part.total is None or {*own, *lagged} & {*rule.columns}:
                raise SchemaError(
                    f"The rule {text[:200]!r} cannot be met by drawing. An equation with a total "
                    "needs a column of the parent alone on one side, as in total = SUM(amount)."
                )
        found.append(part)
    return found


def parsed(text: str) -> Node | None:
    """What cannot be parsed is left for `parse_rule` to refuse."""
    try:
        trees = sqlglot.parse(text, read="duckdb") if len(text) <= MAX_CHARACTERS else []
    except (sqlglot.errors.SqlglotError, RecursionError):
        trees = []
    return trees[0] if len(trees) == 1 else None


def _call(text: str, node: Node, own: Collection[str]) -> Call:
    is_all = isinstance(node, exp.Count) and isinstance(node.this, exp.Star)
    argument = exp.true() if is_all else node.this
    is_plain = argument and len(list(node.iter_expressions())) == 1
    if not is_plain or (isinstance(node, exp.Lag) and not isinstance(argument, exp.Column)):
        raise SchemaError(
            f"The rule {text[:200]!r} uses {node.sql('duckdb')[:60]}, which is not supported. LAG "
            "takes one column, and SUM, COUNT, MIN and MAX one expression."
        )
    if stranger := next((x for x in columns_of(argument) if x not in own), None):
        raise SchemaError(
            f"The rule {text[:200]!r} has {stranger!r} inside {node.key.upper()}, which reads only "
            "the lowest table that the rule names. Move it outside."
        )
    return Call(node.key, parse_rule(argument.sql("duckdb"), own, condition=False).tree)
