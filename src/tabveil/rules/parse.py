"""A rule's text to a syntax tree that holds only what `evaluate` knows. Nothing is executed."""

import logging
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache

import sqlglot
from sqlglot import exp

from tabveil.columns.encode.expressions import FUNCTIONS, INTERVAL_SECONDS
from tabveil.runtime.errors import SchemaError, TabveilError, suggest

Node = exp.Expr
MAX_CHARACTERS, MAX_DEPTH = 20_000, 100

COMPARISONS = (exp.EQ, exp.NEQ, exp.LT, exp.LTE, exp.GT, exp.GTE)
ARITHMETIC = (exp.Add, exp.Sub, exp.Mul, exp.Div, exp.Mod)
_CONDITIONS = (
    *COMPARISONS,
    exp.And,
    exp.Or,
    exp.Not,
    exp.In,
    exp.Between,
    exp.Is,
    exp.Boolean,
    exp.Column,
)
_ALLOWED = (
    *_CONDITIONS,
    *ARITHMETIC,
    exp.Paren,
    exp.Neg,
    exp.Abs,
    *FUNCTIONS,
    exp.Literal,
    exp.Null,
    exp.Identifier,
)
_ALLOWED_TEXT = (
    "comparisons, + - * / % ^, ABS, LN, LOG10, EXP, SQRT, AND, OR, NOT, IN, BETWEEN, IS NULL, "
    "DATE '...' and INTERVAL"
)


@dataclass(frozen=True, eq=False)
class Rule:
    text: str
    tree: Node

    @cached_property
    def columns(self) -> list[str]:
        return columns_of(self.tree)

    def clauses(self) -> Iterator[Node]:
        """The conditions that AND joins at the top."""
        tree = self.tree.unnest()
        yield from (n.unnest() for n in tree.flatten()) if isinstance(tree, exp.And) else [tree]

    def compared(self) -> Iterator[tuple[str, str]]:
        """Each (smaller, larger) pair of columns that the rule always orders."""
        for clause in self.clauses():
            if isinstance(clause, exp.LT | exp.LTE | exp.GT | exp.GTE):
                left, right = columns_of(clause.left), columns_of(clause.right)
                if len(left) == len(right) == 1:
                    yield (
                        (left[0], right[0])
                        if isinstance(clause, exp.LT | exp.LTE)
                        else (right[0], left[0])
                    )

    def thresholds(self) -> Iterator[tuple[str, float]]:
        """Each column that is compared with a number, and the least value that lies above it."""
        for node in self.tree.find_all(exp.LT, exp.LTE, exp.GT, exp.GTE, exp.Between):
            if isinstance(node, exp.Between):
                limits = [
                    (node.this, node.args["low"], False),
                    (node.this, node.args["high"], True),
                ]
            else:
                above = isinstance(node, exp.LTE | exp.GT)
                limits = [
                    (node.this, node.expression, above),
                    (node.expression, node.this, not above),
                ]
            for column, limit, above in limits:
                if isinstance(column, exp.Column) and limit.is_number:
                    yield column.name, float(limit.to_py()) + 2e-6 * above

    def definitions(self) -> Iterator[tuple[str, Node]]:
        """Each `column = expression` that must always hold, which chance would never satisfy."""
        for clause in self.clauses():
            if isinstance(clause, exp.EQ):
                for side, other in ((clause.left, clause.right), (clause.right, clause.left)):
                    if isinstance(side, exp.Column) and side.name not in columns_of(other):
                        yield side.name, other
                        break


def columns_of(node: Node) -> list[str]:
    return list(dict.fromkeys(column.name for column in node.find_all(exp.Column, bfs=False)))


def parse_rule(text: str, names: Collection[str], condition: bool = True) -> Rule:
    """`names` are the released columns. If not a `condition`, it may be any expression."""

    def refuse(problem: str) -> TabveilError:
        return SchemaError(f"The rule {text[:200]!r} {problem}")

    logging.getLogger("sqlglot").setLevel(logging.ERROR)
    if len(text) > MAX_CHARACTERS:
        raise refuse(f"is over {MAX_CHARACTERS:,} characters. Split it into several rules.")
    try:
        trees = sqlglot.parse(text, read="duckdb")
    except (sqlglot.errors.SqlglotError, RecursionError):
        trees = []
    tree = trees[0] if len(trees) == 1 else None
    if tree is None and not condition:
        raise refuse("is not a SQL expression. Write one such as: weight / (height * height)")
    if tree is None or (condition and not isinstance(tree.unnest(), _CONDITIONS)):
        raise refuse("is not a SQL condition. Write one such as: age >= 16 OR marital = 'single'")
    for node in tree.walk(prune=lambda n: isinstance(n, exp.Cast | exp.Interval)):
        if node.depth > MAX_DEPTH:
            raise refuse("is nested too deeply. Split it into several rules, or use IN.")
        if not _is_allowed(node):
            raise refuse(
                f"uses {node.sql()[:60]}, which is not supported. Rules may use {_ALLOWED_TEXT}."
            )
    for column in tree.find_all(exp.Column):
        if column.name not in names:
            alike = [name for name in names if name.lower() == column.name.lower()]
            if len(alike) != 1 or column.this.quoted:
                raise refuse(
                    f"names {column.name!r}, which is not a released column. "
                    f"{suggest(column.name, names)} "
                    "Put text in 'single' quotes, "
                    'and a name with a hyphen or a space in "double" ones.'
                )
            column.this.set("this", alike[0])
    return Rule(text, tree)


@lru_cache(1024)
def shared_rule(text: str, names: tuple[str, ...]) -> Rule:
    """A release's rules are read at several steps. Its tree is shared, and must not change."""
    return parse_rule(text, names)


def _is_allowed(node: Node) -> bool:
    if isinstance(node, exp.Cast):
        return node.this.is_string and node.to.this in exp.DataType.TEMPORAL_TYPES
    if isinstance(node, exp.Interval):
        amount = (
            isinstance(node.this, exp.Literal) and node.this.name.replace(".", "", 1).isdecimal()
        )
        return amount and node.text("unit").upper().rstrip("S") in INTERVAL_SECONDS
    if isinstance(node, exp.Is):
        return isinstance(node.expression, exp.Null | exp.Boolean)
    if isinstance(node, exp.Log):  # With no base it means 10 in SQL and e in R.
        return bool(node.expression)
    if isinstance(node, exp.In):
        return bool(node.expressions)
    if isinstance(node, exp.Column):
        return not node.table
    return isinstance(node, _ALLOWED) and not node.args.get("symmetric")
