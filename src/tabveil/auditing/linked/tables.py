"""The usual audit of each table, with its keys and links left out, and people as the trials."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from msgspec import structs

from tabveil.auditing import analyses, breaches, figures, study
from tabveil.auditing.examine import examine
from tabveil.auditing.linked.reading import LONG, Side
from tabveil.auditing.results import AuditResults, ReleaseAudit
from tabveil.auditing.rows import Rows
from tabveil.auditing.study import OWNER, AuditOptions, AuditTables
from tabveil.auditing.verdict.analyses import of_analyses
from tabveil.auditing.verdict.details import of_rules
from tabveil.auditing.verdict.summary import verdict
from tabveil.columns.declared import released_storage
from tabveil.columns.schema import Schema, Spec
from tabveil.columns.tree import Tree
from tabveil.columns.verbatim import CellsPage, with_points
from tabveil.io.read.cells import Table
from tabveil.rules import parse
from tabveil.rules.tables import Place
from tabveil.runtime.progress import Progress
from tabveil.synth.analyses.design import trees_of

_SEED = 0xA7A1


@dataclass(frozen=True, eq=False)
class Sides:
    real: Side
    holdout: Side | None
    releases: Sequence[Side]

    @property
    def all(self) -> list[Side]:
        return [self.real, *self.releases, *filter(None, [self.holdout])]


@dataclass(frozen=True, eq=False)
class Examined:
    results: AuditResults
    """Of the releases that have rows in this table."""
    rows: Mapping[Side, Rows]
    """Its own columns, on the real table's scales."""


def examine_long(sides: Sides, options: AuditOptions, progress: Progress) -> Examined:
    released_storage(sides.real.tables[LONG].layout, options.schema, options.person)
    frames = {x: _frame(x.tables[LONG], [options.person]) for x in sides.all}
    options = replace(options, schema=_fitted(options.schema, frames[sides.real]))
    given = _given(sides, frames)
    results = examine(*given, options, None, progress)
    return Examined(_named(results, sides), _rows(sides, study.load(*given, options), ()))


def examine_table(
    sides: Sides,
    tree: Tree,
    name: str,
    options: AuditOptions,
    places: Mapping[str, Place],
    progress: Progress,
) -> Examined | None:
    """None if it has nothing but keys, or next to no rows.

    `options.schema` is the table's own. Its rules and analyses may name the ancestors' columns,
    which are in `places`.
    """
    spec, real = tree.tables[name], sides.real.tables[name]
    keys = list(filter(None, (spec.key, spec.link)))
    columns = columns_of(tree, name)
    if real.rows < 2 or all(columns.get(x, Spec()).type == "drop" for x in real.layout.names):
        return None
    released_storage(real.layout, Schema(columns), None)
    frames = {x: _frame(x.tables[name], keys) for x in sides.all if x.tables[name].rows}
    if spec.parent:
        options = replace(options, person=OWNER)
        for side in frames:
            frames[side] = frames[side].with_columns(_owners(side, name, side is sides.holdout))
    declared = _fitted(replace(options.schema, columns=columns), frames[sides.real])
    bare = {x: replace(entry, asked_if=None, derived=None) for x, entry in declared.columns.items()}
    results = examine(*_given(sides, frames), replace(options, schema=Schema(bare)), None, progress)
    above = _named_above(declared, real.layout.names, places)
    wide = {x: frame.with_columns(_ancestors(x, tree, name, above)) for x, frame in frames.items()}
    specs = {label: tree.tables[table].schema.spec(x) for label, (table, x) in above.items()}
    specs = {label: replace(x, asked_if=None, derived=None) for label, x in specs.items()}
    schema = replace(declared, columns={**declared.columns, **specs})
    loaded = study.load(*_given(sides, wide), replace(options, schema=schema))
    results = _with_declared(_named(results, sides), loaded)
    ids = [x for x in results.inputs.identifiers if x != OWNER]
    inputs = structs.replace(results.inputs, identifiers=ids, columns=len(real.cells))
    return Examined(structs.replace(results, inputs=inputs), _rows(sides, loaded, above))


def columns_of(tree: Tree, name: str) -> dict[str, Spec]:
    """The declared ones. A lookup is a category, and a key or a link is as if dropped."""
    spec = tree.tables[name]
    lookups = dict.fromkeys(spec.lookups, Spec("category"))
    keys = dict.fromkeys(filter(None, (spec.key, spec.link)), Spec("drop"))
    return lookups | dict(spec.schema.columns) | keys


