"""One long table as two: the people, with the columns that are constant; and their rows."""

from collections.abc import Collection
from dataclasses import replace

from sqlglot import exp

from tabveil.columns.schema import Schema, TableSpec
from tabveil.columns.tree import Tree
from tabveil.io.read.cells import Layout
from tabveil.io.read.keys import Keys, Link
from tabveil.rules.families import AGGREGATES
from tabveil.rules.parse import columns_of, parse_rule
from tabveil.rules.tables import calls_in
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
    called, totals = _across_rows(schema, layout.names)
    lifted = {*constant, *totals} - _tied(schema, layout.names) - _steered(request) - called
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


def of_one_row(request: Request) -> Request:
    """Without the rules that read a person's other rows."""
    rules = tuple(text for text in request.schema.rules if not calls_in(text))
    return replace(request, schema=replace(request.schema, rules=rules))


def _across_rows(schema: Schema, names: list[str]) -> tuple[set[str], set[str]]:
    """The columns that rules read in a person's other rows, and those that are totals of them."""
    calls = [call for text in schema.rules for call in calls_in(text)]
    called = {x.lower() for call in calls for x in columns_of(call)}
    equations = (x.find_ancestor(exp.EQ) for x in calls if isinstance(x, AGGREGATES))
    totals = {x.lower() for node in equations if node for x in columns_of(node)}
    return {x for x in names if x.lower() in called}, {x for x in names if x.lower() in totals}


def _steered(request: Request) -> set[str]:
    keys = (key for key in request.workload or () if isinstance(key, tuple | frozenset))
    return {str(name) for key in keys for name in key}
