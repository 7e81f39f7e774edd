"""One side of a linked audit in memory: all its people, or a sample of them with all their rows."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tabveil.auditing.study import AuditOptions, is_path
from tabveil.columns.dropped import Said
from tabveil.columns.tree import Tree
from tabveil.io.read.cells import Table, joined, remark_lines, used_texts
from tabveil.io.read.database import Database, open_database
from tabveil.io.read.dialect import Dialect
from tabveil.io.read.header import Expected
from tabveil.io.read.source import Source, open_source
from tabveil.noiseless import links as linking
from tabveil.noiseless.links import BLANK
from tabveil.noiseless.reading import with_shown_decimal
from tabveil.runtime import limits
from tabveil.runtime.arrays import Array
from tabveil.runtime.errors import InputError, SettingError, TabveilError, suggest
from tabveil.runtime.events import warn
from tabveil.synth.unit import check_tree

LONG = ""
"""The one table of histories has no name."""
_SEED = 0x11A4ED
"""Of the samples of large databases. They then have the same people in every audit."""


class Count(NamedTuple):
    faulty: int
    rows: int


@dataclass(frozen=True, eq=False)
class Side:
    """The real tables, the holdout or a release."""

    name: str
    tables: Mapping[str, Table]
    parents: Mapping[str, Array]
    """For each row, the parent's row or -1."""
    owners: Mapping[str, Array]
    """For each row, a number for its person, or -1."""
    ids: Array
    """The hashed keys of all its people, sampled or not."""
    faults: Mapping[tuple[str, str, str], Count]
    """By table, column and kind. They are counted on all the rows."""
    share: float = 1.0
    others: list[str] = field(default_factory=list)
    """Its tables that are not in the tree."""

    @property
    def people(self) -> int:
        return self.ids.size


def read_release(name: str, data: Any, dialect: Dialect, read: Callable[[Dialect], Side]) -> Side:
    """A release is seldom laid out as the real data is, so that dialect is only the second try."""
    if is_path(data) and Path(data).suffix.lower() == ".tvl":
        raise InputError(
            f"{name} is a saved model and not its tables. Write rows from it first, with `tabveil "
            "sample`.",
            "releases",
        )
    try:
        return read(Dialect())
    except TabveilError:
        if dialect == Dialect():
            raise
    return read(dialect)


def read_database(name: str, data: Any, tree: Tree, dialect: Dialect, said: Said | None) -> Side:
    """`said` is given for the real data, whose top rows must be whole people."""
    database = open_database(data)
    for table in (table for table in tree.written if table not in database.data):
        raise InputError(f"{name} has no table {table!r}. {suggest(table, database.data)}")
    known = [*tree.tables, *(table for table in tree.public if table in database.data)]
    sources = {table: _opened(name, database, tree, table, dialect) for table in known}
    if said is not None:
        check_tree(tree, sources, said)
    links = linking.links_of(tree, sources)
    share = _share([sources[table] for table in tree.tables])
    rng = np.random.default_rng(_SEED)
    chosen = rng.random(links[tree.top].keys.size) < share
    kept = {table: _kept(x.owners, chosen, share, rng) for table, x in links.items()}
    places = {x: np.append(np.where(rows, np.cumsum(rows) - 1, -1), -1) for x, rows in kept.items()}
    return Side(
        name,
        {table: _rows(name, sources[table], rows) for table, rows in kept.items()},
        {
            table: places[spec.parent or table][links[table].parents[kept[table]]]
            for table, spec in tree.tables.items()
        },
        {table: places[tree.top][x.owners[kept[table]]] for table, x in links.items()},
        links[tree.top].keys[links[tree.top].owners >= 0],
        dict(_faults(tree, links, sources)),
        share,
        [table for table in database.data if table not in (*tree.written, *tree.public)],
    )


def read_long(name: str, data: Any, options: AuditOptions, order: str, dialect: Dialect) -> Side:
    person, schema = str(options.person), options.schema
    expected = Expected(schema.columns, person, schema.categories)
    source = with_shown_decimal(
        open_source(data, dialect, expected, most_cells=limits.AUDITED_CELLS)
    )
    for flag, column in (("--person", person), ("--order", order)):
        if column not in source.layout.names:
            raise SettingError(
                f"{name} has no column {column!r} for {flag}. "
                f"{suggest(column, source.layout.names)}"
            )
    hashes = linking.column_hashes(source, person)
    ids = np.unique(hashes[hashes != BLANK])
    owners, share, rng = (
        linking.rows_with(hashes, ids),
        _share([source]),
        np.random.default_rng(_SEED),
    )
    # In the order of the table, as that of the hashes may change with the library.
    firsts = np.unique(owners, return_index=True)[1][int((owners < 0).any()) :]
    owners = np.append(np.argsort(np.argsort(firsts)), -1)[owners]
    kept = _kept(owners, rng.random(ids.size) < share, share, rng)
    faults = {(LONG, person, "link"): Count(int((owners < 0).sum()), owners.size)}
    return Side(
        name, {LONG: _rows(name, source, kept)}, {}, {LONG: owners[kept]}, ids, faults, share
    )


def _opened(name: str, database: Database, tree: Tree, table: str, dialect: Dialect) -> Source:
    try:
        return linking.open_table(database, tree, table, dialect, limits.AUDITED_CELLS // 4)
    except TabveilError as error:
        raise error.within(name) from None


def _share(sources: list[Source]) -> float:
    return min(limits.AUDITED_CELLS / max(sum(x.value_counts.bulk for x in sources), 1), 1.0)


def _kept(owners: Array, chosen: Array, share: float, rng: np.random.Generator) -> Array:
    """A row that is nobody's has a coin of its own."""
    return np.where(owners < 0, rng.random(owners.size) < share, np.append(chosen, False)[owners])


def _rows(name: str, source: Source, kept: Array) -> Table:
    for remark in remark_lines(source.value_counts.remarks):
        warn(f"{name}: {remark}")
    if source.table is not None and kept.all():
        return source.table
    parts, start = [], 0
    for part in source.tables():
        parts.append(used_texts(part.keep(kept[start : (start := start + part.rows)])))
    return replace(joined(parts), layout=source.layout)


def _faults(
    tree: Tree, links: Mapping[str, linking.Links], sources: Mapping[str, Source]
) -> Iterator[tuple[tuple[str, str, str], Count]]:
    """A lookup may be blank, as any category may. One whose table is absent is not checked."""
    for name, spec in tree.tables.items():
        own, rows = links[name], links[name].keys.size
        if spec.key and not spec.drop:
            yield (
                (name, spec.key, "key"),
                Count(int((own.repeated | (own.keys == BLANK)).sum()), rows),
            )
        if spec.link:
            yield (name, spec.link, "link"), Count(own.orphans, rows)
        for column, public in ((x, to) for x, to in spec.lookups.items() if to in sources):
            keys = linking.column_hashes(sources[public], str(tree.public[public].key))
            found = np.isin(
                linking.column_hashes(sources[name], column), np.append(keys, np.uint64(BLANK))
            )
            yield (name, column, "lookup"), Count(int((~found).sum()), rows)
