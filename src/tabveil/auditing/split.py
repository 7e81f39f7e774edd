"""Set a holdout aside before a release is made, so that an audit has people to compare with.

Each person has a coin of their own. With a holdout of a fixed size, one person's presence would
move another across the split, and a guarantee for the first part would not cover the whole.
"""

import contextlib
import hashlib
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
import polars as pl

from tabveil.columns.dropped import Said
from tabveil.columns.tree import Tree
from tabveil.columns.verbatim import CellsPage, has_decimal_commas
from tabveil.io import write
from tabveil.io.output import Outline, Output, OutTable, output_for
from tabveil.io.read import parquet
from tabveil.io.read.cells import Table, remark_lines
from tabveil.io.read.database import Database
from tabveil.io.read.definition import Constraint, Definition, SqlColumn
from tabveil.io.read.dialect import Dialect
from tabveil.io.read.source import Source, packed, unpacked
from tabveil.noiseless.links import BLANK, TableLinks, faults, links_of, with_top
from tabveil.noiseless.reading import open_tables, whole
from tabveil.privacy.inspection import Inspector
from tabveil.privacy.unit import PrivacyUnit
from tabveil.runtime import limits
from tabveil.runtime.arrays import Array
from tabveil.runtime.errors import InputError, OutputError
from tabveil.runtime.events import warn
from tabveil.runtime.files import path_of

STREAMED_FORMATS = (*write.TEXT_FORMATS, ".parquet")
"""Those that can be written without holding all the rows."""


@dataclass(frozen=True, eq=False)
class _Selection:
    """Some rows of one table, with every cell's value intact."""

    data: Any
    source: Source
    types: Literal["parquet", "sql"] | None
    """The format, if `data` is a file with types that text would lose."""
    masks: Sequence[Array]
    """The rows, packed, for each part of the source."""

    def frames(self) -> Iterator[Any]:
        """As the kind of table that went in. A table that is held gives one."""
        data, origin = self.data, self.source.layout.origin
        if origin == "pandas":
            yield data[unpacked(self.masks[0])]
        elif origin != "file":
            frame = data.lazy().collect() if origin == "polars" else data
            yield frame.filter(unpacked(self.masks[0]))
        elif self.types == "parquet" and self.source.table is not None:
            yield parquet.frame(Path(data)).filter(unpacked(self.masks[0]))
        elif self.types == "parquet":
            parts: Any = self.source.stream.parts()
            for part, mask in zip(parts, self.masks, strict=True):
                yield part.frame(part.names).filter(unpacked(mask))
        else:
            yield from (page.typed() if self.types else page.spelled() for page in self.pages(""))

    def pages(self, suffix: str) -> Iterable[Any]:
        if suffix == ".parquet":
            return map(_ParquetPage, self.frames())
        source, names = self.source, self.source.layout.names
        pointed = {name for name in names if has_decimal_commas(*source.texts(name))}
        return source.keeping(self.masks, names).map(partial(CellsPage, pointed=pointed))


@dataclass(frozen=True, eq=False)
class _ParquetPage:
    """A frame in its own types, so that lists and records pass too."""

    frame: Any

    def typed(self) -> pl.DataFrame:
        try:
            return pl.DataFrame(self.frame)
        except (TypeError, ValueError):
            raise OutputError(
                "Some column mixes values of several types, which Parquet cannot hold. Give each "
                "column one type, or write the parts as .csv."
            ) from None


