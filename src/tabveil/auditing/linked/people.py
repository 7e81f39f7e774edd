"""What an audit finds only by following links: in the links themselves, and in whole persons."""

import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from msgspec import structs

from tabveil.auditing.jobs import side_by_side
from tabveil.auditing.linked import contrasts, ever, persons, relations, timing
from tabveil.auditing.linked.family import (
    Family,
    Generation,
    no_columns,
    times_of,
    varying,
)
from tabveil.auditing.options import ONLY, stream
from tabveil.auditing.results import Constant, KeyFault, Links, Risk
from tabveil.auditing.rows import Points
from tabveil.auditing.sides import Side, Sides
from tabveil.auditing.study import AuditTables, order_of
from tabveil.noiseless.intervals import ENOUGH

_PERSON = "person"
"""What the top table of a table of histories is called."""
_STRAYS = 0.005  # A judgement: a constant may have a few typing errors.
_FIGURES = {
    "children": "children_error",
    "parents": "parent_error",
    "siblings": "sibling_error",
    "gaps": "gap_error",
    "since": "since_error",
    "ever": "ever_error",
    "same": "same_time_error",
    "after": "follows_error",
}


@dataclass(frozen=True, eq=False)
class People:
    sides: Sides
    families: Mapping[Side, Family]
    varying: Mapping[Side, Mapping[tuple[str, str], tuple[int, int]]]
    """For a table and a column, the families in which it varies, and those with several rows."""
    steps: Mapping[str, tuple[float, bool]]
    """Of each order column: its least step, and whether it is a date."""
    sensitive: Sequence[str]

    @classmethod
    def of(cls, sides: Sides, studies: Mapping[str, AuditTables], order: str | None) -> "People":
        """Of histories in an `order`, the columns that are constant within a real person become a
        top table."""
        shape: dict[str, tuple[str | None, str | None]] = {ONLY: (None, order)}
        if tree := sides.tree:
            own = {name: x.real.select(x.own).scales for name, x in studies.items()}
            shape = {
                x: (y.parent, order_of(tree, x, own.get(x, ()))) for x, y in tree.tables.items()
            }
        tables: dict[Side, dict[str, Generation]] = {side: {} for side in sides.all}
        varied: dict[Side, dict[tuple[str, str], tuple[int, int]]] = {x: {} for x in sides.all}
        for side, name in itertools.product(sides.all, shape):
            parent, by = shape[name]
            rows = _described(sides, side, studies.get(name), side.tables[name].rows, by)
            parents = side.parents[name] if parent else side.owners[name]
            tables[side][name] = Generation(rows, parent, parents, times_of(rows, by), by)
            varied[side] |= {(name, x): y for x, y in varying(rows, parents).items()}
        steps = {name: _step(x.rows, shape[name][1]) for name, x in tables[sides.real].items()}
        if order is not None:
            fixed = {x for (_, x), y in varied[sides.real].items() if _is_constant(*y, 1)} - {order}
            tables = {side: _with_top(x[ONLY], fixed) for side, x in tables.items()}
        families = {side: Family.of(x, stream(10)) for side, x in tables.items()}
        top = studies.get(next(iter(shape)))
        return cls(sides, families, varied, steps, top.options.sensitive if top else ())

    def measure(self, side: Side) -> tuple[Links, Risk | None]:
        """Of one release, on the columns that it has."""
        release, sides = self.families[side], self.sides
        names = {name: table.rows.names for name, table in release.tables.items()}
        real = self.families[sides.real].select(names)
        faults, constants = list(_faults(sides.real, side)), list(self._constants(sides.real, side))
        if not release.people:
            return Links({}, [], [], [], faults, constants, 0), None
        holdout = self.families[sides.holdout].select(names) if sides.holdout else None
        with side_by_side("Following the links") as jobs:
            risk = jobs.start(persons.measure, real, release, holdout, self.sensitive, stream(13))
            sticks = relations.Yardsticks.of(real, release, rng := stream(11))
            searched = contrasts.start(jobs, sticks, self.steps)
            timed = jobs.drain(timing.measure(sticks, stream(15)))
            related = jobs.drain(relations.errors(sticks, rng))
            held = jobs.drain(ever.measure(sticks, stream(12)))
            spreads = jobs.drain(relations.spreads(sticks, self.steps))
        shares = [*held.result(), *timed.result()]
        between = {place: search.result() for place, search in searched.items()}
        errors = [
            structs.replace(x, contrasts=between.get((x.aspect, x.table), x.contrasts))
            for x in (*related.result(), *(error for error, _ in shares))
        ]
        together = [x for _, worst in shares for x in worst]
        measures = {
            _FIGURES[x.aspect]: x.error for x in sorted(errors, key=lambda x: x.error.excess)
        }
        links = Links(measures, errors, spreads.result(), together, faults, constants, side.size)
        return links, risk.result()

    def _constants(self, real: Side, release: Side) -> Iterator[Constant]:
        for place, (count, families) in self.varying[real].items():
            released, of = self.varying[release].get(place, (0, 0))
            if of and _is_constant(count, families, ENOUGH):
                yield Constant(*place, count / families, released / of)


def _described(
    sides: Sides, side: Side, study: AuditTables | None, count: int, order: str | None
) -> Points:
    """A side's `count` rows of one table, without ids, dropped columns or the ancestors'."""
    if study is None:
        return no_columns(count)
    if not count:
        rows = study.real.take(np.zeros(0, int))
    elif side in sides.releases:
        rows = next(x.rows for x in study.releases if x.name == side.name)
    else:
        rows = study.holdout if side is sides.holdout and study.holdout else study.real
    kept = {x.name for x in rows.scales if not x.identifier or x.name == order}
    return rows.select(kept - set(study.options.above))


def _step(rows: Points, order: str | None) -> tuple[float, bool]:
    notation = next((scale.notation for scale in rows.scales if scale.name == order), None)
    return (notation.step, notation.temporal) if notation else (1.0, False)


def _is_constant(varies: int, families: int, least: int) -> bool:
    return families >= least and varies <= _STRAYS * families


def _with_top(histories: Generation, fixed: Collection[str]) -> dict[str, Generation]:
    rows, owners = histories.rows, histories.parents
    people, firsts = np.unique(owners, return_index=True)
    people, firsts = people[people >= 0], firsts[people >= 0]
    top = Generation(rows.select(fixed).take(firsts), None, np.arange(people.size))
    parents = np.where(owners < 0, -1, np.searchsorted(people, owners))
    own = rows.select(set(rows.names) - set(fixed))
    return {_PERSON: top, ONLY: replace(histories, rows=own, parent=_PERSON, parents=parents)}


def _faults(real: Side, release: Side) -> Iterator[KeyFault]:
    for place, (faulty, rows) in release.faults.items():
        truth, of = real.faults.get(place, (0, 0))
        yield KeyFault(*place, truth, truth / max(of, 1), faulty, faulty / max(rows, 1))
