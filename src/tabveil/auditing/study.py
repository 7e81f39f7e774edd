"""One table of an audit: its sides on the same scales, checked to belong together."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from tabveil.auditing import breaches, copies
from tabveil.auditing.linked.family import is_date, times_of
from tabveil.auditing.options import ONLY, AuditOptions
from tabveil.auditing.rows import Points
from tabveil.auditing.scales import Scale, scale_of
from tabveil.auditing.sides import OVERLAP, Side, Sides
from tabveil.auditing.summaries import summarised
from tabveil.columns.analysis import Analysis
from tabveil.columns.declared import released_storage
from tabveil.columns.formula import all_analyses
from tabveil.columns.names import is_birth
from tabveil.columns.tree import Tree
from tabveil.io.read.cells import Cells, Storage, Table
from tabveil.noiseless.reading import opaque_as_text
from tabveil.rules.checks import made_up_in
from tabveil.rules.parse import columns_of, parse_rule
from tabveil.runtime.arrays import Array
from tabveil.runtime.errors import InputError, SettingError, suggest
from tabveil.synth.analyses.design import trees_of


@dataclass(frozen=True, eq=False)
class ReleasedTable:
    name: str
    rows: Points
    table: Table
    owners: Array
    """A number for each row's person, by its own ids."""
    strangers: list[str]
    """Its columns that the real table lacks."""
    broken: breaches.Breaches


@dataclass(frozen=True, eq=False)
class AuditTables:
    """The tables and rows have the columns in `options.above` too."""

    options: AuditOptions
    table: Table
    real: Points
    broken: breaches.Breaches
    analyses: Sequence[Analysis]
    holdout: Points | None = None
    releases: Sequence[ReleasedTable] = ()
    """Those that have rows in this table."""

    @property
    def own(self) -> list[str]:
        return [name for name in self.real.names if name not in self.options.above]

    @property
    def compared(self) -> list[str]:
        """The columns that describe people."""
        plain = {scale.name for scale in self.real.scales if not scale.identifier}
        return [name for name in self.own if name in plain] or self.own

    @property
    def identifiers(self) -> list[str]:
        """The other columns. They are checked only for copied values."""
        compared = self.compared
        return [name for name in self.own if name not in compared]


def load(sides: Sides, options: AuditOptions, name: str = ONLY) -> AuditTables:
    tables = {side: side.tables[name] for side in sides.all if side.tables[name].rows}
    if (table := tables[sides.real]).rows < 2:
        raise InputError(
            f"{sides.real.name} has only one row. Give the table that the release was made from.",
            "real",
        )
    if sides.tree:
        options = _naming_ancestors(options, table.layout.names, sides.tree)
        tables = {side: _with_ancestors(sides, side, name, options) for side in tables}
    schema, table = options.schema, tables[sides.real]
    kept = [storage.name for storage in released_storage(table.layout, schema, options.person)]
    table = opaque_as_text(table, set(table.cells) - set(kept))
    rows = Points.of(table, _scales(table, options, kept), sides.real.people_of(name))
    rules = breaches.declared(schema, rows.names)

    def broken(side: Side, table: Table) -> breaches.Breaches:
        found = breaches.of_rows(rules, table, rows.scales)
        if sides.tree and options.reaching:
            kin = _kin(sides.tree, side, name, table, rows.scales, options)
            found |= breaches.of_families(options.reaching, table, rows.scales, kin)
        return found

    analyses = all_analyses(schema.analyses, options.formulas, kept)
    study = AuditTables(options, table, rows, broken(sides.real, table), analyses)
    if (side := sides.holdout) in tables:
        study = replace(study, holdout=_holdout(study, side, tables[side], side.people_of(name)))
    if options.paired:
        _check_paired(sides)
    present = (side for side in sides.releases if side in tables)
    made = [
        _release(study, x.name, tables[x], x.people_of(name), broken(x, tables[x])) for x in present
    ]
    return replace(study, releases=made)


def _naming_ancestors(options: AuditOptions, own: list[str], tree: Tree) -> AuditOptions:
    """With only the ancestors' columns that the rules and analyses name, and their entries."""
    schema, names = options.schema, [*own, *options.above]
    named = {x for text in schema.rules for x in parse_rule(text, names).columns}
    named |= {x for y in schema.analyses for node in trees_of(y, names) for x in columns_of(node)}
    named |= {x for part in options.reaching for x in breaches.named_by(part)}
    above = {label: place for label, place in options.above.items() if label in named}
    specs = {
        label: replace(tree.tables[table].schema.spec(column), asked_if=None, derived=None)
        for label, (table, column) in above.items()
    }
    schema = replace(schema, columns={**schema.columns, **specs})
    return replace(options, schema=schema, above=above)


