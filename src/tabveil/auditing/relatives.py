"""What the rules and analyses of one table read in others: ancestors' columns, and summaries."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from tabveil.auditing.linked.tables import is_date, times_of
from tabveil.auditing.options import AuditOptions
from tabveil.auditing.rows import Points
from tabveil.auditing.scales import Scale, scale_of
from tabveil.auditing.sides import Side, apart
from tabveil.auditing.utility import breaches
from tabveil.columns.encode.expressions import Value
from tabveil.columns.encode.fields import Field
from tabveil.columns.encode.summaries import Population, cells_of
from tabveil.columns.names import is_birth
from tabveil.columns.tree import Tree
from tabveil.io.read.cells import Cells, Storage, Table
from tabveil.rules.parse import columns_of, parse_rule
from tabveil.rules.tables import Place
from tabveil.runtime.arrays import Array
from tabveil.synth.analyses.design import trees_of


def narrowed(options: AuditOptions, own: list[str], tree: Tree) -> AuditOptions:
    """With only the other tables' columns that the rules and analyses name, and their entries."""
    schema, names = options.schema, [*own, *options.above]
    named = {x for text in schema.rules for x in parse_rule(text, names).columns}
    named |= {x for y in schema.analyses for node in trees_of(y, names) for x in columns_of(node)}
    named |= {x for part in options.reaching for x in breaches.named_by(part)}
    above = {label: place for label, place in options.above.items() if label in named}
    specs = {
        label: replace(tree.tables[table].schema.spec(column), asked_if=None, derived=None)
        for label, (table, column) in above.items()
    }
    return replace(
        options, schema=replace(schema, columns={**schema.columns, **specs}), above=above
    )


def widened(tree: Tree, real: Side, side: Side, name: str, options: AuditOptions) -> Table:
    """The table with those columns. A summary is left out if the side lacks a column of it."""
    table = side.tables[name]
    cells, columns, rows = dict(table.cells), list(table.layout.columns), np.arange(table.rows)

    def value(place: Place) -> Value:
        other, column = place
        storage = next(x for x in real.tables[other].layout.columns if x.name == column)
        spec = tree.tables[other].schema.spec(column)
        scale = scale_of(real.tables[other], storage, spec, options.dialect.date_order)
        missing = ("", *scale.missing, *scale.labels.filter(scale.blanks))
        return Field(column, scale.notation, (), missing).value(side.tables[other].cells[column])

    for x in options.summaries:
        if all(column in side.tables[other].cells for other, column in x.places()):
            made = cells_of(x.of(Population(side.parents, value)))
            cells[x.name] = _gathered(made, side.owners[name])
            columns.append(Storage(x.name))
    found = {name: rows}
    for above in tree.ancestors(name):
        found[above] = rows = np.append(side.parents[name], -1)[rows]
        name = above
    for other in {x for x, _ in options.above.values()} - set(
        found
    ):  # One to one with an ancestor.
        parent = str(tree.tables[other].parent)
        only = np.full(side.tables[parent].rows + 1, -1)
        only[side.parents[other]], only[-1] = np.arange(side.tables[other].rows), -1
        found[other] = only[found[parent]]
    for label, (other, column) in options.above.items():
        for storage in (x for x in side.tables[other].layout.columns if x.name == column):
            cells[label] = _gathered(side.tables[other].cells[column], found[other])
            columns.append(replace(storage, name=label))
    return Table(replace(table.layout, columns=tuple(columns)), cells)


def order_of(tree: Tree, name: str, own: Sequence[Scale]) -> str | None:
    """As in a synthesis, the first date orders a lower table for which no order is declared."""
    dates = (x.name for x in own if is_date(x.notation) and not is_birth(x.name))
    return tree.tables[name].order or (next(dates, None) if tree.tables[name].parent else None)


def kin(
    tree: Tree, side: Side, name: str, table: Table, scales: Sequence[Scale], options: AuditOptions
) -> breaches.Kin:
    """A row with no parent is a family of its own."""
    parent, parents = str(tree.tables[name].parent), side.parents[name]
    order = order_of(tree, name, [x for x in scales if x.name not in options.above])
    clock, above = Points.of(table, [x for x in scales if x.name == order]), side.tables[parent]
    above = above.keep(np.bincount(parents + 1, minlength=above.rows + 1)[1:] == 0)
    cells = {f"{parent}.{column}": x for column, x in above.cells.items()}
    return breaches.Kin(apart(parents), times_of(clock, order), replace(above, cells=cells))


def _gathered(cells: Cells, rows: Array) -> Cells:
    """The cell at -1 is missing."""
    texts = pl.concat([cells.texts.alias(""), pl.Series([""])])
    marks = (None if x is None else np.append(x, False) for x in (cells.objects, cells.absent))
    return Cells(texts, np.append(cells.index, len(cells.texts))[rows], cells.decimal, *marks)
