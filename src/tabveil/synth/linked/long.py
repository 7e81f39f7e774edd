"""One long table as two: the people, with the columns that are constant; and their rows."""

from collections.abc import Collection
from dataclasses import replace

from tabveil.columns.schema import Schema, TableSpec
from tabveil.columns.tree import Tree
from tabveil.io.read.cells import Layout
from tabveil.io.read.keys import Keys, Link
from tabveil.rules.parse import parse_rule
from tabveil.synth.request import Request

PEOPLE, ROWS = "people", "rows"


def long_tree(request: Request, people: Schema, rows: Schema) -> Tree:
    key = (str(request.person),)
    below = TableSpec(rows, Keys(link=Link(key, PEOPLE, key)), request.order, request.max_rows)
    return Tree({PEOPLE: TableSpec(people, Keys(key)), ROWS: below}, {})


def tree_of_long_table(
    layout: Layout, request: Request, constant: Collection[str]
) -> tuple[Tree, dict[str, Layout]]:
    """A constant column stays with the rows if its entry in the schema ties it to another."""
    schema, person = request.schema, request.person
    lifted = set(constant) - _tied(schema, layout.names) - _steered(request)
    names = {PEOPLE: lifted, ROWS: set(layout.names) - lifted}
    own = {
        table: Schema({name: x for name, x in schema.columns.items() if name in kept})
        for table, kept in names.items()
    }
    layouts = {
        table: replace(
            layout, columns=tuple(x for x in layout.columns if x.name in {*kept, person})
        )
        for table, kept in names.items()
    }
    return long_tree(request, own[PEOPLE], own[ROWS]), layouts


def _tied(schema: Schema, names: list[str]) -> set[str]:
    found = set[str]()
    for name, spec in schema.columns.items():
        for text in filter(None, (spec.derived, spec.asked_if)):
            found |= {name, *parse_rule(text, names, condition=False).columns}
    return found


def _steered(request: Request) -> set[str]:
    keys = (key for key in request.workload or () if isinstance(key, tuple | frozenset))
    return {str(name) for key in keys for name in key}
