"""Tables into a database: made bare, filled, and given each constraint that their rows keep."""

import graphlib
import itertools
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import polars as pl

from tabveil.io import conditions
from tabveil.io.read.definition import Constraint, Definition
from tabveil.io.read.keys import Keys
from tabveil.io.sql import design
from tabveil.io.sql.conform import Conformer, texts_of
from tabveil.io.sql.target import Target
from tabveil.io.tables import OutTable, TablePage
from tabveil.runtime.events import checkpoint, report


class Started(NamedTuple):
    """A table whose first page is drawn, which shows its columns and their types."""

    table: OutTable
    first: TablePage
    rest: Iterator[TablePage]

    @classmethod
    def of(cls, table: OutTable) -> "Started":
        pages = iter(table.pages())
        return cls(table, next(pages), pages)

    @property
    def definition(self) -> Definition | None:
        return self.first.layout.definition

    def links(self) -> set[str]:
        declared = self.definition.of("foreign") if self.definition else []
        return {x.table for x in declared} | {x.table for x in self.table.keys.links}


def _in_order(links: Mapping[str, set[str]]) -> list[str]:
    """Each table after those that it links to, but for one link of each cycle."""
    while True:
        try:
            return list(
                graphlib.TopologicalSorter({x: sorted(y) for x, y in links.items()}).static_order()
            )
        except graphlib.CycleError as error:
            earlier, later, *_ = error.args[1]
            links[later].remove(earlier)


def rehearse(target: Target, name: str, declared: Definition | None) -> None:
    source = design.completed(declared, ["trial"], Keys())
    source = design.renamed(source, target.session.address.engine)[0]
    target.rehearse(design.Designer(target).add(name, source, pl.DataFrame(), False))


class Loader:
    def __init__(self, target: Target) -> None:
        self._target, self._engine = target, target.session.address.engine
        self._designer, self._conformer = design.Designer(target), Conformer()
        self._keys: set[tuple[str, ...]] = set()
        """Each that is in force, as its table and its sorted columns."""

    def load(self, tables: Mapping[str, Started]) -> list[str]:
        """It returns notes on where they differ from the input's."""
        written = self._designer.tables.values()
        for name in _in_order({name: x.links() & {*tables} - {name} for name, x in tables.items()}):
            self._fill(name, *tables[name])
        # A link needs the key that it names, and a mended cell may repeat a key.
        for done, kinds in enumerate([("check",), ("primary", "unique"), ("foreign",)]):
            for table, constraint in ((x, y) for x in written for y in x.of(*kinds)):
                report("Adding constraints", done / 3)
                self._constrain(table, constraint, tables[table.name].table.is_drawn)
        for table in written:
            self._finish(table)
        report("Adding constraints", 1)
        return self._designer.notes + [
            f"{rows:,} rows of {name!r} are left out, as they would break its {why}."
            for (name, why), rows in self._conformer.lost.items()
        ]

    def _fill(
        self, name: str, table: OutTable, first: TablePage, rest: Iterator[TablePage]
    ) -> None:
        typed = first.typed()
        source = design.completed(first.layout.definition, typed.columns, table.keys)
        if not (table.is_drawn or table.name):  # What `hide` took out stays out.
            source = replace(source, columns=tuple(x for x in source.columns if x.name in typed))
        source, legal = design.renamed(source, self._engine)
        written = self._designer.add(
            name, source, typed.rename(legal, strict=False), table.is_drawn
        )
        self._target.create(written)
        self._conformer.start(written, conditions.allowed_in(source), table.is_drawn)
        stored = [x.name for x in written.columns if not x.generated]
        for page in itertools.chain([first], rest):
            checkpoint()
            texts = texts_of(
                page, typed if page is first else None, table.is_drawn, self._engine == "sqlite"
            )
            frame = self._conformer.fitted(texts.rename(legal, strict=False))
            self._target.load(written, pl.DataFrame([frame[x] for x in stored]))

    def _constrain(self, table: Definition, constraint: Constraint, is_drawn: bool) -> None:
        target, is_link = self._target, constraint.kind == "foreign"
        if is_link and constraint.table not in self._designer.tables:
            return
        has_key = (
            self._engine == "sqlite" or (constraint.table, *sorted(constraint.key)) in self._keys
        )
        if is_link and not has_key:
            self._designer.lacks(table.name, constraint, "what it links to is no key")
        elif not (target.add(table, constraint) or (is_drawn and self._mended(table, constraint))):
            self._designer.lacks(table.name, constraint, target.refusal)
        elif constraint.kind in ("primary", "unique"):
            self._keys.add((table.name, *sorted(constraint.columns)))

    def _mended(self, table: Definition, check: Constraint) -> bool:
        """Whether a check on one column holds once its cells are changed. A key's never are."""
        if check.kind != "check" or len(check.columns) != 1:
            return False
        column = table.by_name[check.columns[0]]
        kinds = ["primary", "foreign", *(["unique"] if column.required else [])]
        if any(column.name in key.columns for key in table.of(*kinds)):
            return False
        self._target.mend(table, check)
        return self._target.add(table, check)

    def _finish(self, table: Definition) -> None:
        target = self._target
        for column in (x for x in table.columns if x.counter or x.default):
            if not (target.count_on if column.counter else target.set_default)(table, column):
                self._designer.lacks(table.name, f"the default of {column.name!r}", target.refusal)
        target.settle(table)
        for index in table.of("index", "unique index"):
            if not target.index(table, index) and index.kind != "index":
                self._designer.lacks(table.name, index, target.refusal)
