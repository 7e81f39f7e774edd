"""The options of an audit of linked tables, each given to the table that it is about."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from tabveil.auditing.linked.reading import Side
from tabveil.auditing.study import AuditOptions
from tabveil.columns.schema import Schema
from tabveil.columns.tree import Tree
from tabveil.runtime.errors import TabveilError, suggest


def of_all(options: AuditOptions, tree: Tree) -> AuditOptions:
    """As if there were one table, to tell which figures can be had at all."""
    schemas = [options.schema, *(spec.schema for spec in tree.tables.values())]
    whole = Schema(
        {
            f"{i}.{x}": spec
            for i, schema in enumerate(schemas)
            for x, spec in schema.columns.items()
        },
        tuple(rule for schema in schemas for rule in schema.rules),
        analyses=tuple(analysis for schema in schemas for analysis in schema.analyses),
    )
    return replace(options, schema=whole)


def by_table(options: AuditOptions, tree: Tree, real: Side) -> dict[str, AuditOptions]:
    names = {name: table.layout.names for name, table in real.tables.items()}
    if options.schema.rules or options.schema.analyses or options.formulas:
        raise TabveilError("Write each rule and analysis under its table: [tables.NAME.rules].")
    schemas = {name: spec.schema for name, spec in tree.tables.items()}
    target = None if options.target is None else _located("--target", options.target, names)
    secrets = [_located("--sensitive", name, names) for name in options.sensitive]
    return {
        name: replace(
            options,
            schema=schemas[name],
            target=target[1] if target and target[0] == name else None,
            sensitive=tuple(column for table, column in secrets if table == name),
            formulas=(),
        )
        for name in tree.tables
    }


def _located(flag: str, given: str, names: Mapping[str, Sequence[str]]) -> tuple[str, str]:
    """A column's own name will do if only one table has it."""
    full = {f"{table}.{x}": (table, x) for table, columns in names.items() for x in columns}
    found = [given] if given in full else [text for text, (_, x) in full.items() if x == given]
    if len(found) > 1:
        raise TabveilError(
            f"Several tables have the column {given!r} for {flag}. Write {' or '.join(found)}."
        )
    if not found:
        raise TabveilError(f"No table has the column {given!r} for {flag}. {suggest(given, full)}")
    return full[found[0]]
