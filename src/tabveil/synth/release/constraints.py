"""All that a released row must satisfy, as rules."""

from collections.abc import Mapping, Sequence

from tabveil.columns.decode import Pin
from tabveil.columns.encode.column import Column
from tabveil.rules.parse import Rule, parse_rule, shared_rule
from tabveil.rules.spell import literal, number


def rules_of(texts: Sequence[str], columns: Sequence[Column]) -> list[Rule]:
    """An equation that a column's formula works out holds to its last digit, and is not checked."""
    names, rules = tuple(column.name for column in columns), []
    formulas = {(c.name, c.formula.text) for c in columns if c.formula}
    for rule in (shared_rule(text, names) for text in texts):
        if not any((name, x.sql("duckdb")) in formulas for name, x in rule.definitions()):
            rules.append(rule)
            continue
        for clause in (Rule(rule.text, tree) for tree in rule.clauses()):
            if not any((name, x.sql("duckdb")) in formulas for name, x in clause.definitions()):
                rules.append(clause)
    for column in (c for c in columns if c.formula and c.bins and not c.notation.temporal):
        ends = ((">=", column.low), ("<=", column.high))
        limits = (f"{sign} {number(column, end)}" for sign, end in ends if end is not None)
        rules += [parse_rule(f"({column.formula.text}) {x}", names) for x in limits]  # type: ignore[union-attr]
    return rules


def pinned(pins: Mapping[str, Pin], columns: Sequence[Column]) -> list[Rule]:
    """A value that is given for a worked-out column is a condition on those that it comes from."""
    texts = []
    for column in columns:
        if (
            column.formula
            and (pin := pins.get(column.name))
            and column.piece("missing") != pin.piece
        ):
            value = repr(pin.value) if column.bins else literal(column.labels[pin.piece].text)
            texts.append(f"ABS(({column.formula.text}) - {value}) <= {column.notation.step / 2}")
    return [parse_rule(text, [column.name for column in columns]) for text in texts]