@dataclass(frozen=True, eq=False)
class SplitPart:
    """One side of a split. A table that stands alone has no name and no tree."""

    tables: Mapping[str, _Selection]
    tree: Tree | None = None
    suffixes: Mapping[str, str] | None = None

    @property
    def sizes(self) -> dict[str, int]:
        names = [*self.tree.written, *self.tree.public] if self.tree else [""]
        return {x: sum(int(unpacked(mask).sum()) for mask in self.tables[x].masks) for x in names}

    def frames(self) -> Any:
        frames = {name: next(self.tables[name].frames()) for name in self.sizes}
        return frames if self.tree else frames[""]

    def files(self, path: Any) -> list[Path]:
        tables = {x: Outline(suffix=self.suffixes[x]) for x in self.sizes} if self.suffixes else {}
        files = output_for(path, bool(self.tree)).files(tables)
        return [file.resolve() if file == Path(path) else file for file in files]

    def drafted(self, path: Any) -> contextlib.AbstractContextManager[None]:
        output = output_for(path, bool(self.tree))
        if self.tree:
            # A dropped top table's keys stay if the links to them say whose the rows are.
            names = self.tables if output.declares_keys else self.sizes
            return output.drafted([self._out_table(name, output) for name in names])
        table, suffix = self.tables[""], output.format_for("")
        output.check_contents({"": Outline(rows=self.sizes[""])})
        for column in table.source.layout.columns:
            if column.family == "opaque" and column.dtype != "Null" and suffix != ".parquet":
                raise OutputError(
                    f"Column {column.name!r} holds lists, records or bytes, which {path} cannot. "
                    "Write the parts as .parquet."
                ).of(path)
        return output.drafted([OutTable("", partial(table.pages, suffix))])

    def _out_table(self, name: str, output: Output) -> OutTable:
        assert self.tree and self.suffixes
        spec, suffix = self.tree.spec(name), self.suffixes.get(name, ".csv")
        pages = partial(self.tables[name].pages, output.format_for(suffix))
        return OutTable(name, pages, suffix, spec.keys.among(self.tables))


def of_table(
    data: Any, source: Source, share: float, person: str | None, rng: np.random.Generator
) -> list[SplitPart]:
    """The rows to make a release from, and the holdout."""
    name, counts = source.stream.name, source.value_counts
    if person is None:
        coins: Iterator[Array] = (rng.random(rows) for rows in counts.lengths)
    else:
        draws = rng.bytes(32) if source.table is None else rng.random(counts.rows)
        coins = source.map(partial(_coins_of_people, person, name, draws), [person])
    masks, held, nameless = list[tuple[Array, Array]](), 0, 0
    for part in coins:
        masks.append((packed(part >= share), packed(part < share)))
        held, nameless = held + int((part < share).sum()), nameless + int((part > 1).sum())
    for remark in remark_lines(counts.remarks):
        warn(remark)
    if nameless:
        warn(f"{nameless:,} rows have no id, and none of them is held out.")
    _check_parts(name, share, held, counts.rows)
    is_typed = any(storage.family not in ("free", "text") for storage in source.layout.columns)
    types: Any = "sql" if source.layout.definition else "parquet" if is_typed else None
    rows = partial(_Selection, data, source, types)
    return [SplitPart({"": rows(side)}) for side in zip(*masks, strict=True)]


def _coins_of_people(person: str, name: object, draws: bytes | Array, table: Table) -> Array:
    """Each row's number from 0 to 1, or 2 if it has no id.

    A table that is read in parts keeps no list of its people: `draws` is then the key of a hash.
    """
    ids = PrivacyUnit(person).ids(table, name)
    if isinstance(draws, bytes):
        hashes = [hashlib.blake2b(x.encode(), digest_size=4, key=draws).digest() for x in ids.texts]
        draws = np.frombuffer(b"".join(hashes), "<u4") / 2**32
    return np.where((ids.texts == "").to_numpy()[ids.index], 2, draws[ids.index])


def of_database(
    database: Database,
    tree: Tree,
    said: Said,
    share: float,
    dialect: Dialect | None,
    rng: np.random.Generator,
) -> list[SplitPart]:
    """A top row goes with all its descendants, and a public table to both parts."""
    from tabveil.synth.unit import check_tree  # It needs OpenDP, and one table does not.

    tree, opened = open_tables(database, tree, dialect, limits.CELLS)
    sources = with_top(tree, opened)
    tables = {name: whole(source) for name, source in sources.items()}
    check_tree(tree, Inspector(sources, tree.keys), said)
    links = links_of(tree, sources)
    people = _separable(tree, links)
    held = people & (rng.random(people.size) < share)
    for remark in _remarks(database, tree, tables, links):
        warn(remark)
    _check_parts(f"The table {tree.written[0]!r}", share, int(held.sum()), held.size)

    def selected(name: str, is_holdout: bool) -> _Selection:
        data, table = database.data.get(name), tables[name]
        if tree.spec(name).drop:
            table = _keyed_as_linked(table, tree, tables[tree.children(name)[0]])
        rows = np.ones(table.rows, bool)
        if name in tree.tables:
            rows = np.append(held, False)[links[name].owners] == is_holdout
        is_parquet = path_of(data) and database.suffixes[name] == ".parquet"
        types: Any = "sql" if table.layout.definition else "parquet" if is_parquet else None
        return _Selection(data, Source.of(table), types, [packed(rows)])

    names = [name for name in tables if name in database.catalogue.tables]
    return [
        SplitPart({name: selected(name, is_holdout) for name in names}, tree, database.suffixes)
        for is_holdout in (False, True)
    ]


