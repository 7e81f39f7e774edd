"""One table of an audit: its sides on the same scales, checked to belong together."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from tabveil.auditing import relatives
from tabveil.auditing.options import ONLY, AuditOptions
from tabveil.auditing.risk import copies
from tabveil.auditing.rows import Points
from tabveil.auditing.scales import Scale, scale_of
from tabveil.auditing.sides import OVERLAP, Side, Sides
from tabveil.auditing.utility import breaches
from tabveil.columns.analysis import Analysis
from tabveil.columns.declared import released_storage
from tabveil.columns.formula import all_analyses
from tabveil.io.read.cells import Table
from tabveil.noiseless.reading import opaque_as_text
from tabveil.rules.checks import made_up_in
from tabveil.runtime.arrays import Array
from tabveil.runtime.errors import InputError, SettingError, suggest


@dataclass(frozen=True, eq=False)
class ReleasedTable:
    name: str
    rows: Points
    table: Table
    owners: Array
    """A number for each row's person, by its own ids."""
    broken: breaches.Breaches

    @property
    def extra_columns(self) -> list[str]:
        return [name for name in self.table.cells if name not in self.rows.names]


@dataclass(frozen=True, eq=False)
class AuditTables:
    """The tables and rows have the columns in `options.above` too."""

    options: AuditOptions
    table: Table
    real: Points
    broken: breaches.Breaches
    analyses: Sequence[Analysis]
    rows: dict[Side, Points]
    """Of each side that has rows in this table."""
    holdout: Points | None = None
    releases: Sequence[ReleasedTable] = ()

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
        options = relatives.narrowed(options, table.layout.names, sides.tree)
        tables = {x: relatives.widened(sides.tree, sides.real, x, name, options) for x in tables}
    schema, table = options.schema, tables[sides.real]
    kept = [storage.name for storage in released_storage(table.layout, schema, options.person)]
    table = opaque_as_text(table, set(table.cells) - set(kept))
    real = Points.of(table, _scales(table, options, kept), sides.real.people_of(name))
    rules, rows = breaches.declared(schema, real.names), {sides.real: real}

    def broken(side: Side) -> breaches.Breaches:
        found = breaches.of_rows(rules, tables[side], real.scales)
        if sides.tree and options.reaching:
            kin = relatives.kin(sides.tree, side, name, tables[side], real.scales, options)
            found |= breaches.of_families(options.reaching, tables[side], real.scales, kin)
        return found

    analyses = all_analyses(schema.analyses, options.formulas, kept)
    study, made = AuditTables(options, table, real, broken(sides.real), analyses, rows), []
    if (side := sides.holdout) in tables:
        rows[side] = _holdout(study, side.name, tables[side], side.people_of(name))
        study = replace(study, holdout=rows[side])
    for side in (side for side in sides.releases if side in tables):
        _check_release(study, side, tables[side], sides.real.size)
        rows[side] = Points.of(tables[side], real.scales, real.owners if options.paired else None)
        owners = real.owners if options.paired else side.people_of(name)
        made.append(ReleasedTable(side.name, rows[side], tables[side], owners, broken(side)))
    return replace(study, releases=made)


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


def _holdout(study: AuditTables, name: str, table: Table, owners: Array) -> Points:
    if absent := [column for column in study.compared if column not in table.cells]:
        raise InputError(
            f"{name} has no column {absent[0]!r}. A holdout has the real table's columns: "
            "make both with `tabveil split`.",
            "holdout",
        )
    rows = Points.of(table, study.real.scales, owners)
    if copies.overlaps(study.real.select(study.compared), rows.select(study.compared)):
        raise InputError(
            f"Many rows of the holdout are also in the real table. {OVERLAP.format('')}", "holdout"
        )
    return rows


def _check_release(study: AuditTables, side: Side, table: Table, real_size: int) -> None:
    if study.options.paired and side.size != real_size:
        raise SettingError(
            f"{side.name} has {side.size:,} rows and the real table {real_size:,}, but --paired "
            "needs the same rows in the same order. For a synthetic table, leave out --paired.",
            "paired",
        )
    if not set(study.compared) & set(table.cells):
        raise InputError(
            f"{side.name} has none of the real table's columns, such as {study.compared[0]!r}. "
            "Give a release of this table, with the same column names.",
            "releases",
        )
