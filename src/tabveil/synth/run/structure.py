"""What a synthesis takes from a SQL database's own declarations, before anything is spent."""

import shlex
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from tabveil.columns import names
from tabveil.columns.schema import Schema
from tabveil.columns.tree import Tree
from tabveil.io.read.cells import Layout
from tabveil.io.read.formats import is_input
from tabveil.rules.checks import with_definition
from tabveil.runtime.errors import SettingError
from tabveil.runtime.events import warn
from tabveil.synth.request import Request


def of_tree(tree: Tree, layouts: Mapping[str, Layout]) -> Tree:
    tables = {}
    for name, spec in tree.tables.items():
        keys = tree.made(name) | {x for link in spec.keys.links for x in link.columns}
        tables[name] = replace(
            spec, schema=_completed(spec.schema, layouts[name], keys, spec.order)
        )
    return replace(tree, tables=tables)


def of_table(request: Request, layout: Layout) -> Request:
    keys = [request.person] if request.person else []
    return replace(request, schema=_completed(request.schema, layout, keys, request.order))


def _completed(schema: Schema, layout: Layout, keys: Collection[str], order: str | None) -> Schema:
    if (table := layout.definition) is None:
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
    table = data.definition if is_input(data) else None
    if table is None or request.person is not None or request.unit is not None:
        return
    if table.combines:
        what = f"view {table.name!r}" if table.name else "query"
        raise SettingError(
            f"The {what} may join, group or rank rows, so one person could change many of its "
            "rows. Say whose they are, with --person COLUMN and --max-rows K. If each comes from a "
            "person of its own, and from nobody else, give --unit row.",
            "person",
        )
    keys = [{*x.columns} for x in table.of("primary", "unique")]
    for link in table.of("foreign"):
        is_single = any(key <= {*link.columns} for key in keys) or link.table == table.name
        if names.is_people(link.table) and not (is_single or names.is_people(table.name)):
            raise SettingError(
                f"The rows of {table.name!r} belong to {link.table!r}, so a person may have "
                f"several. Give --person {shlex.quote(link.columns[0])} with --max-rows K or "
                "--order COLUMN. If each row is a person of its own, give --unit row.",
                "person",
            )
