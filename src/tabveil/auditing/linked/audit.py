"""What an audit finds only by following links: in the links themselves, and in whole persons."""

import itertools
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

import numpy as np

from tabveil.auditing.linked import events, persons, relations
from tabveil.auditing.linked.baselines import Baselines
from tabveil.auditing.linked.pairs import PAIRINGS
from tabveil.auditing.linked.tables import LinkedTable, People, times_of
from tabveil.auditing.options import ONLY, stream
from tabveil.auditing.relatives import order_of
from tabveil.auditing.results.links import Constant, KeyFault, Links
from tabveil.auditing.results.risk import Risk
from tabveil.auditing.rows import Points
from tabveil.auditing.sides import Side, Sides
from tabveil.auditing.study import AuditTables
from tabveil.noiseless.intervals import ENOUGH
from tabveil.runtime.pool import side_by_side

_PERSON = "person"
"""What the top table of a table of histories is called."""
_STRAYS = 0.005  # A judgement: a constant may have a few typing errors.


class LinkedAudit:
    def __init__(self, sides: Sides, studies: Mapping[str, AuditTables], order: str | None) -> None:
        """Of histories in an `order`, the columns that are constant within a real person become a
        top table."""
        self._sides, self._people = sides, dict[Side, People]()
        self._varying = dict[Side, dict[tuple[str, str], tuple[int, int]]]()
        for side in sides.all:
            tables = {x: _table(sides, side, x, studies.get(x), order) for x in side.tables}
            self._varying[side] = {(x, y): z for x in tables for y, z in _varying(tables[x])}
            if order is not None:
                fixed = {
                    x for (_, x), y in self._varying[sides.real].items() if _is_constant(*y, 1)
                }
                tables = _with_top(tables[ONLY], fixed - {order})
            self._people[side] = People.of(tables, stream(10))
        top = studies.get(next(iter(sides.real.tables)))
        self._sensitive = top.options.sensitive if top else ()

    def measure(self, side: Side) -> tuple[Links, Risk | None]:
        """Of one release, on the columns that it has."""
        release, sides = self._people[side], self._sides
        faults, constants = list(_faults(sides.real, side)), list(self._constants(side))
        if not release.persons:
            return Links({}, [], [], [], faults, constants, 0), None
        names = {name: table.rows.names for name, table in release.tables.items()}
        real = self._people[sides.real].select(names)
        holdout = self._people[sides.holdout].select(names) if sides.holdout else None
        with side_by_side("Following the links") as jobs:
            risk = jobs.start(persons.measure, real, release, holdout, self._sensitive, stream(13))
            base = Baselines.of(real, release, stream(11))
            places = [*itertools.product(real.lower, PAIRINGS)][::-1]  # Lower tables take longer.
            related = [jobs.start(relations.measure, base, x, name) for name, x in places][::-1]
            ever = jobs.start(events.ever, base, stream(12))
            timed = jobs.start(events.timed, base, stream(15))
            spreads = jobs.start(relations.spreads, base)
        shares = ever.result() + timed.result()
        errors = [*filter(None, (job.result() for job in related)), *(x for x, _ in shares)]
        together = [x for _, worst in shares for x in worst]
        measures = {x.figure: x.error for x in sorted(errors, key=lambda x: x.error.excess)}
        links = Links(measures, errors, spreads.result(), together, faults, constants, side.size)
        return links, risk.result()

    def _constants(self, release: Side) -> Iterator[Constant]:
        for place, (count, families) in self._varying[self._sides.real].items():
            released, of = self._varying[release].get(place, (0, 0))
            if of and _is_constant(count, families, ENOUGH):
                yield Constant(*place, count / families, released / of)


def _table(
    sides: Sides, side: Side, name: str, study: AuditTables | None, order: str | None
) -> LinkedTable:
    """Without ids, dropped columns or the ancestors'."""
    parent = sides.tree.tables[name].parent if sides.tree else None
    if sides.tree:
        order = order_of(sides.tree, name, study.real.select(study.own).scales if study else ())
    rows = Points((), (), np.arange(side.tables[name].rows))
    if study:
        rows = study.rows.get(side) or study.real.take(np.zeros(0, int))
        kept = {x.name for x in rows.scales if not x.identifier or x.name == order}
        rows = rows.select(kept - set(study.options.above))
    parents = side.parents[name] if parent else side.owners[name]
    return LinkedTable(rows, parent, parents, times_of(rows, order), order)


def _varying(table: LinkedTable) -> list[tuple[str, tuple[int, int]]]:
    """For each column, the parents among whose rows it varies, and those with several rows."""
    rows, order = table.rows, np.argsort(table.parents, kind="stable")
    parents = table.parents[order]
    pairs = np.flatnonzero((np.diff(parents) == 0) & (parents[1:] >= 0))
    a, b, families = order[pairs], order[pairs + 1], parents[pairs]
    cells = (rows.by_row(j, column.hashes) for j, column in enumerate(rows.columns))
    counts = [np.count_nonzero(np.bincount(families[x[a] != x[b]])) for x in cells]
    several = int(np.count_nonzero(np.bincount(families)))
    return [(name, (int(count), several)) for name, count in zip(rows.names, counts, strict=True)]


def _is_constant(varies: int, families: int, least: int) -> bool:
    return families >= least and varies <= _STRAYS * families


def _with_top(histories: LinkedTable, fixed: Collection[str]) -> dict[str, LinkedTable]:
    rows, owners = histories.rows, histories.parents
    people, firsts = np.unique(owners, return_index=True)
    people, firsts = people[people >= 0], firsts[people >= 0]
    top = LinkedTable(rows.select(fixed).take(firsts), None, np.arange(people.size))
    parents = np.where(owners < 0, -1, np.searchsorted(people, owners))
    own = rows.select(set(rows.names) - set(fixed))
    return {_PERSON: top, ONLY: replace(histories, rows=own, parent=_PERSON, parents=parents)}


def _faults(real: Side, release: Side) -> Iterator[KeyFault]:
    for place, (faulty, rows) in release.faults.items():
        truth, of = real.faults.get(place, (0, 0))
        yield KeyFault(*place, truth, truth / max(of, 1), faulty, faulty / max(rows, 1))
