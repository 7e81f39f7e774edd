"""What a synthesis takes from a SQL database's own declarations, before anything is spent."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from tabveil.columns import names
from tabveil.columns.dropped import Said
from tabveil.columns.schema import Schema
from tabveil.columns.tree import Tree, tree_of
from tabveil.io.read.cells import Layout
from tabveil.io.read.database import Database
from tabveil.io.read.definition import Definition
from tabveil.io.read.keys import Key
from tabveil.io.read.sql.collation import check_spellings
from tabveil.io.read.sql.tables import SqlTable
from tabveil.rules.checks import with_definition
from tabveil.runtime.errors import SettingError
from tabveil.runtime.events import warn
from tabveil.synth.request import Request


def of_tree(tree: Tree, layouts: Mapping[str, Layout]) -> Tree:
    tables = {}
    for name, spec in tree.tables.items():
        own = _completed(spec.schema, layouts[name].definition, _keys(tree, name), spec.order)
        tables[name] = replace(spec, schema=own)
    return replace(tree, tables=tables)


def of_table(request: Request, layout: Layout) -> Request:
    schema = _completed(request.schema, layout.definition, [request.person or ""], request.order)
    return replace(request, schema=schema)


def _keys(tree: Tree, name: str) -> set[str]:
    """The columns that links and new keys fill."""
    return tree.made(name) | {x for link in tree.tables[name].keys.links for x in link.columns}


def _completed(
    schema: Schema, table: Definition | None, keys: Collection[str], order: str | None
) -> Schema:
    if table is None:
        return schema
    if order in table.by_name and order not in schema.columns:  # It is learnt, though it be unique.
        schema = replace(schema, columns={**schema.columns, order: schema.spec(order)})
    schema, unsaid = with_definition(schema, table, keys)
    for check in unsaid:
        warn(
            f"In the table {table.name!r}, {check} cannot be said as a rule, so the model does not "
            "heed it. A database that is written gets it only if the rows can be made to keep it.",
            "setting",
        )
    return schema


def check_unit(data: Any, request: Request) -> None:
    """One table of a database, a view or a query: its rows need not each be a person."""
    if not isinstance(data, SqlTable) or request.person is not None or request.unit is not None:
        return
    if data.owners is None:
        what = f"view {data.definition.name!r}" if data.definition.name else "query"
        raise SettingError(
            f"The {what} may join, group or rank rows, so one person could change many of its "
            "rows. Say whose they are, with --person COLUMN and --max-rows K. If each comes from a "
            "person of its own, and from nobody else, give --unit row.",
            "person",
        )
    table, *others = data.owners
    for people in (x for x in others if names.is_people(x) and not names.is_people(table)):
        raise SettingError(
            f"The rows of {table!r} belong to {people!r}, by way of {data.owners[people]!r}, so a "
            "person may have several. Give --person COLUMN with --max-rows K or --order COLUMN, or "
            "take all the tables. If each row is a person of its own, give --unit row.",
            "person",
        )


def check_links(database: Database, tree: Tree) -> None:
    """The links that say whose rows are whose must mean to us what they mean to the database."""
    by_key: dict[tuple[str, Key], list[tuple[object, Key]]] = {}
    for name, keys in tree.keys.items():
        if link := keys.link:
            ids = by_key.setdefault((link.table, link.key), [])
            ids.append((database.tables.get(name), link.columns))
    for (parent, key), ids in by_key.items():
        # In SQLite a UNION has the collation of its first table.
        if parent in tree.written:
            ids.insert(0, (database.tables.get(parent), key))
        elif len(ids) > 1:
            for one in ids[1:]:
                check_spellings([one])
        check_spellings(ids)


def outlined(data: Database | SqlTable, schema: Schema, said: Said) -> Schema:
    """For a plan: the schema, with every link and column that the database declares."""
    if isinstance(data, SqlTable):
        return _listed(schema, data.definition, [said.person or ""], said.order)
    tree, tables = tree_of(schema, data.catalogue, said), {}
    for name, spec in tree.tables.items():
        table = None if spec.drop else data.tables[name].definition
        own = _listed(spec.schema, table, _keys(tree, name), spec.order) if table else spec.schema
        tables[name] = replace(spec, schema=own)
    return replace(schema, tables={**tables, **tree.public})


def _listed(schema: Schema, table: Definition, keys: Collection[str], order: str | None) -> Schema:
    schema = _completed(schema, table, keys, order)
    specs = {name: schema.spec(name) for name in table.by_name if name not in keys}
    return replace(schema, columns={name: x for name, x in specs.items() if x.values != ()})
