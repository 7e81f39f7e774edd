"""A server's tables, as SQLAlchemy's inspector finds them. It needs no right but SELECT."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tabveil.io.read.definition import Constraint, Definition, SqlColumn, kind_of
from tabveil.io.read.sql.session import Session


def reflected(
    session: Session, names: Sequence[str], types: Mapping[tuple[str, str], Mapping[str, Any]]
) -> dict[str, Definition]:
    """`types` has, by table and column, the fields of a `SqlColumn` that describe its type."""
    import sqlalchemy

    inspector, schema = sqlalchemy.inspect(session.connection), session.schema
    parts = ["columns", "pk_constraint", "foreign_keys", "indexes"]
    if session.address.engine == "postgresql":
        parts.append("check_constraints")
    options = {"filter_names": names, "kind": sqlalchemy.engine.ObjectKind.ANY}
    found = {x: getattr(inspector, f"get_multi_{x}")(schema, **options) for x in parts}
    definitions = {}
    for name in names:
        own = {part: tables.get((schema, name)) or [] for part, tables in found.items()}
        columns = tuple(_column(x, types[name, x["name"]]) for x in own["columns"])
        constraints = tuple(_constraints(own, schema))
        definitions[name] = Definition(session.address.engine, name, columns, constraints)
    return definitions


def _column(found: Mapping[str, Any], typed: Mapping[str, Any]) -> SqlColumn:
    default, refreshed, _ = (found.get("default") or "").partition("ON UPDATE current_timestamp")
    sequence = sequence_in(default)
    counter = "default" if sequence or found.get("autoincrement") is True else ""
    fields = {
        "name": found["name"],
        "kind": kind_of(typed["type"]),
        "required": not found["nullable"],
        "default": None if sequence else default.strip() or None,
        "generated": found.get("computed", {}).get("sqltext"),
        "counter": "always" if found.get("identity", {}).get("always") else counter,
        "sequence": sequence,
        "refreshed": bool(refreshed),
    }
    return SqlColumn(**fields | dict(typed))


def sequence_in(default: str) -> str:
    """The name of the sequence that a default counts by, less its schema."""
    found = re.fullmatch(r"""nextval\('(?:.*\.)?"?([^".]+)"?'(::regclass)?\)""", default)
    return found[1] if found else ""


def _constraints(own: Mapping[str, Any], schema: str) -> Iterator[Constraint]:
    if (key := own["pk_constraint"]) and key["constrained_columns"]:
        yield Constraint("primary", key["name"] or "", tuple(key["constrained_columns"]))
    for index in own["indexes"]:
        columns = tuple(filter(None, index["column_names"]))
        options = index.get("dialect_options", {})
        where = next((str(x) for name, x in options.items() if name.endswith("_where")), "")
        terms = tuple(index.get("expressions", ()))
        kind: Any = "unique index" if where or terms else "unique"
        method = options.get("postgresql_using") or options.get("mysql_prefix") or ""
        kind = kind if index["unique"] else "index"
        yield Constraint(kind, index["name"], columns, where, terms, method=method)
    for check in own.get("check_constraints", ()):
        yield Constraint("check", check["name"], condition=check["sqltext"])
    for link in own["foreign_keys"]:
        elsewhere = link["referred_schema"] not in (None, schema)
        yield Constraint(
            "foreign",
            link["name"] or "",
            tuple(link["constrained_columns"]),
            table=(f"{link['referred_schema']}." if elsewhere else "") + link["referred_table"],
            key=tuple(link["referred_columns"]),
            actions=actions_of(link["options"]),
        )


def actions_of(options: Mapping[str, Any]) -> str:
    events = (x for x in ("update", "delete") if options.get(f"on{x}", "NO ACTION") != "NO ACTION")
    words = [f"ON {x} {options[f'on{x}']}".upper() for x in events]
    if options.get("deferrable"):
        words.append(f"DEFERRABLE INITIALLY {options.get('initially', 'IMMEDIATE')}")
    return " ".join(words)


def checks_in(statement: str, dialect: str) -> Iterator[Constraint]:
    """Those of a CREATE TABLE. Where they stand beside a column, no catalogue lists them."""
    if "check" not in statement.lower():
        return
    import sqlglot

    tokens = sqlglot.tokenize(statement, dialect)
    spelled = [statement[x.start : x.end + 1].upper() for x in tokens]
    for at in (i for i in range(2, len(tokens)) if spelled[i : i + 2] == ["CHECK", "("]):
        end, depth = at + 1, 1
        while depth:
            end += 1
            depth += {"(": 1, ")": -1}.get(spelled[end], 0)
        name = tokens[at - 1].text if spelled[at - 2] == "CONSTRAINT" else ""
        inside = statement[tokens[at + 2].start : tokens[end - 1].end + 1]
        yield Constraint("check", name, condition=inside)


def levels_in(type_name: str) -> tuple[str, ...]:
    """Of such as ENUM('a', 'b')."""
    if not re.fullmatch(r"(?is)(enum|set)\(.*\)[\w ]*", type_name):
        return ()
    return tuple(x.replace("''", "'") for x in re.findall(r"'((?:[^']|'')*)'", type_name))
