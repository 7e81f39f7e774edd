"""Read the sides of an audit: the real data, the holdout and each release.

A large table gives a sample of its rows. Linked tables and histories give a sample of their people,
with all their rows.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tabveil.auditing.figures import percent
from tabveil.auditing.options import ONLY, SEED, AuditOptions, stream
from tabveil.auditing.rows import everyone
from tabveil.columns.tree import Tree
from tabveil.io.read.cells import Table, joined, remark_lines, used_texts
from tabveil.io.read.database import open_database, places_of
from tabveil.io.read.dialect import Dialect
from tabveil.io.read.header import Expected
from tabveil.io.read.source import Source
from tabveil.io.read.sql.address import Address, address_of
from tabveil.noiseless import links as linking
from tabveil.noiseless.links import BLANK
from tabveil.noiseless.reading import read_sample, read_source
from tabveil.privacy.inspection import Inspector
from tabveil.privacy.unit import PrivacyUnit
from tabveil.runtime import limits
from tabveil.runtime.arrays import Array
from tabveil.runtime.errors import InputError, SettingError, TabveilError, suggest
from tabveil.runtime.events import report, warn
from tabveil.runtime.files import path_of

OVERLAP = (
    "An attack could then not tell who took part, however much leaked. Give as REAL only the part "
    "that the release was made from, as `tabveil split{}` writes it."
)


class FaultCount(NamedTuple):
    faulty: int
    rows: int


@dataclass(frozen=True, eq=False)
class Side:
    name: str
    tables: Mapping[str, Table]
    owners: Mapping[str, Array]
    """For each row, a number for its person, or -1."""
    ids: Array
    """The hashed keys of its people."""
    size: int
    """Before sampling: the rows of one table, or the people of linked tables or histories."""
    share: float
    sample: str
    """What the tables are, in words, if `share` is under 1."""
    faults: Mapping[tuple[str, str, str], FaultCount] = field(default_factory=dict)
    """By table, column and kind. They are counted on all the rows."""
    parents: Mapping[str, Array] = field(default_factory=dict)
    """For each row, the parent's row or -1."""
    others: Sequence[str] = ()
    """Its tables that are not in the tree."""

    def people_of(self, table: str) -> Array:
        """`owners`, with a row that is nobody's as a person of its own."""
        owners = self.owners[table].astype(np.int32, copy=False)
        if not (nobody := owners < 0).any():
            return owners
        return np.where(nobody, owners.max() + np.cumsum(nobody, dtype=np.int32), owners)


@dataclass(frozen=True, eq=False)
class Sides:
    real: Side
    holdout: Side | None
    releases: Sequence[Side]
    tree: Tree | None

    @property
    def all(self) -> list[Side]:
        return [self.real, *self.releases, *filter(None, [self.holdout])]


def name_of(source: Any, otherwise: str) -> str:
    place = next(iter(places_of(address_of(source) or source)), otherwise)
    place = place.file or place if isinstance(place, Address) else place
    name = (place.name if isinstance(place, Path) else "") or str(place)
    return name.encode(errors="replace").decode()


def read(real: Any, releases: Mapping[str, Any], holdout: Any, options: AuditOptions) -> Sides:
    name = name_of(real, "the real data" if options.is_linked else "the real table")
    truth, control = _side(name, real, options, None), None
    report("Reading", 0.3)
    if holdout is not None:
        control = _side(name_of(holdout, "the holdout"), holdout, options, truth)
        if both := int(np.isin(control.ids, truth.ids).sum()):
            remedy = OVERLAP.format(" --person" if options.person else "")
            raise InputError(
                f"{both:,} people are in both the holdout and the real data. {remedy}", "holdout"
            )
    for side in filter(None, (truth, control)):
        owners = next(iter(side.owners.values()))
        if options.is_linked and np.count_nonzero(np.bincount(owners[owners >= 0])) < 2:
            raise InputError(
                f"Fewer than two people have a key of their own in {side.name}. Check that it is "
                "the right data, and the right column for the key."
            )
    made = [_release(name, data, options, truth) for name, data in releases.items()]
    return Sides(truth, control, made, options.tree)


