"""What a database declares of a table, as entries and rules of its schema. It costs no budget."""

import re
from collections.abc import Collection
from dataclasses import replace

from tabveil.columns import names
from tabveil.columns.schema import Schema, Spec, Type, Value
from tabveil.io import conditions
from tabveil.io.conditions import Allowed
from tabveil.io.read.definition import Constraint, Definition, SqlColumn
from tabveil.rules.parse import Node, parse_rule
from tabveil.runtime import limits
from tabveil.runtime.errors import SchemaError

_WITHHELD = Spec("category", values=(), missing=("",))
"""Nothing is spent on it, and it comes out empty. A database then gets made-up values."""
_TYPES: dict[str, Type] = {
    "integer": "integer", "decimal": "real", "real": "real", "date": "date", "datetime": "datetime",
    "zoned": "datetime",
}  # fmt: skip


def with_definition(
    schema: Schema, table: Definition, keys: Collection[str]
) -> tuple[Schema, list[Constraint]]:
    """And the checks that cannot be said. `keys` are the columns that links and new keys fill.

    Where the steward's entry says something, that stands, and the check is a rule beside it.
    """
    allowed, specs = conditions.allowed_in(table), dict(schema.columns)
    learnt = [x for x in table.columns if x.name not in keys and schema.spec(x.name).type != "drop"]
    made_up = made_up_in(schema, table)
    for column in learnt:
        if column.name in made_up:
            specs[column.name] = _WITHHELD
        else:
            specs[column.name] = _spec(
                schema.spec(column.name), column, table, allowed[column.name]
            )
    released = [x.name for x in learnt if specs[x.name] is not _WITHHELD]
    rules, unsaid = list(schema.rules), []
    for check in table.of("check"):
        tree = conditions.check_of(table, check)
        found = (
            [_rule(x, table, specs, released) for x in conditions.clauses_of(tree)]
            if tree
            else [None]
        )
        rules += filter(None, found)
        unsaid += [check] if None in found else []
    specs = {name: x for name, x in specs.items() if x != Spec() or name in schema.columns}
    return replace(schema, columns=specs, rules=tuple(dict.fromkeys(rules))), unsaid


def made_up_in(schema: Schema, table: Definition) -> set[str]:
    """The columns that a synthesis does not learn, unless they have an entry in the schema."""
    allowed = conditions.allowed_in(table)
    found = {x.name for x in table.columns if _is_made_up(x, table, allowed[x.name])}
    return found - {*schema.columns}


def _is_made_up(column: SqlColumn, table: Definition, allowed: Allowed) -> bool:
    """Bytes, and ids. So is a name or an address that may not be left out."""
    name = column.name
    if column.kind not in ("integer", "text", "uuid", "free") or allowed.values:
        return column.kind == "binary"
    keys = [x for x in table.of("primary", "unique") if name in x.columns]
    links = {x for link in table.of("foreign") for x in link.columns}
    is_time = re.search("birth|dob|date|day|time", names.words_of(name))
    is_id = any(
        len(x.columns) == 1 or (names.is_id(name) and not links & {*x.columns}) for x in keys
    )
    is_name = column.required and column.kind == "text" and names.is_identifying(name, table.name)
    return (is_id or is_name) and not is_time


def _spec(spec: Spec, column: SqlColumn, table: Definition, allowed: Allowed) -> Spec:
    """SQLite holds no cell to its type, so there only a list of values is taken."""
    if spec.derived:
        return spec
    listed = [x for x in allowed.values or () if x]
    if (
        0 < len(listed) <= limits.DECLARED_VALUES
        and spec.values is None
        and spec.type in (None, "category")
    ):
        values: list[Value] = [int(x) if column.kind == "integer" else x for x in listed]
        is_gapless = column.required and len(listed) == len(allowed.values or ())
        missing = spec.missing or (() if is_gapless else ("",))
        kept = tuple(x for x in values if str(x) not in (*missing, spec.other))
        return replace(spec, type="category", values=kept, missing=missing)
    if column.kind in ("other", "json", "uuid"):  # Only a value that was seen is sure to be valid.
        missing = spec.missing or (() if column.required and not spec.asked_if else ("",))
        return replace(spec, type=spec.type or "category", missing=missing)
    if not table.is_strict or column.kind in ("text", "free", "binary"):
        return spec
    kind = _TYPES.get(column.kind)
    if kind and spec.type in (None, kind) and (allowed.low, allowed.high) != (None, None):
        both = allowed & Allowed(None, spec.low, spec.high)
        spec = replace(spec, type=kind, low=both.low, high=both.high)
    if spec.missing is None and column.required and not spec.asked_if:
        return replace(spec, missing=())
    return replace(spec, missing=("",)) if spec.missing is None and spec.is_full else spec


def _rule(
    clause: Node, table: Definition, specs: dict[str, Spec], released: list[str]
) -> str | None:
    """Empty if the columns' entries say it already, and None if it cannot be said."""
    if limit := conditions.limit_in(clause, table):
        name, allowed = limit
        spec = specs.get(name, Spec())
        values = None if spec.values is None else tuple(map(str, spec.values))
        own = Allowed(values, spec.low, spec.high)
        if name not in released or (own & allowed == own and not spec.other):
            return ""
    try:
        return parse_rule(conditions.spelled(clause, "duckdb") or "", released).text
    except SchemaError:
        return None