def _keyed_as_linked(keys: Table, tree: Tree, child: Table) -> Table:
    """The keys of a dropped top table, with the types that a database declares for the links."""
    if (below := child.layout.definition) is None:
        return keys
    link = tree.keys[tree.children(tree.top)[0]].inherited
    types = (below.by_name[x] for x in link)
    columns = tuple(SqlColumn(x, y.type, y.kind) for x, y in zip(keys.cells, types, strict=True))
    primary = Constraint("primary", columns=tuple(keys.cells))
    definition = Definition(below.engine, tree.top, columns, (primary,))
    return replace(keys, layout=replace(keys.layout, definition=definition))


def _check_parts(name: object, share: float, held: int, rows: int) -> None:
    if held in (0, rows):
        raise InputError(
            f"{name} has too few people to hold out a share of {share:g}: one part would be empty. "
            "Give more people, each with an id of their own, or a --share nearer to 0.5."
        )


def write_parts(paths: Sequence[Any], parts: Sequence[SplitPart]) -> None:
    """Both are drafted in full first, so that most failures leave older files as they were.

    Then an older first part goes, the holdout takes its place, and the first part comes last. So
    even after a kill, no training file stands without its holdout, or beside that of another split.
    """
    train, holdout = (part.files(path) for part, path in zip(parts, paths, strict=True))
    with contextlib.ExitStack() as undo:
        if holdout and not Path(paths[1]).exists():
            undo.callback(shutil.rmtree, paths[1], ignore_errors=True)
        with parts[0].drafted(paths[0]), parts[1].drafted(paths[1]):
            modes = {file: file.stat().st_mode for file in train if file.exists()}
            for file in modes:
                file.unlink()
            for file in (*holdout, *train):
                undo.callback(file.unlink, missing_ok=True)
        for file, mode in modes.items():  # An older file may have been closed to other users.
            file.chmod(mode)
        undo.pop_all()


def _separable(tree: Tree, links: Mapping[str, TableLinks]) -> Array:
    """The top rows that may be held out.

    Were two people who share a visit's key parted, the key would be unique again, and one of them
    would get the other's rows below it.
    """
    people = links[tree.top].owners >= 0
    for name, own in links.items():
        if own.named is not None and own.links is not None:
            is_shared = np.isin(own.named, own.links[(own.parents < 0) & (own.links != BLANK)])
            shared = links[str(tree.keys[name].parent)].owners[is_shared]
            people[shared[shared >= 0]] = False
    return people


def _remarks(
    database: Database, tree: Tree, tables: Mapping[str, Table], links: Mapping[str, TableLinks]
) -> Iterator[str]:
    for name, table in tables.items():
        yield from (f"In {name!r}: {line}" for line in remark_lines(table.remarks))
    texts = {"key": "have a blank or repeated {}", "link": "link by {} to no one parent"}
    counts = faults(tree, links, {}).items()
    if found := " ".join(
        f"{count:,} rows of {name!r} {texts[kind].format(repr(key))}."
        for (name, key, kind), (count, _) in counts
        if count
    ):
        yield f"{found} Rows that are not clearly one person's are never held out."
    if others := [name for name in database.catalogue.tables if name not in tables]:
        yield (
            "These tables are in neither part, as the schema drops them or does not say how they "
            f"are linked: {', '.join(map(repr, others))}."
        )
