"""The SQL that a database declares, in checks and defaults: what it means, in any dialect.

It may come from a release that a stranger made. So it is parsed and written anew, never passed on,
and may hold no query and no function that is not known.
"""

import datetime
import functools
from dataclasses import dataclass, replace
from typing import Any

from sqlglot import exp
from sqlglot.errors import ErrorLevel, SqlglotError

from tabveil.io.read.definition import MOMENTS, NUMBERS, Constraint, Definition, SqlColumn
from tabveil.io.read.sql.parsing import DIALECTS, parsed

_HARMLESS = {
    "btrim", "clock_timestamp", "datetime", "isfinite", "json_valid", "jsonb_typeof", "now",
    "num_nonnulls", "num_nulls", "octet_length", "statement_timestamp", "timezone", "to_tsvector",
    "transaction_timestamp", "typeof", "uuid_generate_v4", "curdate", "cardinality", "newid",
}  # fmt: skip
"""Built-in functions that SQLGlot does not know."""
_TYPES = exp.DataType
_TYPE_RANGES = {
    "year": (1901, 2155),
    "mediumint": (-(2**23), 2**23 - 1),
    "timestamp": (1, 2**31 - 1),
}
"""MySQL's, where they are narrower than the type that a column is read in."""


def tree_of(table: Definition, sql: str, value: str = "") -> exp.Expr | None:
    """In plain terms, without the casts that an engine adds. A domain's check is about `value`."""
    trees = parsed(sql, table.engine)
    if len(trees) != 1 or not isinstance(trees[0], exp.Condition):
        return None
    tree = exp.Paren(this=trees[0])  # So that the root can be replaced as any other node.
    names = {x.casefold(): x for x in table.by_name} | ({"value": value} if value else {})
    for node in reversed(list(tree.walk())):
        is_unknown = isinstance(node, exp.Anonymous) and node.name.lower() not in {
            *_HARMLESS,
            "all",
        }
        if is_unknown or isinstance(node, exp.Query | exp.Command | exp.Parameter | exp.Dot):
            return None
        if isinstance(node, exp.Column):
            name = node.name if node.name in table.by_name else names.get(node.name.casefold())
            if name is None and table.is_strict:
                return None
            # To SQLite, "north" is text if there is no such column.
            node.replace(exp.column(name, quoted=True) if name else exp.Literal.string(node.name))
        elif node is not tree and (plain := _plain(node, table)) is not node:
            node.replace(plain)
    return tree.unnest()


def check_of(table: Definition, check: Constraint) -> exp.Expr | None:
    is_of_domain = table.engine == "postgresql" and check.kind == "check" and check.columns
    return tree_of(table, check.condition, check.columns[0] if is_of_domain else "")


def columns_in(tree: exp.Expr | None) -> list[str]:
    return list(dict.fromkeys(x.name for x in tree.find_all(exp.Column))) if tree else []


def spelled(tree: exp.Expr | None, engine: str) -> str | None:
    try:
        options: dict[str, Any] = {"comments": False, "unsupported_level": ErrorLevel.RAISE}
        return None if tree is None else tree.sql(DIALECTS[engine], **options)
    except SqlglotError:
        return None


def _plain(node: exp.Expr, table: Definition) -> exp.Expr:
    """Its children are plain already."""
    if isinstance(node, exp.Paren) and isinstance(node.this, exp.Column | exp.Literal | exp.Array):
        return node.this
    if isinstance(node, exp.Introducer):  # As in MySQL's _utf8mb4'north'.
        return node.expression
    if isinstance(node, exp.Cast):
        return _uncast(node, table)
    if isinstance(node, exp.EQ | exp.NEQ) and (array := node.right.find(exp.Array)):
        word = node.right.name.lower() if isinstance(node.right, exp.Anonymous) else node.right.key
        if (node.key, word) in (("eq", "any"), ("neq", "all")):
            among = exp.In(this=node.left, expressions=array.expressions)
            return among if word == "any" else exp.Not(this=among)
    return node


def _uncast(node: exp.Cast, table: Definition) -> exp.Expr:
    inner, to = node.this, node.to.this
    if isinstance(inner, exp.Array) and inner.expressions:
        return inner
    if isinstance(inner, exp.Column):
        column = table.by_name[inner.name]
        is_text = column.kind == "text" and to in _TYPES.TEXT_TYPES
        is_number = column.kind in NUMBERS and to in _TYPES.REAL_TYPES
        is_whole = column.kind == "integer" and to in _TYPES.INTEGER_TYPES
        keeps_meaning = (
            is_whole
            or (is_text and (not column.levels or not node.find_ancestor(exp.Func)))
            or (is_number and not node.find_ancestor(exp.Div))
        )
        return inner if keeps_meaning else node
    if not (inner.is_string or inner.is_number or isinstance(inner, exp.Null)):
        return node
    if to in _TYPES.TEMPORAL_TYPES:
        now = exp.CurrentDate() if to == _TYPES.Type.DATE else exp.CurrentTimestamp()
        return now if inner.name == "now" else node
    if inner.is_string and to in _TYPES.NUMERIC_TYPES:
        found = parsed(inner.name, table.engine)
        return found[0] if len(found) == 1 and found[0].is_number else node
    if node.to.sql() == "INTERVAL" and len(words := inner.name.split()) == 2:
        if words[0].isdecimal() and words[1] in ("day", "days"):
            return exp.Interval(this=exp.Literal.string(words[0]), unit=exp.var("DAY"))
        return node
    return node if inner.is_number and node.find_ancestor(exp.Div) else inner


