"""The options of an audit of linked tables, each given to the table that it is about."""

from collections.abc import Mapping
from dataclasses import replace

from tabveil.auditing.linked.reading import Side
from tabveil.auditing.study import AuditOptions
from tabveil.columns.schema import Schema
from tabveil.columns.tree import Tree
from tabveil.rules.tables import Names, Place
from tabveil.runtime.errors import TabveilError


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


def names_in(tree: Tree, real: Side) -> Names:
    """The columns that a synthesis would release."""
    columns = {
        name: [
            x
            for x in real.tables[name].layout.names
            if x not in (spec.key, spec.link) and spec.schema.spec(x).type != "drop"
        ]
        for name, spec in tree.tables.items()
    }
    return Names(columns, {name: spec.parent for name, spec in tree.tables.items()})


def by_table(options: AuditOptions, tree: Tree, names: Names) -> Mapping[str, AuditOptions]:
    schemas = {name: spec.schema for name, spec in tree.tables.items()}
    placed = names.placed(options.schema, schemas, options.formulas)
    target = None if options.target is None else _located("--target", options.target, names)
    secrets = [_located("--sensitive", name, names) for name in options.sensitive]
    return {
        name: replace(
            options,
            schema=replace(schemas[name], rules=tuple(x.rules), analyses=tuple(x.analyses)),
            target=target[1] if target and target[0] == name else None,
            sensitive=tuple(column for table, column in secrets if table == name),
            formulas=(),
        )
        for name, x in placed.items()
    }


def _located(flag: str, name: str, names: Names) -> Place:
    try:
        return names.located(name)
    except TabveilError as refusal:
        raise refusal.within(flag) from None