def _with_ancestors(sides: Sides, side: Side, name: str, options: AuditOptions) -> Table:
    """And with each row's person's summaries."""
    table, tree, wanted = side.tables[name], sides.tree, options.above
    assert tree is not None
    cells, columns, rows = dict(table.cells), list(table.layout.columns), np.arange(table.rows)
    for label, made in summarised(sides, side, options).items():
        cells[label] = _gathered(made, side.owners[name])
        columns.append(Storage(label))
    found = {name: rows}
    for above in tree.ancestors(name):
        found[above] = rows = np.append(side.parents[name], -1)[rows]
        name = above
    for other in {x for x, _ in wanted.values()} - set(found):  # One to one with an ancestor.
        parent = str(tree.tables[other].parent)
        only = np.full(side.tables[parent].rows + 1, -1)
        only[side.parents[other]], only[-1] = np.arange(side.tables[other].rows), -1
        found[other] = only[found[parent]]
    for label, (other, column) in wanted.items():
        for storage in (x for x in side.tables[other].layout.columns if x.name == column):
            cells[label] = _gathered(side.tables[other].cells[column], found[other])
            columns.append(replace(storage, name=label))
    return Table(replace(table.layout, columns=tuple(columns)), cells)


def order_of(tree: Tree, name: str, own: Sequence[Scale]) -> str | None:
    """As in a synthesis, the first date orders a lower table for which no order is declared."""
    dates = (x.name for x in own if is_date(x.notation) and not is_birth(x.name))
    return tree.tables[name].order or (next(dates, None) if tree.tables[name].parent else None)


def _kin(
    tree: Tree, side: Side, name: str, table: Table, scales: Sequence[Scale], options: AuditOptions
) -> breaches.Kin:
    """A row with no parent is a family of its own."""
    parent, parents = str(tree.tables[name].parent), side.parents[name]
    order = order_of(tree, name, [x for x in scales if x.name not in options.above])
    clock = Points.of(table, [x for x in scales if x.name == order and order in table.cells])
    above = side.tables[parent]
    above = above.keep(np.bincount(parents + 1, minlength=above.rows + 1)[1:] == 0)
    cells = {f"{parent}.{column}": x for column, x in above.cells.items()}
    parents = np.where(parents < 0, parents.max() + np.cumsum(parents < 0), parents)
    return breaches.Kin(parents, times_of(clock, order), replace(above, cells=cells))


def _gathered(cells: Cells, rows: Array) -> Cells:
    """The cell at -1 is missing."""
    texts = pl.concat([cells.texts.alias(""), pl.Series([""])])
    marks = (None if x is None else np.append(x, False) for x in (cells.objects, cells.absent))
    return Cells(texts, np.append(cells.index, len(cells.texts))[rows], cells.decimal, *marks)


def _scales(table: Table, options: AuditOptions, kept: Collection[str]) -> list[Scale]:
    asked = [("--target", options.target), *(("--sensitive", name) for name in options.sensitive)]
    for flag, name in asked:
        if name is not None and name not in kept:
            remedy = "Choose another." if name in table.cells else suggest(name, kept)
            fault = (
                "is the id, or is dropped" if name in table.cells else "is not in the real table"
            )
            raise SettingError(f"The column {name!r} for {flag} {fault}. {remedy}", flag[2:])
    wanted = {name for _, name in asked}
    declared, scales = table.layout.definition, []
    made_up = made_up_in(options.schema, declared) if declared and not options.paired else ()
    for storage in table.layout.columns:
        spec = options.schema.spec(storage.name)
        scale = scale_of(table, storage, spec, options.dialect.date_order)
        is_id = scale.identifier or storage.name in made_up
        identifier = storage.name not in kept or (is_id and storage.name not in wanted)
        scales.append(replace(scale, identifier=identifier))
    return scales


def _holdout(study: AuditTables, side: Side, table: Table, owners: Array) -> Points:
    if absent := [column for column in study.compared if column not in table.cells]:
        raise InputError(
            f"{side.name} has no column {absent[0]!r}. A holdout has the real table's columns: "
            "make both with `tabveil split`.",
            "holdout",
        )
    rows = Points.of(table, [x for x in study.real.scales if x.name in table.cells], owners)
    if copies.overlaps(study.real.select(study.compared), rows.select(study.compared)):
        raise InputError(
            f"Many rows of the holdout are also in the real table. {OVERLAP.format('')}", "holdout"
        )
    return rows


def _check_paired(sides: Sides) -> None:
    for side in (side for side in sides.releases if side.size != sides.real.size):
        raise SettingError(
            f"{side.name} has {side.size:,} rows and the real table {sides.real.size:,}, but "
            "--paired needs the same rows in the same order. For a synthetic table, leave out "
            "--paired.",
            "paired",
        )


def _release(
    study: AuditTables, name: str, table: Table, owners: Array, broken: breaches.Breaches
) -> ReleasedTable:
    if not set(study.compared) & set(table.cells):
        raise InputError(
            f"{name} has none of the real table's columns, such as {study.compared[0]!r}. Give a "
            "release of this table, with the same column names.",
            "releases",
        )
    scales = [scale for scale in study.real.scales if scale.name in table.cells]
    rows = Points.of(table, scales, study.real.owners if study.options.paired else None)
    strangers = [column for column in table.cells if column not in rows.names]
    owners = rows.owners if study.options.paired else owners
    return ReleasedTable(name, rows, table, owners, strangers, broken)
