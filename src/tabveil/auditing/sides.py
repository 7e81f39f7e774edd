"""Read the sides of an audit: the real data, the holdout and each release.

Of large data it holds a sample: of a table's rows, or of the people of linked tables or histories.
Their keys are checked first, on a larger sample.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from tabveil.auditing.options import ONLY, SEED, AuditOptions
from tabveil.auditing.results.findings import percent
from tabveil.columns.tree import Tree
from tabveil.io.read.cells import Table, remark_lines
from tabveil.io.read.database import open_database, places_of
from tabveil.io.read.dialect import Dialect
from tabveil.io.read.header import Expected
from tabveil.io.read.keys import Keys, Link
from tabveil.io.read.source import Source
from tabveil.io.read.sql.address import Address, address_of
from tabveil.noiseless import links as linking
from tabveil.noiseless.links import BLANK
from tabveil.noiseless.reading import open_tables, read_source, whole
from tabveil.noiseless.sampling import Subsample, subsample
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


@dataclass(frozen=True, eq=False)
class Side:
    name: str
    tables: Mapping[str, Table]
    owners: Mapping[str, Array]
    """For each row, a number for its person, or -1."""
    parents: Mapping[str, Array]
    """For each row, the parent's row or -1."""
    ids: Array
    """The hashed keys of the people whose keys were checked."""
    size: int
    """Before sampling: the rows of one table, or the people of linked tables or histories."""
    share: float
    """Of those, in `tables`."""
    sample: str
    """That in words."""
    checked: float = 1.0
    """The share of the people whose keys were checked."""
    faults: linking.Faults = field(default_factory=dict)
    others: Sequence[str] = ()
    """Its tables that are not in the tree."""

    def people_of(self, table: str) -> Array:
        """`owners`, with a row that is nobody's as a person of its own."""
        return apart(self.owners[table].astype(np.int32, copy=False))


def apart(groups: Array) -> Array:
    """With a new group for each row that has none."""
    if not (alone := groups < 0).any():
        return groups
    return np.where(alone, groups.max() + np.cumsum(alone, dtype=np.int32), groups)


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
    # There is room for two sides and a holdout of half their size.
    options = replace(options, room=min(2.5 / (1 + len(releases) + (holdout is not None) / 2), 1))
    name = name_of(real, "the real data" if options.is_linked else "the real table")
    truth, control = _side(name, real, options, None), None
    report("Reading", 0.3)
    if holdout is not None:
        halved = replace(options, room=options.room / 2)
        control = _side(name_of(holdout, "the holdout"), holdout, halved, truth)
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
    person = options.person
    expected = Expected(names, person if options.order else None, options.schema.categories)
    source = read_source(data, options.dialect, expected, limits.AUDITED_CELLS)
    if not (rows := source.value_counts.rows):
        raise InputError(f"{name} has no rows. Check that it is the right table.")
    _remark(name, [source])
    if options.order:
        return _histories(name, source, str(person), options.order, options.room)
    is_paired = is_release and options.paired  # With one share and seed, the rows stay aligned.
    share = real.share if real and is_paired else _share([source], options.room)
    table = _narrowed(subsample({ONLY: source}, {ONLY: Keys()}, share, SEED).table(ONLY))
    note = f"a random sample of {table.rows:,} of its {rows:,} rows"
    if share < 1:
        warn(f"{name}: It is large, so the audit uses {note}.")
    ids, owners = np.zeros(0, np.uint64), np.arange(table.rows, dtype=np.int32)
    if person is not None and (person in table.cells or not is_release):
        ids, owners = _numbered(linking.hashed(PrivacyUnit(person).ids(table, name)))
    return Side(name, {ONLY: table}, {ONLY: owners}, {}, ids, rows, share, note)


def _histories(name: str, source: Source, person: str, order: str, room: float) -> Side:
    for flag, column in (("--person", person), ("--order", order)):
        if column not in source.layout.names:
            hint = suggest(column, source.layout.names)
            raise SettingError(f"{name} has no column {column!r} for {flag}. {hint}", flag[2:])
    checked, held = _samples({ONLY: source}, {ONLY: Keys(link=Link((person,), "people"))}, room)
    ids, owners = _numbered(linking.key_hashes(checked.sources[ONLY], (person,)))
    faults = {(ONLY, person, "link"): (int((owners < 0).sum()), owners.size)}
    table = _narrowed(held.table(ONLY))
    if held.share < checked.share:
        owners = _numbered(linking.hashed(table.cells[person]))[1]
    sizes = _sizes(round(ids.size / checked.share), held, checked)
    return Side(name, {ONLY: table}, {ONLY: owners}, {}, ids, *sizes, faults)