@dataclass(frozen=True)
class Allowed:
    """What one column may hold. Bounds on dates are seconds since 1970."""

    values: tuple[str, ...] | None = None
    low: float | None = None
    high: float | None = None

    def __and__(self, other: "Allowed") -> "Allowed":
        values = self.values if other.values is None else other.values
        if self.values is not None and values is not None:
            values = tuple(x for x in self.values if x in values)
        lows = (x for x in (self.low, other.low) if x is not None)
        highs = (x for x in (self.high, other.high) if x is not None)
        return Allowed(values, max(lows, default=None), min(highs, default=None))


def clauses_of(tree: exp.Expr) -> list[exp.Expr]:
    """The conditions that AND joins at the top."""
    if not isinstance(tree := tree.unnest(), exp.And):
        return [tree]
    return [*clauses_of(tree.left), *clauses_of(tree.right)]


@functools.lru_cache(64)
def allowed_in(table: Definition) -> dict[str, Allowed]:
    """For each column, by its type and by the checks that list its values or bound it."""
    found = {x.name: _by_type(x, table) for x in table.columns}
    for tree in filter(None, (check_of(table, x) for x in table.of("check"))):
        for name, allowed in filter(None, (limit_in(x, table) for x in clauses_of(tree))):
            found[name] &= allowed
    return found


def _by_type(column: SqlColumn, table: Definition) -> Allowed:
    if column.levels and column.kind == "text":
        return Allowed(column.levels)
    name = column.type.partition("(")[0] if table.engine == "mysql" else ""
    return Allowed(None, *_TYPE_RANGES.get(name, ()))


def limit_in(clause: exp.Expr, table: Definition) -> tuple[str, Allowed] | None:
    """If all that the clause does is to list one column's values, or to bound it."""
    if len(names := columns_in(clause)) != 1:
        return None
    column = table.by_name[names[0]]
    allowed = _allowed(clause.unnest(), column)
    return (column.name, allowed) if allowed else None


def _allowed(node: exp.Expr, column: SqlColumn) -> Allowed | None:
    if isinstance(node, exp.Or):  # A check passes a NULL in any case.
        sides = [x.unnest() for x in node.flatten()]
        sides = [x for x in sides if x != exp.column(column.name, quoted=True).is_(exp.Null())]
        found = [_allowed(x, column) for x in sides]
        if len(found) == 1 or not all(x and x.values for x in found):
            return found[0] if len(found) == 1 else None
        return Allowed(tuple(dict.fromkeys(v for x in found if x for v in x.values or ())))
    if isinstance(node, exp.And):
        left, right = (_allowed(x.unnest(), column) for x in (node.left, node.right))
        return left and right and left & right
    if not isinstance(node.this, exp.Column):
        return None
    if isinstance(node, exp.In | exp.EQ):
        items = [x.unnest() for x in node.expressions or [node.expression]]
        is_listed = all(x.is_int if column.kind in NUMBERS else x.is_string for x in items)
        fits = is_listed and column.kind in ("integer", "text", "free")
        return Allowed(tuple(dict.fromkeys(str(x.to_py()) for x in items))) if fits else None
    if isinstance(node, exp.Between):
        low, high = (_number(node.args[end], column) for end in ("low", "high"))
        return None if low is None or high is None else Allowed(None, low, high)
    if not isinstance(node, exp.LT | exp.LTE | exp.GT | exp.GTE):
        return None
    bound, step = _number(node.right, column), _step(column) if node.key in ("lt", "gt") else 0
    if bound is None or step is None:
        return None
    below = isinstance(node, exp.LT | exp.LTE)
    return replace(Allowed(), high=bound - step) if below else Allowed(None, bound + step)


def _number(node: exp.Expr, column: SqlColumn) -> float | None:
    node = node.unnest()
    if column.kind in NUMBERS and node.is_number:
        number = float(node.to_py())
        return None if number % 1 and column.kind == "integer" else number
    if column.kind not in MOMENTS or column.kind == "time":
        return None
    try:
        moment = datetime.datetime.fromisoformat(node.name)
    except ValueError:
        return None
    return moment.replace(tzinfo=moment.tzinfo or datetime.UTC).timestamp()


def _step(column: SqlColumn) -> float | None:
    """The distance from a bound that is excluded to a value that is not."""
    if column.kind == "decimal" and column.sizes:
        return 10.0 ** -[*column.sizes, 0][1]
    return {"integer": 1, "date": 86400, "datetime": 1, "zoned": 1}.get(column.kind)
