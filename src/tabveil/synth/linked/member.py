"""What a release keeps of one table."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from tabveil.columns.encode.column import Column
from tabveil.columns.encode.window import Rows
from tabveil.io.read.cells import Layout
from tabveil.io.read.keys import Keys
from tabveil.runtime.arrays import Array
from tabveil.synth.analyses.results import Result
from tabveil.synth.linked.chain import Chain
from tabveil.synth.linked.walk import Walk
from tabveil.synth.release.forecast import is_swamped
from tabveil.synth.release.model import TableModel


@dataclass(eq=False)
class Member:
    name: str
    layout: Layout
    suffix: str
    """Of its file, in a folder."""
    keys: Keys = field(default_factory=Keys)
    order: str | None = None
    rules: tuple[str, ...] = ()
    """Those that name an ancestor's column."""
    doubtful: tuple[str, ...] = ()
    """As in `Tree`, so that `verify` checks the unit of privacy as the synthesis did."""
    max_rows: int = 1
    """The most rows of one person that were measured."""
    own: TableModel | None = None
    """Its columns, as one table. None if it has only keys."""
    sizes: Chain | None = None
    """How many rows each parent has."""
    ends: Chain | None = None
    """When a parent's history starts and ends, if histories are long."""
    chain: Chain | None = None
    analyses: tuple[Result, ...] = ()

    @property
    def parent(self) -> str | None:
        return self.keys.parent

    @property
    def columns(self) -> tuple[Column, ...]:
        return self.own.record.columns if self.own else ()

    @property
    def names(self) -> list[str]:
        """Of its released columns."""
        return [column.name for column in self.columns if not column.aspect]

    @property
    def modelled(self) -> list[int]:
        """The columns that vary. The hour or weekday of a history's time is drawn with the time."""
        return [
            j
            for j, column in enumerate(self.columns)
            if column.size > 1 and not (column.aspect and column.aspect.columns == (self.order,))
        ]

    @property
    def constant(self) -> list[str]:
        """The columns that siblings share."""
        if self.chain is None:
            return []
        held = {self.chain.features[x.feature].number for x in self.chain.outcomes if x.constant}
        names = {self.columns[j].name for j in held}
        # A list's boxes are constant, and so is the value that they make.
        names |= {x for j in held if self.columns[j].aspect for x in self.columns[j].sources}
        return [column.name for column in self.columns if column.name in names]

    @property
    def notes(self) -> dict[str, str]:
        """What became of each column of the input."""
        notes = dict.fromkeys(self.layout.names, "dropped")
        notes |= self.own.record.notes if self.own else {}
        notes |= {x: f"the same for siblings; {notes[x]}" for x in self.constant if x in notes}
        notes |= {x: "a new key" for x in self.keys.columns if x not in self.names}
        notes |= {x: f"looks up {y.table!r}" for y in self.keys.lookups for x in y.columns}
        return notes | dict.fromkeys(self.keys.inherited, f"links to {self.parent!r}")

    @property
    def cap(self) -> int:
        """The most rows that a parent gets."""
        return int(self.sizes.scale[-1].high) if self.sizes else 1

    @property
    def rows_each(self) -> float:
        """The rows that a parent gets, on average."""
        return sum(b.weight * (b.low + b.high) / 2 for b in self.sizes.scale) if self.sizes else 1

    @property
    def is_swamped(self) -> bool:
        """Whether noise swamps its own columns. A person's rows seldom all lie in one cell."""
        if self.own is None:
            return False
        evidence, rho = self.own.evidence, sum(x.rho for x in self.own.record.guarantee.charges)
        radius = round(self.max_rows**0.7)
        return rho <= 0 or is_swamped(evidence.rows, len(evidence.domain), rho, radius)

    def children_of(self, parents: Rows, rng: np.random.Generator) -> Rows:
        """Blank rows, as many for each parent as the model says."""
        assert self.sizes is not None
        parents.counts[self.name] = np.zeros(len(parents), np.int64)
        Walk(self.sizes, parents, rng).draw()
        if self.ends:
            parents.ends[self.name] = np.full((2, len(parents)), np.nan)
            Walk(self.ends, parents, rng).draw()
        up = np.repeat(np.arange(len(parents)), parents.counts[self.name])
        return Rows.blank(up, len(self.columns), parents)

    def walk(
        self,
        chain: Chain,
        rows: Rows,
        rng: np.random.Generator,
        bounds: tuple[Array, Array] | None = None,
    ) -> Walk:
        """For rows of this table."""
        walk = Walk(chain, rows, rng)
        walk.bounds = bounds
        if self.ends and rows.parent is not None:
            walk.keep_within(rows.parent.ends[self.name])
        return walk


def population(
    members: Mapping[str, Member], people: int, rng: np.random.Generator, blank: str = ""
) -> dict[str, Rows]:
    """Quick draws of codes, which heed no rule. The rows of the table `blank` are not drawn."""
    found: dict[str, Rows] = {}
    for name, member in members.items():
        if member.parent is None:
            rows = Rows.blank(np.arange(people), 0)
            if member.own:
                rows.codes = member.own.plain.draws(people, rng)
        else:
            rows = member.children_of(found[member.parent], rng)
            if member.chain:
                member.walk(member.chain, rows, rng).draw()
            if name != blank:
                found[member.parent].children[name] = rows
        found[name] = rows
    return found