def _release(name: str, data: Any, options: AuditOptions, real: Side) -> Side:
    """A release is seldom laid out as the real data is, so that dialect is only the second try."""
    if path_of(data) and Path(data).suffix.lower() == ".tvl":
        raise InputError(
            f"{name} is a saved model and not a table. Write rows from it first, with `tabveil "
            "sample` or `tabveil apply`.",
            "releases",
        )
    try:
        return _side(name, data, replace(options, dialect=Dialect()), real, is_release=True)
    except TabveilError:
        if options.dialect == Dialect():
            raise
    return _side(name, data, options, real, is_release=True)


def _side(
    name: str, data: Any, options: AuditOptions, real: Side | None, is_release: bool = False
) -> Side:
    if options.tree:
        return _database(name, data, options, options.tree, is_real=real is None)
    names = real.tables[ONLY].layout.names if real else options.schema.columns
    if options.order:
        return _histories(name, data, options, names)
    share = real.share if real and is_release and options.paired else None
    categories, person = options.schema.categories, options.person
    sample = read_sample(
        data,
        options.dialect,
        names,
        limits.AUDITED_CELLS,
        SEED,
        share,
        categories,
        limits.AUDITED_ROWS,
    )
    table = sample.table
    _check_rows(name, table.rows)
    _remark(name, sample.source)
    if sample.share < 1:
        warn(f"{name}: It is large, so the audit uses {sample.note}.")
    ids, owners = np.zeros(0, np.uint64), everyone(table.rows)
    if person is not None and (person in table.cells or not is_release):
        ids, owners = _numbered(linking.hashed(PrivacyUnit(person).ids(table, name)))
    return Side(
        name, {ONLY: _narrowed(table)}, {ONLY: owners}, ids, sample.rows, sample.share, sample.note
    )


def _histories(name: str, data: Any, options: AuditOptions, names: Collection[str]) -> Side:
    person = str(options.person)
    expected = Expected(names, person, options.schema.categories)
    source = read_source(data, options.dialect, expected, limits.AUDITED_CELLS)
    for flag, column in (("--person", person), ("--order", str(options.order))):
        if column not in source.layout.names:
            hint = suggest(column, source.layout.names)
            raise SettingError(f"{name} has no column {column!r} for {flag}. {hint}", flag[2:])
    _check_rows(name, source.value_counts.rows)
    ids, owners = _numbered(linking.key_hashes(source, (person,)))
    share, note, kept = _sample([source], {ONLY: owners}, ids.size, ids.size)
    faults = {(ONLY, person, "link"): FaultCount(int((owners < 0).sum()), owners.size)}
    tables = {ONLY: _rows(name, source, kept[ONLY])}
    return Side(name, tables, {ONLY: owners[kept[ONLY]]}, ids, ids.size, share, note, faults)


def _database(name: str, data: Any, options: AuditOptions, tree: Tree, is_real: bool) -> Side:
    database, most_cells = open_database(data), limits.AUDITED_CELLS // 4
    for table in (table for table in tree.written if table not in database.data):
        raise InputError(f"{name} has no table {table!r}. {suggest(table, database.data)}")
    known = [*tree.tables, *(table for table in tree.public if table in database.data)]
    try:
        sources = {
            x: linking.open_table(database, tree, x, options.dialect, most_cells) for x in known
        }
    except TabveilError as error:
        raise error.within(name) from None
    tree = tree.with_repeated_keys({table: x.layout.names for table, x in sources.items()})
    if is_real:
        from tabveil.synth.unit import check_tree  # It needs OpenDP, and one table does not.

        check_tree(tree, Inspector(sources, tree.keys), options.said)
    links = linking.links_of(tree, sources)
    top, owners = links[tree.top], {table: x.owners for table, x in links.items()}
    ids = top.keys[top.owners >= 0]
    share, note, kept = _sample([sources[x] for x in links], owners, top.keys.size, ids.size)
    faults, parents, places = dict(_faults(tree, links, sources)), {}, {}
    for table, own in links.items():
        parents[table], owners[table] = own.parents[kept[table]], own.owners[kept[table]]
        places[table] = np.flatnonzero(kept[table])
    del links, top, own  # They have every row, and the rows are read next.

    def among(table: str, rows: Array) -> Array:
        """Their places in the sample, or -1."""
        at = np.searchsorted(places[table], rows).astype(np.int32)
        return np.where(np.append(places[table], -2)[at] == rows, at, -1)

    return Side(
        name,
        {table: _rows(name, sources[table], rows) for table, rows in kept.items()},
        {table: among(tree.top, rows) for table, rows in owners.items()},
        ids,
        ids.size,
        share,
        note,
        faults,
        {x: among(y.parent or x, parents[x]) for x, y in tree.tables.items()},
        [table for table in database.data if table not in (*tree.written, *tree.public)],
    )


