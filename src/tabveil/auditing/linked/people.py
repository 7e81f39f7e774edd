"""What an audit finds only by following links: in the links themselves, and in whole persons."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from msgspec import structs

from tabveil.auditing.linked import contrasts, ever, persons, relations
from tabveil.auditing.linked.family import Family, Generation, no_columns, times_of, varying
from tabveil.auditing.linked.reading import LONG, Count, Side
from tabveil.auditing.linked.tables import Examined, Sides
from tabveil.auditing.results import Constant, KeyFault, LinkError, Links, Risk, Spread, Together
from tabveil.auditing.rows import Rows
from tabveil.columns.tree import Tree
from tabveil.runtime.arrays import Array

_SEED = 0xFA3117
_PERSON = "person"
"""What the top table of a table of histories is called."""
_STRAYS, _FAMILIES = 0.005, 30  # Judgements. A constant may have a few typing errors.
_FIGURES = {
    "children": "children_error",
    "parents": "parent_error",
    "siblings": "sibling_error",
    "gaps": "gap_error",
    "ever": "ever_error",
}


@dataclass(frozen=True, eq=False)
class People:
    families: Mapping[Side, Family]
    varying: Mapping[Side, Mapping[tuple[str, str], tuple[int, int]]]
    """For a table and a column, the families in which it varies, and those with several rows."""
    steps: Mapping[str, tuple[float, bool]]
    """Of each order column: its least step, and whether it is a date."""

    @classmethod
    def of_database(cls, sides: Sides, tree: Tree, tables: Mapping[str, Examined]) -> "People":
        families, varied, steps = {}, dict[Side, dict[tuple[str, str], tuple[int, int]]](), {}
        for side in sides.all:
            generations, varied[side] = {}, {}
            for name, spec in tree.tables.items():
                rows = _rows_of(tables.get(name), side, sides.real, side.tables[name].rows)
                parents = side.parents[name] if spec.parent else side.owners[name]
                times, own = times_of(rows, spec.order), _described(rows, [spec.order])
                generations[name] = Generation(own, spec.parent, parents, times)
                varied[side] |= {(name, x): y for x, y in varying(own, parents).items()}
                if side is sides.real:
                    steps[name] = _step(rows, spec.order)
            families[side] = Family.of(generations, _rng(0))
        return cls(families, varied, steps)

    @classmethod
    def of_long(cls, sides: Sides, table: Examined, order: str) -> "People":
        """The columns that are constant within a real person become a top table."""
        rows = {side: _described(table.rows[side], [order]) for side in sides.all}
        varied = {
            side: {(LONG, x): y for x, y in varying(own, side.owners[LONG]).items()}
            for side, own in rows.items()
        }
        fixed = {
            x for (_, x), y in varied[sides.real].items() if x != order and _is_constant(*y, 1)
        }
        families = {x: _from_long(own, x.owners[LONG], fixed, order) for x, own in rows.items()}
        return cls(families, varied, {LONG: _step(rows[sides.real], order)})

    def measure(
        self, sides: Sides, side: Side, sensitive: Sequence[str]
    ) -> tuple[Links, Risk | None]:
        """Of one release, on the columns that it has."""
        release = self.families[side]
        names = {name: table.rows.names for name, table in release.tables.items()}
        real = self.families[sides.real].select(names)
        faults, constants = list(_faults(sides.real, side)), list(self._constants(sides.real, side))
        if not release.people:
            return Links({}, [], [], [], faults, constants, 0), None
        errors, spreads, together = self._relations(real, release)
        worst = sorted(errors, key=lambda x: x.error.excess)
        measures = {_FIGURES[x.aspect]: x.error for x in worst}
        links = Links(measures, errors, spreads, together, faults, constants, side.people)
        holdout = self.families[sides.holdout].select(names) if sides.holdout else None
        secrets = [name for name in sensitive if name in real.top.rows.names]
        return links, persons.measure(real, release, holdout, secrets, _rng(3))

    def _relations(
        self, real: Family, release: Family
    ) -> tuple[list[LinkError], list[Spread], list[Together]]:
        sticks = relations.Yardsticks.of(real, release, rng := _rng(1))
        errors = list(relations.errors(sticks, rng))
        spreads = list(relations.spreads(sticks, self.steps))
        together: list[Together] = []
        if found := ever.measure(sticks, _rng(2)):
            errors.append(found[0])
            together = found[1]
        between = dict(contrasts.measure(sticks, self.steps, _rng(4)))
        errors = [structs.replace(x, contrasts=between[x.aspect, x.table]) for x in errors]
        return errors, spreads, together

    def _constants(self, real: Side, release: Side) -> Iterator[Constant]:
        for place, (count, families) in self.varying[real].items():
            released, of = self.varying[release].get(place, (0, 0))
            if of and _is_constant(count, families, _FAMILIES):
                yield Constant(*place, count / families, released / of)


def _rng(stream: int) -> np.random.Generator:
    return np.random.default_rng([_SEED, stream])


def _rows_of(table: Examined | None, side: Side, real: Side, count: int) -> Rows:
    if table is None:
        return no_columns(count)
    return table.rows[side] if count else table.rows[real].take(np.zeros(0, int))


def _described(rows: Rows, kept: Collection[str | None]) -> Rows:
    """Without ids and dropped columns."""
    return rows.select([x.name for x in rows.scales if not x.identifier or x.name in kept])


def _step(rows: Rows, order: str | None) -> tuple[float, bool]:
    notation = next((scale.notation for scale in rows.scales if scale.name == order), None)
    return (notation.step, notation.temporal) if notation else (1.0, False)


def _is_constant(varies: int, families: int, least: int) -> bool:
    return families >= least and varies <= _STRAYS * families


def _from_long(rows: Rows, owners: Array, fixed: Collection[str], order: str) -> Family:
    people, firsts = np.unique(owners, return_index=True)
    people, firsts = people[people >= 0], firsts[people >= 0]
    top = Generation(rows.select(fixed).take(firsts), None, np.arange(people.size))
    parents = np.where(owners < 0, -1, np.searchsorted(people, owners))
    own = rows.select(set(rows.names) - set(fixed))
    below = Generation(own, _PERSON, parents, times_of(rows, order))
    return Family.of({_PERSON: top, LONG: below}, _rng(0))


def _faults(real: Side, release: Side) -> Iterator[KeyFault]:
    for place, (faulty, rows) in release.faults.items():
        truth, of = real.faults.get(place, Count(0, 0))
        yield KeyFault(*place, truth, truth / max(of, 1), faulty, faulty / max(rows, 1))