def _database(name: str, data: Any, options: AuditOptions, tree: Tree, is_real: bool) -> Side:
    database = open_database(data)
    for table in (table for table in tree.written if table not in database.data):
        raise InputError(f"{name} has no table {table!r}. {suggest(table, database.data)}")
    try:
        most_cells = limits.AUDITED_CELLS // max(len(database.data), 4)
        tree, opened = open_tables(database, tree, options.dialect, most_cells)
    except TabveilError as error:
        raise error.within(name) from None
    _remark(name, [opened[x] for x in tree.written])
    checked, held = _samples({x: opened[x] for x in tree.written}, tree.keys, options.room)
    sources = linking.with_top(tree, {**opened, **checked.sources})
    if is_real:
        from tabveil.synth.unit import check_tree  # It needs OpenDP, and one table does not.

        check_tree(tree, Inspector(sources, tree.keys), options.said)
    links = linking.links_of(tree, sources)
    ids = links[tree.top].keys[links[tree.top].owners >= 0]
    faults = linking.faults(tree, links, sources)
    if held.share < checked.share:
        links.clear()  # It has more rows than the sample, which is read next.
    sources = linking.with_top(tree, {x: Source.of(held.table(x)) for x in tree.written})
    links = links or linking.links_of(tree, sources)
    is_counted = checked.share < 1 and tree.top in opened
    size = opened[tree.top].value_counts.rows if is_counted else round(ids.size / checked.share)
    return Side(
        name,
        {x: _narrowed(whole(sources[x])) for x in tree.tables},
        {x: own.owners for x, own in links.items()},
        {x: own.parents for x, own in links.items()},
        ids,
        *_sizes(size, held, checked),
        faults,
        [table for table in database.data if table not in (*tree.written, *tree.public)],
    )


def _samples(
    sources: Mapping[str, Source], keys: Mapping[str, Keys], room: float
) -> tuple[Subsample, Subsample]:
    """The people whose keys are checked, and those of them whose rows are held."""
    rows = max(sum(x.value_counts.rows for x in sources.values()), 1)
    checked = subsample(sources, keys, limits.AUDITED_KEYS / rows, SEED)
    share = _share([*sources.values()], room, 2)
    held = subsample(checked.sources, keys, share / checked.share, SEED + 1)
    return checked, replace(held, share=held.share * checked.share)


def _share(sources: Sequence[Source], room: float, row_weight: int = 1) -> float:
    """That fits in memory. A sample is put together from parts, so it has room for fewer cells."""
    bulk, rows = np.sum([(x.value_counts.bulk, x.value_counts.rows) for x in sources], 0).tolist()
    bulk, rows = bulk / room, rows * row_weight / room
    cells = min(limits.AUDITED_CELLS, limits.HELD_CELLS) if bulk > limits.AUDITED_CELLS else bulk
    return min(cells / bulk, limits.AUDITED_ROWS / rows, 1.0) if rows else 1.0


def _sizes(people: int, held: Subsample, checked: Subsample) -> tuple[int, float, str, float]:
    count = f"{people:,}" if checked.share == 1 else f"roughly {people:,}"
    note = f"a random {percent(held.share)} of its {count} people"
    return people, held.share, note, checked.share


def _numbered(hashes: Array) -> tuple[Array, Array]:
    """The distinct ids, and each row's person or -1.

    People are numbered in the order of the table, as that of the hashes may change with Polars.
    """
    ids, firsts = np.unique(hashes, return_index=True)
    ids = ids[ids != BLANK][np.argsort(firsts[ids != BLANK])]
    return ids, linking.rows_with(hashes, ids)


def _remark(name: str, sources: Sequence[Source]) -> None:
    for remark in (x for source in sources for x in remark_lines(source.value_counts.remarks)):
        warn(f"{name}: {remark}")


def _narrowed(table: Table) -> Table:
    """With as few bytes for each cell as its column needs."""
    cells = {
        name: replace(x, index=x.index.astype(np.min_scalar_type(len(x.texts)), copy=False))
        for name, x in table.cells.items()
    }
    return replace(table, cells=cells)