def _check_rows(name: str, rows: int) -> None:
    if not rows:
        raise InputError(f"{name} has no rows. Check that it is the right table.")


def _numbered(hashes: Array) -> tuple[Array, Array]:
    """The distinct ids, and each row's person or -1.

    People are numbered in the order of the table, as that of the hashes may change with Polars.
    """
    ids, firsts = np.unique(hashes, return_index=True)
    ids = ids[ids != BLANK][np.argsort(firsts[ids != BLANK])]
    return ids, linking.rows_with(hashes, ids)


def _sample(
    sources: Sequence[Source], owners: Mapping[str, Array], numbers: int, people: int
) -> tuple[float, str, dict[str, Array]]:
    """The share of the people that fits, that in words, and each table's rows of such a sample.

    `owners` are below `numbers`. A row that is nobody's is drawn on its own.
    """
    bulk, rows = np.sum([(x.value_counts.bulk, x.value_counts.rows) for x in sources], 0).tolist()
    share = min(limits.AUDITED_CELLS / max(bulk, 1), limits.AUDITED_ROWS / max(2 * rows, 1), 1.0)
    rng = stream(8)
    chosen = np.append(rng.random(numbers) < share, False)
    kept = {table: chosen[own] for table, own in owners.items()}
    for table, own in owners.items():
        kept[table][own < 0] = rng.random(np.count_nonzero(own < 0)) < share
    return share, f"a random {percent(share)} of its {people:,} people", kept


def _remark(name: str, source: Source) -> None:
    for remark in remark_lines(source.value_counts.remarks):
        warn(f"{name}: {remark}")


def _rows(name: str, source: Source, kept: Array) -> Table:
    _remark(name, source)
    if source.table is not None and kept.all():
        return _narrowed(source.table)
    parts, start = [], 0
    for part in source.tables():
        parts.append(used_texts(part.keep(kept[start : (start := start + part.rows)])))
    return _narrowed(replace(joined(parts), layout=source.layout))


def _narrowed(table: Table) -> Table:
    """With as few bytes for each cell as its column needs."""
    cells = {
        name: replace(x, index=x.index.astype(np.min_scalar_type(len(x.texts)), copy=False))
        for name, x in table.cells.items()
    }
    return replace(table, cells=cells)


def _faults(
    tree: Tree, links: Mapping[str, linking.TableLinks], sources: Mapping[str, Source]
) -> Iterator[tuple[tuple[str, str, str], FaultCount]]:
    """A lookup may be blank. One of a private table must name a row of the same person."""
    for name, spec in tree.tables.items():
        own, keys, rows = links[name], spec.keys, links[name].keys.size
        if keys.primary and not spec.drop:
            faulty = int((own.repeated | (own.keys == BLANK)).sum())
            yield (name, ", ".join(keys.primary), "key"), FaultCount(faulty, rows)
        if keys.link:
            yield (name, ", ".join(keys.inherited), "link"), FaultCount(own.orphans, rows)
        for link in (x for x in keys.lookups if x.table in sources):
            held = linking.key_hashes(sources[name], link.columns)
            named = linking.key_hashes(sources[link.table], link.key)
            found = np.isin(held, named)
            if link.table in links:
                owners = np.append(links[link.table].owners, -1)[linking.rows_with(held, named)]
                found &= (owners == own.owners) | (own.owners < 0)
            faulty = int((~found & (held != BLANK)).sum())
            yield (name, ", ".join(link.columns), "lookup"), FaultCount(faulty, rows)
