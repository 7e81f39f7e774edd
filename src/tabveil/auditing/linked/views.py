"""The pairs that a link makes: what is set against what, and in which observations."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tabveil.auditing.linked.family import Family, Generation, is_date
from tabveil.auditing.results import Aspect
from tabveil.runtime.arrays import Array


class LinkedColumn(NamedTuple):
    name: str
    table: str
    j: int
    rows: Array
    """The table's row for each observation."""


class Number(NamedTuple):
    """A count of rows, or a gap in time."""

    name: str
    values: Array
    is_gap: bool = False


class Pairing(NamedTuple):
    """Variables of the same observations. Each on the left is set against each on the right."""

    left: Sequence[LinkedColumn | Number]
    right: Sequence[LinkedColumn | Number]
    owners: Array


def of_families(families: Sequence[Family]) -> Iterator[tuple[Aspect, str, list[Pairing]]]:
    """Each aspect of each table that the first family has, as every family shows it."""
    views: dict[Aspect, Callable[[Family, str], Pairing]] = {
        "children": _children,
        "parents": _parents,
        "siblings": _siblings,
        "gaps": _gaps,
        "since": _since,
    }
    for (name, table), (aspect, view) in itertools.product(
        families[0].lower.items(), views.items()
    ):
        if aspect != "gaps" or table.times is not None:
            seen = [view(family, name) for family in families]
            if seen[0].left and seen[0].right and seen[0].owners.size:
                yield aspect, name, seen


def columns(family: Family, name: str, rows: Array, label: str) -> list[LinkedColumn]:
    names = family.tables[name].rows.names
    return [LinkedColumn(label.replace("{}", x), name, j, rows) for j, x in enumerate(names)]


def steps(table: Generation) -> Array:
    """Rounded, since 0.3 - 0.2 is not 0.2 - 0.1."""
    return np.diff(table.moments)[table.followed].round(6)


def _children(family: Family, name: str) -> Pairing:
    """Against the parent's columns, and against its numbers of rows in earlier tables."""
    parent = str(family.tables[name].parent)
    above = family.tables[parent]
    cousins = [x for x, table in family.lower.items() if table.parent == parent]
    *earlier, own = (
        Number(f"rows of {x}" if x else "rows", family.sizes(x).astype(float))
        for x in cousins[: cousins.index(name) + 1]
    )
    left = columns(family, parent, np.arange(len(above)), f"{parent}.{{}}")
    return Pairing([*left, *earlier], [own], above.rows.owners)


def _parents(family: Family, name: str) -> Pairing:
    table = family.tables[name]
    above = (columns(family, x, rows, f"{x}.{{}}") for x, rows in family.ancestors(name))
    own = columns(family, name, np.arange(len(table)), "{}")
    return Pairing([*itertools.chain.from_iterable(above)], own, table.rows.owners)


def _siblings(family: Family, name: str) -> Pairing:
    table = family.tables[name]
    first, label = table.followed, "a sibling's {}" if table.times is None else "the next {}"
    earlier = columns(family, name, first, "{}")
    return Pairing(earlier, columns(family, name, first + 1, label), table.rows.owners[first])


def _gaps(family: Family, name: str) -> Pairing:
    view = _siblings(family, name)
    gap = Number("the gap", steps(family.tables[name]).astype(float), True)
    return Pairing([*view.left, *view.right], [gap], view.owners)


def _since(family: Family, name: str) -> Pairing:
    """The time since each date of an ancestor, or since its order if both are plain numbers."""
    table, waits = family.tables[name], []
    for above, rows in family.ancestors(name) if table.clock else ():
        own = family.tables[above]
        for j, scale in enumerate(own.rows.scales):
            notations = table.clock, scale.notation
            are_numbers = scale.name == own.order and all(x and not x.temporal for x in notations)
            if are_numbers or all(map(is_date, notations)):
                wait = (table.moments - own.rows.values(j)[rows]).round(6)
                waits.append(Number(f"the time since {above}.{scale.name}", wait, True))
    return Pairing(columns(family, name, np.arange(len(table)), "{}"), waits, table.rows.owners)
