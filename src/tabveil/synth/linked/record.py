"""All that a linked release holds. It is public or noisy, apart from the public tables."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from tabveil.columns.encode.column import Column
from tabveil.columns.schema import Imprint
from tabveil.io.read.cells import Layout
from tabveil.rules.tables import Names
from tabveil.synth.linked.member import Member
from tabveil.synth.linked.public import PublicTable
from tabveil.synth.release.record import Guarantee


@dataclass(frozen=True)
class LinkedRecord:
    method: str
    guarantee: Guarantee
    people: int
    members: dict[str, Member]
    """The top one is first, and each stands after its parent."""
    public: dict[str, PublicTable] = field(default_factory=dict)
    long: Layout | None = None
    """If the input was one long table. The members are then its people and their rows."""
    imprint: Imprint = field(default_factory=Imprint)

    @property
    def top(self) -> Member:
        return next(iter(self.members.values()))

    @property
    def written(self) -> dict[str, Member]:
        """All but a top table that was dropped."""
        return {x: y for x, y in self.members.items() if y.parent or not self.guarantee.top_dropped}

    @property
    def names(self) -> Names:
        columns = {name: x.own.columns if x.own else [] for name, x in self.members.items()}
        return Names(columns, {name: x.parent for name, x in self.members.items()})

    def rows_each(self, table: str) -> float:
        """The rows that a person has there, on average."""
        member = self.members[table]
        return member.rows_each * (self.rows_each(member.parent) if member.parent else 1)

    def above(self, table: str, names: Iterable[str] | None = None) -> list[Column]:
        """Its ancestors' columns as they are called there, to be read and never drawn."""
        places = self.names.above(table)
        return [
            replace(column, name=name, anchor=None, formula=None)
            for name in (places if names is None else dict.fromkeys(names))
            if name in places
            for column in self.members[places[name][0]].columns
            if column.name == places[name][1]
        ]
