"""All that a release holds. It is public or noisy, apart from the public tables."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from tabveil.columns.analysis import Analysis
from tabveil.columns.encode.column import Column
from tabveil.columns.formula import all_analyses
from tabveil.columns.schema import Imprint, Schema
from tabveil.io.read.cells import Layout
from tabveil.rules.tables import Names, Place
from tabveil.runtime.errors import SchemaError, SettingError
from tabveil.synth.analyses.results import Result
from tabveil.synth.linked.member import Member, names_of
from tabveil.synth.linked.public import PublicTable
from tabveil.synth.release.model import TableModel
from tabveil.synth.release.record import Guarantee


@dataclass(frozen=True)
class TreeRecord:
    """A lone table is a tree of one member, and a long table one of two."""

    method: str
    guarantee: Guarantee
    people: int
    members: dict[str, Member]
    """The top one is first, and each stands after its parent."""
    public: dict[str, PublicTable] = field(default_factory=dict)
    layout: Layout | None = None
    """If the input was one table. A long one's members are its people and their rows."""
    imprint: Imprint = field(default_factory=Imprint)
    ledger: Path | None = None

    @classmethod
    def of_table(cls, own: TableModel, ledger: Path | None = None) -> "TreeRecord":
        x = own.record
        member = Member("rows", x.layout, ".csv", max_rows=x.guarantee.max_rows, own=own)
        members = {member.name: replace(member, analyses=x.analyses)}
        return cls(x.method, x.guarantee, own.rows, members, {}, x.layout, x.imprint, ledger)

    @property
    def is_lone(self) -> bool:
        return self.layout is not None and len(self.members) == 1

    @property
    def top(self) -> Member:
        return next(iter(self.members.values()))

    @property
    def written(self) -> dict[str, Member]:
        """All but a top table that was dropped."""
        return {x: y for x, y in self.members.items() if y.parent or not self.guarantee.top_dropped}

    @property
    def names(self) -> Names:
        return names_of(self.members)

    @property
    def models(self) -> dict[str, TableModel]:
        return {name: x.own for name, x in self.members.items() if x.own}

    @property
    def analyses(self) -> list[Result]:
        return [x for member in self.members.values() for x in member.analyses]

    @property
    def columns(self) -> list[str]:
        names = [self._called(t, x) for t, xs in self.names.columns.items() for x in xs]
        kept = {*names, *self.top.keys.primary}
        return [x for x in self.layout.names if x in kept] if self.layout else names

    @property
    def notes(self) -> dict[str, str]:
        notes: dict[str, str] = {}
        for name, member in self.written.items():
            notes |= {self._called(name, x): note for x, note in member.notes.items()}
        if self.layout and self.top.keys.primary:
            notes |= {x: f"the same for each person; {self.top.notes[x]}" for x in self.top.names}
            notes[self.top.keys.primary[0]] = "the person's id: new"
            return {name: notes[name] for name in self.layout.names}
        return notes | dict.fromkeys(self.public, "public: released as it is")

    @property
    def rows(self) -> int:
        """Of the input if it was one table, and else of the top table."""
        each = self.rows_each(list(self.members)[-1]) if self.layout else 1
        return max(round(self.people * each), 1)

    def counted(self, rows: int) -> str:
        """So many of those rows, in words."""
        if self.guarantee.top_dropped:
            return f"the rows of {rows:,} people"
        lower = "" if self.layout else f" of {self.top.name}, and all that link to them,"
        return f"{rows:,} rows{lower}"

    def located(self, name: str, home: str | None = None) -> Place:
        """A lone table's names are left for its own model to check."""
        return (self.top.name, name) if self.is_lone else self.names.located(name, home)

    def of_one_table(self, columns: Sequence[str]) -> tuple[str, list[str]]:
        """That table, and their names there."""
        places = [self.located(name) for name in columns]
        table, *others = {table for table, _ in places} or list(self.models)[:1]
        if others:
            raise SettingError(
                "Counts with a margin of error are of the columns of one table, or in a long table "
                "of those that vary for a person or those that do not. Name such columns."
            )
        return table, [name for _, name in places]

    def placed(
        self, schema: Schema, formulas: str | Sequence[str]
    ) -> dict[str, dict[Analysis, Analysis]]:
        """For each table that has any, its analyses as in `Placed`."""
        if self.is_lone:
            found = {x: x for x in all_analyses(schema.analyses, formulas, self.top.names)}
            return {self.top.name: found} if found else {}
        own = {n: Schema(analyses=x.schema.analyses) for n, x in schema.tables.items()}
        for name in (x for x in own if own[x].analyses and x not in self.members):
            raise SchemaError(f"The release has no table {name!r}. Remove its analyses.")
        placed = self.names.placed(Schema(analyses=schema.analyses), own, formulas)
        return {name: x.analyses for name, x in placed.items() if x.analyses}

    def rows_measured(self, table: str) -> float:
        own = self.members[table].own
        return own.evidence.rows if own else self.people * self.rows_each(table)

    def rows_each(self, table: str) -> float:
        """The rows that a person has there, on average."""
        member = self.members[table]
        return member.rows_each * (self.rows_each(member.parent) if member.parent else 1)

    def above(self, table: str, names: Iterable[str] | None = None) -> list[Column]:
        """Other tables' columns as they are called there, to be read and never drawn."""
        places = self.names.seen(table)
        return [
            replace(column, name=name, anchor=None, formula=None)
            for name in (places if names is None else dict.fromkeys(names))
            if name in places
            for column in self.members[places[name][0]].columns
            if column.name == places[name][1]
        ]

    def _called(self, table: str, column: str) -> str:
        return column if self.layout else f"{table}.{column}"
