"""How many rows each parent gets and when, and quick draws of whole people for a fit."""

from collections.abc import Mapping

import numpy as np

from tabveil.columns.decode import decode
from tabveil.columns.encode.window import MOVES, Rows
from tabveil.runtime.randomness import systematic
from tabveil.synth.linked import times
from tabveil.synth.linked.member import Member
from tabveil.synth.linked.timing import placed
from tabveil.synth.linked.walk import Walk

_DRAWN_ROWS = 50_000


def in_turn(members: Mapping[str, Member]) -> dict[str, Member]:
    """As they are learnt and drawn. The tables of a timeline come together, in its order."""
    names = (x for name, y in members.items() for x in (y.timeline.ticks if y.timeline else [name]))
    return {name: members[name] for name in names}


def blank_rows(
    members: Mapping[str, Member], member: Member, parents: Rows, rng: np.random.Generator
) -> Rows:
    """With no codes yet. On a shared timeline they have their times, and else 0 or NaN."""
    timeline = member.timeline
    if timeline is None:
        rows = parents.children[member.name] = _counted(member, parents, rng)
        _draw_ends(member, parents, rng)
        return rows
    if member.name == next(iter(timeline.ticks)):
        tables = {name: _counted(members[name], parents, rng) for name in timeline.ticks}
        parents.children |= tables
        merged = Rows.merged(list(tables.values()), timeline.name)[0]
        _draw_ends(timeline, parents, rng)
        if timeline.chain:
            timeline.walk(timeline.chain, merged, rng).draw()
            for number, (name, rows) in enumerate(tables.items()):
                rows.moments = rows.times.copy()
                rows.moments[~np.isnan(rows.times)] = merged.times[merged.moves // MOVES == number]
                parents.children[name] = _on_own_grid(members[name], rows, rng)
    return parents.children[member.name]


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


def _draw_ends(member: Member, parents: Rows, rng: np.random.Generator) -> None:
    if member.ends:
        parents.ends[member.name] = np.full((2, len(parents)), np.nan)
        Walk(member.ends, parents, rng).draw()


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


def population(
    members: Mapping[str, Member], people: int, rng: np.random.Generator, until: str = ""
) -> dict[str, Rows]:
    """Quick draws, which heed no rule, of the tables that have their sizes."""
    found: dict[str, Rows] = {}
    for name, member in in_turn(members).items():
        if member.parent is None:
            rows = Rows.blank(np.arange(people), 0)
            if member.own:
                rows.codes = member.own.plain.draws(people, rng)
        elif member.sizes and member.parent in found and not member.ticks:
            rows = blank_rows(members, member, found[member.parent], rng)
            if member.chain and name != until:
                member.walk(member.chain, rows, rng).draw()
        else:
            continue
        found[name] = rows
        if name == until:
            break
        if any(x.parent == name for x in members.values()):
            decoded = decode(member.columns, rows.codes, {}, rng)
            if member.time:
                times.put(decoded, member.time, rows.times)
            rows.values = decoded.values
    return found


def drawn_rows(
    members: Mapping[str, Member],
    each: Mapping[str, float],
    name: str,
    rng: np.random.Generator,
    until: str | None = None,
) -> Rows:
    """Enough rows of that table, and not too many of any other. A person has `each` rows.

    Drawing stops at the blank rows of the table `until`, which by default is that one.
    """
    count = (
        int(
            min(
                _DRAWN_ROWS / each[name],
                (3 if members[name].timeline else 6) * _DRAWN_ROWS / max(each.values()),
            )
        )
        + 50
    )
    found = population(members, count, rng, name if until is None else until)
    return found[name] if name in found else found[str(members[name].parent)].children[name]
