"""How many rows each parent gets and when, and quick draws of whole people for a fit."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from tabveil.columns.decode import decode
from tabveil.columns.encode.window import MOVES, Rows
from tabveil.runtime.randomness import systematic
from tabveil.synth.linked import times
from tabveil.synth.linked.hazard import placed
from tabveil.synth.linked.member import Member
from tabveil.synth.linked.walk import Walk

FITTED_ROWS = 30_000
"""Of the table whose chain is fitted."""
_ALL_ROWS, _FOR_A_PERSON, _LEAST_PEOPLE = (100_000, 400_000), 3, 1000
"""A population has a third of the real rows, within `_ALL_ROWS`. A small database has so much noise
that `_FOR_A_PERSON` synthetic people for each real one are enough."""


def in_turn(members: Mapping[str, Member]) -> dict[str, Member]:
    """As they are learnt and drawn. The tables of a timeline come together, in its order."""
    names = (x for name, y in members.items() for x in (y.timeline.ticks if y.timeline else [name]))
    return {name: members[name] for name in names}


def blank_rows(
    members: Mapping[str, Member],
    member: Member,
    parents: Rows,
    rng: np.random.Generator,
    done: set[object],
) -> Rows:
    """With no codes yet. On a shared timeline they have their times, and else 0 or NaN.

    A model that is not learnt yet, or that is `done`, is passed over.
    """
    timeline = member.timeline
    tables = [members[name] for name in timeline.ticks] if timeline else [member]
    if member is not tables[0]:
        return parents.children[member.name]
    for table in (x for x in tables if _is_due(x.sizes, done)):
        parents.children[table.name] = _counted(table, parents, rng)
    own = [parents.children[table.name] for table in tables]
    if timeline and _is_due(timeline, done):
        Rows.merged(own, timeline.name)
    if (ends := (timeline or member).ends) and _is_due(ends, done):
        parents.ends[(timeline or member).name] = np.full((2, len(parents)), np.nan)
        Walk(ends, parents, rng).draw()
    if timeline and timeline.chain and _is_due(timeline.chain, done):
        timeline.walk(timeline.chain, merged := parents.children[timeline.name], rng).draw()
        for number, (table, rows) in enumerate(zip(tables, own, strict=True)):
            rows.moments = rows.times.copy()
            rows.moments[~np.isnan(rows.times)] = merged.times[merged.moves // MOVES == number]
            parents.children[table.name] = _on_own_grid(table, rows, rng)
    return parents.children[member.name]


def _is_due(model: object, done: set[object]) -> bool:
    """It is so only once."""
    is_due = model is not None and model not in done
    done.add(model)
    return is_due


def _counted(member: Member, parents: Rows, rng: np.random.Generator) -> Rows:
    assert member.sizes is not None
    parents.counts[member.name] = np.zeros(len(parents), np.int64)
    Walk(member.sizes, parents, rng).draw()
    up = np.repeat(np.arange(len(parents)), parents.counts[member.name])
    rows = Rows.blank(up, len(member.columns), parents)
    if member.time and member.untimed:
        # The last code stands for a time. Rows that have none come last among their siblings.
        codes = systematic(
            np.append(member.untimed, max(1 - sum(member.untimed), 1e-9)), up.size, rng
        )
        codes = codes[np.lexsort([-codes, up])]
        rows.times[codes == len(member.untimed)] = 0
        rows.codes[member.columns.index(member.time)] = codes % len(member.untimed)
    return rows


def _on_own_grid(member: Member, rows: Rows, rng: np.random.Generator) -> Rows:
    """A table with finer times than the timeline's, such as hours beside days, draws the rest."""
    assert member.time and member.timeline and rows.moments is not None
    column, count = member.time, member.timeline.ticks[member.name]
    timed, rows.times = ~np.isnan(rows.moments), np.ceil(rows.moments * count - 1e-6)
    if count > 1 and timed.any():
        low, high = rows.times[timed], np.ceil((rows.moments[timed] + 1) * count - 1e-6) - 1
        habits = times.habits(column, member.columns, times.tick_of(column))
        rows.times[timed] = placed(
            habits.measure(low.min(), high.max()), low, high, rng.random(low.size)
        )
    ends = (np.nan if x is None else x / column.unit for x in (column.low, column.high))
    rows.times[timed] = np.fmin(np.fmax(rows.times, np.ceil(next(ends))), np.floor(next(ends)))[
        timed
    ]
    rows.codes[member.columns.index(column), timed] = times.codes_at(
        times.ranges_of(column), rows.times[timed]
    )
    return rows.take(np.lexsort([rows.times, rows.up]))


@dataclass
class Population:
    """Quick draws of whole people, which heed no rule. Each model draws once, when it is needed."""

    members: Mapping[str, Member]
    people: int
    rng: np.random.Generator
    _tables: dict[str, Rows] = field(default_factory=dict)
    _done: set[object] = field(default_factory=set)

    @classmethod
    def for_fits(
        cls, members: Mapping[str, Member], rows: Mapping[str, float], rng: np.random.Generator
    ) -> "Population":
        """The real tables have so many `rows`, and the first one has the people."""
        people, total = next(iter(rows.values())), sum(rows.values())
        enough = max(_FOR_A_PERSON * people, _LEAST_PEOPLE)
        share = min(
            FITTED_ROWS / max(min(rows.values()), 1), np.clip(total / 3, *_ALL_ROWS) / total
        )
        return cls(members, int(min(share * people, enough)) + 50, rng)

    def blank(self, name: str) -> Rows:
        """The first rows of a table or a timeline, for its chain to be fitted on."""
        member = self.members[name]
        self.draw(next(iter(member.ticks), name))
        return self._tables[str(member.parent)].children[name].head(FITTED_ROWS)

    def draw(self, until: str = "") -> dict[str, Rows]:
        """As far as the tables are learnt, and no further than the blank rows of `until`."""
        found, rng = self._tables, self.rng
        for name, member in in_turn(self.members).items():
            if member.parent is None and not found:
                found[name] = Rows.blank(np.arange(self.people), 0)
                if member.own:
                    found[name].codes = member.own.plain.draws(self.people, rng)
            elif member.sizes and member.parent in found and not member.ticks:
                found[name] = blank_rows(
                    self.members, member, found[member.parent], rng, self._done
                )
                if name == until:
                    break
                if member.chain and _is_due(member.chain, self._done):
                    member.walk(member.chain, found[name], rng).draw()
            is_ready = name in found and (member.chain or not member.parent)
            if is_ready and not found[name].values and self._is_parent(name):
                decoded = decode(member.columns, found[name].codes, {}, rng)
                if member.time:
                    times.put(decoded, member.time, found[name].times)
                found[name].values = decoded.values
        return found

    def _is_parent(self, name: str) -> bool:
        return any(x.parent == name for x in self.members.values())
