"""What a release keeps of one table."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from tabveil.columns.encode.column import Column, Tendency
from tabveil.columns.encode.window import Rows
from tabveil.io.read.cells import Layout
from tabveil.io.read.keys import Keys
from tabveil.rules.families import FamilyRule, parse_family_rule
from tabveil.rules.tables import Names
from tabveil.synth.analyses.results import Result
from tabveil.synth.linked import scales
from tabveil.synth.linked.chain import Chain
from tabveil.synth.linked.changes import Change
from tabveil.synth.linked.clock import Bounds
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
    """Those that name another table's column, the row before or a total."""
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
    unfinished: bool = False
    """The run stopped before its links were measured. If it has no `own`, its columns too."""
    untimed: tuple[float, ...] = ()
    """For each code of its order column, the share of the rows that have it and no time."""
    timeline: "Member | None" = None
    """If its times are drawn with other tables': their dated rows, as a table with no column."""
    ticks: Mapping[str, float] = field(default_factory=dict)
    """Of such a timeline: its tables, each with the units of its time in one of the timeline's."""
    changes: tuple[Change, ...] = ()
    logic: tuple[Tendency, ...] = ()
    """Rules like `rules` that were found."""

    @property
    def parent(self) -> str | None:
        return self.keys.parent

    @property
    def columns(self) -> tuple[Column, ...]:
        return self.own.record.columns if self.own else ()

    @property
    def time(self) -> Column | None:
        """Its order column."""
        return next((x for x in self.columns if x.name == self.order), None)

    @property
    def all_rules(self) -> list[str]:
        """`rules`, and then those of `logic`."""
        return [*self.rules, *(x.rules[0] for x in self.logic)]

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
        notes |= {x.column: f"{x.note}; {notes[x.column]}" for x in self.changes}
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
        return scales.mean_of(self.sizes.scale) if self.sizes else 1

    @property
    def is_swamped(self) -> bool:
        """Whether noise swamps its own columns. A person's rows seldom all lie in one cell."""
        if self.own is None:
            return False
        evidence, rho = self.own.evidence, sum(x.rho for x in self.own.record.guarantee.charges)
        radius = round(self.max_rows**0.7)
        return rho <= 0 or is_swamped(evidence.rows, len(evidence.domain), rho, radius)

    def walk(
        self, chain: Chain, rows: Rows, rng: np.random.Generator, ruled: Bounds | None = None
    ) -> Walk:
        """For rows of this table."""
        ends = rows.parent.ends[self.name] if self.ends and rows.parent is not None else None
        return Walk(chain, rows, rng, ruled, ends)


def names_of(members: Mapping[str, Member]) -> Names:
    return Names.of(
        {x: y.names for x, y in members.items()}, {x: y.keys for x, y in members.items()}
    )


def rules_across(names: Names, table: str, texts: Iterable[str]) -> list[FamilyRule]:
    own, others = names.columns[table], names.seen(table)
    return [part for text in texts for part in parse_family_rule(text, own, others)]
