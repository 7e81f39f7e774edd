"""Set a holdout aside from a database: some of its top rows, with all their descendants."""

import contextlib
import numbers
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from tabveil.columns.dropped import Said
from tabveil.columns.tree import Tree
from tabveil.columns.verbatim import CellsPage
from tabveil.io.database import OutTable, drafted, kind_of
from tabveil.io.read import parquet
from tabveil.io.read.cells import Storage, Table, remark_lines
from tabveil.io.read.database import Database
from tabveil.io.read.dialect import Dialect
from tabveil.io.read.source import Source
from tabveil.noiseless.links import Links, faults, links_of, open_table
from tabveil.profile.several import whole
from tabveil.runtime import limits
from tabveil.runtime.arrays import Array
from tabveil.runtime.errors import InputError, SettingError
from tabveil.runtime.events import warn
from tabveil.runtime.files import PathLike, path_of
from tabveil.runtime.randomness import seeded
from tabveil.synth.unit import check_tree


@dataclass(frozen=True, eq=False)
class Part:
    """One side of a split."""

    database: Database
    tree: Tree
    tables: Mapping[str, Table]
    rows: Mapping[str, Array]
    """Which rows of each table it has."""

    def frames(self) -> dict[str, Any]:
        """Each table as the kind that went in. A file gives Polars."""
        return {name: self._frame(name) for name in self._written}

    def out_tables(self, path: PathLike) -> list[OutTable]:
        """SQLite keeps a dropped top table's keys, as the links to it say whose the rows are."""
        names = self.tables if kind_of(path) == "sqlite" else self._written
        return [self._out_table(name, kind_of(path) == "folder") for name in names]

    @property
    def _written(self) -> list[str]:
        return [*self.tree.written, *self.tree.public]

    def _frame(self, name: str) -> Any:
        data, table, rows = self.database.data[name], self.tables[name], self.rows[name]
        if table.layout.origin == "pandas":
            return data[rows]
        if table.layout.origin != "file":
            return (data.lazy().collect() if table.layout.origin == "polars" else data).filter(rows)
        if path_of(data) and self.database.suffixes[name] == ".parquet":
            return parquet.frame(Path(data)).filter(rows)
        page = CellsPage(table).keep(rows)
        return page.typed() if self.database.is_sql else page.spelled()

    def _out_table(self, name: str, is_file: bool) -> OutTable:
        spec, suffix = self.tree.spec(name), self.database.suffixes[name]
        targets = dict(spec.lookups)
        if spec.link and spec.parent and spec.parent in self.tables:
            targets[spec.link] = spec.parent
        links = {x: (to, str(self.tree.spec(to).key)) for x, to in targets.items()}
        page: Any
        if is_file and suffix == ".parquet":
            page = _Typed(self._frame(name))
        else:
            page = CellsPage(self.tables[name]).keep(self.rows[name])
        return OutTable(name, lambda: [page], suffix, spec.key, links)


@dataclass(frozen=True, eq=False)
class _Typed:
    """From Parquet to Parquet, where lists and records pass too."""

    frame: pl.DataFrame

    def typed(self) -> pl.DataFrame:
        return self.frame


def choose(
    database: Database,
    tree: Tree,
    said: Said,
    share: float,
    dialect: Dialect | None,
    seed: int | None,
) -> tuple[Part, Part]:
    """The rows to make a release from, and the holdout. Each person has a coin of their own."""
    if not isinstance(share, numbers.Real) or not 0 < share < 1:
        raise SettingError(
            f"The share must lie between 0 and 1, not {share!r}. Write 20% as 0.2.", "share"
        )
    rng, names = seeded(seed), [*tree.tables, *tree.public]
    sources = {name: open_table(database, tree, name, dialect, limits.CELLS) for name in names}
    tables = {name: _whole(source, database, tree, name) for name, source in sources.items()}
    check_tree(tree, sources, said)
    links = links_of(tree, sources)
    people = _separable(tree, links)
    held = people & (rng.random(people.size) < share)
    for remark in _remarks(database, tree, tables, links):
        warn(remark)
    if held.all() or not held.any():
        raise InputError(
            f"The table {tree.written[0]!r} has too few people with a key of their own to hold "
            f"out a share of {share:g}: one part would be empty. Give more, or a --share nearer "
            "to 0.5."
        )
    tables = {name: table for name, table in tables.items() if name in database.data}
    apart = {name: np.append(held, False)[links[name].owners] for name in tree.tables}
    public = {name: np.ones(tables[name].rows, bool) for name in tree.public}
    rest = {name: ~rows for name, rows in apart.items()}
    return Part(database, tree, tables, rest | public), Part(database, tree, tables, apart | public)


def write_parts(train: PathLike, holdout: PathLike, parts: tuple[Part, Part]) -> None:
    """Both are drafted in full first, and `train` takes its place last.

    An older `train` goes before the holdout comes, lest it stand beside that of another split.
    """
    first, second = parts[0].out_tables(train), parts[1].out_tables(holdout)
    is_new = not Path(holdout).exists()
    with contextlib.ExitStack() as undo:
        with drafted(train, first):
            with drafted(holdout, second):
                modes = {x: x.stat().st_mode for x in _files(train, first) if x.exists()}
                for file in modes:
                    file.unlink()
            if is_new and kind_of(holdout) == "folder":
                undo.callback(shutil.rmtree, holdout, ignore_errors=True)
            for file in _files(holdout, second):
                undo.callback(file.unlink, missing_ok=True)
        undo.pop_all()
    for file, mode in modes.items():  # An older file may have been closed to other users.
        file.chmod(mode)


def _files(path: PathLike, tables: list[OutTable]) -> list[Path]:
    if kind_of(path) != "folder":
        return [Path(path).resolve()]
    return [Path(path, table.name + table.suffix) for table in tables]


def _whole(source: Source, database: Database, tree: Tree, name: str) -> Table:
    """SQLite's keys of bytes become the text that they are read as."""
    spec, layout = tree.spec(name), source.layout
    keys = (spec.key, spec.link, *spec.lookups) if database.is_sql else ()
    columns = tuple(
        Storage(x.name, "text", "String") if x.family == "opaque" and x.name in keys else x
        for x in layout.columns
    )
    return replace(whole(source), layout=replace(layout, columns=columns))


def _separable(tree: Tree, links: Mapping[str, Links]) -> Array:
    """The top rows that may be held out.

    Were two people who share a visit's key parted, the key would be unique again, and one of them
    would get the other's rows below it.
    """
    people = links[tree.top].owners >= 0
    for name in tree.tables:
        own = links[name]
        for child in tree.children(name):
            shared = own.owners[own.repeated & np.isin(own.keys, np.asarray(links[child].links))]
            people[shared[shared >= 0]] = False
    return people


def _remarks(
    database: Database, tree: Tree, tables: Mapping[str, Table], links: Mapping[str, Links]
) -> Iterator[str]:
    for name, table in tables.items():
        yield from (f"In {name!r}: {line}" for line in remark_lines(table.remarks))
    if found := " ".join(faults(tree, links)):
        yield f"{found} Rows that are not clearly one person's are never held out."
    if others := [name for name in database.catalogue.tables if name not in tables]:
        yield (
            "These tables are in neither part, as the schema drops them or does not say how they "
            f"are linked: {', '.join(map(repr, others))}."
        )