def _frame(table: Table, keys: Collection[str | None]) -> pl.DataFrame:
    """It reads back as the table did. Lists and bytes are left out, unless they are keys."""
    columns = []
    for storage in table.layout.columns:
        name, cells = storage.name, table.cells[storage.name]
        if name in keys or storage.family in ("free", "object") or storage.categorical:
            texts = (cells.texts if name in keys else with_points(cells)).gather(cells.index)
            columns.append(
                texts.cast(pl.Categorical if storage.categorical else pl.String).alias(name)
            )
        elif storage.family != "opaque" or storage.dtype == "Null":
            columns.append(CellsPage(table.only([name])).typed().to_series())
    return pl.DataFrame(columns)


def _fitted(schema: Schema, frame: pl.DataFrame) -> Schema:
    return replace(schema, columns={x: y for x, y in schema.columns.items() if x in frame.columns})


def _given(
    sides: Sides, frames: Mapping[Side, pl.DataFrame]
) -> tuple[pl.DataFrame, dict[str, pl.DataFrame], pl.DataFrame | None]:
    releases = {side.name: frames[side] for side in sides.releases if side in frames}
    return frames[sides.real], releases, frames.get(sides.holdout) if sides.holdout else None


def _owners(side: Side, name: str, is_holdout: bool) -> pl.Series:
    """A row that is nobody's counts as a person of its own."""
    owners = side.owners[name]
    own = np.where(owners < 0, owners.max() + 1 + np.arange(owners.size), owners)
    return pl.Series(OWNER, 2 * own + is_holdout)


def _named(results: AuditResults, sides: Sides) -> AuditResults:
    held = sides.holdout.name if sides.holdout and results.inputs.holdout else None
    inputs = structs.replace(results.inputs, real=sides.real.name, holdout=held)
    return structs.replace(results, inputs=inputs)


def _rows(sides: Sides, loaded: AuditTables, but: Collection[str]) -> dict[Side, Rows]:
    by_name = {x.name: x.rows for x in loaded.releases}
    found = {side: by_name[side.name] for side in sides.releases if side.name in by_name}
    found[sides.real] = loaded.real
    if sides.holdout and loaded.holdout is not None:
        found[sides.holdout] = loaded.holdout
    return {side: rows.select(set(rows.names) - set(but)) for side, rows in found.items()}


def _named_above(schema: Schema, own: list[str], above: Mapping[str, Place]) -> dict[str, Place]:
    """The ancestors' columns that the table's rules and analyses name."""
    names = [*own, *above]
    named = {x for text in schema.rules for x in parse.parse_rule(text, names).columns}
    trees = (tree for analysis in schema.analyses for tree in trees_of(analysis, names))
    named |= {x for tree in trees for x in parse.columns_of(tree)}
    return {label: place for label, place in above.items() if label in named}


def _ancestors(side: Side, tree: Tree, name: str, wanted: Mapping[str, Place]) -> list[pl.Series]:
    """They are missing in a row that has no parent."""
    columns, rows, below = [], np.arange(side.tables[name].rows), name
    for above in tree.ancestors(name):
        rows, below = np.append(side.parents[below], -1)[rows], above
        for label, (table, column) in wanted.items():
            if table == above and column in side.tables[above].cells:
                one = side.tables[above].only([column])
                layout = tuple(x for x in one.layout.columns if x.name == column)
                cells = _frame(replace(one, layout=replace(one.layout, columns=layout)), ())
                places = pl.Series(rows).replace(-1, None)
                columns.append(cells.to_series().gather(places).alias(label))
    return columns


def _with_declared(results: AuditResults, loaded: AuditTables) -> AuditResults:
    """With the rules and the analyses, which may need more columns than the table's own."""
    fits = [analyses.fit(loaded, x, np.random.default_rng(_SEED)) for x in loaded.analyses]
    audits = []
    for audit, released in zip(results.releases, loaded.releases, strict=True):
        rules, broken = breaches.measure(loaded.rules, loaded.real, released.table)
        details = structs.replace(audit.details, rules=rules, broken=broken)
        compared = analyses.compare(loaded, fits, released.name)
        audits.append(_judged(structs.replace(audit, details=details, analyses=compared)))
    return structs.replace(results, releases=audits)


def _judged(audit: ReleaseAudit) -> ReleaseAudit:
    values = figures.collect(
        audit.utility, audit.details, audit.contrasts, audit.analyses, audit.risk, None
    )
    findings = [x for x in audit.verdict.findings if x not in set(of_analyses([]))]
    findings += [*of_analyses(audit.analyses), *of_rules(audit.details)]
    unmeasured = {x: why for x, why in audit.unmeasured.items() if values[x] is None}
    return structs.replace(
        audit, figures=values, unmeasured=unmeasured, verdict=verdict(findings, False)
    )
